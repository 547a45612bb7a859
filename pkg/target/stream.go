package target

import (
	"context"
	"math"
	"sync"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/pager"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/log"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
)

// bodiesPageSize is small, because a parsed object takes ten times the room of its JSON.
const bodiesPageSize = 100

// stream is one list and watch. It is the store of a client-go reflector, and
// passes each object on to its feed as a record.
type stream struct {
	feed       *feed
	namespace  string
	apiVersion string
	bodies     bool

	started time.Time
	// ctx ends when the stream is stopped, or the cluster stops being usable.
	ctx    context.Context
	cancel context.CancelFunc
	// settled is closed once the stream has listed, failed or stopped.
	settled chan struct{}
	settle  func()

	// Only the reflector touches these. They say when the last watch was to end, on
	// which connection it ran, and whether a request for the next has failed since.
	watchEnds   time.Time
	watchDials  int64
	watchFailed bool

	// The mutex of Watches guards these.
	resource                       schema.GroupVersionResource
	listAsked, brokeAt             time.Time
	listed, listedPlainly, failing bool
	version                        uint64
}

func newStream(session context.Context, f *feed, namespace string) *stream {
	s := &stream{feed: f, namespace: namespace, apiVersion: f.version, bodies: f.bodies > 0, started: time.Now(), settled: make(chan struct{})}
	s.listAsked = s.started
	s.settle = sync.OnceFunc(func() { close(s.settled) })
	// The stream reports a failure once; the reflector would at every attempt.
	s.ctx, s.cancel = context.WithCancel(logr.NewContext(session, logr.Discard()))
	return s
}

func (s *stream) run() {
	defer s.settle()
	requests := &cache.ListWatch{ListWithContextFunc: s.list, WatchFuncWithContext: s.watch}
	cache.NewReflectorWithOptions(listWatch{requests, s.needsPlainLists()}, nil, s, cache.ReflectorOptions{
		Name:    s.feed.topic.kind.String(),
		Backoff: &wait.Backoff{Duration: firstRetry, Factor: 2, Jitter: 0.5, Steps: math.MaxInt, Cap: time.Minute},
	}).RunWithContext(s.ctx)
}

func (s *stream) ended() bool { return s.ctx.Err() != nil }

// works reports whether the feed's records can be trusted where this stream covers them.
func (s *stream) works() bool {
	return s != nil && s.listed && !s.failing && !s.ended() && !s.feed.watches.unreliable
}

// list is for servers without streaming lists. It returns all pages, or after a 410 one
// list without a limit. The reflector's own pager would take that for its first page.
func (s *stream) list(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
	s.startList()
	pages := pager.New(s.listPage)
	if pages.PageSize = pageSize; s.bodies {
		pages.PageSize = bodiesPageSize
	}
	// Any resourceVersion could be older than what was just written, or ignore the limit.
	list, _, err := pages.List(ctx, metav1.ListOptions{})
	return list, err
}

func (s *stream) startList() {
	s.watchEnds = time.Time{}
	s.locked(func(*feed) { s.listAsked = time.Now() })
}

// listPage cuts a page down, so that the whole objects of a kind are not in memory together.
func (s *stream) listPage(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
	cluster := s.feed.watches.cluster
	resource, err := s.prepare(ctx, &options)
	if err == nil {
		err = cluster.limiter.Wait(ctx)
	}
	var page runtime.Object
	if err == nil && s.bodies {
		page, err = cluster.objects.Resource(resource.GroupVersionResource).Namespace(s.namespace).List(ctx, options)
	} else if err == nil {
		page, err = cluster.metadata.Resource(resource.GroupVersionResource).Namespace(s.namespace).List(ctx, options)
	}
	if isExpired(err) {
		return nil, apierrors.NewResourceExpired(err.Error()) // The one form that the pager knows.
	}
	if err != nil {
		s.report(resource, err)
		return nil, err
	}
	s.locked(func(*feed) { s.listedPlainly = true })
	position, err := meta.ListAccessor(page)
	if err != nil {
		return nil, err
	}
	cut := &internalversion.List{ListMeta: metav1.ListMeta{ResourceVersion: position.GetResourceVersion(), Continue: position.GetContinue()}}
	return cut, meta.EachListItem(page, func(object runtime.Object) error {
		cut.Items = append(cut.Items, s.reduce(object))
		return nil
	})
}

func (s *stream) watch(ctx context.Context, options metav1.ListOptions) (events watch.Interface, err error) {
	cluster := s.feed.watches.cluster
	if options.SendInitialEvents != nil {
		s.startList()
		options.ResourceVersion = "" // A restored server would wait for the last one.
	}
	broke, failed := time.Until(s.watchEnds) > time.Second, s.watchFailed
	if broke {
		cluster.brokenWatches.Add(1)
		s.locked(func(*feed) { s.version, s.brokeAt = 0, time.Now() })
	}
	resource, err := s.prepare(ctx, &options)
	if err == nil && s.bodies {
		events, err = cluster.objects.Resource(resource.GroupVersionResource).Namespace(s.namespace).Watch(ctx, options)
	} else if err == nil {
		events, err = cluster.metadata.Resource(resource.GroupVersionResource).Namespace(s.namespace).Watch(ctx, options)
	}
	// A server without streaming lists refuses this form, and is then asked for a plain list.
	if options.SendInitialEvents == nil || err == nil || isConnectionError(err) {
		s.report(resource, err)
	}
	if s.watchFailed = err != nil; err != nil {
		return nil, err
	}
	dials := cluster.identity.dials.Load()
	if broke && (failed || dials != s.watchDials) {
		// The server may have restarted from a backup. It would accept this watch, and send nothing.
		events.Stop()
		return nil, apierrors.NewResourceExpired("the watch broke, so it starts from a new list")
	}
	s.watchEnds, s.watchDials = time.Now().Add(time.Duration(ptr.Deref(options.TimeoutSeconds, 0))*time.Second), dials
	return events, nil
}

func (s *stream) prepare(ctx context.Context, options *metav1.ListOptions) (Resource, error) {
	cluster, topic := s.feed.watches.cluster, s.feed.topic
	options.FieldSelector = topic.fieldSelector
	if !topic.unmanaged {
		options.LabelSelector = resourcesv1alpha1.ManagedBy + "=" + cluster.options.ManagedBy
	}
	resource, err := cluster.ResolveAnyVersion(ctx, topic.kind.WithVersion(s.apiVersion))
	if err == nil {
		s.locked(func(*feed) { s.resource = resource.GroupVersionResource })
	}
	return resource, err
}

// report records whether the stream's last request worked. Where the whole
// cluster may not be watched, it makes way for a stream per namespace.
func (s *stream) report(resource Resource, err error) {
	cluster := s.feed.watches.cluster
	if apierrors.IsNotFound(err) {
		cluster.kinds.forget(resource.GroupVersion())
	} else if !IsNotServed(err) {
		err = cluster.classify(err)
	}
	s.locked(func(f *feed) {
		if apierrors.IsForbidden(err) && resource.Namespaced && s.namespace == metav1.NamespaceAll && !f.perNamespace {
			f.perNamespace = true
			f.stop(s.namespace)
			f.start()
			return
		}
		if err != nil && !s.failing && !isConnectionError(err) {
			log.Log.Info("Cannot watch a kind in the target cluster; its objects are read each sync period instead",
				"kind", f.topic.kind.String(), "namespace", s.namespace, "cause", err.Error())
		}
		if IsNotServed(err) && !s.failing {
			f.wakeAll(s.namespace)
		}
		if s.failing = err != nil; s.failing {
			s.settle()
		}
	})
}

func (s *stream) locked(change func(*feed)) {
	s.feed.watches.mu.Lock()
	defer s.feed.watches.mu.Unlock()
	if !s.ended() {
		change(s.feed)
	}
}

// reduced is an object that has been cut down to its name and its record.
type reduced struct {
	metav1.PartialObjectMetadata
	record Record
}

func (s *reduced) key() types.NamespacedName {
	return types.NamespacedName{Namespace: s.Namespace, Name: s.Name}
}

func (s *stream) reduce(object any) *reduced {
	if cut, ok := object.(*reduced); ok {
		return cut
	}
	whole, _ := object.(metav1.Object)
	cut := &reduced{record: recordOf(s.feed.topic, whole)}
	cut.Namespace, cut.Name = whole.GetNamespace(), whole.GetName()
	return cut
}

// Transformer cuts the objects of a streaming list down as they arrive.
func (s *stream) Transformer() cache.TransformFunc {
	return func(object any) (any, error) { return s.reduce(object), nil }
}

func (s *stream) Add(object any) error    { return s.deliver(object, false) }
func (s *stream) Update(object any) error { return s.deliver(object, false) }
func (s *stream) Delete(object any) error { return s.deliver(object, true) }
func (*stream) Resync() error             { return nil }

func (s *stream) deliver(object any, gone bool) error {
	seen := s.reduce(object)
	seen.record.Gone = gone
	s.locked(func(f *feed) {
		s.version = seen.record.version
		f.unread.Delete(seen.key())
		f.store(seen.key(), seen.record)
	})
	return nil
}

func (s *stream) Replace(objects []any, resourceVersion string) error {
	listed := make(map[types.NamespacedName]Record, len(objects))
	for _, object := range objects {
		seen := s.reduce(object)
		listed[seen.key()] = seen.record
	}
	s.locked(func(f *feed) {
		s.listed, s.version = true, parseVersion(resourceVersion)
		for key, old := range f.records {
			// Only a read made since the list was asked for can be newer. After a restore, versions alone would mislead.
			isNewer := old.readAt.After(s.listAsked) && s.version != 0 && old.version > s.version
			switch record, found := listed[key]; {
			case old.Gone || isNewer || !covers(s.namespace, key) || f.watches.unreliable:
			case !found:
				old.Gone = true
				f.store(key, old)
			case record.version < old.version && !old.readAt.After(s.listAsked):
				delete(f.records, key)
			}
		}
		for key, record := range listed {
			f.store(key, record)
		}
		for key := range f.listeners {
			if f.watches.listsAreStale && covers(s.namespace, key) {
				f.unread.Insert(key)
			}
		}
		f.wakeAll(s.namespace)
	})
	s.settle()
	return nil
}

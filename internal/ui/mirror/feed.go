package mirror

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/pager"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	pageSize = 1000
	// An outage is retried soon, and a refusal ever more rarely: most users lack some right for good.
	firstRetry, lastRetry, firstRefusalRetry, lastRefusalRetry = 250 * time.Millisecond, 4 * time.Second, 15 * time.Second, 10 * time.Minute
	// A watch counts as open once it has lasted provenWatch. Without one for longer than silenceLimit, the copy is stale.
	provenWatch, silenceLimit = time.Second, 3 * time.Second
)

var errSilent = errors.New("the watch has ended, and the source has not answered since")

// Health says how the copy of one kind stands.
type Health struct {
	// Loaded says that there is a copy. It is current unless there is an Err.
	Loaded bool
	// Namespace is the only one that is in the copy, or "" for all.
	Namespace string
	// Err is why the kind cannot be listed or watched, and Since is from when.
	Err   error
	Since time.Time
}

// IsLoading reports whether the first answer is still to come.
func (h Health) IsLoading() bool { return !h.Loaded && h.Err == nil }

// IsRefusal reports whether an error is the server's word that a kind is forbidden or not served.
func IsRefusal(err error) bool { return apierrors.IsForbidden(err) || apierrors.IsNotFound(err) }

// feed lists and watches one kind. Unlike an informer, it tells from when to when it was cut off.
type feed struct {
	source client.WithWatch
	empty  client.ObjectList
	// scopes are the namespaces to try, of which the first that is not forbidden counts.
	scopes   []string
	options  []client.ListOption
	announce func()
	started  sync.Once
	// answered closes when the state is no longer that of loading.
	answered chan struct{}

	mu      sync.Mutex
	state   Health
	objects map[client.ObjectKey]client.Object
	// unwatched is when the last watch ended. It is zero while one is open.
	unwatched time.Time
	// sorted is nil after a change.
	sorted []client.Object
}

func newFeed(source client.WithWatch, empty client.ObjectList, scopes []string, announce func(), options ...client.ListOption) *feed {
	return &feed{source: source, empty: empty, scopes: scopes, options: options, announce: announce, answered: make(chan struct{})}
}

func (f *feed) start(ctx context.Context) *feed {
	f.started.Do(func() { go f.run(ctx) })
	return f
}

func (f *feed) run(ctx context.Context) {
	for pause := time.Duration(0); sleep(ctx, pause); {
		began := time.Now()
		version, err := f.load(ctx)
		for err == nil {
			version, err = f.follow(ctx, version)
		}
		if !apierrors.IsResourceExpired(err) && !apierrors.IsGone(err) { // Those only ask for a new list.
			f.update(func() { f.fail(err) })
		}
		switch {
		case IsRefusal(err):
			pause = min(max(2*pause, firstRefusalRetry), lastRefusalRetry)
		case time.Since(began) > time.Minute:
			pause = firstRetry
		default:
			pause = min(max(2*pause, firstRetry), lastRetry)
		}
	}
}

// fail is called under the lock.
func (f *feed) fail(err error) {
	if f.state.Err == nil {
		f.state.Since = cmp.Or(f.unwatched, time.Now())
	}
	f.state.Err = err
}

// load replaces the copy, and returns the version to watch from.
func (f *feed) load(ctx context.Context) (version string, err error) {
	for _, scope := range f.scopes {
		var objects map[client.ObjectKey]client.Object
		if objects, version, err = f.list(ctx, scope); err == nil {
			f.update(func() { f.objects, f.state, f.unwatched = objects, Health{Loaded: true, Namespace: scope}, time.Time{} })
		}
		if !apierrors.IsForbidden(err) {
			break
		}
	}
	if IsRefusal(err) { // What may no longer be read is no longer shown.
		f.update(func() { f.objects, f.state.Loaded, f.state.Err = nil, false, err })
	}
	return version, err
}

func (f *feed) list(ctx context.Context, namespace string) (objects map[client.ObjectKey]client.Object, version string, _ error) {
	pages := pager.ListPager{PageSize: pageSize, PageFn: func(ctx context.Context, at metav1.ListOptions) (runtime.Object, error) {
		page := f.empty.DeepCopyObject().(client.ObjectList)
		err := f.source.List(ctx, page, append(slices.Clip(f.options), client.InNamespace(namespace), client.Limit(at.Limit), client.Continue(at.Continue))...)
		version = page.GetResourceVersion()
		return page, err
	}}
	objects = map[client.ObjectKey]client.Object{}
	err := pages.EachListItemWithAlloc(ctx, metav1.ListOptions{}, func(item runtime.Object) error {
		objects[client.ObjectKeyFromObject(item.(client.Object))] = trim(item.(client.Object))
		return nil
	})
	if err != nil {
		return nil, "", err
	}
	return objects, version, nil
}

// follow applies one watch to the copy, and returns the version at which that ended.
func (f *feed) follow(ctx context.Context, version string) (string, error) {
	from := &client.ListOptions{Namespace: f.health().Namespace, Raw: &metav1.ListOptions{ResourceVersion: version, AllowWatchBookmarks: true}}
	events, err := f.source.Watch(ctx, f.empty.DeepCopyObject().(client.ObjectList), append(slices.Clip(f.options), from)...)
	if err != nil {
		return "", err
	}
	defer events.Stop()
	proof := time.AfterFunc(provenWatch, func() { f.setWatched(true) })
	defer f.setWatched(false)
	defer proof.Stop()
	for event := range events.ResultChan() {
		if event.Type == watch.Error {
			return "", apierrors.FromObject(event.Object)
		}
		object := event.Object.(client.Object)
		switch version = object.GetResourceVersion(); event.Type {
		case watch.Deleted:
			f.update(func() { delete(f.objects, client.ObjectKeyFromObject(object)) })
		case watch.Added, watch.Modified:
			f.update(func() { f.objects[client.ObjectKeyFromObject(object)] = trim(object) })
		default:
		}
	}
	if proof.Stop() { // client-go turns some failures to connect into a watch that has ended. Only a list tells their cause.
		return "", apierrors.NewResourceExpired("the watch ended early")
	}
	return version, ctx.Err()
}

// setWatched tells of a gap before a request fails, which may take half a minute.
func (f *feed) setWatched(isWatched bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case isWatched && f.state.Err != nil:
		f.unwatched, f.state.Err = time.Time{}, nil
		defer f.announce()
	case isWatched:
		f.unwatched = time.Time{}
	case f.unwatched.IsZero():
		ended := time.Now()
		f.unwatched = ended
		time.AfterFunc(silenceLimit, func() {
			f.update(func() {
				if f.unwatched.Equal(ended) && f.state.Err == nil {
					f.fail(errSilent)
				}
			})
		})
	}
}

// trim drops what no view reads. A Secret's annotations may hold its values, as kubectl last applied them.
func trim(object client.Object) client.Object {
	object.SetManagedFields(nil)
	if _, isSecret := object.(*metav1.PartialObjectMetadata); isSecret {
		object.SetAnnotations(nil)
	}
	return object
}

func (f *feed) update(change func()) {
	defer f.announce()
	f.mu.Lock()
	defer f.mu.Unlock()
	wasLoading := f.state.IsLoading()
	change()
	if f.sorted = nil; wasLoading && !f.state.IsLoading() {
		close(f.answered)
	}
}

func (f *feed) health() Health {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.state
}

// get returns nil for an object that is not there.
func (f *feed) get(key client.ObjectKey) client.Object {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.objects[key]
}

// all keeps the API server's order.
func (f *feed) all() []client.Object {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.sorted == nil {
		f.sorted = slices.SortedFunc(maps.Values(f.objects), func(a, b client.Object) int {
			return cmp.Or(cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(a.GetName(), b.GetName()))
		})
	}
	return f.sorted
}

// sleep reports whether the time passed before ctx ended.
func sleep(ctx context.Context, pause time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(pause):
		return true
	}
}

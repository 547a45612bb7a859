package target

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/log"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/pkg/health"
	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/plan"
	"github.com/graft/graft/pkg/policy"
)

// topic is what one feed follows: the managed objects of a kind, or all of a
// kind in the namespaces where health depends on them.
type topic struct {
	kind schema.GroupKind
	// unmanaged objects are followed per namespace, whatever their labels.
	unmanaged     bool
	fieldSelector string
}

var (
	podsTopic            = topic{kind: schema.GroupKind{Kind: "Pod"}, unmanaged: true}
	serviceWarningsTopic = topic{kind: schema.GroupKind{Kind: "Event"}, unmanaged: true, fieldSelector: "involvedObject.kind=Service,type=Warning"}

	// healthTopics are the topics that the health of a kind also depends on.
	healthTopics = map[schema.GroupKind]topic{
		{Group: "apps", Kind: "Deployment"}:  podsTopic,
		{Group: "apps", Kind: "StatefulSet"}: podsTopic,
		{Kind: "Service"}:                    serviceWarningsTopic,
	}
)

// Tracked is an object that a subscriber wants to hear about.
type Tracked struct {
	inventory.Ref
	// NeedsBody says that metadata does not tell the object's health, or whether it has drifted.
	NeedsBody bool
}

// Track returns how to follow the object of an entry.
func Track(entry inventory.Entry, policies policy.Policies) Tracked {
	_, hasRule := entry.Annotations[graftv1alpha1.HealthyWhen]
	return Tracked{entry.Ref, hasRule || health.NeedsBody(entry.GroupKind(), policies.StandardHealth) || plan.DriftNeedsBody(entry.GroupKind())}
}

type subscriber struct {
	objects []Tracked
	wake    func()
	since   time.Time
}

// Watches follow the tracked objects of one cluster, with one watch per kind.
//
// What they tell may lag, so it only ever decides that nothing is to be done.
// Every write rests on a live read or on a precondition.
type Watches struct {
	cluster *Cluster

	mu          sync.Mutex
	subscribers map[types.NamespacedName]*subscriber
	feeds       map[topic]*feed
	// firstStream finds out whether the server has streaming lists.
	firstStream *stream
	// unreliable says that the server's watches are ahead of its storage, so that only reads count.
	unreliable bool
	// listsAreStale says that the server's caches have been seen to outlive a restore, so each list calls for reads.
	listsAreStale bool
	readBacks     readBacks
}

func newWatches(cluster *Cluster) *Watches {
	return &Watches{
		cluster:     cluster,
		subscribers: map[types.NamespacedName]*subscriber{},
		feeds:       map[topic]*feed{},
		readBacks:   readBacks{created: time.Now(), due: time.Now().Add(readBackInterval)},
	}
}

// Track replaces the objects that a subscriber follows. It starts no watch, and
// stops those that lose their last object. wake must not block.
func (w *Watches) Track(name types.NamespacedName, objects []Tracked, wake func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	previous := w.subscribers[name]
	if previous != nil && slices.Equal(previous.objects, objects) {
		return
	}
	delete(w.subscribers, name)
	if len(objects) > 0 {
		w.subscribers[name] = &subscriber{objects, wake, cmp.Or(previous, &subscriber{since: time.Now()}).since}
		w.eachInterest(w.subscribers[name], (*feed).add)
	}
	if previous != nil {
		w.eachInterest(previous, (*feed).remove)
		for topic, feed := range w.feeds {
			if feed.stopUnused(); len(feed.namespaces) == 0 {
				delete(w.feeds, topic)
			}
		}
	}
}

func (w *Watches) eachInterest(s *subscriber, visit func(*feed, *subscriber, Tracked)) {
	feedOf := func(topic topic) *feed {
		if w.feeds[topic] == nil {
			w.feeds[topic] = newFeed(w, topic)
		}
		return w.feeds[topic]
	}
	for _, object := range s.objects {
		visit(feedOf(topic{kind: object.GroupKind()}), s, object)
		if related, found := healthTopics[object.GroupKind()]; found {
			visit(feedOf(related), s, Tracked{inventory.Ref{ID: inventory.ID{Namespace: object.Namespace}, Version: "v1"}, true})
		}
	}
}

// Start starts the watches of the given kinds that are not running, and waits
// up to timeout for each to have listed its objects or to have failed.
func (w *Watches) Start(ctx context.Context, kinds []schema.GroupKind, timeout time.Duration) {
	var starting []*stream
	w.mu.Lock()
	for _, kind := range kinds {
		if feed := w.feeds[topic{kind: kind}]; feed != nil {
			starting = append(starting, feed.start()...)
		}
	}
	w.mu.Unlock()
	await(ctx, starting, timeout)
}

func await(ctx context.Context, streams []*stream, timeout time.Duration) {
	for _, stream := range streams {
		// Counted from its start, so that a list that hangs is waited for only once.
		select {
		case <-ctx.Done():
		case <-stream.settled:
		case <-time.After(time.Until(stream.started.Add(timeout))):
		}
	}
}

// Lookup returns what is known of a tracked object, or false if a live read is
// needed. Where no watch works, a noted read is good for maxAge.
func (w *Watches) Lookup(object Tracked, maxAge time.Duration) (Record, bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	feed := w.feeds[topic{kind: object.GroupKind()}]
	if feed == nil {
		return Record{}, false
	}
	record, found := feed.records[keyOf(object.ID)]
	switch stream := feed.streamFor(object.Namespace); {
	case !stream.works():
		// A new kind's watch starts after its apply. However long that took, the list is about to replace these reads.
		isStarting := stream == nil || !stream.listed && !stream.failing && time.Since(stream.started) < maxAge
		return record, found && !record.readAt.IsZero() && (isStarting || time.Since(record.readAt) < maxAge)
	case feed.unread.Has(keyOf(object.ID)):
		return record, false
	case !found:
		return Record{Gone: true}, true
	default:
		return record, record.hasBody || !object.NeedsBody
	}
}

// Note adds an object that a request returned, so that a watch that lags never
// describes what came before it.
func (w *Watches) Note(object *unstructured.Unstructured) Record {
	id := inventory.IDOf(object)
	subject := topic{kind: id.GroupKind()}
	record := recordOf(subject, object)
	record.readAt = time.Now()

	w.mu.Lock()
	defer w.mu.Unlock()
	if feed := w.feeds[subject]; feed != nil {
		return feed.note(keyOf(id), record)
	}
	return record
}

// noteAbsent settles what a stale list has left open, by two looks that agree.
func (w *Watches) noteAbsent(id inventory.ID) {
	w.mu.Lock()
	defer w.mu.Unlock()
	feed, key := w.feeds[topic{kind: id.GroupKind()}], keyOf(id)
	if feed == nil || !feed.unread.Has(key) {
		return
	}
	if record, found := feed.records[key]; found && !record.Gone {
		delete(feed.records, key)
	} else {
		feed.unread.Delete(key)
	}
}

// Progressing returns why an object with that verdict is still rolling out, or "". Where the
// verdict rests on pods it counts them, if they can be watched, and leaves out those of other controllers.
func (w *Watches) Progressing(ctx context.Context, id inventory.ID, verdict health.Verdict) string {
	if verdict.Progressing != "" || verdict.PodSelector == "" {
		return verdict.Progressing
	}
	var own, others int
	known := w.eachPod(ctx, id.Namespace, verdict.PodSelector, func(pod *detail) {
		if pod.podOwner == "" || pod.podOwner == id.Kind+"/"+id.Name {
			own++
		} else {
			others++
		}
	})
	switch {
	case !known || own <= verdict.Pods && verdict.Pods <= own+others: // Those that seem another's may be of a ReplicaSet that it has adopted.
		return ""
	case id.Kind == "StatefulSet":
		return "not all of its pods from the partition on are updated"
	default:
		return fmt.Sprintf("it has %d pods and should have %d", own, verdict.Pods)
	}
}

// CountPods returns how many pods match a tracked Deployment's selector, whoever
// controls them, or false if the pods of its namespace cannot be watched.
func (w *Watches) CountPods(ctx context.Context, namespace, selector string) (count int, known bool) {
	known = w.eachPod(ctx, namespace, selector, func(*detail) { count++ })
	return count, known
}

func (w *Watches) eachPod(ctx context.Context, namespace, selector string, visit func(*detail)) bool {
	parsed, err := labels.Parse(selector)
	return err == nil && w.eachRelated(ctx, podsTopic, namespace, func(pod *detail) {
		if parsed.Matches(labels.Set(pod.podLabels)) {
			visit(pod)
		}
	})
}

// Warnings returns the distinct Warning Events of a tracked Service, sorted.
func (w *Watches) Warnings(ctx context.Context, service inventory.ID) (warnings []string) {
	w.eachRelated(ctx, serviceWarningsTopic, service.Namespace, func(event *detail) {
		if event.subject == service.Name {
			warnings = append(warnings, event.warning)
		}
	})
	slices.Sort(warnings)
	return slices.Compact(warnings)
}

// eachRelated starts a namespace's watch when it is first asked for.
func (w *Watches) eachRelated(ctx context.Context, topic topic, namespace string, visit func(*detail)) bool {
	w.mu.Lock()
	feed := w.feeds[topic]
	if feed == nil || feed.namespaces[namespace] == 0 {
		w.mu.Unlock()
		return false
	}
	starting := feed.ensure(namespace)
	w.mu.Unlock()
	await(ctx, []*stream{starting}, probeTimeout)

	w.mu.Lock()
	defer w.mu.Unlock()
	for key, record := range feed.records {
		if key.Namespace == namespace && record.detail != nil {
			visit(record.detail)
		}
	}
	return feed.streamFor(namespace).works()
}

// reset stops every watch and forgets what it told. The cluster that answers
// next may have been restored, with lower resource versions.
func (w *Watches) reset() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.resetLocked()
}

func (w *Watches) resetLocked() {
	w.firstStream = nil
	for _, feed := range w.feeds {
		for namespace := range feed.streams {
			feed.stop(namespace)
		}
		for key, record := range feed.records {
			if !record.Gone {
				delete(feed.records, key)
			}
		}
	}
}

// setUnreliable starts every watch anew if the answer has changed.
func (w *Watches) setUnreliable(unreliable bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.unreliable == unreliable {
		return
	}
	if w.unreliable = unreliable; unreliable && w.cluster.tenant == nil {
		log.Log.Info("The target cluster's API server is ahead of its etcd, as after a restore; objects are read each sync period until it is restarted",
			"server", w.cluster.host)
	}
	w.distrustLists()
}

// distrustLists has every tracked object read, now and after each later list. No answer tells that all API servers have restarted.
func (w *Watches) distrustLists() {
	w.listsAreStale = true
	w.resetLocked()
	for _, subscriber := range w.subscribers {
		subscriber.wake()
	}
}

// inMainEtcd leaves out the kinds that may be stored elsewhere, with other revisions.
func (t topic) inMainEtcd() bool {
	return plan.IsBuiltIn(t.kind.Group) && !slices.Contains([]string{"Event", "Lease", "Node", "Pod"}, t.kind.Kind)
}

// newestVersion returns the highest revision of the main etcd that a watch has reached.
func (w *Watches) newestVersion() (newest uint64) {
	w.eachStreamInMainEtcd(func(s *stream) { newest = max(newest, s.version) })
	return newest
}

// listable returns a kind in the main etcd, and a namespace in which graft has been able to list it.
func (w *Watches) listable() (resource schema.GroupVersionResource, namespace string, found bool) {
	w.eachStreamInMainEtcd(func(s *stream) {
		if s.listed && !s.failing {
			resource, namespace, found = s.resource, s.namespace, true
		}
	})
	return resource, namespace, found
}

func (w *Watches) eachStreamInMainEtcd(visit func(*stream)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for topic, feed := range w.feeds {
		for _, stream := range feed.streams {
			if topic.inMainEtcd() {
				visit(stream)
			}
		}
	}
}

func keyOf(id inventory.ID) types.NamespacedName {
	return types.NamespacedName{Namespace: id.Namespace, Name: id.Name}
}

package target

import (
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
)

// feed holds the records of one topic, and the streams that keep them current.
// The mutex of Watches guards it.
type feed struct {
	watches *Watches
	topic   topic
	version string

	// listeners are by object, or by namespace alone for an unmanaged topic.
	listeners map[types.NamespacedName][]*subscriber
	// namespaces and bodies count tracked objects: by namespace, and those whose health needs the body.
	namespaces map[string]int
	bodies     int

	// streams are by namespace; "" spans the cluster.
	streams      map[string]*stream
	perNamespace bool
	records      map[types.NamespacedName]Record
	// unread are the objects of which only a stale list has told.
	unread sets.Set[types.NamespacedName]
}

func newFeed(watches *Watches, topic topic) *feed {
	return &feed{
		watches:      watches,
		topic:        topic,
		listeners:    map[types.NamespacedName][]*subscriber{},
		namespaces:   map[string]int{},
		streams:      map[string]*stream{},
		perNamespace: topic.unmanaged || len(watches.cluster.options.Namespaces) > 0,
		records:      map[types.NamespacedName]Record{},
		unread:       sets.New[types.NamespacedName](),
	}
}

func (f *feed) add(s *subscriber, object Tracked) {
	key := keyOf(object.ID)
	if f.watches.listsAreStale && len(f.listeners[key]) == 0 {
		f.unread.Insert(key)
	}
	f.listeners[key] = append(f.listeners[key], s)
	f.namespaces[object.Namespace]++
	f.version = object.Version
	if object.NeedsBody {
		f.bodies++
	}
}

func (f *feed) remove(s *subscriber, object Tracked) {
	key := keyOf(object.ID)
	i := slices.Index(f.listeners[key], s)
	if f.listeners[key] = slices.Delete(f.listeners[key], i, i+1); len(f.listeners[key]) == 0 {
		delete(f.listeners, key)
		f.unread.Delete(key)
		if f.records[key].Gone || !f.streamFor(key.Namespace).works() {
			delete(f.records, key) // No event will ever remove it.
		}
	}
	if f.namespaces[object.Namespace]--; f.namespaces[object.Namespace] == 0 {
		delete(f.namespaces, object.Namespace)
	}
	if object.NeedsBody {
		f.bodies--
	}
}

// streamFor returns the stream that covers a namespace, or nil.
func (f *feed) streamFor(namespace string) *stream {
	if stream := f.streams[namespace]; stream != nil {
		return stream
	}
	return f.streams[metav1.NamespaceAll]
}

// start returns the streams that cover the tracked objects. While those are all
// in one namespace the watch keeps to it, and so hears nothing of other tenants.
func (f *feed) start() []*stream {
	namespaces := slices.Collect(maps.Keys(f.namespaces))
	if !f.perNamespace && (len(namespaces) > 1 || f.streams[metav1.NamespaceAll] != nil) {
		namespaces = []string{metav1.NamespaceAll}
		for namespace := range f.streams {
			if namespace != metav1.NamespaceAll {
				f.stop(namespace)
			}
		}
	}
	streams := make([]*stream, len(namespaces))
	for i, namespace := range namespaces {
		streams[i] = f.ensure(namespace)
	}
	return streams
}

func (f *feed) ensure(namespace string) *stream {
	if running := f.streams[namespace]; running != nil && (running.ended() || f.bodies > 0 && !running.bodies) {
		f.stop(namespace)
	}
	if f.streams[namespace] == nil {
		f.streams[namespace] = newStream(f.watches.cluster.currentSession(), f, namespace)
		go f.streams[namespace].run()
	}
	return f.streams[namespace]
}

func (f *feed) stop(namespace string) {
	f.streams[namespace].cancel()
	delete(f.streams, namespace)
}

func (f *feed) stopUnused() {
	for namespace := range f.streams {
		if len(f.namespaces) == 0 || namespace != metav1.NamespaceAll && f.namespaces[namespace] == 0 {
			f.stop(namespace)
			maps.DeleteFunc(f.records, func(key types.NamespacedName, _ Record) bool { return key.Namespace == namespace })
		}
	}
}

// store keeps a record that a stream delivered, and wakes its subscribers if it differs.
func (f *feed) store(key types.NamespacedName, record Record) {
	old, found := f.records[key]
	if f.watches.unreliable {
		// The event may be from before a restore, so it only calls for a read.
		if found && !old.Gone && (record.Gone || record.version != old.version) {
			delete(f.records, key)
			f.wake(key)
		}
		return
	}
	if found && !old.Gone && !record.supersedes(old) {
		return
	}
	if !record.Gone {
		record = record.after(old)
	}
	// How a Job ended is remembered, because it may expire before anyone has looked.
	if record.Gone && (!record.Expires || len(f.listeners[key]) == 0) {
		delete(f.records, key)
	} else {
		f.records[key] = record
	}
	if !found || !record.equivalent(old) {
		f.wake(key)
	}
}

// note keeps a record that a request returned, unless a watch has told of something newer.
func (f *feed) note(key types.NamespacedName, record Record) Record {
	old, found := f.records[key]
	record = record.after(old)
	stream := f.streamFor(key.Namespace)
	deletedSince := (!found || old.Gone) && stream.works() && record.version != 0 && stream.version >= record.version
	isNewest := !deletedSince && (!found || record.supersedes(old))
	if !isNewest && !f.unread.Has(key) {
		return record
	}
	f.records[key] = record
	// A reply that is older than the list may only have been slow. A second read settles that.
	if found && !old.Gone && record.version >= old.version {
		f.unread.Delete(key)
	}
	// The watch's event will change nothing, so the object's other subscribers are woken now.
	if len(f.listeners[key]) > 1 && (!found || !record.equivalent(old)) {
		f.wake(key)
	}
	return record
}

func (f *feed) wake(key types.NamespacedName) {
	if f.topic.unmanaged {
		key.Name = ""
	}
	for _, listener := range f.listeners[key] {
		listener.wake()
	}
}

// wakeAll wakes each subscriber with an object in a namespace, or in any for "".
func (f *feed) wakeAll(namespace string) {
	woken := map[*subscriber]bool{}
	for key, listeners := range f.listeners {
		for _, listener := range listeners {
			if !woken[listener] && covers(namespace, key) {
				woken[listener] = true
				listener.wake()
			}
		}
	}
}

func covers(namespace string, key types.NamespacedName) bool {
	return namespace == metav1.NamespaceAll || namespace == key.Namespace
}

package target

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

const (
	// readBackInterval and the pause before a probe make up the default sync period.
	readBackInterval = 50 * time.Second
	// watchLag is how long a watch gets to tell of a change that a read has shown.
	watchLag = 2 * time.Second
)

// readBacks notice a restore of etcd that no revision gives away, because etcd has made up the lost ones. The API server's
// caches, and so its watches and lists, then show the lost writes until it is restarted. Only a get goes to the storage.
type readBacks struct {
	// settledAt is when the last round began that left nothing open.
	created, settledAt, due time.Time
	running, failed         bool
	// upTo is the second of the newest write that has been read back.
	upTo int64
}

// write is graft's last write to an object, as a watch shows it.
type write struct {
	topic    topic
	resource schema.GroupVersionResource
	key      types.NamespacedName
	record   Record
	// isNewcomer says that its bundle was not tracked in the last round, which so said nothing of it.
	isNewcomer bool
}

// witnesses returns the few writes that vouch for all. A restore takes away every write after its snapshot, so the last write
// before it is lost if any is. No restore fits within a second: that write is the last of its second, or the last up to since.
func witnesses(writes []write, since int64) []write {
	type group struct {
		inMainEtcd, isNewcomer bool
		second                 int64
	}
	last := map[group]write{}
	for _, w := range writes {
		g := group{w.topic.inMainEtcd(), w.isNewcomer, max(w.record.WrittenAt, since)}
		if other, found := last[g]; !found || compareWrites(w, other) > 0 {
			last[g] = w
		}
	}
	return slices.SortedFunc(maps.Values(last), compareWrites)
}

func compareWrites(a, b write) int {
	return cmp.Or(cmp.Compare(a.record.WrittenAt, b.record.WrittenAt), cmp.Compare(a.record.writtenVersion, b.record.writtenVersion))
}

// readBackIfDue does not wait for the reads, which take their turn under --target-qps.
func (w *Watches) readBackIfDue() {
	w.mu.Lock()
	defer w.mu.Unlock()
	r := &w.readBacks
	if r.running || time.Now().Before(r.due) {
		return
	}
	began := time.Now()
	r.due = began.Add(readBackInterval)
	writes := w.watchedWrites()
	if len(writes) == 0 {
		return
	}
	newest := slices.MaxFunc(writes, compareWrites).record.WrittenAt
	// Only the server's clock is compared with itself. What is older than this process was written before it.
	since := cmp.Or(r.upTo, newest-int64(time.Since(r.created).Seconds()))
	r.running = true
	go func() {
		settled, err := w.readBack(witnesses(writes, since))
		w.mu.Lock()
		defer w.mu.Unlock()
		// A read that keeps failing must not make each round longer than the last.
		if settled || err != nil && r.failed {
			r.upTo, r.settledAt = newest, began
		} else if err == nil {
			r.due = time.Now()
		}
		r.running, r.failed = false, err != nil
	}()
}

func (w *Watches) watchedWrites() (writes []write) {
	for topic, feed := range w.feeds {
		for key, listeners := range feed.listeners {
			record, found := feed.records[key]
			if stream := feed.streamFor(key.Namespace); !topic.unmanaged && found && !record.Gone && stream.works() && !feed.unread.Has(key) {
				writes = append(writes, write{topic, stream.resource, key, record, listeners[0].since.After(w.readBacks.settledAt)})
			}
		}
	}
	return writes
}

// readBack distrusts the server's caches if a write is not stored. It is not settled if a read failed, or an object changed meanwhile.
func (w *Watches) readBack(witnesses []write) (settled bool, failed error) {
	session := w.cluster.currentSession()
	for _, witness := range witnesses {
		stored, err := w.cluster.isStored(session, witness)
		if failed = cmp.Or(failed, err); stored || err != nil {
			continue
		}
		select {
		case <-session.Done():
			return false, session.Err()
		case <-time.After(watchLag):
			return w.distrustIfStillShown(witness), nil
		}
	}
	return failed == nil, failed
}

func (c *Cluster) isStored(ctx context.Context, witness write) (stored bool, err error) {
	err = c.request(ctx, func(ctx context.Context) error {
		live, err := c.readBacks.Resource(witness.resource).Namespace(witness.key.Namespace).Get(ctx, witness.key.Name, metav1.GetOptions{})
		if IsAbsent(err) {
			return nil
		}
		stored = err == nil && recordOf(witness.topic, live).bearsOut(witness.record)
		return err
	})
	return stored, err
}

func (w *Watches) distrustIfStillShown(witness write) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	feed := w.feeds[witness.topic]
	if feed == nil {
		return false
	}
	shown, found := feed.records[witness.key]
	stream := feed.streamFor(witness.key.Namespace)
	hasCaughtUp := stream.works() && time.Since(stream.brokeAt) > probeTimeout
	if !hasCaughtUp || !found || shown.Gone || shown.version != witness.record.version {
		return false
	}
	log.Log.Info("A watch of the target cluster shows what is not stored, as after a restore of etcd; each object is read again. Restart its API servers",
		"server", w.cluster.host, "kind", witness.topic.kind.String(), "object", witness.key.String())
	w.distrustLists()
	return true
}

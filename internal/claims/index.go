package claims

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/source"
	"github.com/graft/graft/pkg/inventory"
)

const (
	// lingering is how long a listing is kept up after its last use.
	lingering   = 10 * time.Second
	readsAtOnce = 16
)

// Index finds the ManagedResources whose inventories may name an object. One serves all passes of a process.
//
// It starts from a live list, and follows a watch for as long as prunes keep asking. The watch may lag, so before
// each answer a list of one item tells where the source is, and the watch has to get there. That takes some later
// write of a ManagedResource, of which a rollout has plenty. If none comes in the time that a whole list took, it lists anew.
type Index struct {
	Live client.WithWatch
	// Cache saves reading what a live list shows to be unchanged.
	Cache client.Reader

	reads source.Shared[string, *listing]
	// listings are by the namespace that was listed.
	listings sync.Map
}

// listing is the ManagedResources of one or all namespaces.
type listing struct {
	// took is the time that it took to make.
	took time.Duration
	idle *time.Timer
	stop context.CancelFunc
	// stopped is closed when it follows the source no more.
	stopped <-chan struct{}

	mu sync.Mutex
	// version is the resourceVersion up to which it has every change. moved is closed when that grows.
	version string
	moved   chan struct{}
	peers   map[types.NamespacedName]*indexed
}

type indexed struct {
	metav1.ObjectMeta
	// names are the sorted nameKeys of its inventory. They are nil if that could not be read.
	names []key
}

// nameKey leaves out the kind, so that it needs no entry to be decoded.
func nameKey(namespace, name string) key {
	return keyOf(inventory.ID{Namespace: namespace, Name: name})
}

func namesOf(mr *resourcesv1alpha1.ManagedResource) []key {
	names := make([]key, 0, 2*len(mr.Status.Resources))
	for _, entry := range mr.Status.Resources {
		names = append(names, nameKey(entry.Namespace, entry.Name), nameKey("", entry.Name))
	}
	slices.Sort(names)
	return names
}

// candidates returns self, and every ManagedResource that may name one of the objects, as of some time after the call.
func (x *Index) candidates(ctx context.Context, namespace string, self types.NamespacedName, ids []inventory.ID) ([]metav1.PartialObjectMetadata, error) {
	l, err := x.reads.Get(ctx, namespace, func(ctx context.Context) (*listing, error) { return x.refresh(ctx, namespace) })
	if err != nil {
		return nil, err
	}
	asked := make([]key, len(ids))
	for i, id := range ids {
		asked[i] = nameKey(id.Namespace, id.Name)
	}
	slices.Sort(asked)
	l.mu.Lock()
	defer l.mu.Unlock()
	var found []metav1.PartialObjectMetadata
	for name, peer := range l.peers {
		if peer.names == nil || overlap(peer.names, asked) || name == self {
			found = append(found, metav1.PartialObjectMetadata{ObjectMeta: peer.ObjectMeta})
		}
	}
	// Which of two claimants is named must not change from pass to pass.
	slices.SortFunc(found, func(a, b metav1.PartialObjectMetadata) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return found, nil
}

func overlap(a, b []key) bool {
	if len(a) > len(b) {
		a, b = b, a
	}
	return slices.ContainsFunc(a, func(k key) bool {
		_, found := slices.BinarySearch(b, k)
		return found
	})
}

// refresh returns a listing that has every change from before the call.
func (x *Index) refresh(ctx context.Context, namespace string) (*listing, error) {
	if stored, found := x.listings.Load(namespace); found {
		l := stored.(*listing)
		before, _ := l.position()
		head, err := listMetadata(ctx, x.Live, namespace, client.Limit(1))
		if err != nil {
			return nil, err
		}
		// A source that is behind the listing has been restored.
		if isAtLeast(head.ResourceVersion, before) && l.reaches(head.ResourceVersion) {
			l.idle.Reset(lingering)
			return l, nil
		}
		l.stop()
	}
	l, err := x.list(ctx, namespace)
	if err != nil {
		return nil, err
	}
	ctx, l.stop = context.WithCancel(context.WithoutCancel(ctx))
	l.stopped, l.idle = ctx.Done(), time.AfterFunc(lingering, l.stop)
	x.listings.Store(namespace, l)
	go func() {
		l.follow(ctx, x.Live, namespace)
		l.stop()
		x.listings.CompareAndDelete(namespace, l)
	}()
	return l, nil
}

// list reads here, once, what the cache has at another version. Left unknown, each pass would read all of that.
func (x *Index) list(ctx context.Context, namespace string) (*listing, error) {
	started := time.Now()
	list, err := listMetadata(ctx, x.Live, namespace)
	if err != nil {
		return nil, err
	}
	l := &listing{version: list.ResourceVersion, moved: make(chan struct{}), peers: map[types.NamespacedName]*indexed{}}
	var reads errgroup.Group
	reads.SetLimit(readsAtOnce)
	for _, item := range list.Items {
		item.ManagedFields = nil
		name, peer := client.ObjectKeyFromObject(&item), &indexed{ObjectMeta: item.ObjectMeta}
		l.peers[name] = peer
		reads.Go(func() error {
			if mr, err := fetch(ctx, x.Cache, x.Live, name, peer.ResourceVersion); err == nil {
				peer.names = namesOf(mr)
			}
			return nil // One that cannot be read holds only the deletes in its own cluster.
		})
	}
	err = reads.Wait()
	l.took = time.Since(started)
	return l, err
}

// isAtLeast is false for versions that cannot be compared.
func isAtLeast(version, other string) bool {
	order, err := resourceversion.CompareResourceVersion(version, other)
	return err == nil && order >= 0
}

func (l *listing) position() (version string, moved <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.version, l.moved
}

// reaches waits for the listing to get to a version, unless it stands still for as long as a new list would take.
// A watch lags when the source is busy, which a new list would make worse.
func (l *listing) reaches(head string) bool {
	for {
		version, moved := l.position()
		if isAtLeast(version, head) {
			return true
		}
		select {
		case <-moved:
		case <-l.stopped:
			return false
		case <-time.After(l.took):
			return false
		}
	}
}

// follow returns at the first trouble. It never resumes, so that nothing can be missed.
func (l *listing) follow(ctx context.Context, live client.WithWatch, namespace string) {
	from, _ := l.position()
	events, err := live.Watch(ctx, &resourcesv1alpha1.ManagedResourceList{}, &client.ListOptions{Namespace: namespace, Raw: &metav1.ListOptions{ResourceVersion: from}})
	if err != nil {
		return
	}
	defer events.Stop()
	for event := range events.ResultChan() {
		mr, isChange := event.Object.(*resourcesv1alpha1.ManagedResource)
		if !isChange {
			return
		}
		mr.ManagedFields = nil
		l.mu.Lock()
		if event.Type == watch.Deleted {
			delete(l.peers, client.ObjectKeyFromObject(mr))
		} else {
			l.peers[client.ObjectKeyFromObject(mr)] = &indexed{mr.ObjectMeta, namesOf(mr)}
		}
		close(l.moved)
		l.version, l.moved = mr.ResourceVersion, make(chan struct{})
		l.mu.Unlock()
	}
}

func listMetadata(ctx context.Context, live client.Reader, namespace string, options ...client.ListOption) (*metav1.PartialObjectMetadataList, error) {
	list := &metav1.PartialObjectMetadataList{}
	list.SetGroupVersionKind(resourcesv1alpha1.GroupVersion.WithKind(resourcesv1alpha1.Kind + "List"))
	return list, live.List(ctx, list, append(options, client.InNamespace(namespace))...)
}

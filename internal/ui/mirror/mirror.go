// Package mirror keeps a copy of the source's objects current by watches, with one user's rights.
//
// It is a client.Reader, so the views read it as they read the source, and a report that is made
// again costs no request. The copy may lag or be cut off: Health says so, and nothing is written on its word.
package mirror

import (
	"context"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/source"
	"github.com/graft/graft/internal/view"
)

// Kind is the plural of a kind that is watched.
type Kind string

// The kinds. Of Secrets, only the names and versions are watched.
const (
	Sets      Kind = "ManagedResourceSets"
	Targets   Kind = "Targets"
	Resources Kind = "ManagedResources"
	Secrets   Kind = "Secrets"
	Journal   Kind = "JournalEntries"
)

const (
	// keptSecrets bounds the Secrets that are kept whole: kubeconfigs, and the revisions of a diff.
	keptSecrets = 64
	// leasePatience is how long a report waits for the first answer about a Lease.
	leasePatience = 2 * time.Second
)

// Mirror is the copy. The watch of a kind starts when the kind is first asked for.
type Mirror struct {
	ctx     context.Context // Ends the watches.
	source  client.WithWatch
	clock   view.ServerClock
	feeds   map[Kind]*feed
	secrets *lru.Cache

	mu      sync.Mutex
	leases  map[client.ObjectKey]*feed
	changed chan struct{}
}

// New watches all namespaces, or only the user's own: if onlyOwn says so, and for each kind that is forbidden elsewhere.
func New(ctx context.Context, config *rest.Config, own string, onlyOwn bool) (_ *Mirror, err error) {
	m := &Mirror{ctx: ctx, secrets: lru.New(keptSecrets), leases: map[client.ObjectKey]*feed{}, changed: make(chan struct{})}
	config = rest.CopyConfig(config)
	config.Wrap(m.clock.Wrap)
	if m.source, err = view.NewWatchClient(config); err != nil {
		return nil, err
	}
	everywhere := []string{metav1.NamespaceAll, own}
	scopes := everywhere
	if onlyOwn {
		scopes = []string{own}
	}
	m.feeds = map[Kind]*feed{
		Sets:      newFeed(m.source, &graftv1alpha1.ManagedResourceSetList{}, scopes, m.announce),
		Targets:   newFeed(m.source, &graftv1alpha1.TargetList{}, scopes, m.announce),
		Resources: newFeed(m.source, &resourcesv1alpha1.ManagedResourceList{}, scopes, m.announce),
		Secrets:   newFeed(m.source, source.SecretMetadataList(), scopes, m.announce),
		// Some of a namespace's entries are stored in graft's own.
		Journal: newFeed(m.source, &graftv1alpha1.JournalEntryList{}, everywhere, m.announce),
	}
	return m, nil
}

// Health says how the copy of a kind stands.
func (m *Mirror) Health(kind Kind) Health { return m.feed(kind).health() }

func (m *Mirror) feed(kind Kind) *feed { return m.feeds[kind].start(m.ctx) }

// Changed returns a channel that closes at the next change, of an object or of Health. Until then it returns the same one.
func (m *Mirror) Changed() <-chan struct{} {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.changed
}

func (m *Mirror) announce() {
	m.mu.Lock()
	defer m.mu.Unlock()
	close(m.changed)
	m.changed = make(chan struct{})
}

// ReadLease is for view.Reader. A Lease that is cut off is an error, since it would pass for that of a controller that has stopped.
func (m *Mirror) ReadLease(ctx context.Context, key client.ObjectKey) (*coordinationv1.Lease, time.Time, error) {
	f := m.leaseFeed(key)
	ctx, cancel := context.WithTimeout(ctx, leasePatience)
	defer cancel()
	select {
	case <-f.answered:
	case <-ctx.Done():
		return nil, time.Time{}, ctx.Err()
	}
	if err := f.health().Err; err != nil {
		return nil, time.Time{}, err
	}
	lease, found := f.get(key).(*coordinationv1.Lease)
	if !found {
		return nil, time.Time{}, apierrors.NewNotFound(coordinationv1.Resource("leases"), key.Name)
	}
	return lease, m.clock.Now(), nil
}

// leaseFeed announces nothing: a renewal is no news, and an expiry is no event.
func (m *Mirror) leaseFeed(key client.ObjectKey) *feed {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.leases[key] == nil {
		m.leases[key] = newFeed(m.source, &coordinationv1.LeaseList{}, []string{key.Namespace}, func() {}, client.MatchingFields{"metadata.name": key.Name})
	}
	return m.leases[key].start(m.ctx)
}

package claims

import (
	"context"
	"fmt"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/protect"
	"github.com/graft/graft/internal/suspend"
	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/plan"
	"github.com/graft/graft/pkg/target"
)

// Place says whether another ManagedResource's objects are in the same cluster.
type Place int

// A ManagedResource of Unknown place keeps what bears its stamp, but its claims
// hold no delete: every cluster has objects of the same names.
const (
	Unknown Place = iota
	SameCluster
	OtherCluster
)

// Peers reads what the other bundles of the source cluster want, always live.
type Peers struct {
	// Self is the ManagedResource that is being applied.
	Self types.NamespacedName
	// ResourceVersion, if set, is the one of Self that the pass rests on.
	// Nothing is deleted once Self has moved on.
	ResourceVersion string
	// Live reads from the API server.
	Live client.Reader
	// Cache is optional. It saves reading what a live list shows to be unchanged.
	Cache client.Reader
	// Index is optional. It saves a list of all ManagedResources for each question.
	Index *Index
	// Namespaces are those to look for claims in; none means all.
	Namespaces []string
	// Locate says where the objects of a class in a namespace are.
	Locate func(namespace, class string) Place
	// OnRead is optional. It is called before an outcome comes to depend on a peer.
	OnRead func(types.NamespacedName)
	// Sets is nil where there are no ManagedResourceSets.
	Sets *Sets
	// IgnoredSet claims nothing. It is for the dry run of a change to that Set.
	IgnoredSet types.NamespacedName
	// RejectingSet claims nothing while its status has a rejected revision.
	RejectingSet types.NamespacedName
	// OnSet is optional. It is called for a Set that holds a delete.
	OnSet func(types.NamespacedName)
	// Tenants is nil where no bundle is a tenant's.
	Tenants *Tenants

	mu        sync.Mutex
	snapshots map[types.NamespacedName]snapshot
}

// snapshot is what a peer wanted at a time.
type snapshot struct {
	asked     time.Time
	class     string
	wanted    map[inventory.ID]string
	suspended suspend.List
}

// Peer says whether a peer wants an object, as of some time after the call.
func (p *Peers) Peer(ctx context.Context, name types.NamespacedName, id inventory.ID) (plan.Peer, error) {
	if p.hides(name.Namespace) {
		return plan.Peer{Wants: true}, nil // One that lets go of an object for a tenant takes its stamp off.
	}
	peer, err := p.snapshotOf(ctx, name)
	if err != nil {
		return plan.Peer{}, err
	}
	hash, wants := peer.wanted[id]
	suspended := peer.suspended.Covers(id)
	if (wants || suspended) && p.isPowerless(ctx, name, peer.class, id) {
		return plan.Peer{}, nil
	}
	return plan.Peer{Wants: wants, ManifestHash: hash, Suspended: suspended}, nil
}

// snapshotOf reads a peer. Callers that queue up share one request.
func (p *Peers) snapshotOf(ctx context.Context, name types.NamespacedName) (snapshot, error) {
	called := time.Now()
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.snapshots[name].asked.After(called) {
		if p.OnRead != nil {
			p.OnRead(name)
		}
		current, mr := snapshot{asked: time.Now()}, &resourcesv1alpha1.ManagedResource{}
		switch err := p.Live.Get(ctx, name, mr); {
		case err == nil && p.place(mr, mr.Class()) != OtherCluster:
			current.class, current.wanted = classOf(mr, mr.Class()), wantedBy(mr, false)
			current.suspended, _ = suspend.Active(mr, time.Now()) // The peer reports an annotation that is malformed.
		case err != nil && !target.IsAbsent(err):
			return snapshot{}, fmt.Errorf("it bears the stamp of ManagedResource %s, which cannot be read: %w", name, fromSource(err))
		}
		if p.snapshots == nil {
			p.snapshots = map[types.NamespacedName]snapshot{}
		}
		p.snapshots[name] = current
	}
	return p.snapshots[name], nil
}

func (p *Peers) addResourceClaims(ctx context.Context, ids []inventory.ID, found map[inventory.ID]Claim) error {
	listed, err := p.list(ctx, ids)
	if err != nil {
		return fmt.Errorf("cannot tell whether another ManagedResource claims it: %w", fromSource(err))
	}
	claimants, selfIsCurrent := map[inventory.ID]Claim{}, p.ResourceVersion == ""
	for _, peer := range listed {
		name := client.ObjectKeyFromObject(&peer)
		if name == p.Self {
			selfIsCurrent = selfIsCurrent || peer.ResourceVersion == p.ResourceVersion
			continue
		}
		// Without a finalizer, no controller has recorded anything for it.
		if p.place(&peer, "") != SameCluster || peer.DeletionTimestamp != nil && !mayBeHeld(&peer) {
			continue
		}
		mr, err := fetch(ctx, p.Cache, p.Live, name, peer.ResourceVersion)
		if err != nil {
			return p.about(name.Namespace, fmt.Errorf("cannot tell whether ManagedResource %s claims it: %w", name, fromSource(err)))
		}
		claim := Claim{Kind: resourcesv1alpha1.Kind, Name: name, Departing: mr.DeletionTimestamp != nil}
		isHeld := claim.Departing && mayBeHeld(&peer) && !protect.Confirms(mr, protect.Token(mr))
		if err := p.addClaims(ctx, claim, &peer, wantedBy(mr, isHeld), ids, claimants); err != nil {
			return fmt.Errorf("cannot tell whether another ManagedResource claims it: %w", err)
		}
	}
	if !selfIsCurrent {
		return ErrOutdated
	}
	for _, id := range ids {
		if claim, claimed := claimants[id]; claimed {
			if found[id] = claim; p.OnRead != nil {
				p.OnRead(claim.Name)
			}
		}
	}
	return nil
}

// addClaims adds a peer's claim for each of the objects that it wants, unless one that stays was first.
func (p *Peers) addClaims(ctx context.Context, claim Claim, peer metav1.Object, wanted map[inventory.ID]string, ids []inventory.ID, claimants map[inventory.ID]Claim) error {
	class := classOf(peer, "")
	for _, id := range ids {
		first, claimed := claimants[id]
		if _, wants := wanted[id]; !wants || claimed && !first.Departing {
			continue
		}
		if admitted, err := p.admit(ctx, claim, class, id); err != nil {
			return err
		} else if admitted.Kind != "" {
			claimants[id] = admitted
		}
	}
	return nil
}

// mayBeHeld reports whether protect can hold a ManagedResource's deletion. That of a child is held by its Set.
func mayBeHeld(peer *metav1.PartialObjectMetadata) bool {
	if protect.SetOf(peer) != nil {
		return false
	}
	settings, _ := plan.SettingsOf(&resourcesv1alpha1.ManagedResource{ObjectMeta: peer.ObjectMeta})
	policies, _ := settings.Policies.ForResource(peer.Annotations)
	return policies.Protect
}

func (p *Peers) namespaces() []string {
	if len(p.Namespaces) == 0 {
		return []string{metav1.NamespaceAll}
	}
	return p.Namespaces
}

// list may leave out those that name none of the objects.
func (p *Peers) list(ctx context.Context, ids []inventory.ID) (all []metav1.PartialObjectMetadata, err error) {
	for _, namespace := range p.namespaces() {
		list := &metav1.PartialObjectMetadataList{}
		if p.Index != nil {
			list.Items, err = p.Index.candidates(ctx, namespace, p.Self, ids)
		} else {
			list, err = listMetadata(ctx, p.Live, namespace)
		}
		if err != nil {
			return nil, err
		}
		all = append(all, list.Items...)
	}
	return all, nil
}

// fetch returns a peer at the listed version or a later one; one that has gone since is empty.
func fetch(ctx context.Context, cache, live client.Reader, name types.NamespacedName, resourceVersion string) (*resourcesv1alpha1.ManagedResource, error) {
	mr := &resourcesv1alpha1.ManagedResource{}
	if cache != nil && cache.Get(ctx, name, mr, client.UnsafeDisableDeepCopy) == nil && mr.ResourceVersion == resourceVersion {
		return mr, nil
	}
	mr = &resourcesv1alpha1.ManagedResource{}
	if err := live.Get(ctx, name, mr); err != nil && !target.IsAbsent(err) {
		return nil, err
	}
	return mr, nil
}

func (p *Peers) place(peer metav1.Object, otherwise string) Place {
	return p.Locate(peer.GetNamespace(), classOf(peer, otherwise))
}

// classOf goes by the finalizer, which says where the inventory is.
func classOf(peer metav1.Object, otherwise string) string {
	if class, found := resourcesv1alpha1.FinalizerClass(peer.GetFinalizers()); found {
		return class
	}
	return otherwise
}

// wantedBy returns the manifest hashes of the objects that a ManagedResource claims.
func wantedBy(mr *resourcesv1alpha1.ManagedResource, isHeld bool) map[inventory.ID]string {
	wanted := map[inventory.ID]string{}
	if mr.DeletionTimestamp != nil && !isHeld {
		return wanted
	}
	for id, entry := range inventory.Read(mr.Status.Resources) {
		if entry.Wanted() || isHeld && entry.State == inventory.Leaving {
			wanted[id] = entry.ManifestHash
			// It may have been recorded before its kind was known to be cluster-scoped.
			id.Namespace = ""
			wanted[id] = entry.ManifestHash
		}
	}
	return wanted
}

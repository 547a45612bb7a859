package plan

import (
	"cmp"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/content"
	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/origin"
	"github.com/graft/graft/pkg/policy"
)

// Verb is what happens to an object.
type Verb string

// What can happen to a wanted object.
const (
	None     Verb = "none"
	Create   Verb = "create"
	Update   Verb = "update"
	Recreate Verb = "recreate"
	Adopt    Verb = "adopt"
	// Share leaves the object to another ManagedResource that wants the same.
	Share    Verb = "share"
	Conflict Verb = "conflict"
	// Pause leaves drift for later, because repairs of the object come too often.
	Pause Verb = "pause"
)

// What can happen to a dropped object.
const (
	Delete  Verb = "delete"
	Release Verb = "release"
	// Forget removes the entry and leaves the object, if there is one, untouched.
	Forget Verb = "forget"
	// HandOver keeps the entry until the ManagedResource that claims the object has taken it.
	HandOver Verb = "hand-over"
	// Hold keeps an object whose deletion would take others' data along.
	Hold Verb = "hold"
	// Limit keeps an object because the change would delete too many.
	Limit Verb = "limit"
)

// Wait is for either: something has to happen first, and will by itself.
const Wait Verb = "wait"

// What a dry run says of a hook: it will run, or be deleted because it has.
const (
	RunHook Verb = "run"
	CleanUp Verb = "clean-up"
)

// Omit is for a hook that cannot run, and is not waited for.
const Omit Verb = "omit"

// Suspend is for either: the object is left as it is while a suspension lasts.
const Suspend Verb = "suspend"

// Action is a verb and the reason for it. The reason reads on from the object's name.
type Action struct {
	Verb   Verb
	Reason string
}

// Peer is what a live read showed of the ManagedResource whose stamp an object bears.
type Peer struct {
	Wants bool
	// ManifestHash is that of its entry for the object, if it recorded one.
	ManifestHash string
	// Suspended says that it leaves the object as it is for now, for an emergency edit.
	Suspended bool
}

// PeerOf returns the ManagedResource that has to be read before an object can
// be judged: another one of this source cluster, whose stamp it bears.
func (o *Owner) PeerOf(live metav1.Object) (types.NamespacedName, bool) {
	stamp, ok := origin.Parse(origin.StampOf(live))
	return types.NamespacedName{Namespace: stamp.Namespace, Name: stamp.Name}, ok && stamp.ClusterID == o.Origin.ClusterID && stamp != o.Origin
}

// DecideWanted says what happens to a wanted object. live is nil if it is
// absent; peer counts only where PeerOf names one.
func (o *Owner) DecideWanted(wanted *Wanted, entry inventory.Entry, live *unstructured.Unstructured, peer Peer) Action {
	if live == nil {
		if entry.Finished() {
			return Action{None, "has finished and expired"}
		}
		return Action{Create, "does not exist"}
	}
	action := o.decideExisting(wanted, entry, live, peer)
	if action.Verb != Conflict && live.GetDeletionTimestamp() != nil {
		return Action{Wait, "is being deleted, and will be created again once it is gone"}
	}
	if name, isPeer := o.PeerOf(live); isPeer && peer.Suspended && action.Verb == Adopt {
		return Action{Suspend, fmt.Sprintf("is adopted once ManagedResource %s no longer has it suspended", name)}
	}
	return action
}

func (o *Owner) decideExisting(wanted *Wanted, entry inventory.Entry, live *unstructured.Unstructured, peer Peer) Action {
	const takeIt = "annotate the manifest with graft.dev/adopt=always to take it"
	if action, decided := o.decideImplied(wanted, live, peer); decided {
		return action
	}
	stamp := origin.StampOf(live)
	peerName, isPeer := o.PeerOf(live)
	switch {
	case stamp == o.stamp:
		return Action{Update, "is ours"}
	case stamp == "" && wanted.Policies.Adopt == policy.AdoptNever && IsNew(entry) && live.GetAnnotations()[adoptable] == "":
		return Action{Conflict, "exists already, and the policy is adopt=never; delete it, or annotate the manifest with graft.dev/adopt=unowned to take it"}
	case stamp == "":
		return Action{Adopt, "had no owner"}
	case isPeer && !peer.Wants:
		return Action{Adopt, fmt.Sprintf("is no longer wanted by ManagedResource %s", peerName)}
	case isPeer && wanted.sameAs(peer, live):
		return Action{Share, fmt.Sprintf("belongs to ManagedResource %s, which wants the same", peerName)}
	case o.wasOurs(stamp):
		return Action{Adopt, fmt.Sprintf("bore our stamp with a previous cluster id, %q", stamp)}
	case wanted.Policies.Adopt == policy.AdoptAlways:
		return Action{Adopt, fmt.Sprintf("belonged to %q, and the policy is adopt=always", stamp)}
	case isPeer:
		return Action{Conflict, fmt.Sprintf("belongs to ManagedResource %s; remove it from one of the two bundles, or %s", peerName, takeIt)}
	default:
		return Action{Conflict, fmt.Sprintf("belongs to %q, which is no ManagedResource of this source cluster; "+
			"remove it there, pass --previous-cluster-id if the cluster id has changed, or %s", stamp, takeIt)}
	}
}

// sameAs falls back on the object itself where the peer recorded no hash.
func (w *Wanted) sameAs(peer Peer, live *unstructured.Unstructured) bool {
	if peer.ManifestHash != "" {
		return peer.ManifestHash == w.hash
	}
	return content.Contains(live.Object, w.object.Object)
}

func (o *Owner) wasOurs(stamp string) bool {
	previous, ok := origin.Parse(stamp)
	ids := o.settings.PreviousClusterIDs
	return ok && previous.Namespace == o.Origin.Namespace && previous.Name == o.Origin.Name &&
		(slices.Contains(ids, previous.ClusterID) || slices.Contains(ids, "*"))
}

// Dropped is an entry that is no longer wanted, with what was seen of it.
type Dropped struct {
	Entry inventory.Entry
	// Live is nil if the object is absent.
	Live *unstructured.Unstructured
	// Unread says that graft may not read the object, and need not: see Owner.NeedsNoRead.
	Unread bool
	// Aliased says that a wanted object of another name has the same UID.
	Aliased bool
	// Keep says that the object is to outlive its entry, whatever its annotations.
	Keep bool
	// Claimant is another bundle that wants the object, if any. Its kind defaults to ManagedResource.
	Claimant, ClaimantKind string
	// Doubt, if set, says why the Claimant only may want it.
	Doubt string
	// GoesWith and UID are set for a PersistentVolumeClaim that has no entry, and goes with that StatefulSet.
	GoesWith inventory.ID
	UID      types.UID
}

var systemNamespaces = []string{metav1.NamespaceDefault, metav1.NamespaceSystem, metav1.NamespacePublic}

// NeedsNoRead reports whether a dropped entry can go although graft may not read its object: it was never
// created, or it is to be kept anyway and is not known to exist.
func (o *Owner) NeedsNoRead(dropped Dropped) bool {
	return dropped.Entry.NeverSent || (dropped.Keep || dropped.Entry.State == inventory.Releasing) && o.MayLeaveUnread(dropped.Entry)
}

// MayLeaveUnread is false where an owner reference to the ManagedResource may have to be removed.
func (o *Owner) MayLeaveUnread(entry inventory.Entry) bool {
	return IsChanging(entry) && (!o.Policies.OwnerReferences || !o.inSource || entry.Namespace != o.Origin.Namespace)
}

// DecideDropped says what happens to an object that has left the bundle.
func (o *Owner) DecideDropped(dropped Dropped) Action {
	live := dropped.Live
	switch {
	case dropped.Unread && dropped.Entry.NeverSent:
		return Action{Forget, "was never created"}
	case dropped.Unread:
		return Action{Release, "may not be read, so it is left as it is, if it exists"}
	case live == nil:
		return Action{Forget, "is gone"}
	case dropped.UID != "":
		return decideVolumeClaim(dropped)
	case origin.StampOf(live) != o.stamp:
		return Action{Forget, "does not bear our stamp"}
	case dropped.Aliased:
		return Action{Forget, "is still wanted under another kind"}
	case dropped.Keep && dropped.Claimant != "":
		return Action{Release, fmt.Sprintf("is wanted by %s, and left for it to adopt", dropped.claimant())}
	case dropped.Keep || dropped.Entry.State == inventory.Releasing || isKept(live) || dropped.Entry.IsHook() && IsDefinition(dropped.Entry.ID):
		return Action{Release, "is to be kept"}
	case IsNamespace(dropped.Entry.ID) && slices.Contains(systemNamespaces, dropped.Entry.Name):
		return Action{Release, "is one that Kubernetes does not let anyone delete"}
	case live.GetDeletionTimestamp() != nil:
		return Action{Wait, describeFinalizers(live)}
	case dropped.Claimant != "":
		return dropped.handOver()
	case o.outlivesRollback(dropped.Entry, live) != "":
		return Action{Release, o.outlivesRollback(dropped.Entry, live)}
	case o.leavesToCollector(dropped.Entry.ID, live):
		return Action{Forget, "is left to the garbage collector"}
	default:
		return Action{Delete, "is no longer wanted"}
	}
}

func (d Dropped) claimant() string {
	return cmp.Or(d.ClaimantKind, resourcesv1alpha1.Kind) + " " + d.Claimant
}

func (d Dropped) handOver() Action {
	if d.Doubt != "" {
		return Action{HandOver, fmt.Sprintf("is waiting for %s, which may want it: %s", d.claimant(), d.Doubt)}
	}
	return Action{HandOver, fmt.Sprintf("is waiting for %s to take it over", d.claimant())}
}

// Aliases returns the wanted objects that a dropped entry may be another name
// for, and whether the ManagedResource declares one of them to be.
func (o *Owner) Aliases(desired *Desired, id inventory.ID) (aliases []*Wanted, declared bool) {
	equivalents := o.equivalents(id.GroupKind())
	for _, other := range desired.byName[id.Name] {
		kind, samePlace := other.GroupKind(), other.Namespace == id.Namespace || other.Namespace == "" || id.Namespace == ""
		if samePlace && (kind.Kind == id.Kind || equivalents.Has(kind)) {
			aliases, declared = append(aliases, other), declared || equivalents.Has(kind)
		}
	}
	return aliases, declared
}

func describeFinalizers(live metav1.Object) string {
	if finalizers := live.GetFinalizers(); len(finalizers) > 0 {
		return fmt.Sprintf("is being deleted, and waits for its finalizers %v", finalizers)
	}
	return "is being deleted"
}

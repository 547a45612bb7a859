package plan

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/graft/graft/internal/implied"
	"github.com/graft/graft/pkg/bundle"
	"github.com/graft/graft/pkg/origin"
)

// Implied reports whether the object is a Namespace that only has to exist: see package implied.
func (w *Wanted) Implied() bool { return IsNamespace(w.ID) && implied.IsMarked(w.annotations) }

// decideImplied keeps an implied Namespace, ours or a peer's, out of every conflict. It reports whether there is one.
func (o *Owner) decideImplied(wanted *Wanted, live *unstructured.Unstructured, peer Peer) (Action, bool) {
	stamp := origin.StampOf(live)
	peerName, isPeer := o.PeerOf(live)
	switch {
	case !IsNamespace(wanted.ID) || stamp == o.stamp:
		return Action{}, false
	case !wanted.Implied():
		yields := isPeer && peer.ManifestHash == o.want(wanted.ID, bundle.Manifest{Object: implied.Namespace(wanted.Name)}).hash
		return Action{Adopt, "was only made to exist by ManagedResource " + peerName.String()}, yields
	case stamp == "" || isPeer && !peer.Wants || o.wasOurs(stamp):
		return Action{Adopt, "exists already, and is only stamped and marked to be kept"}, true
	default:
		return Action{Share, "exists already, and belongs to " + stamp}, true
	}
}

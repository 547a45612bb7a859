// Package claims says who else wants an object in a cluster, so that it is handed over and not deleted.
//
// A ManagedResource claims what its inventory lists as wanted (peers.go). A
// ManagedResourceSet claims what its newest revision has, on every Target that it
// selects, also where the rollout has not arrived (sets.go). Clusters are compared
// by UID. Every answer rests on reads that began after the question: passes share
// those reads, and a cache or an index (index.go) only saves reading what they show to be unchanged.
package claims

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/types"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/pkg/inventory"
)

// ErrOutdated says that the asking ManagedResource has changed, so that its pass may delete nothing.
var ErrOutdated = errors.New("the ManagedResource changed during the pass")

// Claim is another bundle's wish for an object. The zero value is none.
type Claim struct {
	// Kind and Name are those of a ManagedResource or a ManagedResourceSet.
	Kind string
	Name types.NamespacedName
	// Successor says that the Set wants it for a child of the asker's own name: the asker itself, or its replacement.
	Successor bool
	// Departing says that the claimant has been deleted, but is held by protect or keeps its objects. It will adopt nothing.
	Departing bool
	// Apart says that the claimant is in another namespace, and that it or the asker is a tenant. Hidden says that the asker is.
	Apart, Hidden bool
	// Doubt, if set, says why it is not known whether the Set wants the object.
	Doubt string
	// Until, if set, is when that doubt stops holding the delete.
	Until time.Time
}

// Releases reports whether the asker releases the object for the claimant to adopt, and does not wait for it.
//
// A rollout may take days to arrive, and may itself wait for the asker to be ready. So a
// ManagedResource that stays waits only for its own Set. One that leaves waits, unless it is in its successor's way.
func (c Claim) Releases(leaving bool) bool {
	return c.Doubt == "" && (c.Departing || c.Apart || c.Kind == graftv1alpha1.SetKind && c.Successor == leaving)
}

// Claimant returns the kind and the name to show.
func (c Claim) Claimant() (kind, name string) {
	if c.Hidden {
		return "a bundle", "of another namespace"
	}
	return c.Kind, c.Name.String()
}

// Of returns a claim for each of the objects that has one.
func (p *Peers) Of(ctx context.Context, ids []inventory.ID) (map[inventory.ID]Claim, error) {
	found := map[inventory.ID]Claim{}
	if err := p.addSetClaims(ctx, ids, found); err != nil {
		return nil, fmt.Errorf("cannot tell whether a ManagedResourceSet claims it: %w", fromSource(err))
	}
	// These come last, so that the check of Self is as late as it can be.
	if err := p.addResourceClaims(ctx, ids, found); err != nil {
		return nil, err
	}
	return found, nil
}

// fromSource keeps an answer of the source cluster from being taken for the target's.
func fromSource(err error) error { return errors.New(err.Error()) }

package claims

import (
	"context"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/render"
	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/plan"
)

// patience is how long after an edit the rest of the same commit may still arrive, or a new Target be identified.
const patience = 30 * time.Second

// setView is a Set as one live read showed it. The passes that shared the read share it too.
type setView struct {
	*graftv1alpha1.ManagedResourceSet
	// secrets are those of the template that exist, and edited is when one of them or the spec last changed.
	secrets []string
	edited  time.Time
	bundles *bundles
	// differences are by Target.
	differences sync.Map
}

func (p *Peers) addSetClaims(ctx context.Context, ids []inventory.ID, found map[inventory.ID]Claim) error {
	if p.Sets == nil {
		return nil
	}
	keys := keysOf(ids)
	for _, namespace := range p.namespaces() {
		view, err := p.Sets.read(ctx, namespace)
		if err != nil {
			return err
		}
		for _, set := range view.sets {
			if err := p.addClaimsOf(ctx, view, set, keys, found); err != nil {
				return p.about(set.Namespace, err)
			}
		}
	}
	return nil
}

func (p *Peers) addClaimsOf(ctx context.Context, view *view, set *setView, keys map[inventory.ID]key, found map[inventory.ID]Claim) error {
	name := client.ObjectKeyFromObject(set)
	if name == p.IgnoredSet || name == p.RejectingSet && set.Status.RejectedRevision != "" {
		return nil
	}
	if excluded, err := set.excludes(ctx, keys); err != nil || excluded {
		return err
	}
	targets, err := view.targetsOf(ctx, set)
	if err != nil {
		return err
	}
	for _, target := range targets {
		claim, isHere := p.claimOn(set, target)
		if !isHere {
			continue
		}
		wanted, err := set.wantedOn(ctx, target)
		if err != nil {
			return err
		}
		for id, key := range keys {
			if held, holds := p.decide(claim, set, wanted, id, key); holds {
				if err := p.addSetClaim(ctx, held, target.Class(), id, found); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// excludes reports whether a Set has none of the objects on any Target, where that needs no look at the Targets.
func (s *setView) excludes(ctx context.Context, keys map[inventory.ID]key) (bool, error) {
	// Most Sets name the same objects everywhere.
	if len(s.Spec.Patches) == 0 {
		if same, err := s.bundles.read(ctx, s.secrets, render.Differences{}); err != nil || same.valid && !s.lacksSecret() && !same.hasAny(keys) {
			return err == nil, err
		}
	}
	// Most others differ only in their namespaces, or in the ends of their names.
	outline, err := s.bundles.readOutline(ctx, s.secrets)
	return err == nil && !s.lacksSecret() && outline.excludes(keys), err
}

// addSetClaim adds a claim, unless the object has one that is beyond doubt.
func (p *Peers) addSetClaim(ctx context.Context, claim Claim, class string, id inventory.ID, found map[inventory.ID]Claim) error {
	if first, claimed := found[id]; claimed && first.Doubt == "" {
		return nil
	}
	claim, err := p.admit(ctx, claim, class, id)
	if claim.Kind != "" {
		if found[id] = claim; p.OnSet != nil {
			p.OnSet(claim.Name)
		}
	}
	return err
}

// claimOn returns the claim that a Set makes through a Target, or false if that leads elsewhere.
func (p *Peers) claimOn(set *setView, target *graftv1alpha1.Target) (Claim, bool) {
	claim, place := Claim{Kind: graftv1alpha1.SetKind, Name: client.ObjectKeyFromObject(set)}, p.Locate(target.Namespace, target.Class())
	claim.Departing = set.DeletionTimestamp != nil
	if target.Pin() != "" {
		claim.Successor = place == SameCluster && target.Namespace == p.Self.Namespace && graftv1alpha1.ChildName(set.Name, target) == p.Self.Name
		return claim, place == SameCluster
	}
	// One that stays without an identity is unreachable or refused, and gets no objects.
	claim.Doubt, claim.Until = "its new Target "+target.Name+" may lead to this cluster", target.CreationTimestamp.Add(patience)
	mayBeHere := place == SameCluster || place == Unknown && len(target.Status.Conditions) == 0 && target.Namespace == p.Self.Namespace
	return claim, mayBeHere && time.Now().Before(claim.Until)
}

// decide says whether a Set holds an object. One whose newest revision cannot be read may
// want anything, but that doubt holds deletes only in its own namespace.
func (p *Peers) decide(claim Claim, set *setView, wanted wantedObjects, id inventory.ID, key key) (Claim, bool) {
	switch {
	case wanted.has(key):
		return claim, true
	case wanted.doubt == "" || claim.Departing || set.Namespace != p.Self.Namespace || claim.Doubt != "":
		return claim, false
	case plan.HoldsData(id) && !set.lacksSecret():
		return Claim{Kind: claim.Kind, Name: claim.Name, Doubt: wanted.doubt}, true
	default:
		until := set.edited.Add(patience)
		return Claim{Kind: claim.Kind, Name: claim.Name, Doubt: wanted.doubt, Until: until}, time.Now().Before(until)
	}
}

// wantedObjects are those of one or more revisions.
type wantedObjects struct {
	revisions []identities
	// doubt says why the newest revision is not known in full.
	doubt string
}

func (w wantedObjects) has(key key) bool {
	return slices.ContainsFunc(w.revisions, func(revision identities) bool { return revision.has(key) })
}

func (s *setView) lacksSecret() bool { return len(s.secrets) < len(s.Spec.Template.Spec.SecretRefs) }

// wantedOn adds the last revision that can be read, if the template cannot.
func (s *setView) wantedOn(ctx context.Context, target *graftv1alpha1.Target) (wantedObjects, error) {
	stored, known := s.differences.Load(target)
	if !known {
		stored = render.DifferencesFor(s.Spec.Template, s.Spec.Patches, target)
		s.differences.Store(target, stored)
	}
	differences, _ := stored.(render.Differences)
	newest, err := s.bundles.readWith(ctx, s.secrets, differences)
	wanted := wantedObjects{revisions: []identities{newest}}
	switch {
	case err != nil || newest.valid && !s.lacksSecret():
		return wanted, err
	case s.lacksSecret():
		wanted.doubt = "one of its Secrets is missing"
	default:
		wanted.doubt = "its manifests cannot be read; mend or delete it"
	}
	for _, record := range slices.Backward(s.Status.Revisions) {
		differences = render.DifferencesFor(record.Template, record.Patches, target)
		if earlier, err := s.bundles.readWith(ctx, secretNames(record.Template), differences); err != nil || earlier.valid {
			wanted.revisions = append(wanted.revisions, earlier)
			return wanted, err
		}
	}
	return wanted, nil
}

func secretNames(template graftv1alpha1.Template) (names []string) {
	for _, reference := range template.Spec.SecretRefs {
		names = append(names, reference.Name)
	}
	return names
}

// lastEdit leaves out writes of the status.
func lastEdit(object metav1.Object, after time.Time) time.Time {
	times := []time.Time{after, object.GetCreationTimestamp().Time}
	for _, entry := range object.GetManagedFields() {
		if entry.Subresource == "" && entry.Time != nil {
			times = append(times, entry.Time.Time)
		}
	}
	return slices.MaxFunc(times, time.Time.Compare)
}

// isUnavailable reports whether graft runs without a kind, or without the right to read it.
func isUnavailable(err error) bool {
	return meta.IsNoMatchError(err) || apierrors.IsNotFound(err) || apierrors.IsForbidden(err)
}

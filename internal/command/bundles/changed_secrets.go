package bundles

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/command/session"
	"github.com/graft/graft/internal/content"
	"github.com/graft/graft/internal/hooks"
	"github.com/graft/graft/internal/view"
	"github.com/graft/graft/internal/view/planview"
	"github.com/graft/graft/pkg/bundle"
	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/plan"
)

// apply does not depend on the targets, so its look at them is bounded.
const (
	comparedClusters = 16
	compareTimeout   = 3 * time.Second
)

// storedSecrets are the Secrets among the manifests of the bundle that is to be replaced.
type storedSecrets map[inventory.ID]*unstructured.Unstructured

func isSecret(m bundle.Manifest) bool { return plan.IsSecret(inventory.IDOf(m.Object)) }

// readStoredSecrets goes on without a bundle that cannot be read, since apply is how that is mended.
func readStoredSecrets(ctx context.Context, s *session.Session, current view.Subject, input []bundle.Manifest) storedSecrets {
	if current.IsZero() || !slices.ContainsFunc(input, isSecret) {
		return nil
	}
	var decoded *bundle.Bundle
	secrets, err := s.ReadSecrets(ctx, current)
	if err == nil {
		decoded, err = bundle.DecodeUnfilled(secrets)
	}
	if err != nil {
		s.Note("the input's Secrets were not compared with the stored ones: %v", err)
		return nil
	}
	stored := storedSecrets{}
	for _, m := range decoded.Manifests {
		if isSecret(m) {
			stored[placedID(m.Object, current.Object())] = m.Object
		}
	}
	return stored
}

// isLeftAlone reports whether a manifest's values do not reach an object that exists.
func isLeftAlone(manifest *unstructured.Unstructured) bool {
	annotations := manifest.GetAnnotations()
	return resourcesv1alpha1.IsTruthy(annotations[resourcesv1alpha1.Ignore]) || annotations[resourcesv1alpha1.Mode] == resourcesv1alpha1.ModeIgnore
}

// sitsOutUpgrades is true of a hook that a chart uses to generate a Secret once, on install.
func sitsOutUpgrades(manifest *unstructured.Unstructured) bool {
	spec, _ := hooks.Parse(manifest) // It has been validated.
	return spec.IsHook && !spec.RunsIn(hooks.Upgrade)
}

// replacedKeys returns the keys of a Secret to which a manifest gives other values.
func replacedKeys(before, manifest *unstructured.Unstructured) []string {
	ignored, _ := content.ParsePointers(manifest.GetAnnotations()[graftv1alpha1.IgnoreFields]) // The controller reports a bad one.
	return slices.DeleteFunc(view.ChangedKeys(before, manifest), func(key string) bool {
		return slices.ContainsFunc(ignored, func(field []string) bool {
			return (field[0] == "data" || field[0] == "stringData") && (len(field) == 1 || field[1] == key)
		})
	})
}

func warnOfNewValues(s *session.Session, id inventory.ID, keys []string) {
	if len(keys) > 0 {
		s.Warn("%s gets a new value for %s; if that is generated on each render, --create-only Secret/%s leaves the Secret as it is", id, strings.Join(keys, ", "), id.Name)
	}
}

func warnOfPlannedValues(s *session.Session, report planview.Plan) {
	for _, resource := range report.Plans {
		for _, change := range resource.Changes {
			warnOfNewValues(s, inventory.ID(change.ObjectName), change.ChangedKeys)
		}
	}
}

// warnOfChangedSecrets compares with the stored bundle. Where that does not say what the
// clusters have, as for a Secret that is about to be adopted, it looks there.
func (c *applyCommand) warnOfChangedSecrets(ctx context.Context, next *view.Draft, stored storedSecrets) {
	var unknown []*unstructured.Unstructured
	for _, m := range next.Packed {
		id := placedID(m.Object, next.Object())
		switch before := stored[id]; {
		case len(view.SecretValues(m.Object)) == 0 || isLeftAlone(m.Object) || next.RunsHooks && sitsOutUpgrades(m.Object):
		case before == nil || isLeftAlone(before):
			unknown = append(unknown, m.Object)
		default:
			warnOfNewValues(c.Session, id, replacedKeys(before, m.Object))
		}
	}
	if len(unknown) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, compareTimeout)
	defer cancel()
	targets, err := c.targetsOf(ctx, next.Subject)
	if len(targets) > comparedClusters {
		targets, err = targets[:comparedClusters], fmt.Errorf("only %d of %d Targets were looked at", comparedClusters, len(targets))
	}
	errs := view.InParallel(targets, func(t *graftv1alpha1.Target) error { return c.compareWithLive(ctx, t, next, unknown) })
	if err = cmp.Or(append(errs, err)...); err != nil {
		c.Note("a Secret that exists already may get new values, which 'graft plan' would name: %v", err)
	}
}

// targetsOf gives nil for the built-in target.
func (c *applyCommand) targetsOf(ctx context.Context, subject view.Subject) ([]*graftv1alpha1.Target, error) {
	targets, err := c.ListTargets(ctx, c.Namespace)
	switch {
	case err != nil:
		return nil, err
	case subject.Set != nil:
		return subject.Set.Select(targets)
	default:
		return []*graftv1alpha1.Target{view.TargetOf(targets, c.Namespace, subject.MR.Class())}, nil
	}
}

func (c *applyCommand) compareWithLive(ctx context.Context, t *graftv1alpha1.Target, next *view.Draft, secrets []*unstructured.Unstructured) error {
	cluster, err := c.Reach(ctx, t)
	if err != nil {
		return err
	}
	defer cluster.Close()
	return cmp.Or(view.InParallel(secrets, func(manifest *unstructured.Unstructured) error {
		id := placedID(manifest, next.Object())
		live, err := cluster.Get(ctx, inventory.Ref{ID: id, Version: "v1"})
		warnOfNewValues(c.Session, id, replacedKeys(live, manifest))
		return err
	})...)
}

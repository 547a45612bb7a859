package bundles

import (
	"context"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/command/session"
	"github.com/graft/graft/internal/hooks"
	"github.com/graft/graft/internal/view"
	"github.com/graft/graft/pkg/bundle"
	"github.com/graft/graft/pkg/plan"
)

const (
	hooksPolicy = graftv1alpha1.Prefix + "hooks"
	runHooks    = "run"
)

// policyAnnotations are those that a subject's ManagedResources get.
func policyAnnotations(of view.Subject) *map[string]string {
	if of.Set != nil {
		return &of.Set.Spec.Template.Metadata.Annotations
	}
	return &of.MR.Annotations
}

// turnHooksOn is for a new bundle only: one that exists would change its ways unasked.
func turnHooksOn(s *session.Session, next view.Subject, manifests []bundle.Manifest) {
	if annotations := policyAnnotations(next); (*annotations)[hooksPolicy] == "" && hooks.Used(manifests) {
		*annotations = (&session.Pairs{hooksPolicy + "=" + runHooks}).ApplyTo(*annotations)
		s.Note("the input has hooks or waves, so the new bundle gets %s=%s; --annotation %[1]s=apply makes them ordinary objects", hooksPolicy, runHooks)
	}
}

// controllerRunsHooks reports whether that is the default of the graft that serves a stored subject.
func controllerRunsHooks(ctx context.Context, s *session.Session, of view.Subject) (bool, error) {
	if of.Set == nil {
		settings, _ := plan.SettingsOf(of.MR)
		return settings.Policies.RunHooks, nil
	}
	children, err := s.ChildrenOf(ctx, of.Set)
	for _, child := range children {
		if settings, _ := plan.SettingsOf(child); settings.Policies.RunHooks {
			return true, nil
		}
	}
	return false, err
}

// runsHooks reports whether the input is to be packed for the policy hooks=run. It warns if nobody has chosen.
func runsHooks(ctx context.Context, s *session.Session, next view.Subject, manifests []bundle.Manifest) (bool, error) {
	if chosen := (*policyAnnotations(next))[hooksPolicy]; chosen != "" || !hooks.Used(manifests) {
		return chosen == runHooks, nil
	}
	if isStored := next.Object().GetUID() != ""; isStored {
		if runs, err := controllerRunsHooks(ctx, s, next); runs || err != nil {
			return runs, err
		}
	}
	s.Warn("the input has hooks or waves, which are applied all at once as ordinary objects; "+
		"pass --annotation %s=%s to run them in their order, or %[1]s=apply to leave it so", hooksPolicy, runHooks)
	return false, nil
}

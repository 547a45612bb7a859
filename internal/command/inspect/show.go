package inspect

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/command/session"
	"github.com/graft/graft/internal/view"
	"github.com/graft/graft/pkg/bundle"
)

// Show returns the command 'graft show'.
func Show(streams session.Streams) *cobra.Command {
	s := session.New(streams)
	var targetName string
	cmd := &cobra.Command{
		Use:   "show NAME",
		Short: "Print the manifests of a bundle, with Secret values masked",
		Example: `  graft show web
  graft show ingress --target eu-1    # what a Set's child on that Target has, values filled in`,
		Args:              session.Arguments("NAME"),
		ValidArgsFunction: s.CompleteNames(view.ResourceKind, view.SetKind),
	}
	cmd.Flags().StringVar(&targetName, "target", "", "for a ManagedResourceSet: show what this Target has now")
	session.CompleteFlag(cmd, "target", s.CompleteNames(view.TargetKind))
	return s.Bind(cmd, func(ctx context.Context, args []string) error { return show(ctx, s, args[0], targetName) })
}

func show(ctx context.Context, s *session.Session, argument, targetName string) error {
	shown, err := s.Find(ctx, argument)
	if err == nil && targetName != "" {
		shown, err = childOn(ctx, s, shown, targetName)
	}
	if err != nil {
		return err
	}
	return PrintBundle(ctx, s, shown)
}

// PrintBundle prints the stored manifests, with Secret values masked.
func PrintBundle(ctx context.Context, s *session.Session, of view.Subject) error {
	decoded, err := s.ReadBundle(ctx, of)
	if err != nil {
		return err
	}
	for _, warning := range decoded.Warnings {
		s.Warn("%s", warning)
	}
	if of.Set != nil && len(of.Set.Spec.Patches) > 0 {
		s.Note("this is without the Set's patches; %s prints what one cluster has now", s.Hint("show "+of.Set.Name+" --target TARGET"))
	}
	objects := make([]map[string]any, len(decoded.Manifests))
	for i, manifest := range decoded.Manifests {
		objects[i] = bundle.Mask(manifest.Object).Object
	}
	return s.PrintObjects(objects)
}

func childOn(ctx context.Context, s *session.Session, parent view.Subject, targetName string) (view.Subject, error) {
	if parent.Set == nil {
		return view.Subject{}, fmt.Errorf("--target is for a ManagedResourceSet, and %s has one cluster only", parent.Name())
	}
	children, err := s.ChildrenOf(ctx, parent.Set)
	for _, child := range children {
		if child.Labels[graftv1alpha1.TargetLabel] == graftv1alpha1.LabelValue(targetName) {
			return view.Subject{MR: child}, nil
		}
	}
	return view.Subject{}, cmp.Or(err, fmt.Errorf("%s has nothing on a Target %s; %s lists its Targets", parent.Name(), targetName, s.Hint("status "+parent.Set.Name)))
}

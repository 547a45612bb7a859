package cli

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/pkg/bundle"
)

func newShowCommand(streams Streams) *cobra.Command {
	s := newSession(streams)
	var targetName string
	cmd := &cobra.Command{
		Use:   "show NAME",
		Short: "Print the manifests of a bundle, with Secret values masked",
		Example: `  graft show web
  graft show ingress --target eu-1    # what a Set's child on that Target has, values filled in`,
		Args:              arguments("NAME"),
		ValidArgsFunction: s.completeNames(resourceKind, setKind),
	}
	cmd.Flags().StringVar(&targetName, "target", "", "for a ManagedResourceSet: show what this Target has now")
	completeFlag(cmd, "target", s.completeNames(targetKind))
	return s.bind(cmd, func(ctx context.Context, args []string) error { return s.show(ctx, args[0], targetName) })
}

func (s *session) show(ctx context.Context, argument, targetName string) error {
	shown, err := s.find(ctx, argument)
	if err == nil && targetName != "" {
		shown, err = s.childOn(ctx, shown, targetName)
	}
	if err != nil {
		return err
	}
	return s.printBundle(ctx, shown)
}

func (s *session) printBundle(ctx context.Context, of subject) error {
	decoded, err := s.readBundle(ctx, of)
	if err != nil {
		return err
	}
	for _, warning := range decoded.Warnings {
		s.warn("%s", warning)
	}
	objects := make([]map[string]any, len(decoded.Manifests))
	for i, manifest := range decoded.Manifests {
		objects[i] = bundle.Mask(manifest.Object).Object
	}
	return s.printObjects(objects)
}

func (s *session) childOn(ctx context.Context, parent subject, targetName string) (subject, error) {
	if parent.set == nil {
		return subject{}, fmt.Errorf("--target is for a ManagedResourceSet, and %s has one cluster only", parent.name())
	}
	children, err := s.childrenOf(ctx, parent.set)
	for _, child := range children {
		if child.Labels[graftv1alpha1.TargetLabel] == graftv1alpha1.LabelValue(targetName) {
			return subject{mr: child}, nil
		}
	}
	return subject{}, cmp.Or(err, fmt.Errorf("%s has nothing on a Target %s; %s lists its Targets", parent.name(), targetName, s.hint("status "+parent.set.Name)))
}

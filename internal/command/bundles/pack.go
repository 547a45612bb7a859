package bundles

import (
	"context"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/graft/graft/internal/command/session"
	"github.com/graft/graft/internal/view"
)

// Pack returns the command 'graft pack'.
func Pack(streams session.Streams) *cobra.Command {
	s, flags := session.New(streams), &draftFlags{}
	cmd := &cobra.Command{
		Use:   "pack NAME -f FILE",
		Short: "Print a ManagedResource and its Secrets, for kubectl or Git",
		Long: `Print a ManagedResource, and compressed, immutable Secrets that hold the manifests.

It needs no cluster, and the same objects always give the same output. Hooks and
waves run only with --annotation graft.dev/hooks=run; without it, Helm's delete
and rollback hooks are left out. Its test hooks always are.`,
		Example: `  graft pack web -f deploy/ | kubectl apply -f -
  helm template web ./chart | graft pack web -f - -n shop --default-namespace shop > web.yaml
  graft pack ingress -f deploy.yaml --selector env=prod --stage stage=canary`,
		Args:              session.Arguments("NAME"),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(cmd *cobra.Command, args []string) error { return printPacked(cmd.Context(), s, flags, args[0]) },
	}
	flags.addTo(cmd)
	s.AddFormatFlag(cmd)
	cmd.Flags().StringVarP(&s.Namespace, "namespace", "n", "", "namespace of the ManagedResource and its Secrets (default: none, so kubectl's)")
	for _, unused := range []string{"kubeconfig", "context"} { // A script may pass them to every command.
		cmd.Flags().String(unused, "", "")
		cmd.Flags().Lookup(unused).Hidden = true
	}
	return cmd
}

func printPacked(ctx context.Context, s *session.Session, flags *draftFlags, argument string) error {
	ref, err := view.ParseReference(argument)
	if err != nil {
		return err
	}
	if err := flags.readPatches(ctx, s); err != nil {
		return err
	}
	described, err := flags.describe(ref, s.Namespace, view.Subject{})
	if err != nil {
		return err
	}
	manifests, err := readFiles(ctx, s, flags.files)
	if err != nil {
		return err
	}
	packed, err := flags.packInto(ctx, s, described, manifests, nil)
	if err != nil {
		return err
	}
	if packed.PatchSources = flags.patches.Sources; packed.Set != nil {
		if _, err := packed.Check(nil); err != nil {
			return err
		}
	}
	objects, err := asManifests(packed)
	if err != nil {
		return err
	}
	return s.PrintObjects(objects)
}

// asManifests has the Secrets first, so that kubectl never leaves a reference to one that is missing.
func asManifests(d *view.Draft) ([]map[string]any, error) {
	var objects []client.Object
	for _, secret := range d.Secrets {
		objects = append(objects, secret)
	}
	d.Object().GetObjectKind().SetGroupVersionKind(d.Kind())
	var manifests []map[string]any
	for _, object := range append(objects, d.Object()) {
		manifest, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
		if err != nil {
			return nil, err
		}
		delete(manifest, "status")
		manifests = append(manifests, manifest)
	}
	return manifests, nil
}

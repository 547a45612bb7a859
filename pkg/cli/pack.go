package cli

import (
	"context"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func newPackCommand(streams Streams) *cobra.Command {
	s, flags := newSession(streams), &draftFlags{}
	cmd := &cobra.Command{
		Use:   "pack NAME -f FILE",
		Short: "Print a ManagedResource and its Secrets, for kubectl or Git",
		Long: `Print a ManagedResource, and compressed, immutable Secrets that hold the manifests.

It needs no cluster, and the same objects always give the same output. Helm's
test, delete and rollback hooks are left out.`,
		Example: `  graft pack web -f deploy/ | kubectl apply -f -
  helm template web ./chart | graft pack web -f - -n shop --default-namespace shop > web.yaml
  graft pack ingress -f deploy.yaml --selector env=prod --stage stage=canary`,
		Args:              arguments("NAME"),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(cmd *cobra.Command, args []string) error { return s.printPacked(cmd.Context(), flags, args[0]) },
	}
	flags.addTo(cmd)
	s.addFormatFlag(cmd)
	cmd.Flags().StringVarP(&s.namespace, "namespace", "n", "", "namespace of the ManagedResource and its Secrets (default: none, so kubectl's)")
	for _, unused := range []string{"kubeconfig", "context"} { // A script may pass them to every command.
		cmd.Flags().String(unused, "", "")
		cmd.Flags().Lookup(unused).Hidden = true
	}
	return cmd
}

func (s *session) printPacked(ctx context.Context, flags *draftFlags, argument string) error {
	ref, err := parseReference(argument)
	if err != nil {
		return err
	}
	described, err := flags.describe(ref, s.namespace, subject{})
	if err != nil {
		return err
	}
	manifests, err := s.readFiles(ctx, flags.files)
	if err != nil {
		return err
	}
	packed, err := s.pack(described, manifests)
	if err != nil {
		return err
	}
	objects, err := packed.asManifests()
	if err != nil {
		return err
	}
	return s.printObjects(objects)
}

// asManifests has the Secrets first, so that kubectl never leaves a reference to one that is missing.
func (d *draft) asManifests() ([]map[string]any, error) {
	var objects []client.Object
	for _, secret := range d.secrets {
		objects = append(objects, secret)
	}
	d.object().GetObjectKind().SetGroupVersionKind(d.kind())
	var manifests []map[string]any
	for _, object := range append(objects, d.object()) {
		manifest, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
		if err != nil {
			return nil, err
		}
		delete(manifest, "status")
		manifests = append(manifests, manifest)
	}
	return manifests, nil
}

package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/terminal"
	"github.com/graft/graft/pkg/bundle"
	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/origin"
	"github.com/graft/graft/pkg/target"
)

// maxOwners ends a walk along owner references that form a cycle.
const maxOwners = 16

func newTraceCommand(streams Streams) *cobra.Command {
	s := newSession(streams)
	var targetName string
	cmd := &cobra.Command{
		Use:   "trace KIND/NAME",
		Short: "Find the ManagedResource, Secret and line behind an object",
		Long: `Follow an object in the target, through its owners, to the manifest that it comes from.

-n is the object's namespace. The exit code is 1 if no ManagedResource lists the object or an owner.`,
		Example: `  graft trace deploy/web -n shop
  graft trace pod web-7d4b9c-x2x5q -n shop --target eu-1`,
		Args:              arguments("KIND/NAME", "[NAME]"),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	cmd.Flags().StringVar(&targetName, "target", "", "Target whose cluster has the object, as NAME or NAMESPACE/NAME")
	s.addTargetFlags(cmd, builtInTarget)
	return s.bind(cmd, func(ctx context.Context, args []string) error {
		return s.trace(ctx, strings.Join(args, "/"), targetName)
	})
}

// trail leads from an object to its manifest.
type trail struct {
	// Objects are the one asked for, and then its owners.
	Objects         []objectName   `json:"objects"`
	Target          string         `json:"target,omitempty"`
	Origin          string         `json:"origin,omitempty"`
	ManagedResource *summary       `json:"managedResource,omitempty"`
	Set             string         `json:"set,omitempty"`
	Source          *manifestPlace `json:"source,omitempty"`
	// Message says where the trail ends early, and why.
	Message string `json:"message,omitempty"`
}

type manifestPlace struct {
	Secret string `json:"secret"`
	Key    string `json:"key"`
	Line   int    `json:"line"`
}

func (s *session) trace(ctx context.Context, argument, targetName string) error {
	kind, name, _ := strings.Cut(argument, "/")
	if kind == "" || name == "" || strings.Contains(name, "/") {
		return fmt.Errorf("%q is not KIND/NAME, such as deploy/web", argument)
	}
	cluster, live, err := s.locate(ctx, kind, name, targetName)
	if err != nil {
		return err
	}
	defer cluster.Close()
	found := &trail{Target: cluster.name, Message: "graft does not manage it: no stamp was found"}
	for live != nil && len(found.Objects) < maxOwners {
		found.Objects = append(found.Objects, objectName(inventory.IDOf(live)))
		if err := s.followStamp(ctx, live, found); err != nil {
			return err
		}
		if found.ManagedResource != nil {
			return s.print(found)
		}
		if live, err = ownerOf(ctx, cluster, live); err != nil {
			return err
		}
	}
	return cmp.Or[error](s.print(found), &exitError{code: 1})
}

// ownerOf returns the controller, or else the first owner; nil if there is none.
func ownerOf(ctx context.Context, cluster *connection, dependent *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	references := slices.DeleteFunc(dependent.GetOwnerReferences(), isToResource)
	if len(references) == 0 {
		return nil, nil
	}
	_, owner, err := readOwner(ctx, cluster, inventory.IDOf(dependent), *cmp.Or(metav1.GetControllerOf(dependent), &references[0]))
	if target.IsNotServed(err) {
		return nil, nil
	}
	return owner, err
}

// followStamp ends the trail only at an object that is listed: controllers copy stamps to their children.
func (s *session) followStamp(ctx context.Context, live *unstructured.Unstructured, found *trail) error {
	written := origin.StampOf(live)
	if written == "" {
		return nil
	}
	found.Origin = written
	stamp, isValid := origin.Parse(found.Origin)
	if !isValid || checkName(stamp.Name) != nil || checkName(stamp.Namespace) != nil {
		found.Message = fmt.Sprintf("the stamp %q names no ManagedResource", found.Origin)
		return nil //nolint:nilerr // It is a finding of the trace, not its failure.
	}
	mr, err := fetch[resourcesv1alpha1.ManagedResource](ctx, s.source, client.ObjectKey{Namespace: stamp.Namespace, Name: stamp.Name})
	id := inventory.IDOf(live)
	switch {
	case err != nil:
		return err
	case mr == nil:
		found.Message = fmt.Sprintf("the stamp is %s, and this source cluster has no such ManagedResource", stamp)
	case !bearsStampOf(live, mr):
		found.Message = fmt.Sprintf("the stamp is %s, which is of another source cluster: here it would be %s", stamp, mr.Annotations[graftv1alpha1.Origin])
	case !lists(mr, id):
		found.Message = fmt.Sprintf("the stamp is %s, but that ManagedResource does not list the object", stamp)
	default:
		found.ManagedResource, found.Set = new(summarise(subject{mr: mr})), setOf(mr)
		found.Source, found.Message = s.findManifest(ctx, mr, id)
	}
	return nil
}

func (s *session) findManifest(ctx context.Context, mr *resourcesv1alpha1.ManagedResource, id inventory.ID) (_ *manifestPlace, whyNot string) {
	decoded, err := s.readBundle(ctx, subject{mr: mr})
	if err != nil {
		return nil, err.Error()
	}
	for _, manifest := range decoded.Manifests {
		written := inventory.IDOf(manifest.Object)
		if written.Namespace = cmp.Or(written.Namespace, metav1.NamespaceDefault); id.Namespace == "" {
			written.Namespace = ""
		}
		if written == id {
			return new(manifestPlace(manifest.Source)), ""
		}
	}
	return nil, "the object has left the bundle"
}

func (t *trail) lines() []terminal.Line {
	var table terminal.Table
	table.Add(terminal.Bold, "Object:", t.Objects[0].String())
	if t.Target != "" {
		table.Add(terminal.Plain, "In:", "Target "+t.Target)
	}
	for _, owner := range t.Objects[1:] {
		table.Add(terminal.Plain, "Owned by:", owner.String())
	}
	if mr := t.ManagedResource; mr != nil {
		table.Add(mr.State.style(), "Applied by:", fmt.Sprintf("%s (%s)", mr.objectName, mr.State))
	}
	if t.Set != "" {
		table.Add(terminal.Plain, "Child of:", graftv1alpha1.SetKind+" "+t.ManagedResource.Namespace+"/"+t.Set)
	}
	if t.Source != nil {
		table.Add(terminal.Plain, "Manifest:", bundle.Source(*t.Source).String())
	} else {
		table.Add(terminal.Yellow, "Manifest:", "not found: "+t.Message)
	}
	return table.Lines()
}

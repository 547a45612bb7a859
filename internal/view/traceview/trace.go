// Package traceview follows an object in a target to the manifest that it comes from.
package traceview

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/view"
	"github.com/graft/graft/internal/view/statusview"
	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/origin"
	"github.com/graft/graft/pkg/target"
)

// maxOwners ends a walk along owner references that form a cycle.
const maxOwners = 16

// Report leads from an object to its manifest.
type Report struct {
	// Objects are the one asked for, and then its owners.
	Objects         []view.ObjectName   `json:"objects"`
	Target          string              `json:"target,omitempty"`
	Origin          string              `json:"origin,omitempty"`
	ManagedResource *statusview.Summary `json:"managedResource,omitempty"`
	Set             string              `json:"set,omitempty"`
	Source          *Place              `json:"source,omitempty"`
	// Gone says that the cluster does not have the object.
	Gone bool `json:"gone,omitempty"`
	// Journal is what graft set out to do to an object that no ManagedResource lists, oldest first.
	Journal []Intent `json:"journal,omitempty"`
	// Message says where the trace ends early, and why.
	Message string `json:"message,omitempty"`
}

// Place is where a manifest is stored.
type Place struct {
	Secret string `json:"secret"`
	Key    string `json:"key"`
	Line   int    `json:"line"`
}

// Run follows KIND/NAME in a cluster, through its owners, to its manifest.
func Run(ctx context.Context, r *view.Reader, argument, targetName string) (*Report, error) {
	kind, name, _ := strings.Cut(argument, "/")
	if kind == "" || name == "" || strings.Contains(name, "/") {
		return nil, fmt.Errorf("%q is not KIND/NAME, such as deploy/web", argument)
	}
	cluster, live, err := locate(ctx, r, kind, name, targetName)
	if err != nil {
		return traceAbsent(ctx, r, kind, name, targetName, err)
	}
	defer cluster.Close()
	found := &Report{Target: cluster.Name, Message: "graft does not manage it: no stamp was found"}
	for live != nil && len(found.Objects) < maxOwners {
		found.Objects = append(found.Objects, view.ObjectName(inventory.IDOf(live)))
		if err := followStamp(ctx, r, live, found); err != nil || found.ManagedResource != nil {
			return found, err
		}
		if live, err = ownerOf(ctx, cluster, live); err != nil {
			return nil, err
		}
	}
	// It may have been released.
	id := inventory.ID(found.Objects[0])
	found.Journal, _ = readJournal(ctx, r, cluster.Name, func(listed inventory.ID) bool { return listed == id })
	return found, nil
}

// ownerOf returns the controller, or else the first owner; nil if there is none.
func ownerOf(ctx context.Context, cluster *view.Connection, dependent *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	references := slices.DeleteFunc(dependent.GetOwnerReferences(), view.IsToResource)
	if len(references) == 0 {
		return nil, nil
	}
	_, owner, err := view.ReadOwner(ctx, cluster, inventory.IDOf(dependent), *cmp.Or(metav1.GetControllerOf(dependent), &references[0]))
	if target.IsNotServed(err) {
		return nil, nil
	}
	return owner, err
}

// followStamp ends the trace only at an object that is listed: controllers copy stamps to their children.
func followStamp(ctx context.Context, r *view.Reader, live *unstructured.Unstructured, found *Report) error {
	written := origin.StampOf(live)
	if written == "" {
		return nil
	}
	found.Origin = written
	stamp, isValid := origin.Parse(found.Origin)
	if !isValid || view.CheckName(stamp.Name) != nil || view.CheckName(stamp.Namespace) != nil {
		found.Message = fmt.Sprintf("the stamp %q names no ManagedResource", found.Origin)
		return nil //nolint:nilerr // It is a finding of the trace, not its failure.
	}
	mr, err := view.Fetch[resourcesv1alpha1.ManagedResource](ctx, r.Client, client.ObjectKey{Namespace: stamp.Namespace, Name: stamp.Name})
	id := inventory.IDOf(live)
	switch {
	case err != nil:
		return err
	case mr == nil:
		found.Message = fmt.Sprintf("the stamp is %s, and this source cluster has no such ManagedResource", stamp)
	case !view.BearsStampOf(live, mr):
		found.Message = fmt.Sprintf("the stamp is %s, which is of another source cluster: here it would be %s", stamp, mr.Annotations[graftv1alpha1.Origin])
	case !view.Lists(mr, id):
		found.Message = fmt.Sprintf("the stamp is %s, but that ManagedResource does not list the object", stamp)
	default:
		report, err := statusview.ReadSource(ctx, r, view.Subject{MR: mr})
		if err != nil {
			return err
		}
		found.ManagedResource, found.Set = &report.Summary, view.SetOf(mr)
		found.Source, found.Message = findManifest(ctx, r, mr, id)
	}
	return nil
}

func findManifest(ctx context.Context, r *view.Reader, mr *resourcesv1alpha1.ManagedResource, id inventory.ID) (_ *Place, whyNot string) {
	decoded, err := r.ReadBundle(ctx, view.Subject{MR: mr})
	if err != nil {
		return nil, err.Error()
	}
	for _, manifest := range decoded.Manifests {
		written := inventory.IDOf(manifest.Object)
		if written.Namespace = cmp.Or(written.Namespace, metav1.NamespaceDefault); id.Namespace == "" {
			written.Namespace = ""
		}
		if written == id {
			return new(Place(manifest.Source)), ""
		}
	}
	return nil, "the object has left the bundle"
}

package managedresource

import (
	"context"
	"encoding/json"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/status"
	"github.com/graft/graft/pkg/plan"
)

// resource is the ManagedResource of a pass, and the only way to write to it.
// Every write carries the resourceVersion that it was computed from.
type resource struct {
	name types.NamespacedName
	// mr may share its content with the cache: its fields are replaced, never edited.
	mr *resourcesv1alpha1.ManagedResource
	// inputs are those that the pass works from, and that the status echoes.
	inputs status.Inputs
	// isConfirmed says that a live read or a write has shown mr to be the present one, in this pass.
	isConfirmed bool

	client  client.Client
	tracker *passTracker
	clock   clock.PassiveClock
}

func (r *reconciler) newResource(mr *resourcesv1alpha1.ManagedResource) *resource {
	return &resource{name: client.ObjectKeyFromObject(mr), mr: mr, client: r.client, tracker: r.tracker, clock: r.clock}
}

// isChild reports whether a Set made the ManagedResource. There may be thousands
// like it, so that the source's work on each sets the pace of a rollout.
func (r *resource) isChild() bool { return r.mr.Labels[graftv1alpha1.SetLabel] != "" }

// waitOn has any change of a peer bring about a full pass.
func (r *resource) waitOn(peer types.NamespacedName) { r.tracker.waitOn(r.name, peer) }

// removeFinalizer undoes addFinalizer.
func (r *resource) removeFinalizer(ctx context.Context, class string) error {
	return r.patchMetadata(ctx, finalizersWithout(r.mr, class),
		map[string]string{graftv1alpha1.Origin: "", graftv1alpha1.ControllerFlags: "", graftv1alpha1.Lease: "", graftv1alpha1.Placement: "", graftv1alpha1.Serving: ""})
}

func finalizersWithout(mr *resourcesv1alpha1.ManagedResource, class string) []string {
	return slices.DeleteFunc(slices.Clone(mr.Finalizers), func(finalizer string) bool {
		its, isOne := resourcesv1alpha1.FinalizerClass([]string{finalizer})
		return isOne && its == class
	})
}

type metadataPatch struct {
	ResourceVersion string   `json:"resourceVersion"`
	Finalizers      []string `json:"finalizers"`
	// Annotations remove a key with nil.
	Annotations map[string]*string `json:"annotations,omitempty"`
	// ManagedFields are cleared by one empty entry.
	ManagedFields []struct{} `json:"managedFields,omitempty"`
}

// patchMetadata sends nothing if that would change nothing. An annotation of "" is removed.
func (r *resource) patchMetadata(ctx context.Context, finalizers []string, annotations map[string]string) error {
	patch := metadataPatch{ResourceVersion: r.mr.ResourceVersion, Finalizers: finalizers, Annotations: map[string]*string{}}
	for key, value := range annotations {
		switch {
		case r.mr.Annotations[key] == value:
		case value == "":
			patch.Annotations[key] = nil
		default:
			patch.Annotations[key] = &value
		}
	}
	if len(patch.Annotations) == 0 && slices.Equal(finalizers, r.mr.Finalizers) {
		return nil
	}
	if r.isChild() && len(finalizers) > len(r.mr.Finalizers) {
		patch.ManagedFields = []struct{}{{}} // No one applies a child, so the source need not track who wrote which field.
	}
	body, err := json.Marshal(map[string]metadataPatch{"metadata": patch})
	if err != nil {
		return err
	}
	// Only the metadata comes back, since an inventory can be large.
	written := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Namespace: r.mr.Namespace, Name: r.mr.Name}}
	written.SetGroupVersionKind(resourcesv1alpha1.GroupVersion.WithKind(resourcesv1alpha1.Kind))
	if err := r.client.Patch(ctx, written, client.RawPatch(types.MergePatchType, body), client.FieldOwner(plan.FieldManager)); err != nil {
		return err
	}
	r.noteWritten(written.ObjectMeta)
	return nil
}

func (r *resource) noteWritten(metadata metav1.ObjectMeta) {
	r.mr.ObjectMeta, r.isConfirmed = metadata, true
	r.mr.ManagedFields = nil
	r.tracker.markWritten(*r.mr)
}

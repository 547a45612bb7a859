package managedresource

import (
	"context"
	"encoding/json"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/pkg/origin"
	"github.com/graft/graft/pkg/plan"
)

// resourcePatch is a merge patch of a ManagedResource. It always carries the
// resourceVersion that it was computed from.
type resourcePatch struct {
	Metadata struct {
		ResourceVersion string    `json:"resourceVersion"`
		Finalizers      *[]string `json:"finalizers,omitempty"`
		// Annotations remove a key with nil.
		Annotations map[string]*string `json:"annotations,omitempty"`
		// ManagedFields are cleared by one empty entry.
		ManagedFields []struct{} `json:"managedFields,omitempty"`
	} `json:"metadata"`
}

// takeCharge adds the finalizer, shows the stamp in use, and takes a request for a pass off.
func (p *pass) takeCharge(ctx context.Context) error {
	var patch resourcePatch
	if !p.held {
		patch.Metadata.Finalizers = new(append(slices.Clone(p.mr.Finalizers), resourcesv1alpha1.Finalizer(p.class)))
		if p.isChild() {
			// No one applies a Set's child, and tracking who wrote which field is a third of the source's work on it.
			patch.Metadata.ManagedFields = []struct{}{{}}
		}
	}
	annotations := map[string]string{
		graftv1alpha1.Origin:          origin.Origin{ClusterID: p.ClusterID, Namespace: p.mr.Namespace, Name: p.mr.Name}.String(),
		graftv1alpha1.ControllerFlags: p.settingsHere().Describe(),
	}
	if p.mr.Annotations[resourcesv1alpha1.Operation] == resourcesv1alpha1.OperationReconcile {
		annotations[resourcesv1alpha1.Operation] = ""
		p.memory.forceRequested = true
	}
	if patch.Metadata.Annotations = p.annotationChanges(annotations); p.held && len(patch.Metadata.Annotations) == 0 {
		return nil
	}
	return p.send(ctx, patch)
}

// cameTooLate reports whether the Target may have gone before it could see the
// finalizer that takeCharge has just added. No one would then take that off.
func (p *pass) cameTooLate() bool {
	route, served := p.Pool.Get(p.mr.Namespace, p.class)
	return !p.held && (!served || route.Closing)
}

// withdraw is dropCharge for a ManagedResource that may get no further pass.
func (p *pass) withdraw(ctx context.Context) error {
	mayHelp := func(err error) bool { return !apierrors.IsNotFound(err) && ctx.Err() == nil }
	return retry.OnError(wait.Backoff{Steps: 10, Duration: soon, Factor: 2}, mayHelp, func() error {
		mr := &resourcesv1alpha1.ManagedResource{}
		if err := p.live.Get(ctx, p.name, mr); err != nil || mr.UID != p.mr.UID {
			return err
		}
		p.mr = mr
		return p.dropCharge(ctx)
	})
}

// dropCharge undoes takeCharge.
func (p *pass) dropCharge(ctx context.Context) error {
	var patch resourcePatch
	patch.Metadata.Finalizers = new(slices.DeleteFunc(slices.Clone(p.mr.Finalizers), func(finalizer string) bool {
		class, isOne := resourcesv1alpha1.FinalizerClass([]string{finalizer})
		return isOne && class == p.class
	}))
	patch.Metadata.Annotations = p.annotationChanges(map[string]string{graftv1alpha1.Origin: "", graftv1alpha1.ControllerFlags: ""})
	return p.send(ctx, patch)
}

// annotationChanges returns the patch that leads to the wanted values, where "" is none.
func (p *pass) annotationChanges(wanted map[string]string) map[string]*string {
	changes := map[string]*string{}
	for key, value := range wanted {
		switch {
		case p.mr.Annotations[key] == value:
		case value == "":
			changes[key] = nil
		default:
			changes[key] = &value
		}
	}
	return changes
}

// send asks for only the metadata back, since an inventory can be large.
func (p *pass) send(ctx context.Context, patch resourcePatch) error {
	patch.Metadata.ResourceVersion = p.mr.ResourceVersion
	body, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	written := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Namespace: p.mr.Namespace, Name: p.mr.Name}}
	written.SetGroupVersionKind(resourcesv1alpha1.GroupVersion.WithKind(resourcesv1alpha1.Kind))
	if err := p.client.Patch(ctx, written, client.RawPatch(types.MergePatchType, body), client.FieldOwner(plan.FieldManager)); err != nil {
		return err
	}
	p.noteWritten(written.ObjectMeta)
	return nil
}

func (p *pass) noteWritten(metadata metav1.ObjectMeta) {
	p.mr.ObjectMeta = metadata
	p.mr.ManagedFields = nil
	p.board.markWritten(*p.mr)
}

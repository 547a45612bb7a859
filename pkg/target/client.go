package target

import (
	"context"
	"encoding/json"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/pager"

	"github.com/graft/graft/internal/content"
	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/plan"
)

const pageSize = 500

// Get reads an object live, through any version that serves it. It returns nil
// only if the cluster said that the object, or its whole kind, does not exist.
func (c *Cluster) Get(ctx context.Context, ref inventory.Ref) (*unstructured.Unstructured, error) {
	if ref.Name == "" || len(rest.IsValidPathSegmentName(ref.Name))+len(rest.IsValidPathSegmentName(ref.Namespace)) > 0 {
		return nil, nil // No object can have such a name.
	}
	for attempt := 0; ; attempt++ {
		resource, err := c.ResolveAnyVersion(ctx, ref.GroupVersionKind())
		if IsNotServed(err) {
			return nil, nil
		} else if err != nil {
			return nil, err
		}
		live, err := c.send(ctx, resource, ref.Namespace, func(ctx context.Context, client dynamic.ResourceInterface) (*unstructured.Unstructured, error) {
			return client.Get(ctx, ref.Name, metav1.GetOptions{})
		})
		switch {
		case IsAbsent(err):
			c.Watches.noteAbsent(ref.ID)
			return nil, nil
		case !apierrors.IsNotFound(err) || attempt > 0:
			return live, err
		}
	}
}

// IsAbsent tells "no such object" from the 404 of a version that is no longer served.
func IsAbsent(err error) bool {
	var status apierrors.APIStatus
	return apierrors.IsNotFound(err) && !apierrors.IsUnexpectedServerError(err) &&
		errors.As(err, &status) && status.Status().Details != nil && status.Status().Details.Name != ""
}

// List returns the objects of a kind in a namespace, or in all for "". It is for kinds with few objects.
func (c *Cluster) List(ctx context.Context, resource Resource, namespace string, options metav1.ListOptions) (items []unstructured.Unstructured, err error) {
	err = c.request(ctx, func(ctx context.Context) error {
		list, err := c.objects.Resource(resource.GroupVersionResource).Namespace(namespace).List(ctx, options)
		if err == nil {
			items = list.Items
		}
		return err
	})
	return items, err
}

// EachMetadata visits the metadata of a kind's objects in a namespace, or in all for "", a page at a time.
func (c *Cluster) EachMetadata(ctx context.Context, resource Resource, namespace, selector string, visit func(*metav1.PartialObjectMetadata)) error {
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (page runtime.Object, err error) {
		err = c.request(ctx, func(ctx context.Context) (err error) {
			page, err = c.metadata.Resource(resource.GroupVersionResource).Namespace(namespace).List(ctx, options)
			return err
		})
		return page, err
	})
	pages.PageSize, pages.PageBufferSize = pageSize, 0
	visited := sets.New[types.NamespacedName]()
	visitOnce := func(item runtime.Object) error {
		object := item.(*metav1.PartialObjectMetadata)
		if key := (types.NamespacedName{Namespace: object.Namespace, Name: object.Name}); !visited.Has(key) {
			visited.Insert(key)
			visit(object)
		}
		return nil
	}
	options := metav1.ListOptions{LabelSelector: selector}
	if err := pages.EachListItem(ctx, options, visitOnce); !isExpired(err) {
		return err
	}
	whole, err := pages.PageFn(ctx, options) // The server has compacted the list's revision.
	if err != nil {
		return err
	}
	return meta.EachListItem(whole, visitOnce)
}

func isExpired(err error) bool { return apierrors.IsResourceExpired(err) || apierrors.IsGone(err) }

// Writer sends writes to a cluster. Each names the object that it was decided
// on, and the server answers 409 if that is no longer what it has.
type Writer struct {
	cluster *Cluster
	dryRun  []string
	allowed func() error
}

// If returns a Writer that first asks allowed, unless that is nil or the write is a delete.
func (w Writer) If(allowed func() error) Writer {
	w.allowed = allowed
	return w
}

// Writer returns a Writer whose writes are real, or all dry runs.
func (c *Cluster) Writer(dryRun bool) Writer {
	if dryRun {
		return Writer{cluster: c, dryRun: []string{metav1.DryRunAll}}
	}
	return Writer{cluster: c}
}

// Apply is a forced server-side apply over seen. With nil for seen, it only creates.
func (w Writer) Apply(ctx context.Context, object, seen *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	expect(object.Object, seen)
	body, err := encodeForApply(object)
	if err != nil {
		return nil, err
	}
	// An apply refuses unknown fields whatever the validation. Any other
	// setting only has the server parse the body again, to warn of repeated keys.
	options := metav1.PatchOptions{FieldManager: plan.FieldManager, Force: new(true), FieldValidation: metav1.FieldValidationIgnore, DryRun: w.dryRun}
	return w.write(ctx, object, func(ctx context.Context, client dynamic.ResourceInterface) (*unstructured.Unstructured, error) {
		return client.Patch(ctx, object.GetName(), types.ApplyYAMLPatchType, body, options)
	})
}

// Put creates an object if seen is nil, and else replaces seen with it. A
// field that the server does not know is an error.
func (w Writer) Put(ctx context.Context, object, seen *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	return w.write(ctx, object, func(ctx context.Context, client dynamic.ResourceInterface) (*unstructured.Unstructured, error) {
		if seen == nil {
			object.SetUID("")
			object.SetResourceVersion("")
			return client.Create(ctx, object, metav1.CreateOptions{FieldManager: plan.FieldManager, FieldValidation: metav1.FieldValidationStrict, DryRun: w.dryRun})
		}
		expect(object.Object, seen)
		return client.Update(ctx, object, metav1.UpdateOptions{FieldManager: plan.FieldManager, FieldValidation: metav1.FieldValidationStrict, DryRun: w.dryRun})
	})
}

// Patch sends a merge patch to seen.
func (w Writer) Patch(ctx context.Context, seen *unstructured.Unstructured, patch map[string]any) (*unstructured.Unstructured, error) {
	expect(patch, seen)
	body, err := json.Marshal(patch)
	if err != nil {
		return nil, err
	}
	return w.write(ctx, seen, func(ctx context.Context, client dynamic.ResourceInterface) (*unstructured.Unstructured, error) {
		return client.Patch(ctx, seen.GetName(), types.MergePatchType, body, metav1.PatchOptions{FieldManager: plan.FieldManager, DryRun: w.dryRun})
	})
}

// FinalizeNamespace empties spec.finalizers, which only a subresource can change.
func (w Writer) FinalizeNamespace(ctx context.Context, seen *unstructured.Unstructured) error {
	object := seen.DeepCopy()
	content.Remove(object.Object, "spec", "finalizers")
	_, err := w.write(ctx, seen, func(ctx context.Context, client dynamic.ResourceInterface) (*unstructured.Unstructured, error) {
		return client.Update(ctx, object, metav1.UpdateOptions{FieldManager: plan.FieldManager, DryRun: w.dryRun}, "finalize")
	})
	return err
}

// Delete deletes seen.
func (w Writer) Delete(ctx context.Context, seen *unstructured.Unstructured, propagation metav1.DeletionPropagation) error {
	preconditions := &metav1.Preconditions{UID: new(seen.GetUID()), ResourceVersion: new(seen.GetResourceVersion())}
	_, err := w.If(nil).write(ctx, seen, func(ctx context.Context, client dynamic.ResourceInterface) (*unstructured.Unstructured, error) {
		return nil, client.Delete(ctx, seen.GetName(), metav1.DeleteOptions{Preconditions: preconditions, PropagationPolicy: &propagation, DryRun: w.dryRun})
	})
	return err
}

// expect adds the preconditions. No stored object has the resourceVersion 1,
// and the server ignores it on a create. A resourceVersion without the UID
// would recreate an object that has been deleted.
func expect(body map[string]any, seen *unstructured.Unstructured) {
	if seen == nil {
		content.Remove(body, "metadata", "uid")
		content.Set(body, "1", "metadata", "resourceVersion")
		return
	}
	content.Set(body, string(seen.GetUID()), "metadata", "uid")
	content.Set(body, seen.GetResourceVersion(), "metadata", "resourceVersion")
}

type call func(context.Context, dynamic.ResourceInterface) (*unstructured.Unstructured, error)

func (w Writer) write(ctx context.Context, object *unstructured.Unstructured, do call) (*unstructured.Unstructured, error) {
	if w.allowed != nil {
		if err := w.allowed(); err != nil {
			return nil, err
		}
	}
	resource, err := w.cluster.Resolve(ctx, object.GroupVersionKind())
	if err != nil {
		return nil, err
	}
	return w.cluster.send(ctx, resource, object.GetNamespace(), do)
}

func (c *Cluster) send(ctx context.Context, resource Resource, namespace string, do call) (result *unstructured.Unstructured, err error) {
	if !resource.Namespaced {
		namespace = ""
	} else if namespace == "" {
		namespace = metav1.NamespaceDefault
	}
	err = c.request(ctx, func(ctx context.Context) (err error) {
		result, err = do(ctx, itemsClient{c.objects.Resource(resource.GroupVersionResource).Namespace(namespace)})
		return err
	})
	if apierrors.IsNotFound(err) && !IsAbsent(err) {
		c.kinds.forget(resource.GroupVersion())
		c.probeSoon()
	}
	return result, err
}

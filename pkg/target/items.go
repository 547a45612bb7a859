package target

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strings"

	jsonpatch "github.com/evanphx/json-patch/v5"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/dynamic"
)

// itemsClient works around a bug of kube-apiserver, which takes a custom object
// with a top-level list "items" for a list. It carries out a request for such an
// object, and then fails to encode the answer. A list of one gives the object.
type itemsClient struct{ dynamic.ResourceInterface }

// answerWasLost goes by the server's message, as the status has no reason.
func answerWasLost(err error) bool {
	refusal, ok := errors.AsType[*apierrors.StatusError](err)
	return ok && refusal.ErrStatus.Code == http.StatusInternalServerError &&
		strings.HasPrefix(refusal.ErrStatus.Message, "*unstructured.Unstructured is not a list")
}

func (c itemsClient) getByList(ctx context.Context, name string) (*unstructured.Unstructured, error) {
	list, err := c.List(ctx, metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector(metav1.ObjectNameField, name).String()})
	if err != nil {
		return nil, err
	}
	if len(list.Items) == 0 {
		return nil, apierrors.NewNotFound(schema.GroupResource{}, name)
	}
	return &list.Items[0], nil
}

func (c itemsClient) Get(ctx context.Context, name string, options metav1.GetOptions, subresources ...string) (*unstructured.Unstructured, error) {
	live, err := c.ResourceInterface.Get(ctx, name, options, subresources...)
	if answerWasLost(err) {
		return c.getByList(ctx, name)
	}
	return live, err
}

func (c itemsClient) Create(ctx context.Context, object *unstructured.Unstructured, options metav1.CreateOptions, subresources ...string) (*unstructured.Unstructured, error) {
	created, err := c.ResourceInterface.Create(ctx, object, options, subresources...)
	if answerWasLost(err) {
		return c.afterPut(ctx, object, options.DryRun)
	}
	return created, err
}

func (c itemsClient) Update(ctx context.Context, object *unstructured.Unstructured, options metav1.UpdateOptions, subresources ...string) (*unstructured.Unstructured, error) {
	updated, err := c.ResourceInterface.Update(ctx, object, options, subresources...)
	if answerWasLost(err) {
		return c.afterPut(ctx, object, options.DryRun)
	}
	return updated, err
}

func (c itemsClient) afterPut(ctx context.Context, sent *unstructured.Unstructured, dryRun []string) (*unstructured.Unstructured, error) {
	if len(dryRun) > 0 {
		return sent, nil
	}
	return c.getByList(ctx, sent.GetName())
}

// Patch takes a patch in JSON. Nothing can be read back after a dry run, so it is merged here.
func (c itemsClient) Patch(ctx context.Context, name string, kind types.PatchType, patch []byte, options metav1.PatchOptions, subresources ...string) (*unstructured.Unstructured, error) {
	live, err := c.ResourceInterface.Patch(ctx, name, kind, patch, options, subresources...)
	if !answerWasLost(err) {
		return live, err
	}
	live, err = c.getByList(ctx, name)
	if len(options.DryRun) == 0 || err != nil && !IsAbsent(err) {
		return live, err
	}
	merged, err := cmp.Or(live, &unstructured.Unstructured{Object: map[string]any{}}).MarshalJSON()
	if err == nil {
		merged, err = jsonpatch.MergePatch(merged, patch)
	}
	if err != nil {
		return nil, err
	}
	result := &unstructured.Unstructured{}
	return result, utiljson.Unmarshal(merged, &result.Object)
}

func (c itemsClient) Delete(ctx context.Context, name string, options metav1.DeleteOptions, subresources ...string) error {
	if err := c.ResourceInterface.Delete(ctx, name, options, subresources...); !answerWasLost(err) {
		return err
	}
	return nil
}

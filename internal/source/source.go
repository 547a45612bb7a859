// Package source holds what the controllers share in their dealings with the
// source cluster. They read from a cache and write
// with a resourceVersion, so a lost race is routine and no failure.
package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
)

const (
	firstRetry, lastRetry = 100 * time.Millisecond, 10 * time.Second
	// maxMessage leaves a message within what an Event takes.
	maxMessage = 1000
)

// ErrStale reports that an object has changed since it was read.
var ErrStale = errors.New("it has changed since it was read")

// Problem is an error with the reason that it gives a Ready condition.
type Problem struct {
	Reason string
	Err    error
}

func (p *Problem) Error() string { return p.Err.Error() }
func (p *Problem) Unwrap() error { return p.Err }

// IsStale reports whether an error is only a lost race.
func IsStale(err error) bool {
	return errors.Is(err, ErrStale) || apierrors.IsConflict(err)
}

// Result turns the outcome of a pass into a result. A lost race is tried again without a word.
func Result(after time.Duration, err error) (reconcile.Result, error) {
	switch {
	case IsStale(err):
		return reconcile.Result{RequeueAfter: firstRetry}, nil
	case err != nil:
		return reconcile.Result{}, err
	default:
		return reconcile.Result{RequeueAfter: after}, nil
	}
}

// RetryLimiter backs off briefly: a failed pass also holds up the deadlines that it would have watched.
func RetryLimiter() workqueue.TypedRateLimiter[reconcile.Request] {
	return workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](firstRetry, lastRetry)
}

// Older reports whether one resourceVersion is known to be before another of the same kind.
func Older(version, than string) bool {
	order, err := resourceversion.CompareResourceVersion(version, than)
	return err == nil && order < 0
}

// AddFinalizer adds graft's finalizer to an object that is not being deleted.
func AddFinalizer(ctx context.Context, c client.Writer, object client.Object) error {
	if object.GetDeletionTimestamp() != nil {
		return nil
	}
	return patchFinalizers(ctx, c, object, controllerutil.AddFinalizer)
}

// RemoveFinalizer removes graft's finalizer from an object.
func RemoveFinalizer(ctx context.Context, c client.Writer, object client.Object) error {
	return client.IgnoreNotFound(patchFinalizers(ctx, c, object, controllerutil.RemoveFinalizer))
}

func patchFinalizers(ctx context.Context, c client.Writer, object client.Object, change func(client.Object, string) bool) error {
	before := object.DeepCopyObject().(client.Object)
	if !change(object, graftv1alpha1.Finalizer) {
		return nil
	}
	if err := c.Patch(ctx, object, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})); err != nil {
		return fmt.Errorf("cannot change the finalizers of %s: %w", object.GetName(), WithoutDetails(err))
	}
	return nil
}

// WithoutDetails hides the text of an error in which the server may echo a Secret.
func WithoutDetails(err error) error {
	if apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || apierrors.IsInternalError(err) {
		return fmt.Errorf("the server answered %s", apierrors.ReasonForError(err))
	}
	return err
}

// Shorten cuts a message to the size for a condition or an Event.
func Shorten(message string) string { return Truncate(message, maxMessage) }

// Truncate cuts a text to a number of bytes. It also drops what JSON would store
// as something else, so that a message reads back as it was written.
func Truncate(text string, limit int) string {
	const ellipsis = "…"
	if len(text) > limit {
		text = text[:limit-len(ellipsis)] + ellipsis
	}
	return strings.ToValidUTF8(text, "")
}

// SecretMetadata returns the form in which the cache holds a Secret.
func SecretMetadata() *metav1.PartialObjectMetadata {
	secret := &metav1.PartialObjectMetadata{}
	secret.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("Secret"))
	return secret
}

// SecretMetadataList returns the form in which the cache lists Secrets.
func SecretMetadataList() *metav1.PartialObjectMetadataList {
	secrets := &metav1.PartialObjectMetadataList{}
	secrets.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("SecretList"))
	return secrets
}

// SecretUnchanged reports whether the cache knows a Secret, and no later version than the one that was read.
func SecretUnchanged(ctx context.Context, cache client.Reader, key client.ObjectKey, read string) bool {
	cached := SecretMetadata()
	return cache.Get(ctx, key, cached) == nil && (cached.ResourceVersion == read || Older(cached.ResourceVersion, read))
}

// GetMetadata is Get for a name that a user has written. The client of metadata does not check
// it, so one with slashes would lead to any path of the API server, under the reader's rights.
func GetMetadata(ctx context.Context, reader client.Reader, key client.ObjectKey, into *metav1.PartialObjectMetadata) error {
	if key.Name == "" || len(rest.IsValidPathSegmentName(key.Name)) > 0 {
		return apierrors.NewNotFound(schema.GroupResource{Resource: into.Kind}, cmp.Or(key.Name, `""`))
	}
	return reader.Get(ctx, key, into)
}

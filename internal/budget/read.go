package budget

import (
	"context"
	"fmt"
	"sync"

	"golang.org/x/sync/semaphore"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/graft/graft/internal/yamlscan"
	"github.com/graft/graft/pkg/bundle"
)

// maxStored is more than the Secrets of any bundle within the limits hold.
const maxStored = yamlscan.MaxBytes + yamlscan.MaxBytes/16

var (
	// gets bounds the Secrets that are on their way, whose size is not known yet.
	gets = semaphore.NewWeighted(32)
	// withoutLease lets those who are no pass decode one bundle at a time.
	withoutLease sync.Mutex
)

// SecretError says that one of a bundle's Secrets could not be read.
type SecretError struct {
	Name client.ObjectKey
	Err  error
}

func (e *SecretError) Error() string {
	if apierrors.IsNotFound(e.Err) {
		return fmt.Sprintf("the Secret %s was not found; create it, or remove it from spec.secretRefs", e.Name)
	}
	return fmt.Sprintf("cannot read the Secret %s: %v", e.Name, e.Err)
}

func (e *SecretError) Unwrap() error { return e.Err }

// Read gets and decodes a pass's own bundle, and holds room for applying it
// until the lease ends. Its errors are *SecretError, *bundle.Error and ErrNoRoom.
func Read(ctx context.Context, source client.Reader, namespace string, refs []corev1.LocalObjectReference, values string) (*bundle.Bundle, error) {
	l := leaseOf(ctx)
	defer l.startReading()()
	decoded, err := read(ctx, source, namespace, refs, bundle.DecodeOptions{Values: values})
	if err != nil {
		return nil, err
	}
	if err := l.keep(roomToApply(decoded.Manifests)); err != nil {
		return nil, err
	}
	return decoded, nil
}

// ReadIdentities is Read for another's bundle, of which only the checksum and
// the objects' identities are wanted. It needs room only while it runs.
func ReadIdentities(ctx context.Context, source client.Reader, namespace string, refs []corev1.LocalObjectReference, values string) (*bundle.Bundle, error) {
	defer leaseOf(ctx).startReading()()
	return read(ctx, source, namespace, refs, bundle.DecodeOptions{Values: values, IdentitiesOnly: true})
}

func read(ctx context.Context, source client.Reader, namespace string, refs []corev1.LocalObjectReference, options bundle.DecodeOptions) (*bundle.Bundle, error) {
	l, stored := leaseOf(ctx), 0
	secrets := make([]*corev1.Secret, len(refs))
	for i, ref := range refs {
		name := client.ObjectKey{Namespace: namespace, Name: ref.Name}
		var err error
		if secrets[i], err = getData(ctx, source, name); err != nil {
			return nil, &SecretError{name, err}
		}
		for key, value := range secrets[i].Data {
			if stored += len(value); stored > maxStored {
				return nil, &bundle.Error{Source: bundle.Source{Secret: ref.Name, Key: key}, Cause: yamlscan.TooManyBytes}
			}
		}
		if err := l.reserve(stored); err != nil {
			return nil, err
		}
	}
	if l == nil {
		withoutLease.Lock()
		defer withoutLease.Unlock()
	}
	options.Reserve = func(bytes int) error { return l.reserve(stored + bytes) }
	return bundle.DecodeWith(secrets, options)
}

// getData drops the annotations, in which kubectl keeps a second copy of the data.
func getData(ctx context.Context, source client.Reader, name client.ObjectKey) (*corev1.Secret, error) {
	if err := gets.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer gets.Release(1)
	var secret corev1.Secret
	err := source.Get(ctx, name, &secret)
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name.Name}, Data: secret.Data}, err
}

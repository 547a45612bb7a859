package render

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/semaphore"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/graft/graft/internal/budget"
	"github.com/graft/graft/internal/yamlscan"
	"github.com/graft/graft/pkg/bundle"
)

// maxStored is more than the Secrets of any bundle within the limits hold.
const maxStored = yamlscan.MaxBytes + yamlscan.MaxBytes/16

var (
	// gets bounds the Secrets that are on their way, whose size is not known yet.
	gets = semaphore.NewWeighted(32)
	// parsing, by the first byte of a digest, lets children that start together wait for one parse.
	parsing [256]sync.Mutex
)

// SecretError says that one of a bundle's Secrets could not be read.
type SecretError struct {
	Name client.ObjectKey
	Err  error
	// advice is for one that does not exist.
	advice string
}

func (e *SecretError) Error() string {
	if apierrors.IsNotFound(e.Err) {
		return fmt.Sprintf("the Secret %s was not found; %s", e.Name, e.advice)
	}
	return fmt.Sprintf("cannot read the Secret %s: %v", e.Name, e.Err)
}

func (e *SecretError) Unwrap() error { return e.Err }

// Loaded is a bundle that is ready to be rendered, for any number of Targets.
type Loaded struct {
	parsed *bundle.Parsed
	// reserve and sumsLater are as in bundle.DecodeOptions.
	reserve   func(bytes int) error
	sumsLater bool
}

// Load gets a bundle's Secrets, and passes them to Parse.
func Load(ctx context.Context, source client.Reader, namespace string, refs []corev1.LocalObjectReference, shared bool) (*Loaded, error) {
	secrets, stored := make([]*corev1.Secret, len(refs)), 0
	for i, ref := range refs {
		name := client.ObjectKey{Namespace: namespace, Name: ref.Name}
		var err error
		if secrets[i], err = getData(ctx, source, name); err != nil {
			return nil, &SecretError{name, err, "create it, or remove it from spec.secretRefs"}
		}
		for key, value := range secrets[i].Data {
			if stored += len(value); stored > maxStored {
				return nil, &bundle.Error{Source: bundle.Source{Secret: ref.Name, Key: key}, Cause: yamlscan.TooManyBytes}
			}
		}
		if err := budget.Reserve(ctx, stored); err != nil {
			return nil, err
		}
	}
	return parse(secrets, shared, func(bytes int) error { return budget.Reserve(ctx, stored+bytes) })
}

// Parse reads Secrets that are at hand. A shared bundle, such as a Set's, goes through the cache.
func Parse(secrets []*corev1.Secret, shared bool) (*Loaded, error) {
	return parse(secrets, shared, nil)
}

func parse(secrets []*corev1.Secret, shared bool, reserve func(int) error) (*Loaded, error) {
	if !shared {
		parsed, err := bundle.Parse(secrets, 0, reserve)
		return &Loaded{parsed: parsed, reserve: reserve}, err
	}
	digest := digestOf(secrets)
	parsing[digest[0]].Lock()
	defer parsing[digest[0]].Unlock()
	if parsed := budget.Cached(digest); parsed != nil {
		return &Loaded{parsed: parsed, reserve: reserve}, nil
	}
	parsed, err := bundle.Parse(secrets, budget.CacheSize(), reserve)
	if err == nil && parsed.Size() > 0 {
		budget.Cache(digest, parsed)
	}
	return &Loaded{parsed: parsed, reserve: reserve}, err
}

// digestOf covers the names too, since every manifest says where it is from.
func digestOf(secrets []*corev1.Secret) budget.Digest {
	hash := sha256.New()
	for _, secret := range secrets {
		for _, key := range slices.Sorted(maps.Keys(secret.Data)) {
			hash.Write(fmt.Appendln(nil, secret.Name, key, len(secret.Data[key])))
			hash.Write(secret.Data[key])
		}
	}
	return budget.Digest(hash.Sum(nil))
}

// getData drops the annotations, in which kubectl keeps a second copy of the data.
func getData(ctx context.Context, source client.Reader, name client.ObjectKey) (*corev1.Secret, error) {
	if err := gets.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer gets.Release(1)
	var secret corev1.Secret
	err := source.Get(ctx, name, &secret)
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name.Name, UID: secret.UID, ResourceVersion: secret.ResourceVersion}, Data: secret.Data}, err
}

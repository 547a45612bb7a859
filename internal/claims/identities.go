package claims

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash/maphash"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/render"
	"github.com/graft/graft/pkg/bundle"
	"github.com/graft/graft/pkg/inventory"
)

// key is the hash of an identity: a Set's objects may have other names on each of a thousand Targets.
type key uint64

var seed = maphash.MakeSeed()

func keyOf(id inventory.ID) key { return key(maphash.Comparable(seed, id)) }

func keysOf(ids []inventory.ID) map[inventory.ID]key {
	keys := make(map[inventory.ID]key, len(ids))
	for _, id := range ids {
		keys[id] = keyOf(id)
	}
	return keys
}

// identities are the objects that a bundle wants. It has none unless it is valid.
type identities struct {
	sorted []key
	valid  bool
}

// identitiesOf lists each object with and without a namespace, since only the cluster knows its scope.
func identitiesOf(manifests []bundle.Manifest) identities {
	found := identities{valid: true}
	for _, manifest := range manifests {
		if manifest.Object.GetAnnotations()[resourcesv1alpha1.Mode] != resourcesv1alpha1.ModeIgnore {
			namespaced := inventory.IDOf(manifest.Object)
			clusterScoped := namespaced
			namespaced.Namespace, clusterScoped.Namespace = cmp.Or(namespaced.Namespace, metav1.NamespaceDefault), ""
			found.sorted = append(found.sorted, keyOf(namespaced), keyOf(clusterScoped))
		}
	}
	slices.Sort(found.sorted)
	return found
}

func (i identities) has(key key) bool {
	_, found := slices.BinarySearch(i.sorted, key)
	return found
}

func (i identities) hasAny(keys map[inventory.ID]key) bool {
	for _, key := range keys {
		if i.has(key) {
			return true
		}
	}
	return false
}

// bundles are what has been decoded for one Set while it and its template's Secrets have had these versions.
type bundles struct {
	live                client.Reader
	namespace, versions string

	mu    sync.Mutex
	known map[[sha256.Size]byte]identities
	// outline is nil until it has been read.
	outline *outline
}

// readWith decodes with a Target's values only if an object's identity depends on them.
func (b *bundles) readWith(ctx context.Context, secrets []string, d render.Differences) (identities, error) {
	if same, err := b.read(ctx, secrets, render.Differences{Patches: d.Patches}); err != nil || same.valid {
		return same, err
	}
	return b.read(ctx, secrets, d)
}

func (b *bundles) read(ctx context.Context, secrets []string, d render.Differences) (identities, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	name := sha256.Sum256(fmt.Appendf(nil, "%q %q", secrets, d))
	if known, found := b.known[name]; found {
		return known, nil
	}
	switch decoded, err := render.ReadIdentities(ctx, b.live, b.namespace, referencesTo(secrets), d); {
	case err == nil:
		b.known[name] = identitiesOf(decoded.Manifests)
	case errors.As(err, new(*bundle.Error)), errors.As(err, new(*render.SpecError)):
		b.known[name] = identities{}
	case !isUnavailable(err):
		return identities{}, err
	}
	return b.known[name], nil
}

func referencesTo(secrets []string) []corev1.LocalObjectReference {
	references := make([]corev1.LocalObjectReference, len(secrets))
	for i, secret := range secrets {
		references[i].Name = secret
	}
	return references
}

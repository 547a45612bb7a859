package render

import (
	"bytes"
	"context"
	"crypto/rand"
	"maps"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/status"
	"github.com/graft/graft/pkg/bundle"
	"github.com/graft/graft/pkg/rollout"
)

// saltKey holds, in a copy of secret values, the random text that keeps hashes of them from being guessed against.
const saltKey = ".graft-salt"

// Copy is a Target's secret values as one child is to have them.
type Copy struct {
	// Secret is immutable, so a child keeps its values until it is promoted. It has a UID if the child has it already.
	*corev1.Secret
	// OriginalVersion is the resourceVersion of the Target's Secret.
	OriginalVersion string
}

// NextCopy reads the Secret that a Target's secretValuesRef names, and the copy that its child has, which may be "".
func NextCopy(ctx context.Context, source client.Reader, set *graftv1alpha1.ManagedResourceSet, target *graftv1alpha1.Target, held string) (Copy, error) {
	name := client.ObjectKey{Namespace: target.Namespace, Name: target.Spec.SecretValuesRef.Name}
	original, err := getData(ctx, source, name)
	if err != nil {
		return Copy{}, &SecretError{name, err, "create it, or remove spec.secretValuesRef from the Target"}
	}
	previous := &corev1.Secret{}
	if held != "" {
		name.Name = held
		if previous, err = getData(ctx, source, name); client.IgnoreNotFound(err) != nil {
			return Copy{}, &SecretError{Name: name, Err: err}
		}
	}
	return Copy{nextCopy(set, target, original, previous), original.ResourceVersion}, nil
}

// nextCopy goes by content alone, so that an edit of the original's metadata, or a restore, starts no rollout.
// A new copy is named after nothing secret. It inherits the salt: only the objects whose values change get a new hash.
func nextCopy(set *graftv1alpha1.ManagedResourceSet, target *graftv1alpha1.Target, original, previous *corev1.Secret) *corev1.Secret {
	if SameValues(original, previous) {
		return previous
	}
	version := status.Digest(set.Name, target.Name, string(original.UID), original.ResourceVersion)
	next := &corev1.Secret{ObjectMeta: rollout.OwnedBy(set, graftv1alpha1.CopyName(set.Name, "values-"+version, 0)), Immutable: new(true), Data: map[string][]byte{}}
	maps.Copy(next.Data, original.Data)
	if next.Data[saltKey] = previous.Data[saltKey]; len(next.Data[saltKey]) == 0 {
		next.Data[saltKey] = []byte(rand.Text())
	}
	return next
}

// SameValues reports whether a Secret is a copy with the values of another.
func SameValues(original, duplicate *corev1.Secret) bool {
	wanted, actual := maps.Clone(original.Data), maps.Clone(duplicate.Data)
	delete(wanted, saltKey)
	delete(actual, saltKey)
	return len(duplicate.Data[saltKey]) > 0 && maps.EqualFunc(wanted, actual, bytes.Equal)
}

// readCopy returns nil for a ManagedResource that names none.
func readCopy(ctx context.Context, source client.Reader, mr *resourcesv1alpha1.ManagedResource) (*corev1.Secret, error) {
	name := client.ObjectKey{Namespace: mr.Namespace, Name: mr.Annotations[graftv1alpha1.SecretValues]}
	if name.Name == "" {
		return nil, nil
	}
	values, err := getData(ctx, source, name)
	if err != nil {
		return nil, &SecretError{name, err, "it held the Target's secret values, which the Set copies again in this Target's turn"}
	}
	if len(values.Data[saltKey]) == 0 {
		return nil, &bundle.Error{Source: bundle.Source{Key: "annotation " + graftv1alpha1.SecretValues},
			Cause: "it names a Secret that is no copy made by a ManagedResourceSet; use a Set, and a Target with spec.secretValuesRef"}
	}
	return values, nil
}

package garbagecollector

import (
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
)

// minAge gives a client the time to create the object that refers to a new candidate.
const minAge = 10 * time.Minute

// reference names a ConfigMap or Secret. Its kind is in lower case, as annotations write it.
type reference struct{ kind, namespace, name string }

// referencesOf returns what an object's own annotations refer to.
func referencesOf(referrer *metav1.ObjectMeta) []reference {
	var references []reference
	for key, name := range referrer.Annotations {
		if rest, found := strings.CutPrefix(key, resourcesv1alpha1.ReferencePrefix); found && strings.Count(rest, "-") == 1 {
			kind, _, _ := strings.Cut(rest, "-")
			references = append(references, reference{kind, referrer.Namespace, name})
		}
	}
	return references
}

// isCandidate reports whether an object is to be deleted unless something refers to it.
func isCandidate(object *metav1.ObjectMeta, now time.Time) bool {
	return object.Labels[resourcesv1alpha1.GarbageCollectable] == "true" &&
		object.DeletionTimestamp == nil &&
		now.Sub(object.CreationTimestamp.Time) >= minAge
}

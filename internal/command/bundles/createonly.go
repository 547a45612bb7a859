package bundles

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/content"
	"github.com/graft/graft/internal/view"
	"github.com/graft/graft/pkg/bundle"
	"github.com/graft/graft/pkg/inventory"
)

// objectPattern is KIND/NAME or KIND/NAMESPACE/NAME.
type objectPattern string

func (p objectPattern) isValid() bool {
	parts := strings.Split(string(p), "/")
	return len(parts) >= 2 && len(parts) <= 3 && !slices.Contains(parts, "") && !strings.ContainsAny(string(p), ", ")
}

func (p objectPattern) matches(id inventory.ID) bool {
	return strings.EqualFold(string(p), id.Kind+"/"+id.Name) || strings.EqualFold(string(p), id.Kind+"/"+id.Namespace+"/"+id.Name)
}

func createOnlyOf(subject metav1.Object) (patterns []objectPattern) {
	for pattern := range strings.FieldsSeq(strings.ReplaceAll(subject.GetAnnotations()[createOnlyAnnotation], ",", " ")) {
		patterns = append(patterns, objectPattern(pattern))
	}
	return patterns
}

// recordCreateOnly adds to the list and never replaces it: naming a second Secret must not give up the first.
func (d *draftFlags) recordCreateOnly(subject metav1.Object) error {
	var patterns []string
	for _, pattern := range createOnlyOf(subject) {
		patterns = append(patterns, string(pattern))
	}
	for _, argument := range d.createOnly {
		pattern, removes := strings.CutSuffix(argument, "-")
		if !objectPattern(pattern).isValid() {
			return fmt.Errorf("--create-only: %q is not KIND/NAME or KIND/NAMESPACE/NAME, such as Secret/db", argument)
		}
		switch i := slices.IndexFunc(patterns, func(other string) bool { return strings.EqualFold(other, pattern) }); {
		case removes && i >= 0:
			patterns = slices.Delete(patterns, i, i+1)
		case removes:
			return fmt.Errorf("--create-only: %s is not on the bundle's list, which is [%s]", pattern, strings.Join(patterns, ", "))
		case i < 0:
			patterns = append(patterns, pattern)
		}
	}
	remember(subject, createOnlyAnnotation, strings.Join(patterns, ","))
	return nil
}

// placedID is a manifest's identity if it is namespaced, as far as that is known without a cluster.
func placedID(object *unstructured.Unstructured, subject metav1.Object) inventory.ID {
	id := inventory.IDOf(object)
	id.Namespace = cmp.Or(id.Namespace, subject.GetAnnotations()[defaultNamespaceAnnotation], metav1.NamespaceDefault)
	return id
}

// markCreateOnly marks copies of the manifests that the subject lists. A pattern that was
// just given has to match, since a mistyped one would let a password be replaced.
func (d *draftFlags) markCreateOnly(subject metav1.Object, manifests []bundle.Manifest, stored storedSecrets) (_ []bundle.Manifest, warnings []string, _ error) {
	manifests = slices.Clone(manifests)
	for _, pattern := range createOnlyOf(subject) {
		matched := false
		for i, m := range manifests {
			id := placedID(m.Object, subject)
			if !pattern.matches(id) {
				continue
			}
			matched, manifests[i].Object = true, m.Object.DeepCopy()
			content.Set(manifests[i].Object.Object, "true", "metadata", "annotations", resourcesv1alpha1.Ignore)
			if added := keepValues(manifests[i].Object, stored[id]); len(added) > 0 {
				warnings = append(warnings, fmt.Sprintf("%s is create-only, so where it exists it does not get the new keys %s; add them there by hand", id, strings.Join(added, ", ")))
			}
		}
		switch {
		case matched:
		case slices.ContainsFunc(d.createOnly, func(given string) bool { return strings.EqualFold(given, string(pattern)) }):
			return nil, nil, fmt.Errorf("--create-only: the input has no %s; spell the kind as in the manifest, such as Secret/db", pattern)
		default:
			warnings = append(warnings, fmt.Sprintf("the input no longer has %s, which is create-only; --create-only %[1]s- forgets it", pattern))
		}
	}
	return manifests, warnings, nil
}

// keepValues gives a Secret the values that are stored for it, and returns its other keys. So a value
// that each render generates anew is no change of the bundle, and a Secret that is lost comes back the same.
func keepValues(secret, stored *unstructured.Unstructured) (added []string) {
	if stored == nil {
		return nil
	}
	for _, key := range view.ChangedKeys(stored, secret) {
		content.Set(secret.Object, content.Get(stored.Object, "data", key), "data", key)
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(view.SecretValues(secret))), func(key string) bool {
		return content.Get(stored.Object, "data", key) != nil || content.Get(stored.Object, "stringData", key) != nil
	})
}

package plan

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/content"
	"github.com/graft/graft/internal/hooks"
	"github.com/graft/graft/pkg/inventory"
)

// immutableWords are how the API server says that a field cannot change. It
// has no cause type for that, and each kind has words of its own.
var immutableWords = regexp.MustCompile(`(?i)immutable|oldSelf|(cannot|can not|may not|must not) (be )?(change|update|modif)|updates to .* are forbidden`)

// ChangesImmutableField reports whether an update was found Invalid for no
// other reason than a change that only a new object can have.
func ChangesImmutableField(status metav1.Status) bool {
	if status.Reason != metav1.StatusReasonInvalid || status.Details == nil {
		return false
	}
	// An admission policy's denial is Invalid too, but names no field.
	return slices.ContainsFunc(status.Details.Causes, func(cause metav1.StatusCause) bool {
		return cause.Field != "" && immutableWords.MatchString(withoutValue(cause.Message))
	})
}

// MayChangeImmutableField reports whether an update broke a rule in words that say nothing, as those of a CRD's
// own rule may. Then only a dry run of the replacement can tell. That is too little to delete what holds data.
func MayChangeImmutableField(id inventory.ID, status metav1.Status) bool {
	// The cause in an admission policy's denial has no type.
	return status.Reason == metav1.StatusReasonInvalid && status.Details != nil && !HoldsData(id) &&
		slices.ContainsFunc(status.Details.Causes, func(cause metav1.StatusCause) bool { return cause.Type != "" })
}

var quotedValue = regexp.MustCompile(`"(\\.|[^"\\])*"`)

// withoutValue drops the text that a cause quotes from the object, which could say anything.
func withoutValue(message string) string { return quotedValue.ReplaceAllString(message, "") }

// DecideRecreate returns the policy of the delete that makes way for a change
// of an immutable field, or why the object has to stay.
func (w *Wanted) DecideRecreate(live *unstructured.Unstructured) (metav1.DeletionPropagation, error) {
	annotation := func(key string) string {
		if value, found := w.annotations[key]; found {
			return value
		}
		return live.GetAnnotations()[key]
	}
	isFrozen := (w.GroupKind() == configMapKind || IsSecret(w.ID)) && live.Object["immutable"] == true
	wasHook := live.GetAnnotations()[graftv1alpha1.HookRun] != "" && hooks.Runs(w.ID)
	switch {
	case w.GroupKind() == claimKind:
		return "", errors.New("a PersistentVolumeClaim is never recreated; give the new one another name")
	case isKept(w.object) || isKept(live):
		return "", fmt.Errorf("it is not recreated while it has %s", cmp.Or(keepMark(w.object), keepMark(live)))
	case !isFrozen && !wasHook && !resourcesv1alpha1.IsTruthy(annotation(resourcesv1alpha1.DeleteOnInvalidUpdate)):
		return "", fmt.Errorf("annotate the manifest with %s=true to recreate it", resourcesv1alpha1.DeleteOnInvalidUpdate)
	}
	propagation := metav1.DeletionPropagation(annotation(resourcesv1alpha1.DeletionPropagationOnInvalidUpdate))
	if OwnsItsClaims(live) && propagation != metav1.DeletePropagationOrphan {
		return "", fmt.Errorf("recreating it would delete its PersistentVolumeClaims; annotate the manifest with %s=Orphan",
			resourcesv1alpha1.DeletionPropagationOnInvalidUpdate)
	}
	switch propagation {
	case "":
		return metav1.DeletePropagationBackground, nil
	case metav1.DeletePropagationForeground, metav1.DeletePropagationBackground, metav1.DeletePropagationOrphan:
		return propagation, nil
	default:
		return "", fmt.Errorf("annotation %s: %q is not a valid value; use one of: Foreground, Background, Orphan",
			resourcesv1alpha1.DeletionPropagationOnInvalidUpdate, propagation)
	}
}

// Rehearsal returns the object whose dry-run create shows a replacement valid,
// and a cluster IP that has to be free as well, since a dry run does not check
// that. What the old Service holds is left out, or it would read as taken.
func Rehearsal(replacement, live *unstructured.Unstructured) (object *unstructured.Unstructured, clusterIP string) {
	object = replacement.DeepCopy()
	if object.GroupVersionKind().GroupKind() != serviceKind {
		return object, ""
	}
	held, spec := allocations(live), object.Object["spec"]
	release := func(holder any, key string) {
		if slices.Contains(held, fmt.Sprint(content.Get(holder, key))) {
			content.Remove(holder, key)
		}
	}
	release(spec, "healthCheckNodePort")
	for _, port := range content.List(spec, "ports") {
		release(port, "nodePort")
	}
	if clusterIP = content.String(spec, "clusterIP"); clusterIP == "None" || slices.Contains(held, clusterIP) {
		clusterIP = ""
	}
	return object, clusterIP
}

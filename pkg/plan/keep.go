package plan

import (
	"cmp"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/pkg/inventory"
)

// The keys by which manifests tell other tools to keep an object.
const (
	helmPolicy      = "helm.sh/resource-policy"
	argoSyncOptions = "argocd.argoproj.io/sync-options"
	fluxPrune       = "kustomize.toolkit.fluxcd.io/prune"
)

func isKept(object metav1.Object) bool { return keepMark(object) != "" }

// keepMark returns the annotation or label that keeps an object from being deleted, or "".
// In doubt about case or spaces, it keeps.
func keepMark(object metav1.Object) string {
	annotations := object.GetAnnotations()
	is := func(value, want string) bool { return strings.EqualFold(strings.TrimSpace(value), want) }
	switch {
	case resourcesv1alpha1.IsTruthy(annotations[resourcesv1alpha1.KeepObject]):
		return resourcesv1alpha1.KeepObject
	case is(annotations[helmPolicy], "keep"):
		return helmPolicy + "=keep"
	case is(annotations[fluxPrune], "disabled") || is(object.GetLabels()[fluxPrune], "disabled"):
		return fluxPrune + "=disabled"
	}
	for option := range strings.SplitSeq(annotations[argoSyncOptions], ",") {
		if is(option, "Prune=false") || is(option, "Delete=false") {
			return argoSyncOptions + " " + strings.TrimSpace(option)
		}
	}
	return ""
}

// HoldsData reports whether deleting an object loses what no manifest can bring back.
func HoldsData(id inventory.ID) bool {
	return id.GroupKind() == claimKind || IsNamespace(id) || IsDefinition(id)
}

// Protect returns the hold that the policy protect puts on a delete that is not confirmed.
// emptying says that the bundle wants no object here any more.
func (o *Owner) Protect(id inventory.ID, live *unstructured.Unstructured, emptying bool, wayOut string) (Action, bool) {
	var loss string
	switch _, takesClaims := o.ClaimsOf(id, live); {
	case !o.Policies.Protect:
		return Action{}, false
	case emptying:
		loss = "this would delete all of it"
	case HoldsData(id):
		loss = "deleting a " + id.Kind + " loses data"
	case takesClaims || OwnsItsClaims(live):
		loss = "its PersistentVolumeClaims would be deleted too"
	default:
		return Action{}, false
	}
	return protectionHold(loss, wayOut), true
}

// ProtectWith returns the hold on an object that is dropped together with its Namespace or definition.
// Their contents are deleted first, so a hold on them alone would save an empty shell.
func (o *Owner) ProtectWith(container Dropped, id inventory.ID, wayOut string) (Action, bool) {
	return protectionHold("it goes with "+container.Entry.ID.String(), wayOut), o.Policies.Protect && container.Contains(id)
}

// Contains reports whether the dropped object is another's Namespace or definition.
func (d Dropped) Contains(id inventory.ID) bool {
	outer := d.Entry.ID
	return IsNamespace(outer) && id.Namespace == outer.Name || IsDefinition(outer) && id.GroupKind() == DefinedKind(d.Live)
}

func protectionHold(loss, wayOut string) Action {
	return Action{Hold, "is held: the bundle is protected, and " + loss + "; " + cmp.Or(wayOut, "run graft confirm to go ahead")}
}

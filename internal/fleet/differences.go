package fleet

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/render"
	"github.com/graft/graft/pkg/rollout"
)

// SecretValues are those of one Target.
type SecretValues struct {
	// Copy names the Secret that holds them as they are now.
	Copy string
	// Problem says why there is no such copy.
	Problem *graftv1alpha1.Failure
}

// differenceKeys are the annotations in which the children of one revision differ. Only a promotion changes them.
var differenceKeys = []string{graftv1alpha1.Values, graftv1alpha1.Patches, graftv1alpha1.SecretValues}

// differences returns those annotations for a Target at a revision. live is its child, or nil.
func (p *Plan) differences(revision graftv1alpha1.RevisionRecord, target *graftv1alpha1.Target, live *resourcesv1alpha1.ManagedResource) map[string]string {
	values, _ := rollout.Values(revision.Template, target) // Only a valid template is in the history.
	wanted := map[string]string{graftv1alpha1.Values: values}
	if patches := render.PatchesFor(revision.Patches, target); patches != "" {
		wanted[graftv1alpha1.Patches] = patches
	}
	if name := p.secretValuesAt(revision, target).Copy; name != "" {
		wanted[graftv1alpha1.SecretValues] = name
	} else if live != nil && metav1.HasAnnotation(live.ObjectMeta, graftv1alpha1.SecretValues) {
		wanted[graftv1alpha1.SecretValues] = "" // Without the key, it would take a placeholder inside base64 for data.
	}
	return wanted
}

func (p *Plan) secretValuesAt(revision graftv1alpha1.RevisionRecord, target *graftv1alpha1.Target) SecretValues {
	if slices.Contains(p.WithoutSecretValues, revision.Hash) {
		return SecretValues{}
	}
	return p.SecretValues[target.Name]
}

func hasDifferences(child *resourcesv1alpha1.ManagedResource, wanted map[string]string) bool {
	return !slices.ContainsFunc(differenceKeys, func(key string) bool { return child.Annotations[key] != wanted[key] })
}

// markRepatched tells one change of a Target's labels from the next, which nothing else does. A confirmation is bound to it.
func markRepatched(next, live *resourcesv1alpha1.ManagedResource) {
	switch {
	case next.Annotations[graftv1alpha1.Revision] != live.Annotations[graftv1alpha1.Revision]:
		delete(next.Annotations, graftv1alpha1.Repatched)
	case next.Annotations[graftv1alpha1.Patches] != live.Annotations[graftv1alpha1.Patches]:
		next.Annotations[graftv1alpha1.Repatched] = fmt.Sprint(next.Labels[graftv1alpha1.UpdatedLabel], ".", live.ResourceVersion)
	}
}

// HeldCopies returns the copy of secret values that each child has, by the child's name.
func HeldCopies(children []resourcesv1alpha1.ManagedResource) map[string]string {
	held := map[string]string{}
	for i := range children {
		if name := children[i].Annotations[graftv1alpha1.SecretValues]; name != "" {
			held[children[i].Name] = name
		}
	}
	return held
}

package diffview

import (
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/runtime"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
)

func comparePatches(before, after []graftv1alpha1.Patch) string {
	return unified(shownPatches(before, after, " (before)"), shownPatches(after, before, " (after)"))
}

// shownPatches hides what a patch would put into a Secret, and marks it if the other revision lacks that patch.
func shownPatches(patches, others []graftv1alpha1.Patch, changed string) string {
	if len(patches) == 0 {
		return ""
	}
	masked := make([]graftv1alpha1.Patch, len(patches))
	for i, patch := range patches {
		if masked[i] = *patch.DeepCopy(); !mayPatchSecret(patch) {
			continue
		}
		text := hidden
		if !slices.ContainsFunc(others, func(other graftv1alpha1.Patch) bool { return equality.Semantic.DeepEqual(patch, other) }) {
			text += changed
		}
		mask := &runtime.RawExtension{Raw: []byte(strconv.Quote(text))}
		if patch.Merge != nil {
			masked[i].Merge = mask
		}
		for j, operation := range patch.JSON {
			if operation.Value != nil {
				masked[i].JSON[j].Value = mask
			}
		}
	}
	return asYAML(masked)
}

func mayPatchSecret(patch graftv1alpha1.Patch) bool {
	kind := patch.Object.Kind
	return kind == "" || strings.EqualFold(kind, "Secret") || strings.Contains(kind, "${")
}

package bundle

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/content"
)

const helmHook, argoHook = "helm.sh/hook", "argocd.argoproj.io/hook"

var (
	// installHooks run when a release is put in place.
	installHooks = []string{"pre-install", "post-install", "pre-upgrade", "post-upgrade", "crd-install", "presync", "sync", "postsync"}
	testHooks    = []string{"test", "test-success", "test-failure"}
	// otherHooks would do harm if they ran then: a delete hook tears down.
	otherHooks = slices.Concat(testHooks, []string{"pre-delete", "post-delete", "pre-rollback", "post-rollback"})
)

func hooksIn(object *unstructured.Unstructured, key string) []string {
	annotation, _ := annotationsOf(object)[key].(string)
	return strings.Fields(strings.ToLower(strings.ReplaceAll(annotation, ",", " ")))
}

// hooksOf returns the hooks that count under the policy hooks=run.
func hooksOf(object *unstructured.Unstructured) []string {
	if hooks := hooksIn(object, argoHook); len(hooks) > 0 {
		return hooks
	}
	return hooksIn(object, helmHook)
}

func firstAmong(hooks, known []string) int {
	return slices.IndexFunc(hooks, func(hook string) bool { return slices.Contains(known, hook) })
}

// withoutHooks leaves out the objects that Helm makes only for a test, a delete or a rollback.
func withoutHooks(manifests []Manifest) (kept []Manifest, warnings []string) {
	for _, m := range manifests {
		hooks := hooksIn(m.Object, helmHook)
		if other := firstAmong(hooks, otherHooks); other >= 0 && firstAmong(hooks, installHooks) < 0 {
			warnings = append(warnings, m.leftOut(hooks[other]))
			continue
		}
		kept = append(kept, m)
	}
	return kept, warnings
}

// withHooks leaves out only tests. It gives the mode Ignore to the hooks that are for no install or
// upgrade, so that an applier that runs no hooks does not take them for ordinary objects.
func withHooks(manifests []Manifest) (kept []Manifest, warnings []string) {
	for _, m := range manifests {
		switch hooks := hooksOf(m.Object); {
		case len(hooks) == 0 || firstAmong(hooks, installHooks) >= 0 || annotationsOf(m.Object)[resourcesv1alpha1.Mode] != nil:
		case !slices.ContainsFunc(hooks, func(hook string) bool { return !slices.Contains(testHooks, hook) }):
			warnings = append(warnings, m.leftOut(hooks[0]))
			continue
		default:
			m.Object = m.Object.DeepCopy()
			content.Set(m.Object.Object, resourcesv1alpha1.ModeIgnore, "metadata", "annotations", resourcesv1alpha1.Mode)
			content.Set(m.Object.Object, "true", "metadata", "annotations", graftv1alpha1.HookOnly)
		}
		kept = append(kept, m)
	}
	return kept, warnings
}

func (m Manifest) leftOut(hook string) string {
	return fmt.Sprintf("%s: %s is left out, as it is a Helm %s hook", m.Source, m.describe(), hook)
}

// isHookOnly reports whether withHooks has set a manifest aside.
func isHookOnly(m Manifest) bool { return annotationsOf(m.Object)[graftv1alpha1.HookOnly] != nil }

// CheckWithoutHooks returns why manifests cannot be applied under the policy hooks=apply: one has no name, or two have the same.
func CheckWithoutHooks(manifests []Manifest) error {
	seen := map[identity]Manifest{}
	for _, m := range manifests {
		if len(hooksOf(m.Object)) > 0 && annotationsOf(m.Object)[resourcesv1alpha1.Mode] == resourcesv1alpha1.ModeIgnore {
			continue
		}
		if m.Object.GetName() == "" {
			return &Error{Source: m.Source, Incomplete: true, Cause: "the object has no metadata.name; generateName works only under the policy hooks=run"}
		}
		if first, repeated := seen[identityOf(m)]; repeated && !slices.Equal(hooksOf(first.Object), hooksOf(m.Object)) {
			return m.differsFrom(first)
		}
		seen[identityOf(m)] = m
	}
	return nil
}

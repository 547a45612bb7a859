package bundle

import (
	"fmt"
	"slices"
	"strings"
)

const helmHook = "helm.sh/hook"

// installHooks are the Helm hooks that run when a release is put in place.
var installHooks = []string{"pre-install", "post-install", "pre-upgrade", "post-upgrade", "crd-install"}

// otherHooks would do harm if they ran then: a delete hook tears down.
var otherHooks = []string{"test", "test-success", "test-failure", "pre-delete", "post-delete", "pre-rollback", "post-rollback"}

// withoutHooks leaves out the objects that Helm makes only for a test, a delete or a rollback.
func withoutHooks(manifests []Manifest) (kept []Manifest, warnings []string) {
	for _, m := range manifests {
		annotation, _ := annotationsOf(m.Object)[helmHook].(string)
		hooks := strings.Fields(strings.ToLower(strings.ReplaceAll(annotation, ",", " ")))
		among := func(known []string) int {
			return slices.IndexFunc(hooks, func(hook string) bool { return slices.Contains(known, hook) })
		}
		if other := among(otherHooks); other >= 0 && among(installHooks) < 0 {
			warnings = append(warnings, fmt.Sprintf("%s: %s is left out, as it is a Helm %s hook", m.Source, m.describe(), hooks[other]))
			continue
		}
		kept = append(kept, m)
	}
	return kept, warnings
}

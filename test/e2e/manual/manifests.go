package manual

import (
	"regexp"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	. "github.com/graft/graft/test/harness"
	pages "github.com/graft/graft/test/manual"
)

// root is the repository, from where the suite runs.
const root = "../.."

var ofGraft = regexp.MustCompile(`(?m)^apiVersion: (graft\.dev|resources\.gardener\.cloud)/`)

var _ = It("the API server accepts every manifest of graft's kinds in the manual", Label("manual"), func() {
	ns := NewNamespace()
	tryOut := func(manifest *unstructured.Unstructured) error {
		manifest.SetNamespace(ns)
		return Source.Create(Ctx, manifest, client.DryRunAll, client.FieldValidation("Strict"))
	}
	var kinds []string
	for _, page := range Must(pages.Read(root)) {
		for _, block := range page.YAML() {
			if !ofGraft.MatchString(block) {
				continue
			}
			for _, manifest := range ParseManifests(block) {
				kinds = append(kinds, manifest.GetKind())
				Expect(tryOut(manifest)).To(Succeed(), "%s in %s", manifest.GetKind(), page.Path)
			}
		}
	}
	Expect(kinds).To(ContainElements("Target", "ManagedResourceSet", "TargetDiscovery", "Approval", "ChangeWindow"))

	misspelt := ParseManifests(TargetYAML("eu", "", "kubeconfigSecretRef: {name: eu}, valeus: {}"))[0]
	Expect(tryOut(misspelt)).To(MatchError(ContainSubstring("valeus")))
})

package plan

import (
	"fmt"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/graft/graft/pkg/inventory"
)

var _ = Describe("stages", func() {
	oneOfEach := func() *Desired {
		var objects []*unstructured.Unstructured
		for _, kind := range []string{
			"admissionregistration.k8s.io/v1 ValidatingWebhookConfiguration", "apiregistration.k8s.io/v1 APIService", "example.com/v1 Widget",
			"apps/v1 Deployment", "rbac.authorization.k8s.io/v1 RoleBinding", "rbac.authorization.k8s.io/v1 Role", "v1 ConfigMap",
			"v1 Namespace", "apiextensions.k8s.io/v1 CustomResourceDefinition",
		} {
			apiVersion, name, _ := strings.Cut(kind, " ")
			objects = append(objects, fromYAML(fmt.Sprintf(`{apiVersion: %s, kind: %s, metadata: {name: %s}}`, apiVersion, name, name)))
		}
		return desiredBy(webOwner(), objects...)
	}
	names := func(stages [][]*Wanted) (lines []string) {
		for _, stage := range stages {
			var line []string
			for _, wanted := range stage {
				line = append(line, wanted.Name)
			}
			lines = append(lines, strings.Join(line, " "))
		}
		return lines
	}
	ownedBy := func(name, owner string) *unstructured.Unstructured {
		return fromYAML(fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: %s, ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: %s}]}}`, name, owner))
	}

	It("apply what others need first, and interceptors last", func() {
		Expect(names(oneOfEach().Stages())).To(Equal([]string{
			"Namespace CustomResourceDefinition", "Role ConfigMap", "RoleBinding", "Deployment", "Widget", "ValidatingWebhookConfiguration APIService",
		}))
	})

	It("prune custom objects while what serves them runs, and the rest in reverse", func() {
		Expect(names(PruneStages(oneOfEach().Objects, func(wanted *Wanted) inventory.ID { return wanted.ID }))).To(Equal([]string{
			"Widget", "ValidatingWebhookConfiguration APIService", "Deployment", "RoleBinding", "Role ConfigMap", "Namespace CustomResourceDefinition",
		}))
	})

	It("put an object after its owners in the bundle", func() {
		desired := desiredBy(webOwner(), ownedBy("c", "b"), ownedBy("b", "a"), ownedBy("a", "elsewhere"))
		Expect(names(desired.Stages())).To(Equal([]string{"a", "b", "c"}))
	})

	It("end on a cycle of owners, with every object in one of them", func() {
		Expect(names(desiredBy(webOwner(), ownedBy("a", "b"), ownedBy("b", "a")).Stages())).To(ConsistOf("a", "b"))
	})
})

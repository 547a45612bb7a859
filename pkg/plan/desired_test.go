package plan

import (
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/graft/graft/pkg/inventory"
)

var _ = Describe("the identity of a manifest", func() {
	definition := func(scope string) string {
		return fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.example.com},
			spec: {group: example.com, scope: %s, names: {kind: Widget}}}`, scope)
	}
	const (
		widget       = `{apiVersion: example.com/v1, kind: Widget, metadata: {name: a}}`
		widgetInShop = `{apiVersion: example.com/v1, kind: Widget, metadata: {name: a, namespace: shop}}`
	)

	DescribeTable("has the namespace",
		func(want, manifest string, others ...string) {
			manifests := asManifests(fromYAML(manifest))
			for _, other := range others {
				manifests = append(manifests, asManifests(fromYAML(other))...)
			}
			desired, err := webOwner().Desire(manifests, knownScopes, nil)
			Expect(err).NotTo(HaveOccurred())
			Expect(desired.Objects[0].Namespace).To(Equal(want))
			Expect(desired.Objects[0].object.GetNamespace()).To(Equal(want))
		},
		Entry("as written", "shop", flagsYAML),
		Entry("default, not the ManagedResource's", "default", `{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}`),
		Entry("none if cluster-scoped", "", `{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: a, namespace: shop}}`),
		Entry("as written for an unknown kind", "shop", widgetInShop),
		Entry("default for an unknown kind without one", "default", widget),
		Entry("none if the bundle's definition says so", "", widgetInShop, definition("Cluster")),
		Entry("as written if the bundle's definition says so", "shop", widgetInShop, definition("Namespaced")),
	)

	It("stays as it was recorded while the kind cannot be looked up", func() {
		id := inventory.ID{Group: "example.com", Kind: "Widget", Name: "a"}
		desired, err := webOwner().Desire(asManifests(fromYAML(widgetInShop)), knownScopes, inventory.Inventory{id: {}})
		Expect(err).NotTo(HaveOccurred())
		Expect(desired.Get(id)).NotTo(BeNil())
	})

	It("makes one object of copies that differ only in a namespace that does not count, and refuses other differences", func() {
		const role = `{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: a, namespace: %s}}`
		Expect(desiredBy(webOwner(), fromYAML(fmt.Sprintf(role, "x")), fromYAML(fmt.Sprintf(role, "z"))).Objects).To(HaveLen(1))

		_, err := webOwner().Desire(asManifests(fromYAML(fmt.Sprintf(role, "x")), fromYAML(fmt.Sprintf(role, "z"), "note", "b")), knownScopes, nil)
		Expect(err).To(MatchError(MatchRegexp(`ClusterRole a is defined twice, differently \(.*1; .*2\)`)))
	})
})

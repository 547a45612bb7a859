package inventory

import (
	"github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

var _ = ginkgo.Describe("an identity", func() {
	ginkgo.It("leaves out the version", func() {
		at := func(apiVersion string) ID {
			return IDOf(&unstructured.Unstructured{Object: map[string]any{
				"apiVersion": apiVersion, "kind": "Widget", "metadata": map[string]any{"namespace": "shop", "name": "a"},
			}})
		}
		Expect(at("example.com/v1")).To(Equal(ID{"example.com", "Widget", "shop", "a"}))
		Expect(at("example.com/v2")).To(Equal(at("example.com/v1")))
	})

	ginkgo.DescribeTable("reads",
		func(id ID, want string) { Expect(id.String()).To(Equal(want)) },
		ginkgo.Entry("with its namespace", ID{"apps", "Deployment", "shop", "web"}, "Deployment shop/web"),
		ginkgo.Entry("without one", ID{"", "Namespace", "", "shop"}, "Namespace shop"),
	)

	ginkgo.DescribeTable("sorts as Gardener's does",
		func(first, second ID) {
			Expect(first.Compare(second)).To(BeNumerically("<", 0))
			Expect(second.Compare(first)).To(BeNumerically(">", 0))
		},
		ginkgo.Entry("core kinds first", ID{"", "Service", "z", "z"}, ID{"apps", "Deployment", "a", "a"}),
		ginkgo.Entry("bytewise, separators included", ID{"", "Secret", "a-b", "x"}, ID{"", "Secret", "a", "x"}),
		ginkgo.Entry("no namespace as default", ID{"x", "Y", "c", "z"}, ID{"x", "Y", "", "a"}),
	)
})

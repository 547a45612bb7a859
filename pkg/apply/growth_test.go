package apply

import (
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"sigs.k8s.io/controller-runtime/pkg/client"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/pkg/inventory"
)

var _ = Describe("a Deployment whose entry has no hash", func() {
	var f *fixture
	BeforeEach(func() { f = newFixture() })
	sized := func(replicas int, annotations ...string) string {
		return manifest("apps/v1", "Deployment", "web", fmt.Sprintf(
			"spec: {replicas: %d, selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}}, spec: {containers: [{name: c, image: i}]}}}", replicas),
			annotations...)
	}
	isChanged := func(replicas int) bool {
		GinkgoHelper()
		return f.apply(sized(replicas)).Inventory[inventory.IDOf(f.parse(sized(replicas)))].Changed
	}

	Describe("since it is Gardener's", func() {
		BeforeEach(func() {
			web := f.parse(sized(4, fmt.Sprintf("%s: '%s'", resourcesv1alpha1.Origin, f.applier().Owner.Origin)))
			Expect(admin.Create(ctx, web, client.FieldOwner("gardener-resource-manager"))).To(Succeed())
			f.store(inventory.Inventory{inventory.IDOf(web): {Ref: inventory.Ref{ID: inventory.IDOf(web), Version: "v1"}}})
		})

		It("is not noted as changed by the takeover alone", func() {
			Expect(isChanged(4)).To(BeFalse())
			Expect(isChanged(4)).To(BeFalse())
		})

		It("is, if the manifest adds a pod", func() {
			Expect(isChanged(5)).To(BeTrue())
		})

		It("also if graft dies between the write and its record", func() {
			f.losesOutcome = true
			f.apply(sized(5))
			Expect(isChanged(5)).To(BeTrue())
		})
	})

	It("for lack of room is noted as changed after a restart, and no other kind is", func() {
		f.apply(sized(4), configMap("a"))
		f.mr.Status.Resources = f.apply(sized(5), configMap("a")).Inventory.References(0)
		Expect(f.apply(sized(5), configMap("a")).Inventory).To(ConsistOf(
			And(HaveField("Name", "web"), HaveField("Changed", true)), And(HaveField("Name", "a"), HaveField("Changed", false))))
	})
})

package apply

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	. "github.com/graft/graft/test/harness"
)

var _ = It("names what it left out across a restart, and sends a field once its CRD has it", func() {
	ns, group := NewNamespace(), UniqueName("learns")+".test"
	schema := func(properties string) string {
		return `versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {` + properties + `}}}}}}]`
	}
	definition := Target.CreateObjects(ns, FlowYAML("apiextensions.k8s.io/v1", "CustomResourceDefinition", "widgets."+group,
		`spec: {group: `+group+`, scope: Namespaced, names: {plural: widgets, kind: Widget}, `+schema(`size: {type: integer}`)+`}`))
	manifests := func(clusterIP string) []string {
		return []string{FlowYAML("v1", "Service", "web", `spec: {clusterIP: "`+clusterIP+`", ports: [{port: 80}]}`), FlowYAML(group+"/v1", "Widget", "a", `spec: {size: 1, colour: red}`)}
	}
	g := StartGraft(ns, "--sync-period=1s")
	b := g.NewBundle(ns, "app", manifests("None")...).WaitApplied()
	b.Update(manifests("")...).WaitReason("ApplySucceeded", "spec.clusterIP", "spec.colour")

	g.Restart()
	WaitPasses(g, 2)
	definition.Patch(`spec: {` + schema(`size: {type: integer}, colour: {type: string}`) + `}`)
	Eventually(Target.Object(group+"/v1/Widget", ns, "a").FieldAt("spec.colour")).Should(Equal("red"))
	Eventually(b.Applied).Should(HaveField("Message", And(ContainSubstring("spec.clusterIP"), Not(ContainSubstring("spec.colour")))))
})

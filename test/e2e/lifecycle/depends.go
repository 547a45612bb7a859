package lifecycle

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	. "github.com/graft/graft/test/harness"
)

var _ = Describe("depends-on", func() {
	var (
		ns string
		g  *OwnGraft // With no sync to fall back on, every step has to be woken by the one before.
	)
	BeforeEach(func() {
		ns = NewNamespace()
		g = StartGraft(ns)
	})
	dependent := func(name, on string, manifests ...string) *Bundle {
		return DraftBundle(ns, name, manifests...).WithClass(g.Class).WithAnnotation(graftv1alpha1.DependsOn, on).Create()
	}
	waitFor := func(b *Bundle, words ...string) {
		GinkgoHelper()
		Eventually(b.Applied).Should(And(Not(HaveField("Status", BeEquivalentTo("True"))), HaveField("Message", ContainAll(words...))))
	}

	It("waits until each dependency exists, is healthy and has rolled out", func() {
		app, config := dependent("app", "cache, database", ConfigMapYAML("a", "1")), Target.ConfigMap(ns, "a")
		waitFor(app, "cache")
		g.NewBundle(ns, "cache").WaitHealthy()
		database := g.NewBundle(ns, "database", DeploymentYAML("db", 0)).WaitReason("DeploymentUnhealthy")
		waitFor(app, "database")

		Target.Object("Deployment", ns, "db").PatchStatus(`{observedGeneration: $GEN, conditions: [{type: Available, status: "True"}]}`)
		database.WaitReason("ResourcesHealthy").WaitReason("DeploymentProgressing")
		Consistently(config.Exists).Should(BeFalse())
		Target.Object("Deployment", ns, "db").MakeAvailable()
		app.WaitHealthy()
	})

	It("does not go ahead on a verdict about the dependency's earlier Secrets", func() {
		database := NewBundle(ns, "database", ConfigMapYAML("db", "1")).WaitHealthy()
		app := dependent("app", "database", ConfigMapYAML("a", "1")).WaitHealthy()
		database.Annotate(resourcesv1alpha1.Operation, resourcesv1alpha1.OperationWaitForState) // Its status now stands still.
		database.Update(ConfigMapYAML("db", "2"))

		waitFor(app.Update(ConfigMapYAML("a", "2")), "database")
		Expect(database.Healthy()).To(HaveCondition("True", "ResourcesHealthy"))
		Expect(Target.ConfigMap(ns, "a").Value()).To(Equal("1"))
		database.Reconcile()
		app.WaitHealthy()
	})

	It("waits for an ignored dependency, and meanwhile repairs what is unchanged and prunes nothing", func() {
		database := g.NewBundle(ns, "database").WaitHealthy()
		app := dependent("app", "database", ConfigMapYAML("same", "1"), ConfigMapYAML("changed", "1"), ConfigMapYAML("dropped", "1")).WaitHealthy()
		database.Annotate(resourcesv1alpha1.Ignore, "true")
		database.WaitReason("ManagedResourceIgnored")
		same, changed, dropped := Target.ConfigMap(ns, "same"), Target.ConfigMap(ns, "changed"), Target.ConfigMap(ns, "dropped")

		same.Delete()
		same.WaitExists()
		app.WaitHealthy()
		waitFor(app.Update(ConfigMapYAML("same", "1"), ConfigMapYAML("changed", "2")), "database", "ignored")
		same.PatchAs("kubectl-edit", `data: {key: edited}`)
		Eventually(same.Value).Should(Equal("1"))
		Expect(changed.Value()).To(Equal("1"))
		Expect(dropped.Exists()).To(BeTrue())

		database.Annotate(resourcesv1alpha1.Ignore, "")
		app.WaitHealthy()
		Expect(changed.Value()).To(Equal("2"))
		Expect(dropped.Exists()).To(BeFalse())
	})

	It("lets a definition and its instance be dropped together", func() {
		group := UniqueName("depends") + ".test"
		operator := g.NewBundle(ns, "operator", WidgetCRDYAML(group))
		app := dependent("app", "operator", WidgetYAML(group, "a")).WaitHealthy()
		operator.Update().WaitReason("DeletionPending")
		app.Update().WaitApplied()
		operator.Reconcile().WaitApplied()
	})

	It("deletes the dependent first when both are being deleted", func() {
		database := g.NewBundle(ns, "database", ConfigMapYAML("db", "1"))
		app := dependent("app", "database", HeldConfigMapYAML("held")).WaitHealthy()
		app.Delete()
		Eventually(Target.ConfigMap(ns, "held").Terminating).Should(BeTrue())
		database.Delete()
		database.WaitReason("DeletionPending", "app")
		Consistently(Target.ConfigMap(ns, "db").Exists, "3s").Should(BeTrue()) // Longer than a delete waits for claims.

		Target.ConfigMap(ns, "held").Patch(`metadata: {finalizers: null}`)
		database.WaitGone()
	})

	It("does not hold up the deletion of a dependency whose dependent stays", func() {
		database := g.NewBundle(ns, "database", ConfigMapYAML("db", "1"))
		dependent("app", "database", ConfigMapYAML("a", "1")).WaitHealthy()
		database.Remove()
		Expect(Target.ConfigMap(ns, "a").Exists()).To(BeTrue())
	})

	It("names a cycle, and deletes despite it", func() {
		first := g.NewBundle(ns, "first", HeldConfigMapYAML("a"))
		second := dependent("second", "first", HeldConfigMapYAML("b")).WaitHealthy()
		first.Annotate(graftv1alpha1.DependsOn, "second")
		waitFor(first.Update(HeldConfigMapYAML("a"), ConfigMapYAML("new", "1")), "cycle", "first", "second")
		waitFor(dependent("alone", "alone", ConfigMapYAML("c", "1")), "cycle", "alone")

		first.Delete()
		second.Delete()
		for _, name := range []string{"a", "b"} {
			Eventually(Target.ConfigMap(ns, name).Terminating).Should(BeTrue())
		}
		Target.ConfigMap(ns, "a").Patch(`metadata: {finalizers: null}`)
		Target.ConfigMap(ns, "b").Patch(`metadata: {finalizers: null}`)
		first.WaitGone()
		second.WaitGone()
	})
})

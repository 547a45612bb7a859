package e2e

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
)

var _ = Describe("depends-on", func() {
	var (
		ns string
		g  *ownGraft // With no sync to fall back on, every step has to be woken by the one before.
	)
	BeforeEach(func() {
		ns = newNamespace()
		g = startGraft(ns)
	})
	dependent := func(name, on string, manifests ...string) *testBundle {
		return draftBundle(ns, name, manifests...).withClass(g.class).withAnnotation(graftv1alpha1.DependsOn, on).create()
	}
	waitFor := func(b *testBundle, words ...string) {
		GinkgoHelper()
		Eventually(b.applied).Should(And(Not(HaveField("Status", BeEquivalentTo("True"))), HaveField("Message", containAll(words...))))
	}

	It("waits until each dependency exists, is healthy and has rolled out", func() {
		app, config := dependent("app", "cache, database", configMapYAML("a", "1")), target.configMap(ns, "a")
		waitFor(app, "cache")
		g.newBundle(ns, "cache").waitHealthy()
		database := g.newBundle(ns, "database", deploymentYAML("db", 0)).waitReason("DeploymentUnhealthy")
		waitFor(app, "database")

		target.object("Deployment", ns, "db").patchStatus(`{observedGeneration: $GEN, conditions: [{type: Available, status: "True"}]}`)
		database.waitReason("ResourcesHealthy").waitReason("DeploymentProgressing")
		Consistently(config.exists).Should(BeFalse())
		target.object("Deployment", ns, "db").makeAvailable()
		app.waitHealthy()
	})

	It("does not go ahead on a verdict about the dependency's earlier Secrets", func() {
		database := newBundle(ns, "database", configMapYAML("db", "1")).waitHealthy()
		app := dependent("app", "database", configMapYAML("a", "1")).waitHealthy()
		database.annotate(resourcesv1alpha1.Operation, resourcesv1alpha1.OperationWaitForState) // Its status now stands still.
		database.update(configMapYAML("db", "2"))

		waitFor(app.update(configMapYAML("a", "2")), "database")
		Expect(database.healthy()).To(haveCondition("True", "ResourcesHealthy"))
		Expect(target.configMap(ns, "a").value()).To(Equal("1"))
		database.reconcile()
		app.waitHealthy()
	})

	It("waits for an ignored dependency, and meanwhile repairs what is unchanged and prunes nothing", func() {
		database := g.newBundle(ns, "database").waitHealthy()
		app := dependent("app", "database", configMapYAML("same", "1"), configMapYAML("changed", "1"), configMapYAML("dropped", "1")).waitHealthy()
		database.annotate(resourcesv1alpha1.Ignore, "true")
		database.waitReason("ManagedResourceIgnored")
		same, changed, dropped := target.configMap(ns, "same"), target.configMap(ns, "changed"), target.configMap(ns, "dropped")

		same.delete()
		same.waitExists()
		app.waitHealthy()
		waitFor(app.update(configMapYAML("same", "1"), configMapYAML("changed", "2")), "database", "ignored")
		same.patchAs("kubectl-edit", `data: {key: edited}`)
		Eventually(same.value).Should(Equal("1"))
		Expect(changed.value()).To(Equal("1"))
		Expect(dropped.exists()).To(BeTrue())

		database.annotate(resourcesv1alpha1.Ignore, "")
		app.waitHealthy()
		Expect(changed.value()).To(Equal("2"))
		Expect(dropped.exists()).To(BeFalse())
	})

	It("lets a definition and its instance be dropped together", func() {
		group := uniqueName("depends") + ".test"
		operator := g.newBundle(ns, "operator", widgetCRDYAML(group))
		app := dependent("app", "operator", widgetYAML(group, "a")).waitHealthy()
		operator.update().waitReason("DeletionPending")
		app.update().waitApplied()
		operator.reconcile().waitApplied()
	})

	It("deletes the dependent first when both are being deleted", func() {
		database := g.newBundle(ns, "database", configMapYAML("db", "1"))
		app := dependent("app", "database", contractHeld("held")).waitHealthy()
		app.delete()
		Eventually(target.configMap(ns, "held").terminating).Should(BeTrue())
		database.delete()
		database.waitReason("DeletionPending", "app")
		Consistently(target.configMap(ns, "db").exists, "3s").Should(BeTrue()) // Longer than a delete waits for claims.

		target.configMap(ns, "held").patch(`metadata: {finalizers: null}`)
		database.waitGone()
	})

	It("does not hold up the deletion of a dependency whose dependent stays", func() {
		database := g.newBundle(ns, "database", configMapYAML("db", "1"))
		dependent("app", "database", configMapYAML("a", "1")).waitHealthy()
		database.remove()
		Expect(target.configMap(ns, "a").exists()).To(BeTrue())
	})

	It("names a cycle, and deletes despite it", func() {
		first := g.newBundle(ns, "first", contractHeld("a"))
		second := dependent("second", "first", contractHeld("b")).waitHealthy()
		first.annotate(graftv1alpha1.DependsOn, "second")
		waitFor(first.update(contractHeld("a"), configMapYAML("new", "1")), "cycle", "first", "second")
		waitFor(dependent("alone", "alone", configMapYAML("c", "1")), "cycle", "alone")

		first.delete()
		second.delete()
		for _, name := range []string{"a", "b"} {
			Eventually(target.configMap(ns, name).terminating).Should(BeTrue())
		}
		target.configMap(ns, "a").patch(`metadata: {finalizers: null}`)
		target.configMap(ns, "b").patch(`metadata: {finalizers: null}`)
		first.waitGone()
		second.waitGone()
	})
})

package e2e

import (
	"fmt"
	"iter"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/test/controlplane"
)

// healthDefinition is widgetCRDYAML for a kind that has a rule of its own.
func healthDefinition(apiVersion, kind string) string {
	group, version, _ := strings.Cut(apiVersion, "/")
	return strings.NewReplacer("Widget", kind, "widgets", strings.ToLower(kind)+"list", "name: v1", "name: "+version,
		"metadata: {", `metadata: {annotations: {api-approved.kubernetes.io: "unapproved, a test"}, `).Replace(widgetCRDYAML(group))
}

func healthPod(name string) string {
	return mergedYAML(flowYAML("v1", "Pod", name, `spec: {containers: [{name: main, image: a}]}`), `metadata: {labels: {app: web}}`)
}

// healthEndJob gives a Job the status that its controller would: Complete or Failed.
func healthEndJob(job *object, outcome string) {
	GinkgoHelper()
	now := time.Now().UTC().Format(time.RFC3339)
	status := map[string]string{
		"Complete": `succeeded: 1, completionTime: $NOW, conditions: [{type: SuccessCriteriaMet, status: "True"}, {type: Complete, status: "True", lastTransitionTime: $NOW}]`,
		"Failed":   `failed: 1, conditions: [{type: FailureTarget, status: "True"}, {type: Failed, status: "True", lastTransitionTime: $NOW}]`,
	}[outcome]
	job.patchStatus(strings.ReplaceAll(`{startTime: $NOW, `+status+`}`, "$NOW", `"`+now+`"`))
}

var _ = Describe("health", func() {
	var ns, group string
	BeforeEach(func() { ns, group = newNamespace(), uniqueName("health")+".test" })
	skipped := func(manifest string) string {
		return annotatedYAML(manifest, resourcesv1alpha1.SkipHealthCheck, "true")
	}

	It("is good for an empty inventory", func() {
		b := draftBundle(ns, "app").withSpec(func(spec *resourcesv1alpha1.ManagedResourceSpec) { spec.SecretRefs = spec.SecretRefs[:0] }).create().waitHealthy()
		Expect(b.healthy()).To(haveCondition("True", "ResourcesHealthy"))
		Expect(b.progressing()).To(haveCondition("False", "ResourcesRolledOut"))
		Expect(b.mr().Status.SecretsDataChecksum).To(HaveValue(HavePrefix("e3b0c44298fc1c14")))
	})

	It("is not checked while the bundle is not applied", func() {
		b := newBundle(ns, "app", configMapYAML("a", "1"), deploymentYAML("invalid", -1)).waitReason("ApplyFailed")
		Consistently(b.healthy).Should(haveCondition("Unknown", "ChecksPending"))
	})

	DescribeTable("is bad for a missing object that cannot be created again",
		func(kind string, remove func(live *object)) {
			target.create(ns, widgetCRDYAML(group))
			b := newBundle(ns, "app", skipped(deploymentYAML("it", 1)), widgetYAML(group, "it")).waitHealthy()
			target.create(ns, flowYAML("v1", "ResourceQuota", "none", "")).
				patch(`spec: {hard: {count/deployments.apps: "0", count/widgets.` + group + `: "0"}}`)
			target.object("ResourceQuota", ns, "none").patchStatus(`hard: {count/deployments.apps: "0", count/widgets.` + group + `: "0"}`)
			live := target.object(strings.Replace(kind, "Widget", group+"/v1/Widget", 1), ns, "it")
			Eventually(func() error {
				probe := live.get()
				probe.SetName("probe")
				probe.SetResourceVersion("")
				return target.Create(ctx, probe, client.DryRunAll)
			}).Should(MatchError(ContainSubstring("quota")))

			remove(live)
			Eventually(b.healthy).Should(haveCondition("False", kind+"Missing"))
			Expect(b.progressing()).To(haveCondition("False", "ResourcesRolledOut"))
		},
		Entry("of a built-in kind", "Deployment", (*object).delete),
		Entry("of a custom kind", "Widget", (*object).delete),
		Entry("of a group that is no longer served", "Widget", func(*object) { target.object("CustomResourceDefinition", "", "widgets."+group).delete() }),
	)

	It("is bad for a Pod until it runs, unless its check is skipped", func() {
		target.object("ServiceAccount", ns, "default").waitExists()
		newBundle(ns, "skipped", skipped(healthPod("skipped"))).waitHealthy()
		b := newBundle(ns, "app", healthPod("a")).waitReason("PodUnhealthy", ns+"/a")
		target.object("Pod", ns, "a").patchStatus(`phase: Running`)
		b.waitHealthy()
	})

	It("shows a Deployment as progressing while its pods are too few or too many", func() {
		target.object("ServiceAccount", ns, "default").waitExists()
		b := startGraft(ns).newBundle(ns, "app", deploymentYAML("web", 1)).waitReason("DeploymentUnhealthy").waitReason("DeploymentProgressing")
		target.object("Deployment", ns, "web").makeAvailable()
		b.waitReason("ResourcesHealthy")
		Expect(b.progressing()).To(haveCondition("True", "DeploymentProgressing"))

		pod := func(name string) *object {
			return target.create(ns, mergedYAML(healthPod(name), `metadata: {labels: {`+resourcesv1alpha1.ManagedBy+`: gardener}}`))
		}
		pod("new")
		b.waitHealthy()
		leftover := pod("leftover")
		b.waitReason("DeploymentProgressing")
		leftover.patchStatus(`{phase: Failed, reason: Evicted}`)
		b.waitHealthy()
	})

	It("reports the rollout of each kind that has a rule, unless its check is skipped", func() {
		// Other specs install the real definitions of some of these kinds in the shared clusters.
		private := newCluster(controlplane.Options{})
		private.createNamespace(ns)
		g := startGraft(ns, "--target-kubeconfig="+private.Kubeconfig)
		const (
			monitoring = `{availableReplicas: 1, updatedReplicas: 1, conditions: [{type: Available, status: "True", observedGeneration: $GEN},
  {type: Reconciled, status: "True", observedGeneration: $GEN}]}`
			ready = `{observedGeneration: $GEN, state: Ready}`
		)
		kinds := []struct{ apiVersion, kind, rolledOut string }{
			{"apps/v1", "Deployment", `{observedGeneration: $GEN, conditions: [{type: Available, status: "True"}, {type: Progressing, status: "True", reason: NewReplicaSetAvailable}]}`},
			{"apps/v1", "StatefulSet", `{observedGeneration: $GEN}`},
			{"apps/v1", "DaemonSet", `{observedGeneration: $GEN}`},
			{"monitoring.coreos.com/v1", "Prometheus", monitoring},
			{"monitoring.coreos.com/v1", "Alertmanager", monitoring},
			{"cert.gardener.cloud/v1alpha1", "Certificate", ready},
			{"cert.gardener.cloud/v1alpha1", "Issuer", ready},
		}
		var silenced []string
		for _, k := range kinds {
			name := strings.ToLower(k.kind)
			manifest := func(name string) string { return flowYAML(k.apiVersion, k.kind, name, "spec: {}") }
			switch {
			case k.kind == "DaemonSet":
				manifest = func(name string) string { return workloadOfKind(k.kind, name) }
			case k.apiVersion == "apps/v1":
				manifest = func(name string) string { return mergedYAML(deploymentYAML(name, 0), "kind: "+k.kind) }
			default:
				private.create(ns, healthDefinition(k.apiVersion, k.kind))
			}
			g.newBundle(ns, name, manifest(name))
			silenced = append(silenced, skipped(manifest("skipped")))
		}
		g.newBundle(ns, "skipped", silenced...).waitHealthy()
		for _, k := range kinds {
			name := strings.ToLower(k.kind)
			b := source.bundle(ns, name).waitReason(k.kind+"Progressing", ns+"/"+name).waitReason(k.kind + "Unhealthy")
			private.object(k.apiVersion+"/"+k.kind, ns, name).patchStatus(k.rolledOut)
			b.waitHealthy()
		}
	})

	It("quotes five Warning events of a Service that waits for its load balancer", func() {
		service := target.create(ns, flowYAML("v1", "Service", "web", `spec: {type: LoadBalancer, ports: [{port: 80}]}`))
		event := func(kind string, second int) {
			target.create(ns, flowYAML("v1", "Event", fmt.Sprint("event-", second), fmt.Sprintf(`type: %[1]s
reason: Sync
message: %[1]s-%[2]d
lastTimestamp: "2020-01-01T00:00:0%[2]dZ"
involvedObject: {apiVersion: v1, kind: Service, namespace: $NS, name: web, uid: %[3]q}`, kind, second, service.uid())))
		}
		for second := range 6 {
			event("Warning", second)
		}
		event("Normal", 6)

		b := newBundle(ns, "app", flowYAML("v1", "Service", "web", `spec: {type: LoadBalancer, ports: [{port: 80}]}`)).waitReason("ServiceUnhealthy", "Warning-")
		Expect(strings.Count(b.healthy().Message, "Warning-")).To(Equal(5))
		Expect(b.healthy().Message).NotTo(ContainSubstring("Normal"))
		service.patchStatus(`loadBalancer: {ingress: [{hostname: a.test}]}`)
		b.waitHealthy()
	})

	It("follows the standard conditions of other kinds under health: standard only", func() {
		b := newBundle(ns, "app", widgetCRDYAML(group), widgetYAML(group, "a")).waitHealthy()
		live := target.object(group+"/v1/Widget", ns, "a")
		live.patchStatus(`conditions: [{type: Stalled, status: "True", reason: Broken, message: no parts}]`)
		b.completePass().waitHealthy()

		b.annotate("graft.dev/health", "standard")
		b.waitReason("WidgetUnhealthy")
		live.patchStatus(`conditions: [{type: Ready, status: "True"}]`)
		b.waitHealthy()
	})

	It("follows healthy-when, and reports an expression that is broken", func() {
		widget := func(expression string) string {
			return annotatedYAML(widgetYAML(group, "a"), "graft.dev/healthy-when", expression)
		}
		b := newBundle(ns, "app", widgetCRDYAML(group), widget(`has(self.status) && self.status.size == self.spec.size`)).waitReason("WidgetUnhealthy")
		target.object(group+"/v1/Widget", ns, "a").patchStatus(`size: 1`)
		b.waitHealthy()

		b.update(widgetCRDYAML(group), widget(`self.spec.size / 0 == 1`)).waitReason("HealthCheckError")
		b.update(widgetCRDYAML(group), widget(`self.spec.size ==`)).waitReason("ApplyFailed", "graft.dev/healthy-when")
	})

	It("never calls a change healthy on the verdict about the content before it", func() {
		b := newBundle(ns, "app", deploymentYAML("web", 0)).waitApplied()
		target.object("Deployment", ns, "web").makeAvailable()
		old := b.waitHealthy().mr()
		history := healthHistory(old)

		b.update(withContainer(deploymentYAML("web", 0), `image: "app:2"`)).waitApplied().waitReason("DeploymentUnhealthy")
		for status := range history {
			Expect(status.Condition(resourcesv1alpha1.ResourcesHealthy).Status).NotTo(BeEquivalentTo("True"))
			if status.Condition(resourcesv1alpha1.ResourcesHealthy).Reason == "DeploymentUnhealthy" {
				return
			}
		}
		Fail("the watch ended early")
	})

	It("does not delay the fix of an unhealthy bundle", func() {
		b := startGraft(ns).newBundle(ns, "app", deploymentYAML("web", 1)).waitReason("DeploymentUnhealthy")
		b.update(withContainer(deploymentYAML("web", 1), `image: "app:2"`)).waitApplied()
		Expect(target.object("Deployment", ns, "web").field("spec.template.spec.containers.0.image")).To(Equal("app:2"))
	})

	Describe("of a Job with a TTL", func() {
		expiring := func() string { return mergedYAML(oneShotJobYAML("once"), `spec: {ttlSecondsAfterFinished: 0}`) }

		It("stays good after it expires, and the Job runs again only with a new manifest", func() {
			g := startGraft(ns)
			b, job := g.newBundle(ns, "app", expiring()).waitHealthy(), target.object("Job", ns, "once")
			healthEndJob(job, "Complete")
			job.waitGone()
			b.completeForcedPass().waitHealthy()
			Expect(job.exists()).To(BeFalse())

			g.restart()
			b.completePass().waitHealthy()
			Expect(job.exists()).To(BeFalse())
			b.update(withContainer(expiring(), `image: "app:2"`)).waitHealthy()
			Expect(job.exists()).To(BeTrue())
		})

		It("does not depend on the rest of the change having been applied", func() {
			b, job := newBundle(ns, "app", expiring(), deploymentYAML("invalid", -1)).waitReason("ApplyFailed"), target.object("Job", ns, "once")
			healthEndJob(job, "Complete")
			job.waitGone()
			b.update(expiring(), skipped(deploymentYAML("invalid", 0))).waitHealthy()
			Expect(job.exists()).To(BeFalse())
		})

		It("stays bad after a failed one expires", func() {
			b, job := newBundle(ns, "app", expiring()).waitHealthy(), target.object("Job", ns, "once")
			healthEndJob(job, "Failed")
			job.waitGone()
			b.completePass().waitReason("JobUnhealthy")
			Expect(job.exists()).To(BeFalse())
		})

		It("is no reason to go without one that is deleted before it finishes", func() {
			newBundle(ns, "app", expiring()).waitHealthy()
			job := target.object("Job", ns, "once")
			job.delete()
			job.waitExists()
		})
	})
})

// healthHistory yields every status that a ManagedResource has had since it was read.
func healthHistory(since *resourcesv1alpha1.ManagedResource) iter.Seq[resourcesv1alpha1.ManagedResourceStatus] {
	GinkgoHelper()
	watcher := must(must(client.NewWithWatch(source.Config, client.Options{Scheme: testScheme})).Watch(ctx, &resourcesv1alpha1.ManagedResourceList{},
		&client.ListOptions{Namespace: since.Namespace, Raw: &metav1.ListOptions{ResourceVersion: since.ResourceVersion, TimeoutSeconds: new(int64(300))}}))
	DeferCleanup(watcher.Stop)
	return func(yield func(resourcesv1alpha1.ManagedResourceStatus) bool) {
		for event := range watcher.ResultChan() {
			if !yield(event.Object.(*resourcesv1alpha1.ManagedResource).Status) {
				return
			}
		}
	}
}

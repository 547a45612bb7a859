package health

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
	. "github.com/graft/graft/test/harness"
)

// healthDefinition is WidgetCRDYAML for a kind that has a rule of its own.
func healthDefinition(apiVersion, kind string) string {
	group, version, _ := strings.Cut(apiVersion, "/")
	plural := strings.ToLower(kind) + "list"
	definition := WidgetCRDManifest(group).WithName(plural + "." + group).WithAnnotations(map[string]string{"api-approved.kubernetes.io": "unapproved, a test"})
	definition.Spec.Names.WithKind(kind).WithPlural(plural)
	definition.Spec.Versions[0].WithName(version)
	return YAMLOf(definition)
}

func healthPod(name string) string {
	return MergedYAML(FlowYAML("v1", "Pod", name, `spec: {containers: [{name: main, image: a}]}`), `metadata: {labels: {app: web}}`)
}

// healthEndJob gives a Job the status that its controller would: Complete or Failed.
func healthEndJob(job *Object, outcome string) {
	GinkgoHelper()
	now := time.Now().UTC().Format(time.RFC3339)
	status := map[string]string{
		"Complete": `succeeded: 1, completionTime: $NOW, conditions: [{type: SuccessCriteriaMet, status: "True"}, {type: Complete, status: "True", lastTransitionTime: $NOW}]`,
		"Failed":   `failed: 1, conditions: [{type: FailureTarget, status: "True"}, {type: Failed, status: "True", lastTransitionTime: $NOW}]`,
	}[outcome]
	job.PatchStatus(strings.ReplaceAll(`{startTime: $NOW, `+status+`}`, "$NOW", `"`+now+`"`))
}

var _ = Describe("health", func() {
	var ns, group string
	BeforeEach(func() { ns, group = NewNamespace(), UniqueName("health")+".test" })
	skipped := func(manifest string) string {
		return AnnotatedYAML(manifest, resourcesv1alpha1.SkipHealthCheck, "true")
	}

	It("is good for an empty inventory", func() {
		b := DraftBundle(ns, "app").WithSpec(func(spec *resourcesv1alpha1.ManagedResourceSpec) { spec.SecretRefs = spec.SecretRefs[:0] }).Create().WaitHealthy()
		Expect(b.Healthy()).To(HaveCondition("True", "ResourcesHealthy"))
		Expect(b.Progressing()).To(HaveCondition("False", "ResourcesRolledOut"))
		Expect(b.MR().Status.SecretsDataChecksum).To(HaveValue(HavePrefix("e3b0c44298fc1c14")))
	})

	It("is not checked while the bundle is not applied", func() {
		b := NewBundle(ns, "app", ConfigMapYAML("a", "1"), DeploymentYAML("invalid", -1)).WaitReason("ApplyFailed")
		Consistently(b.Healthy).Should(HaveCondition("Unknown", "ChecksPending"))
	})

	DescribeTable("is bad for a missing object that cannot be created again",
		func(kind string, remove func(live *Object)) {
			Target.CreateObjects(ns, WidgetCRDYAML(group))
			b := NewBundle(ns, "app", skipped(DeploymentYAML("it", 1)), WidgetYAML(group, "it")).WaitHealthy()
			Target.CreateObjects(ns, FlowYAML("v1", "ResourceQuota", "none", "")).
				Patch(`spec: {hard: {count/deployments.apps: "0", count/widgets.` + group + `: "0"}}`)
			Target.Object("ResourceQuota", ns, "none").PatchStatus(`hard: {count/deployments.apps: "0", count/widgets.` + group + `: "0"}`)
			live := Target.Object(strings.Replace(kind, "Widget", group+"/v1/Widget", 1), ns, "it")
			Eventually(func() error {
				probe := live.Get()
				probe.SetName("probe")
				probe.SetResourceVersion("")
				return Target.Create(Ctx, probe, client.DryRunAll)
			}).Should(MatchError(ContainSubstring("quota")))

			remove(live)
			Eventually(b.Healthy).Should(HaveCondition("False", kind+"Missing"))
			Expect(b.Progressing()).To(HaveCondition("False", "ResourcesRolledOut"))
		},
		Entry("of a built-in kind", "Deployment", (*Object).Delete),
		Entry("of a custom kind", "Widget", (*Object).Delete),
		Entry("of a group that is no longer served", "Widget", func(*Object) { Target.Object("CustomResourceDefinition", "", "widgets."+group).Delete() }),
	)

	It("is bad for a Pod until it runs, unless its check is skipped", func() {
		Target.Object("ServiceAccount", ns, "default").WaitExists()
		NewBundle(ns, "skipped", skipped(healthPod("skipped"))).WaitHealthy()
		b := NewBundle(ns, "app", healthPod("a")).WaitReason("PodUnhealthy", ns+"/a")
		Target.Object("Pod", ns, "a").PatchStatus(`phase: Running`)
		b.WaitHealthy()
	})

	It("shows a Deployment as progressing while its pods are too few or too many", func() {
		Target.Object("ServiceAccount", ns, "default").WaitExists()
		b := StartGraft(ns).NewBundle(ns, "app", DeploymentYAML("web", 1)).WaitReason("DeploymentUnhealthy").WaitReason("DeploymentProgressing")
		Target.Object("Deployment", ns, "web").MakeAvailable()
		b.WaitReason("ResourcesHealthy")
		Expect(b.Progressing()).To(HaveCondition("True", "DeploymentProgressing"))

		pod := func(name string) *Object {
			return Target.CreateObjects(ns, MergedYAML(healthPod(name), `metadata: {labels: {`+resourcesv1alpha1.ManagedBy+`: gardener}}`))
		}
		pod("new")
		b.WaitHealthy()
		leftover := pod("leftover")
		b.WaitReason("DeploymentProgressing")
		leftover.PatchStatus(`{phase: Failed, reason: Evicted}`)
		b.WaitHealthy()
	})

	It("reports the rollout of each kind that has a rule, unless its check is skipped", func() {
		// Other specs install the real definitions of some of these kinds in the shared clusters.
		private := NewCluster(controlplane.Options{})
		private.CreateNamespace(ns)
		g := StartGraft(ns, "--target-kubeconfig="+private.Kubeconfig)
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
			manifest := func(name string) string { return FlowYAML(k.apiVersion, k.kind, name, "spec: {}") }
			switch {
			case k.kind == "DaemonSet":
				manifest = func(name string) string { return WorkloadOfKind(k.kind, name) }
			case k.apiVersion == "apps/v1":
				manifest = func(name string) string { return MergedYAML(DeploymentYAML(name, 0), "kind: "+k.kind) }
			default:
				private.CreateObjects(ns, healthDefinition(k.apiVersion, k.kind))
			}
			g.NewBundle(ns, name, manifest(name))
			silenced = append(silenced, skipped(manifest("skipped")))
		}
		g.NewBundle(ns, "skipped", silenced...).WaitHealthy()
		for _, k := range kinds {
			name := strings.ToLower(k.kind)
			b := Source.Bundle(ns, name).WaitReason(k.kind+"Progressing", ns+"/"+name).WaitReason(k.kind + "Unhealthy")
			private.Object(k.apiVersion+"/"+k.kind, ns, name).PatchStatus(k.rolledOut)
			b.WaitHealthy()
		}
	})

	It("quotes five Warning events of a Service that waits for its load balancer", func() {
		service := Target.CreateObjects(ns, FlowYAML("v1", "Service", "web", `spec: {type: LoadBalancer, ports: [{port: 80}]}`))
		event := func(kind string, second int) {
			Target.CreateObjects(ns, FlowYAML("v1", "Event", fmt.Sprint("event-", second), fmt.Sprintf(`type: %[1]s
reason: Sync
message: %[1]s-%[2]d
lastTimestamp: "2020-01-01T00:00:0%[2]dZ"
involvedObject: {apiVersion: v1, kind: Service, namespace: $NS, name: web, uid: %[3]q}`, kind, second, service.UID())))
		}
		for second := range 6 {
			event("Warning", second)
		}
		event("Normal", 6)

		b := NewBundle(ns, "app", FlowYAML("v1", "Service", "web", `spec: {type: LoadBalancer, ports: [{port: 80}]}`)).WaitReason("ServiceUnhealthy", "Warning-")
		Expect(strings.Count(b.Healthy().Message, "Warning-")).To(Equal(5))
		Expect(b.Healthy().Message).NotTo(ContainSubstring("Normal"))
		service.PatchStatus(`loadBalancer: {ingress: [{hostname: a.test}]}`)
		b.WaitHealthy()
	})

	It("follows the standard conditions of other kinds under health: standard only", func() {
		b := NewBundle(ns, "app", WidgetCRDYAML(group), WidgetYAML(group, "a")).WaitHealthy()
		live := Target.Object(group+"/v1/Widget", ns, "a")
		live.PatchStatus(`conditions: [{type: Stalled, status: "True", reason: Broken, message: no parts}]`)
		b.CompletePass().WaitHealthy()

		b.Annotate("graft.dev/health", "standard")
		b.WaitReason("WidgetUnhealthy")
		live.PatchStatus(`conditions: [{type: Ready, status: "True"}]`)
		b.WaitHealthy()
	})

	It("follows healthy-when, and reports an expression that is broken", func() {
		widget := func(expression string) string {
			return AnnotatedYAML(WidgetYAML(group, "a"), "graft.dev/healthy-when", expression)
		}
		b := NewBundle(ns, "app", WidgetCRDYAML(group), widget(`has(self.status) && self.status.size == self.spec.size`)).WaitReason("WidgetUnhealthy")
		Target.Object(group+"/v1/Widget", ns, "a").PatchStatus(`size: 1`)
		b.WaitHealthy()

		b.Update(WidgetCRDYAML(group), widget(`self.spec.size / 0 == 1`)).WaitReason("HealthCheckError")
		b.Update(WidgetCRDYAML(group), widget(`self.spec.size ==`)).WaitReason("ApplyFailed", "graft.dev/healthy-when")
	})

	It("never calls a change healthy on the verdict about the content before it", func() {
		b := NewBundle(ns, "app", DeploymentYAML("web", 0)).WaitApplied()
		Target.Object("Deployment", ns, "web").MakeAvailable()
		old := b.WaitHealthy().MR()
		history := healthHistory(old)

		b.Update(WithContainer(DeploymentYAML("web", 0), `image: "app:2"`)).WaitApplied().WaitReason("DeploymentUnhealthy")
		for status := range history {
			Expect(status.Condition(resourcesv1alpha1.ResourcesHealthy).Status).NotTo(BeEquivalentTo("True"))
			if status.Condition(resourcesv1alpha1.ResourcesHealthy).Reason == "DeploymentUnhealthy" {
				return
			}
		}
		Fail("the watch ended early")
	})

	It("does not delay the fix of an unhealthy bundle", func() {
		b := StartGraft(ns).NewBundle(ns, "app", DeploymentYAML("web", 1)).WaitReason("DeploymentUnhealthy")
		b.Update(WithContainer(DeploymentYAML("web", 1), `image: "app:2"`)).WaitApplied()
		Expect(Target.Object("Deployment", ns, "web").Field("spec.template.spec.containers.0.image")).To(Equal("app:2"))
	})

	Describe("of a Job with a TTL", func() {
		expiring := func() string { return MergedYAML(OneShotJobYAML("once"), `spec: {ttlSecondsAfterFinished: 0}`) }

		It("stays good after it expires, and the Job runs again only with a new manifest", func() {
			g := StartGraft(ns)
			b, job := g.NewBundle(ns, "app", expiring()).WaitHealthy(), Target.Object("Job", ns, "once")
			healthEndJob(job, "Complete")
			job.WaitGone()
			b.CompleteForcedPass().WaitHealthy()
			Expect(job.Exists()).To(BeFalse())

			g.Restart()
			b.CompletePass().WaitHealthy()
			Expect(job.Exists()).To(BeFalse())
			b.Update(WithContainer(expiring(), `image: "app:2"`)).WaitHealthy()
			Expect(job.Exists()).To(BeTrue())
		})

		It("is not run again if graft died before it stored the Job's creation", func() {
			relay, kubeconfig := Target.NewRelay(ns)
			g, job := StartGraft(ns, "--target-kubeconfig="+kubeconfig), Target.Object("Job", ns, "once")
			relay.SetHook(func(e *controlplane.Exchange) {
				if e.Resource == "jobs" && e.IsWrite() {
					e.Forward()
					<-e.Done()
				}
			})
			b := g.NewBundle(ns, "app", expiring())
			uid := job.WaitExists().UID()
			g.Kill()
			relay.SetHook(func(*controlplane.Exchange) {})
			healthEndJob(job, "Complete")
			Target.CreateObjects(ns, FlowYAML("v1", "Event", "once.1", fmt.Sprintf("reason: Completed\ninvolvedObject: {kind: Job, name: once, namespace: %s, uid: '%s'}", ns, uid)))
			job.WaitGone()

			g.Restart()
			b.WaitHealthy()
			Expect(job.Exists()).To(BeFalse())
		})

		It("does not depend on the rest of the change having been applied", func() {
			b, job := NewBundle(ns, "app", expiring(), DeploymentYAML("invalid", -1)).WaitReason("ApplyFailed"), Target.Object("Job", ns, "once")
			healthEndJob(job, "Complete")
			job.WaitGone()
			b.Update(expiring(), skipped(DeploymentYAML("invalid", 0))).WaitHealthy()
			Expect(job.Exists()).To(BeFalse())
		})

		It("stays bad after a failed one expires", func() {
			b, job := NewBundle(ns, "app", expiring()).WaitHealthy(), Target.Object("Job", ns, "once")
			healthEndJob(job, "Failed")
			job.WaitGone()
			b.CompletePass().WaitReason("JobUnhealthy")
			Expect(job.Exists()).To(BeFalse())
		})

		It("is no reason to go without one that is deleted before it finishes", func() {
			NewBundle(ns, "app", expiring()).WaitHealthy()
			job := Target.Object("Job", ns, "once")
			job.Delete()
			job.WaitExists()
		})
	})
})

// healthHistory yields every status that a ManagedResource has had since it was read.
func healthHistory(since *resourcesv1alpha1.ManagedResource) iter.Seq[resourcesv1alpha1.ManagedResourceStatus] {
	GinkgoHelper()
	watcher := Must(Must(client.NewWithWatch(Source.Config, client.Options{Scheme: Scheme})).Watch(Ctx, &resourcesv1alpha1.ManagedResourceList{},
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

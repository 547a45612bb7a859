package health_test

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/graft/graft/pkg/health"
)

func TestHealth(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "health")
}

const (
	deployment  = "apps/v1 Deployment"
	statefulSet = "apps/v1 StatefulSet"
	daemonSet   = "apps/v1 DaemonSet"
	definition  = "apiextensions.k8s.io/v1 CustomResourceDefinition"
	prometheus  = "monitoring.coreos.com/v1 Prometheus"
	certificate = "cert.gardener.cloud/v1alpha1 Certificate"
	apiService  = "apiregistration.k8s.io/v1 APIService"
	widget      = "example.com/v1 Widget"

	seen      = "observedGeneration: 2, "
	scheduled = seen + "desiredNumberScheduled: 5, currentNumberScheduled: 5, "
	available = "Available=True"
	rolledOut = "Progressing=True/NewReplicaSetAvailable"
	stale     = "not yet seen"

	recreate   = "strategy: {type: Recreate}"
	noDeadline = "progressDeadlineSeconds: 2147483647"
	oneUpdated = "replicas: 1, updatedReplicas: 1, "
)

// object is at generation 2.
func object(kind, spec, status string) *unstructured.Unstructured {
	apiVersion, kind, _ := strings.Cut(kind, " ")
	text := fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata: {generation: 2}\nspec: {%s}\nstatus: {%s}", apiVersion, kind, spec, status)
	live := &unstructured.Unstructured{}
	if err := utilyaml.Unmarshal([]byte(text), &live.Object); err != nil {
		panic(err)
	}
	return live
}

// conditions takes each as Type=Status[/Reason][@observedGeneration].
func conditions(all ...string) string {
	var items []string
	for _, condition := range all {
		condition, generation, _ := strings.Cut(condition, "@")
		condition, reason, _ := strings.Cut(condition, "/")
		name, status, _ := strings.Cut(condition, "=")
		items = append(items, fmt.Sprintf("{type: %s, status: %q, reason: %q, observedGeneration: 0%s}", name, status, reason, generation))
	}
	return "conditions: [" + strings.Join(items, ", ") + "]"
}

func rolling(maxUnavailable string) string {
	return "updateStrategy: {type: RollingUpdate, rollingUpdate: {maxUnavailable: " + maxUnavailable + "}}"
}

func partition(ordinal string) string {
	return "updateStrategy: {type: RollingUpdate, rollingUpdate: {partition: " + ordinal + "}}"
}

func say(part string) OmegaMatcher {
	if part == "" {
		return BeEmpty()
	}
	return ContainSubstring(part)
}

var _ = DescribeTable("the contract's rules",
	func(kind, spec, status, unhealthy, progressing string) {
		live := object(kind, spec, status)
		verdict := health.Check(live, false)
		Expect(verdict.Unhealthy).To(say(unhealthy))
		Expect(verdict.Progressing).To(say(progressing))
		Expect(verdict.Error).To(BeEmpty())
		Expect(health.NeedsBody(live.GroupVersionKind().GroupKind(), false)).To(BeTrue())
		Expect(health.Check(live, true)).To(Equal(verdict), "the standard policy changes no rule")

		live.SetAnnotations(map[string]string{"resources.gardener.cloud/skip-health-check": "True"})
		Expect(health.Check(live, false)).To(Equal(verdict), "only exactly true skips")
		live.SetAnnotations(map[string]string{"resources.gardener.cloud/skip-health-check": "true"})
		Expect(health.Check(live, false)).To(Equal(health.Verdict{Finished: verdict.Finished}))
	},
	EntryDescription("%s with spec {%s} and status {%s} is unhealthy: %q, progressing: %q"),
	Entry(nil, deployment, "", seen+conditions(available, rolledOut, "ReplicaFailure=False"), "", ""),
	Entry(nil, deployment, "", "observedGeneration: 1, "+conditions(available, rolledOut), stale, stale),
	Entry(nil, deployment, "", seen+conditions(rolledOut), "Available is missing", ""),
	Entry(nil, deployment, "", seen+conditions("Available=False/TooFew", rolledOut), "Available is False (TooFew)", ""),
	Entry(nil, deployment, "", seen+conditions(available), "", "Progressing is missing"),
	Entry(nil, deployment, "", seen+conditions(available, "Progressing=True/ReplicaSetUpdated"), "", "new ReplicaSet"),
	Entry(nil, deployment, "", seen+conditions(available, "Progressing=False/Deadline"), "Deadline", "Deadline"),
	Entry(nil, deployment, "", seen+conditions(available, rolledOut, "ReplicaFailure=True"), "ReplicaFailure", ""),
	Entry(nil, statefulSet, "replicas: 2", seen+"readyReplicas: 2, updatedReplicas: 2", "", ""),
	Entry(nil, statefulSet, "replicas: 0", seen, "", ""),
	Entry(nil, statefulSet, "", seen, "ready (1 wanted)", "updated"),
	Entry(nil, statefulSet, "replicas: 2", seen+"readyReplicas: 2, updatedReplicas: 1", "", "updated"),
	Entry(nil, statefulSet, "", "readyReplicas: 1, updatedReplicas: 1", stale, stale),
	Entry(nil, daemonSet, "", scheduled+"updatedNumberScheduled: 5", "", ""),
	Entry(nil, daemonSet, "", "", stale, stale),
	Entry(nil, daemonSet, "", seen+"desiredNumberScheduled: 1, updatedNumberScheduled: 1", "scheduled", ""),
	Entry(nil, daemonSet, "", seen+"numberMisscheduled: 1", "should not", ""),
	Entry(nil, daemonSet, rolling("1"), scheduled+"updatedNumberScheduled: 5, numberUnavailable: 1", "unavailable", ""),
	Entry(nil, daemonSet, rolling("1"), scheduled+"numberUnavailable: 1", "", "updated"),
	Entry(nil, daemonSet, rolling("1"), scheduled+"numberUnavailable: 2", "unavailable", "updated"),
	Entry(nil, daemonSet, rolling("59%"), scheduled+"numberUnavailable: 2", "", "updated"),
	Entry(nil, daemonSet, rolling("59%"), scheduled+"numberUnavailable: 3", "unavailable", "updated"),
	Entry(nil, daemonSet, "updateStrategy: {type: OnDelete, rollingUpdate: {maxUnavailable: 1}}", scheduled+"numberUnavailable: 1", "unavailable", ""),
	Entry(nil, daemonSet, "updateStrategy: {type: OnDelete}", scheduled, "", ""),
	Entry(nil, statefulSet, "replicas: 2, updateStrategy: {type: OnDelete}", seen+"readyReplicas: 2", "", ""),
	Entry(nil, statefulSet, "replicas: 2, updateStrategy: {type: OnDelete}", "readyReplicas: 2", stale, stale),
	Entry(nil, statefulSet, "replicas: 3, "+partition("2"), seen+"readyReplicas: 3, updatedReplicas: 1", "", ""),
	Entry(nil, statefulSet, "replicas: 3, "+partition("2"), seen+"readyReplicas: 3", "", "updated (1 wanted)"),
	Entry(nil, statefulSet, "replicas: 1, "+partition("0"), seen+"replicas: 3, readyReplicas: 2, updatedReplicas: 1", "", "old pods"),
	Entry(nil, statefulSet, "replicas: 3, "+partition("2"), seen+"replicas: 3, readyReplicas: 3, updatedReplicas: 1", "", ""),
	Entry(nil, statefulSet, "replicas: 3, "+partition("9"), seen+"readyReplicas: 3", "", ""),
	Entry(nil, deployment, "", seen+"replicas: 1, availableReplicas: 1, "+conditions(available, rolledOut), "", "old pods"),
	Entry(nil, deployment, recreate, seen+conditions(available, rolledOut), "", "updated"),
	Entry(nil, deployment, recreate, seen+oneUpdated+conditions("Available=False", rolledOut), "Available", "available"),
	Entry(nil, deployment, recreate, seen+oneUpdated+"availableReplicas: 1, "+conditions(available, rolledOut), "", ""),
	Entry(nil, deployment, "strategy: {type: RollingUpdate, rollingUpdate: {maxUnavailable: 100%}}", seen+oneUpdated+conditions(available, rolledOut), "", "available"),
	Entry(nil, deployment, "strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 0, maxUnavailable: 25%}}", seen+oneUpdated+conditions(available, rolledOut), "", "available"),
	Entry(nil, deployment, noDeadline, seen+oneUpdated+"availableReplicas: 1, "+conditions(available), "", ""),
	Entry(nil, deployment, noDeadline, seen+oneUpdated+conditions(available), "", "available"),
	Entry(nil, deployment, "paused: true", seen+oneUpdated+"availableReplicas: 1, "+conditions(available, "Progressing=Unknown/DeploymentPaused"), "", ""),
	Entry(nil, deployment, "paused: true", seen+"replicas: 1, availableReplicas: 1, "+conditions(available, "Progressing=Unknown/DeploymentPaused"), "", "old pods"),
	Entry(nil, apiService, "", conditions(available), "", ""),
	Entry(nil, apiService, "", conditions("Available=False/MissingEndpoints"), "MissingEndpoints", "MissingEndpoints"),
	Entry(nil, apiService, "", "", "missing", "missing"),
	Entry(nil, "apps/v1 ReplicaSet", "", seen, "", ""),
	Entry(nil, "apps/v1 ReplicaSet", "", "", stale, ""),
	Entry(nil, "apps/v1 ReplicaSet", "replicas: 2", seen+"readyReplicas: 2", "", ""),
	Entry(nil, "v1 ReplicationController", "replicas: 2", seen+"readyReplicas: 1", "ready", ""),
	Entry(nil, "batch/v1 Job", "", "", "", ""),
	Entry(nil, "batch/v1 Job", "", conditions("Failed=True/BackoffLimitExceeded"), "BackoffLimitExceeded", ""),
	Entry(nil, "v1 Pod", "", "phase: Running, "+conditions("Ready=False"), "", ""),
	Entry(nil, "v1 Pod", "", "phase: Succeeded", "", ""),
	Entry(nil, "v1 Pod", "", "phase: Pending", "Pending", ""),
	Entry(nil, "v1 Service", "type: NodePort", "", "", ""),
	Entry(nil, "v1 Service", "type: LoadBalancer", "loadBalancer: {}", "no address", ""),
	Entry(nil, "v1 Service", "type: LoadBalancer", "loadBalancer: {ingress: [{hostname: a}]}", "", ""),
	Entry(nil, definition, "", conditions("NamesAccepted=True", "Established=True"), "", ""),
	Entry(nil, definition, "", conditions("NamesAccepted=False", "Established=True"), "NamesAccepted", ""),
	Entry(nil, definition, "", conditions("NamesAccepted=True"), "Established", ""),
	Entry(nil, definition, "", conditions("NamesAccepted=True", "Established=True", "Terminating=True"), "Terminating", ""),
	Entry(nil, prometheus, "", "availableReplicas: 1, updatedReplicas: 1, "+conditions("Available=True@2", "Reconciled=True@2"), "", ""),
	Entry(nil, prometheus, "", "availableReplicas: 1, updatedReplicas: 1, "+conditions("Available=True@1", "Reconciled=True@1"), stale, stale),
	Entry(nil, prometheus, "", conditions("Available=True@2", "Reconciled=True@2"), "available", "updated"),
	Entry(nil, prometheus, "", conditions("Available=Degraded@2", "Reconciled=False@2"), "Degraded", "Reconciled is False"),
	Entry(nil, "monitoring.coreos.com/v1 Alertmanager", "", "", "Available is missing", "Reconciled is missing"),
	Entry(nil, "autoscaling.k8s.io/v1 VerticalPodAutoscaler", "", "", "", ""),
	Entry(nil, "autoscaling.k8s.io/v1 VerticalPodAutoscaler", "", conditions("ConfigUnsupported=True"), "ConfigUnsupported", ""),
	Entry(nil, certificate, "", seen+"state: Ready", "", ""),
	Entry(nil, certificate, "", seen+"state: Error", "Error", ""),
	Entry(nil, certificate, "", "state: Ready, "+conditions("Ready=False"), "Ready is False", stale),
	Entry(nil, "cert.gardener.cloud/v1alpha1 Issuer", "", "state: Ready, "+conditions("Ready=False"), "", stale),
	Entry(nil, "cert.gardener.cloud/v1alpha1 Issuer", "", seen, "not set", ""),
)

var _ = DescribeTable("what the caller has to follow up",
	func(live *unstructured.Unstructured, want health.Verdict) {
		verdict := health.Check(live, false)
		verdict.Unhealthy, verdict.Progressing = "", ""
		Expect(verdict).To(Equal(want))
	},
	Entry("a rolled-out Deployment's pods", object(deployment, "replicas: 3, selector: {matchLabels: {b: c, a: d}}", seen+conditions(rolledOut)),
		health.Verdict{PodSelector: "a=d,b=c", Pods: 3}),
	Entry("no pods while it rolls out", object(deployment, "selector: {matchLabels: {a: b}}", seen), health.Verdict{}),
	Entry("no pods without matchLabels", object(deployment, "", seen+conditions(rolledOut)), health.Verdict{}),
	Entry("the updated pods below a partition", object(statefulSet, "replicas: 4, ordinals: {start: 5}, "+partition("3"), seen+"updatedReplicas: 3, updateRevision: a-1"),
		health.Verdict{PodSelector: "controller-revision-hash=a-1,apps.kubernetes.io/pod-index<8", Pods: 2}),
	Entry("no pods if all are updated", object(statefulSet, "replicas: 4, "+partition("3"), seen+"updatedReplicas: 4, updateRevision: a-1"), health.Verdict{}),
	Entry("a complete Job", object("batch/v1 Job", "", conditions("Complete=True")), health.Verdict{Finished: true}),
	Entry("a failed Job", object("batch/v1 Job", "", conditions("Failed=True")), health.Verdict{Finished: true}),
	Entry("a running Job", object("batch/v1 Job", "", conditions("Complete=False")), health.Verdict{}),
)

var _ = DescribeTable("CountsAsPod",
	func(status string, want bool) {
		Expect(health.CountsAsPod(object("v1 Pod", "", status))).To(Equal(want))
	},
	EntryDescription("{%s} is %t"),
	Entry(nil, "phase: Pending", true),
	Entry(nil, conditions("Ready=False/ContainersNotReady", "DisruptionTarget=False"), true),
	Entry(nil, "reason: NotOutOfcpu", true),
	Entry(nil, "phase: Succeeded", false),
	Entry(nil, "phase: Failed", false),
	Entry(nil, "reason: WasEvicted", false),
	Entry(nil, "reason: NodeAffinity", false),
	Entry(nil, "reason: NodeLost", false),
	Entry(nil, "reason: Preempting", false),
	Entry(nil, "reason: OutOfcpu", false),
	Entry(nil, conditions("Ready=False/PodCompleted"), false),
	Entry(nil, conditions("DisruptionTarget=True"), false),
)

var _ = Describe("the standard policy", func() {
	DescribeTable("judges what is healthy without it",
		func(kind, status, unhealthy, progressing, failure string) {
			live := object(kind, "", status)
			Expect(health.Check(live, false)).To(BeZero())
			Expect(health.NeedsBody(live.GroupVersionKind().GroupKind(), false)).To(BeFalse())
			verdict := health.Check(live, true)
			Expect(verdict.Unhealthy).To(say(unhealthy))
			Expect(verdict.Progressing).To(say(progressing))
			Expect(verdict.Error).To(say(failure))
		},
		EntryDescription("%s with {%s} is unhealthy: %q, progressing: %q, in error: %q"),
		Entry(nil, widget, "", "", "", ""),
		Entry(nil, widget, seen+conditions("Ready=True"), "", "", ""),
		Entry(nil, widget, conditions("Ready=False/Waiting"), "Waiting", "Waiting", ""),
		Entry(nil, widget, "observedGeneration: 1", "NotObserved", "NotObserved", ""),
		Entry(nil, widget, conditions("Stalled=True/BadSpec"), "stalled (BadSpec)", "", ""),
		Entry(nil, widget, "observedGeneration: abc", "", "", "conventions"),
		Entry(nil, "v1 PersistentVolumeClaim", "phase: Pending", "NotBound", "NotBound", ""),
		Entry(nil, "example.com/v1 Deployment", "", "", "", ""),
	)

	It("needs the body of exactly those stable built-in kinds that have a status", func() {
		var checked int
		for kind, goType := range scheme.Scheme.AllKnownTypes() {
			_, hasMetadata := goType.FieldByName("ObjectMeta")
			if kind.Version != "v1" || !hasMetadata || !scheme.Scheme.Recognizes(kind.GroupVersion().WithKind(kind.Kind+"List")) || kind.Kind == "ComponentStatus" {
				continue
			}
			status, hasStatus := goType.FieldByName("Status")
			hasStatus = hasStatus && status.Type.Kind() == reflect.Struct
			Expect(health.NeedsBody(kind.GroupKind(), true)).To(Equal(hasStatus), kind.String())
			checked++
		}
		Expect(checked).To(BeNumerically(">", 40))
		Expect(health.NeedsBody(schema.GroupKind{Group: "example.com", Kind: "Secret"}, true)).To(BeTrue())
	})
})

var _ = Describe("healthy-when", func() {
	check := func(live *unstructured.Unstructured, expression string) health.Verdict {
		live.SetAnnotations(map[string]string{"graft.dev/healthy-when": expression})
		return health.Check(live, true)
	}
	list := "l: [" + strings.Repeat("1, ", 100) + "]"

	DescribeTable("decides",
		func(kind, status, expression, unhealthy, failure string) {
			Expect(health.ValidateExpression(expression)).To(Succeed())
			verdict := check(object(kind, "type: LoadBalancer", status), expression)
			Expect(verdict.Unhealthy).To(say(unhealthy))
			Expect(verdict.Error).To(say(failure))
			Expect(fmt.Sprint(verdict)).NotTo(ContainSubstring("hunter2"))
		},
		Entry("in place of kstatus", widget, conditions("Ready=False"), "self.status.conditions.exists(c, c.type == 'Ready')", "", ""),
		Entry("in place of a kind's rule", "v1 Service", "", "true", "", ""),
		Entry("when false", widget, "count: 1", "self.status.count > 1.5", "is false", ""),
		Entry("on a missing field", widget, "", "self.status.phase == 'Up'", "not set", ""),
		Entry("on a missing item", widget, "l: []", "self.status.l[0] == 1", "not set", ""),
		Entry("on an optional field", widget, "", "self.status.?errors.orValue(0) == 0", "", ""),
		Entry("not on an earlier generation", widget, "observedGeneration: 1", "true", stale, ""),
		Entry("not on wrong types", widget, "a: b", "self.status.a > 1", "", "no such overload"),
		Entry("not without a boolean", "v1 Secret", "a: hunter2", "self.status.a", "", "true or false"),
		Entry("not past the cost limit", widget, list, "self.status.l.all(a, self.status.l.all(b, self.status.l.all(c, c == 1)))", "", "limit"),
		Entry("without quoting a Secret in an error", "v1 Secret", "a: hunter2(", "'a'.matches(self.status.a)", "", "withheld"),
		Entry("without quoting a Secret as a key", "v1 Secret", "a: hunter2", "self.status[self.status.a] == 1", "not set", ""),
	)

	It("leaves a kind's progressing rule alone", func() {
		Expect(check(object(statefulSet, "", seen), "true")).To(Equal(health.Verdict{Progressing: "not all replicas are updated (1 wanted)"}))
	})

	DescribeTable("is refused",
		func(expression, want string) {
			err := health.ValidateExpression(expression)
			Expect(err).To(MatchError(ContainSubstring(want)))
			Expect(err.Error()).NotTo(ContainSubstring("hunter2"))
			Expect(check(object(widget, "", ""), expression)).To(Equal(health.Verdict{Error: err.Error()}))
		},
		Entry("for its syntax", `self.a == "hunter2`, "line 1, column 11: Syntax error"),
		Entry("for an unknown name", "self.a == hunter2", "column 11: undeclared reference"),
		Entry("for its type", "1 + 1", "gives int"),
		Entry("for its length", strings.Repeat("true || ", 600)+"true", "longer than"),
	)
})

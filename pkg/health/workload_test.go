package health_test

import (
	"fmt"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/graft/graft/internal/content"
	"github.com/graft/graft/pkg/health"
)

var _ = Describe("a workload that is followed", func() {
	type look = *unstructured.Unstructured
	by := func(manager string, live look) look {
		live.SetManagedFields([]metav1.ManagedFieldsEntry{{Manager: manager, FieldsV1: metav1.NewFieldsV1(`{"f:spec":{"f:replicas":{}}}`)}})
		return live
	}
	set := func(image string, replicas, updated, ready int) look {
		return by("autoscaler", object(statefulSet, fmt.Sprintf("template: %s, replicas: %d", image, replicas),
			fmt.Sprintf(seen+"updatedReplicas: %d, readyReplicas: %d", updated, ready)))
	}
	unseen := func(live look) look {
		live.SetGeneration(3)
		return live
	}
	recreated := func(replicas, ready int, more ...string) look {
		return by("autoscaler", object(deployment, fmt.Sprintf(recreate+", replicas: %d", replicas),
			fmt.Sprintf(seen+"replicas: %d, updatedReplicas: %[1]d, availableReplicas: %d, ", replicas, ready)+
				conditions(append(more, rolledOut, "Available="+map[bool]string{true: "True", false: "False"}[ready == replicas])...)))
	}
	// Its controller leaves both conditions as they are while one pod of five is missing.
	tolerant := func(manager string, replicas, ready int) look {
		return by(manager, object(deployment, fmt.Sprint("replicas: ", replicas),
			fmt.Sprintf(seen+"replicas: %d, updatedReplicas: %[1]d, availableReplicas: %d, ", replicas, ready)+conditions(available, rolledOut)))
	}
	// Its condition Available is True with no pod at all.
	lenient := func(replicas, ready int) look {
		live := tolerant("autoscaler", replicas, ready)
		content.Set(live.Object, map[string]any{"type": "RollingUpdate", "rollingUpdate": map[string]any{"maxUnavailable": "100%"}}, "spec", "strategy")
		return live
	}
	edited := func(live look) look {
		content.Set(live.Object, int64(3), "spec", "revisionHistoryLimit")
		return live
	}
	needsThree := func(live look) look {
		live.SetAnnotations(map[string]string{"graft.dev/healthy-when": "self.status.availableReplicas >= 3"})
		return live
	}
	dividesByPods := func(live look) look {
		live.SetAnnotations(map[string]string{"graft.dev/healthy-when": "self.spec.replicas / self.status.availableReplicas < 2"})
		return live
	}
	unchecked := func(live look) look {
		live.SetAnnotations(map[string]string{"resources.gardener.cloud/skip-health-check": "true"})
		return live
	}
	nodes := func(desired, ready int) look {
		return object(daemonSet, "", fmt.Sprintf(seen+"desiredNumberScheduled: %d, currentNumberScheduled: %d, updatedNumberScheduled: %[2]d, numberAvailable: %[2]d", desired, ready))
	}
	crashed := func(live look) look {
		content.Set(live.Object, int64(0), "status", "numberAvailable")
		content.Set(live.Object, int64(2), "status", "numberUnavailable")
		return live
	}
	undone := func(replicas, updated int) look {
		return by("autoscaler", object(statefulSet, fmt.Sprintf("replicas: %d, %s", replicas, partition("2")),
			fmt.Sprintf(seen+"updatedReplicas: %d, readyReplicas: 3, updateRevision: a", updated)))
	}
	done := func() look { return set("a", 2, 2, 2) }

	DescribeTable("is rolling out after a change of its manifest",
		func(want bool, looks ...look) {
			var workload health.Workload
			for _, live := range looks {
				next, _ := health.WorkloadOf(live, "graft")
				workload = next.After(workload, time.Time{})
			}
			verdict := workload.Adjust(health.Check(looks[len(looks)-1], false), time.Time{}).AfterChange()
			isRollingOut := verdict.Progressing != ""
			Expect(isRollingOut).To(Equal(want), "%+v", verdict)
		},
		Entry("if it has lacked a pod since graft started", true, tolerant("graft", 5, 4), tolerant("graft", 5, 4)),
		Entry("also after another edit", true, tolerant("graft", 5, 4), edited(tolerant("graft", 5, 4))),
		Entry("not if it has had all since", false, tolerant("graft", 5, 4), tolerant("graft", 5, 5), tolerant("graft", 5, 4)),
		Entry("not if an autoscaler sets its size", false, tolerant("autoscaler", 5, 4)),
	)

	// The looks are four minutes apart.
	DescribeTable("is in the end",
		func(unhealthy, progressing bool, looks ...look) {
			var workload health.Workload
			var verdict health.Verdict
			for i, live := range looks {
				now := time.Unix(int64(240*i), 0)
				next, _ := health.WorkloadOf(live, "graft")
				workload = next.After(workload, now)
				verdict = workload.Adjust(health.Check(live, false), now)
			}
			Expect([]bool{verdict.Unhealthy != "", verdict.Progressing != ""}).To(Equal([]bool{unhealthy, progressing}), "%+v", verdict)
		},
		Entry("good before its controller has seen the scaling", false, false, done(), unseen(set("a", 4, 2, 2))),
		Entry("good while the added pods start", false, false, done(), set("a", 4, 3, 2)),
		Entry("good for as long as more get ready", false, false, done(), set("a", 9, 3, 2), set("a", 9, 3, 2), set("a", 9, 4, 3), set("a", 9, 4, 3), set("a", 9, 4, 3)),
		Entry("good when it is scaled down", false, false, done(), set("a", 4, 3, 2), unseen(set("a", 1, 3, 2)), set("a", 1, 1, 1)),
		Entry("good while a Deployment grows", false, false, recreated(1, 1), recreated(4, 1)),
		Entry("good while a node joins", false, false, nodes(2, 2), nodes(3, 2)),
		Entry("unhealthy once the added pods are overdue", true, false, done(), set("a", 4, 3, 2), set("a", 4, 3, 2), set("a", 5, 3, 2), set("a", 4, 3, 2)),
		Entry("unhealthy if it loses a pod while it grows", true, false, done(), set("a", 4, 3, 1)),
		Entry("unhealthy if it loses a pod after it has grown", true, false, done(), set("a", 4, 4, 4), set("a", 4, 4, 3)),
		Entry("unhealthy if it is scaled after its pods have crashed", true, false, recreated(2, 2), recreated(2, 0), recreated(3, 0)),
		Entry("unhealthy if it is scaled down after that", true, false, recreated(3, 3), recreated(3, 1), recreated(2, 1)),
		Entry("unhealthy while an added pod stands in for a crashed one", true, false, recreated(2, 2), recreated(2, 1), recreated(3, 1), recreated(3, 2)),
		Entry("unhealthy while one stands in for a pod that crashed in the scaling", true, false, recreated(2, 2), recreated(3, 2), recreated(3, 1), recreated(3, 2)),
		Entry("unhealthy if it is scaled while it fails its own rule", true, false, needsThree(recreated(2, 2)), needsThree(unseen(recreated(3, 2)))),
		Entry("unhealthy if it is scaled while that has no result", true, false, dividesByPods(recreated(2, 2)), dividesByPods(recreated(2, 0)), dividesByPods(unseen(recreated(3, 0)))),
		Entry("good if it is scaled while it passes that", false, false, needsThree(recreated(3, 3)), needsThree(unseen(recreated(4, 3)))),
		Entry("unhealthy without a pod, though its strategy tolerates that", true, false, lenient(1, 1), lenient(1, 0)),
		Entry("unhealthy if it is then scaled", true, false, lenient(1, 1), lenient(1, 0), lenient(2, 0)),
		Entry("unhealthy if such a one that never had a pod is scaled from zero", true, false, lenient(0, 0), lenient(1, 0)),
		Entry("good while such a one that had a pod is", false, false, lenient(1, 1), lenient(0, 0), lenient(1, 0)),
		Entry("good while such a one has a pod", false, false, lenient(2, 2), lenient(2, 1)),
		Entry("good when it is scaled again after it has recovered", false, false, recreated(2, 2), recreated(2, 1), recreated(3, 1), recreated(3, 3), recreated(4, 3)),
		Entry("unhealthy if a node joins after its pods have crashed", true, false, nodes(2, 2), crashed(nodes(2, 2)), crashed(nodes(3, 2))),
		Entry("unhealthy while a template that never had a pod is scaled from zero", true, false, recreated(0, 0), recreated(2, 0)),
		Entry("good from its first ready pod on", false, false, recreated(0, 0), recreated(2, 0), recreated(2, 1)),
		Entry("good while a template that had one is scaled from zero", false, false, recreated(1, 1), recreated(0, 0), recreated(2, 0)),
		Entry("unhealthy from zero if no pod got ready the last time", true, false, recreated(1, 1), recreated(0, 0), recreated(2, 0), recreated(0, 0), recreated(2, 0)),
		Entry("unhealthy if its pods are refused", true, false, recreated(1, 1), recreated(4, 1, "ReplicaFailure=True")),
		Entry("unhealthy, and no rollout, if pods crash later", true, false, recreated(2, 2), recreated(2, 1)),
		Entry("rolling out if the manifest scales it", true, true, done(), by("graft", set("a", 4, 3, 2))),
		Entry("rolling out until a pod that the manifest added is available", false, true, tolerant("graft", 4, 4), unseen(tolerant("graft", 5, 4)), tolerant("graft", 5, 4), tolerant("graft", 5, 4)),
		Entry("good if it lacks a pod from the first look on", false, false, tolerant("graft", 5, 4), tolerant("graft", 5, 4)),
		Entry("good once it has been", false, false, tolerant("graft", 4, 4), tolerant("graft", 5, 4), tolerant("graft", 5, 5), tolerant("graft", 5, 4)),
		Entry("good if an autoscaler added it", false, false, tolerant("autoscaler", 4, 4), tolerant("autoscaler", 5, 4)),
		Entry("unhealthy if it crashed and was scaled while it was not checked", true, true, unchecked(recreated(2, 2)), unchecked(recreated(2, 0)), unchecked(recreated(3, 0)), recreated(3, 0)),
		Entry("good if it is not checked", false, false, tolerant("graft", 4, 4), unchecked(tolerant("graft", 5, 4))),
		Entry("rolling out if its template changes too", true, true, done(), set("b", 4, 1, 2)),
		Entry("rolling out if its template changes while it grows", true, true, done(), set("a", 4, 3, 2), set("b", 4, 0, 2)),
		Entry("rolling out if it is scaled in a rollout", true, true, set("b", 2, 1, 1), set("b", 4, 1, 1)),
		Entry("rolling out if it is scaled in an undo below a partition", true, true, undone(3, 2), undone(5, 2)),
		Entry("rolling out if nothing is known of its past", true, true, set("a", 4, 3, 2)),
	)
})

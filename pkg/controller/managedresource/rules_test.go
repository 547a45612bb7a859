package managedresource

import (
	"errors"
	"fmt"
	"testing"
	"time"
	"unicode/utf8"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/source"
	"github.com/graft/graft/internal/status"
	"github.com/graft/graft/pkg/apply"
	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/plan"
)

func TestManagedResource(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "managedresource")
}

var _ = DescribeTable("the class whose cluster is worked on",
	func(served, class, finalizerClass string, deleting bool, annotations map[string]string, want assignment) {
		mr := &resourcesv1alpha1.ManagedResource{ObjectMeta: metav1.ObjectMeta{Annotations: annotations}, Spec: resourcesv1alpha1.ManagedResourceSpec{Class: &class}}
		if finalizerClass != "" {
			mr.Finalizers = []string{"example.com/other", resourcesv1alpha1.Finalizer(finalizerClass)}
		}
		if deleting {
			mr.DeletionTimestamp = &metav1.Time{}
		}
		Expect((&reconciler{Options: Options{ResourceClass: served}}).assign(mr)).To(Equal(want))
	},
	Entry("is the default for a new one", "resources", "", "", false, nil, assignment{class: "resources"}),
	Entry("is the old one after a change", "seed", "eu-1", "seed", false, nil, assignment{class: "seed", held: true, leaving: true}),
	Entry("does not change under *", "*", "seed", "resources", false, nil, assignment{class: "resources", held: true}),
	Entry("is not handed over while ignored", "seed", "eu-1", "seed", false, map[string]string{resourcesv1alpha1.Ignore: "1"},
		assignment{class: "seed", held: true, ignored: true}),
	Entry("is emptied on deletion even when ignored", "seed", "seed", "seed", true, map[string]string{resourcesv1alpha1.Ignore: "1"},
		assignment{class: "seed", held: true, leaving: true}),
	Entry("is none while waiting for state", "seed", "seed", "seed", true, map[string]string{resourcesv1alpha1.Operation: "wait-for-state"},
		assignment{class: "seed", held: true, leaving: true, idle: true}),
)

var _ = DescribeTable("a condition's times",
	func(next condition, transitioned, updated bool) {
		then, now := metav1.Unix(1, 0), metav1.Unix(2, 0)
		foreign := condition{Type: "Other", Status: "True"}
		before := applied("True", "A", "a")
		before.LastTransitionTime, before.LastUpdateTime = then, then

		merged := mergeConditions([]condition{foreign, before}, []condition{next}, now)
		Expect(merged).To(HaveLen(2))
		Expect(merged[0]).To(Equal(foreign))
		moved := []bool{merged[1].LastTransitionTime == now, merged[1].LastUpdateTime == now}
		Expect(moved).To(Equal([]bool{transitioned, updated}))
	},
	Entry("stay without a change", applied("True", "A", "a"), false, false),
	Entry("follow the message", applied("True", "A", "b"), false, true),
	Entry("follow the status", applied("False", "B", "a"), true, true),
)

var _ = Describe("an unfinished pass", func() {
	result := func(name string, verb plan.Verb, dropped bool, err error) apply.Result {
		return apply.Result{
			Ref:    inventory.Ref{ID: inventory.ID{Kind: "ConfigMap", Namespace: "shop", Name: name}},
			Action: plan.Action{Verb: verb, Reason: "waits"}, Dropped: dropped, Err: err, Pending: err == nil,
		}
	}
	refused := errors.New("refused")
	failed, held := result("a", plan.Create, false, refused), result("b", plan.Hold, true, nil)

	DescribeTable("gives the gravest reason",
		func(results []apply.Result, blocker *dependencyWait, is, reason, message string) {
			Expect(describeUnfinished(results, blocker)).To(Equal(applied(resourcesv1alpha1.ConditionStatus(is), reason, message)))
		},
		Entry("a failure", []apply.Result{held, failed}, nil, "False", "ApplyFailed", "ConfigMap shop/a was not applied: refused\nConfigMap shop/b waits"),
		Entry("a release", []apply.Result{result("c", plan.Release, true, refused)}, nil, "False", "ReleaseOfOrphanedResourcesFailed", "ConfigMap shop/c was not released: refused"),
		Entry("a refused delete", []apply.Result{result("d", plan.Delete, true, refused)}, nil, "Progressing", "DeletionPending", "ConfigMap shop/d was not deleted: refused"),
		Entry("a dependency", nil, &dependencyWait{message: "db"}, "Progressing", "ApplyProgressing", "db"),
		Entry("a cycle", nil, &dependencyWait{"a -> a", status.BadInput}, "False", "ApplyFailed", "a -> a"),
	)

	It("counts the failures that do not fit", func() {
		var results []apply.Result
		for i := range 5000 {
			results = append(results, result(fmt.Sprint("é", i), plan.Create, false, refused))
		}
		message := describeUnfinished(results, nil).Message
		Expect(len(message)).To(BeNumerically("<=", maxMessage))
		Expect(message).To(MatchRegexp(`refused\nand 4\d\d\d more$`))
		Expect(utf8.ValidString(source.Truncate("ééééé", 8))).To(BeTrue())
	})
})

var _ = DescribeTable("the pause before the next repair",
	func(count int, want time.Duration) {
		id, last := inventory.ID{Name: "a"}, time.Unix(100, 0)
		Expect(repairs{id: {count, last}}.resumeAt(id, time.Minute).Sub(last)).To(Equal(want))
	},
	Entry("is none at first", promptRepairs-1, time.Duration(0)),
	Entry("doubles", promptRepairs+2, 4*time.Second),
	Entry("ends at the sync period", 500, time.Minute),
)

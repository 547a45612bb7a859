package status

import (
	"testing"
	"time"

	"github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
)

func TestStatus(t *testing.T) {
	RegisterFailHandler(ginkgo.Fail)
	ginkgo.RunSpecs(t, "status")
}

type (
	resource = resourcesv1alpha1.ManagedResource
	edit     func(*resource)
)

const applied, healthy, progressing = 0, 1, 2

// green returns a ready ManagedResource as Gardener's applier leaves it, with edits.
func green(edits ...edit) *resource {
	mr := &resource{ObjectMeta: metav1.ObjectMeta{UID: "uid", Generation: 2}}
	mr.Status.ObservedGeneration = 2
	mr.Status.Conditions = []resourcesv1alpha1.Condition{
		{Type: resourcesv1alpha1.ResourcesApplied, Status: "True", LastTransitionTime: metav1.Unix(10, 0)},
		{Type: resourcesv1alpha1.ResourcesHealthy, Status: "True", LastTransitionTime: metav1.Unix(30, 0)},
		{Type: resourcesv1alpha1.ResourcesProgressing, Status: "False", LastTransitionTime: metav1.Unix(20, 0)},
	}
	for _, edit := range edits {
		edit(mr)
	}
	return mr
}

func set(condition int, status resourcesv1alpha1.ConditionStatus, reason string) edit {
	return func(mr *resource) {
		mr.Status.Conditions[condition].Status, mr.Status.Conditions[condition].Reason = status, reason
	}
}

func echo(cause Cause) edit {
	return func(mr *resource) {
		mr.Status.Conditions = append(mr.Status.Conditions, ConditionsIn(&mr.Status, InputsOf(mr, []string{"7"}), cause, "")...)
	}
}

func annotate(key string) edit {
	return func(mr *resource) { metav1.SetMetaDataAnnotation(&mr.ObjectMeta, key, "1") }
}

func deleted(mr *resource) { mr.DeletionTimestamp = &metav1.Time{} }

var failure, pruning = set(applied, "False", "ApplyFailed"), set(applied, "Progressing", "DeletionPending")

var _ = ginkgo.DescribeTable("a status",
	func(mr *resource, phase Phase, cause Cause, needsAction bool) {
		Expect(Of(mr)).To(And(HaveField("Phase", phase), HaveField("Cause", cause), HaveField("NeedsAction()", needsAction), HaveField("Ready()", phase == Ready)))
	},
	ginkgo.Entry("is ready without an echo", green(), Ready, None, false),
	ginkgo.Entry("is ready with one", green(echo(None)), Ready, None, false),
	ginkgo.Entry("stays so when graft notes where it serves", green(echo(None), annotate(graftv1alpha1.Placement), annotate(graftv1alpha1.Origin)), Ready, None, false),
	ginkgo.Entry("is pending on a new generation", green(func(mr *resource) { mr.Generation++ }), Pending, None, false),
	ginkgo.Entry("is pending on new values", green(echo(None), annotate(graftv1alpha1.Values)), Pending, None, false),
	ginkgo.Entry("is pending when a check is asked for", green(echo(None), annotate(graftv1alpha1.CheckRequested)), Pending, None, false),
	ginkgo.Entry("is pending in a restored copy", green(echo(None), func(mr *resource) { mr.UID = "other" }), Pending, None, false),
	ginkgo.Entry("does not hold an old failure against new inputs", green(failure, echo(Refused), annotate(graftv1alpha1.Values)), Pending, None, false),
	ginkgo.Entry("does not believe forced conditions", green(set(applied, "True", "ManagedResourceIgnored")), Pending, None, false),
	ginkgo.Entry("goes by generation once another applier has taken over", green(echo(Refused), func(mr *resource) { mr.Generation, mr.Status.ObservedGeneration = 3, 3 }), Ready, None, false),
	ginkgo.Entry("tells an outage of the source", green(failure, echo(SourceUnavailable)), Failed, SourceUnavailable, false),
	ginkgo.Entry("needs action for a refused delete", green(pruning, echo(Forbidden)), Applying, Forbidden, true),
	ginkgo.Entry("shows a hold beside that", green(pruning, echo(Gravest(Forbidden, Protected))), Held, Protected, true),
	ginkgo.Entry("is ignored", green(annotate(resourcesv1alpha1.Ignore), echo(None)), Ignored, None, false),
	ginkgo.Entry("tells an outage", green(failure, echo(Unreachable)), Failed, Unreachable, false),
	ginkgo.Entry("from a bad manifest", green(failure, echo(Refused)), Failed, Refused, true),
	ginkgo.Entry("has no cause for another applier's failure", green(failure), Failed, Unknown, true),
	ginkgo.Entry("tells a hold", green(pruning, echo(Protected)), Held, Protected, true),
	ginkgo.Entry("from a prune", green(pruning, echo(Pruning)), Applying, Pruning, false),
	ginkgo.Entry("is suspended", green(set(applied, "Progressing", "Suspended"), echo(Suspension)), Suspended, Suspension, false),
	ginkgo.Entry("is unhealthy", green(set(healthy, "False", "JobUnhealthy")), Unhealthy, None, false),
	ginkgo.Entry("is rolling out", green(set(progressing, "True", "DeploymentProgressing")), RollingOut, None, false),
	ginkgo.Entry("is unchecked", green(set(healthy, "Unknown", "ChecksPending")), Checking, None, false),
	ginkgo.Entry("is a held deletion", green(deleted, pruning, echo(Protected)), Deleting, Protected, true),
	ginkgo.Entry("is no longer held once confirmed", green(deleted, pruning, echo(Protected), annotate(graftv1alpha1.ConfirmDeletion)), Deleting, None, false),
)

var _ = ginkgo.It("counts a verdict only for the Secrets that it was made on", func() {
	Expect(WithSecrets(green(echo(None)), []string{"7"}).Phase).To(Equal(Ready))
	Expect(WithSecrets(green(echo(None)), []string{"8"}).Phase).To(Equal(Pending))
})

var _ = ginkgo.It("dates readiness from the last good condition, and trouble from the first bad one", func() {
	Expect(Of(green()).Since).To(Equal(time.Unix(30, 0)))
	Expect(Of(green(set(healthy, "False", ""), set(progressing, "True", ""))).Since).To(Equal(time.Unix(20, 0)))
})

var _ = ginkgo.DescribeTable("a dependency holds up",
	func(mr *resource, anyChange, aDrop bool) {
		readiness := Of(mr).AsDependency()
		Expect([]bool{readiness.HoldsUp(false), readiness.HoldsUp(true)}).To(Equal([]bool{anyChange, aDrop}))
	},
	ginkgo.Entry("nothing when it is ready", green(), false, false),
	ginkgo.Entry("everything when it has failed", green(failure), true, true),
	ginkgo.Entry("no drop while it prunes", green(pruning, echo(Cascade)), true, false),
	ginkgo.Entry("everything while it is deleted", green(deleted, pruning), true, true),
)

var _ = ginkgo.DescribeTable("a chain of dependencies",
	func(from, to string, want []string) {
		edges := map[string][]string{"a": {"leaf", "b"}, "b": {"c"}, "c": {"a"}, "outside": {"a"}, "self": {"self"}}
		Expect(DependencyGraph(func(name string) []string { return edges[name] }).Path(from, to)).To(Equal(want))
	},
	ginkgo.Entry("closes a cycle", "a", "a", []string{"a", "b", "c", "a"}),
	ginkgo.Entry("may be one step", "self", "self", []string{"self", "self"}),
	ginkgo.Entry("ends although it runs into another's cycle", "outside", "outside", []string(nil)),
)

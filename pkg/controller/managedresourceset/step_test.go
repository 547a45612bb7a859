package managedresourceset

import (
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/pkg/rollout"
)

func TestManagedResourceSet(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "managedresourceset")
}

var _ = DescribeTable("a canary that has soaked for longer than the deadline does not fail, nor end its soak,",
	func(edit func(*graftv1alpha1.ManagedResourceSet, *resourcesv1alpha1.ManagedResource)) {
		noon := time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
		set := &graftv1alpha1.ManagedResourceSet{ObjectMeta: metav1.ObjectMeta{Name: "web", UID: "1"}}
		first := map[string]string{"stage": "canary"}
		set.Spec.Rollout = &graftv1alpha1.Rollout{MaxFailures: 1, Stages: []graftv1alpha1.Stage{
			{Name: "canary", Selector: metav1.LabelSelector{MatchLabels: first}, Soak: &metav1.Duration{Duration: time.Hour}},
		}}
		targets := []graftv1alpha1.Target{{ObjectMeta: metav1.ObjectMeta{Name: "canary", Labels: first}}, {ObjectMeta: metav1.ObjectMeta{Name: "prod"}}}
		planAt := func(since time.Duration, children ...resourcesv1alpha1.ManagedResource) step {
			return planStep(set, survey(set, targets, children, ""), revision{RevisionRecord: rollout.Revise(set, nil)}, nil, noon.Add(since))
		}
		child := planAt(0).writes[0].child
		child.Status.Conditions = []resourcesv1alpha1.Condition{
			{Type: resourcesv1alpha1.ResourcesApplied, Status: resourcesv1alpha1.ConditionTrue},
			{Type: resourcesv1alpha1.ResourcesHealthy, Status: resourcesv1alpha1.ConditionTrue},
			{Type: resourcesv1alpha1.ResourcesProgressing, Status: resourcesv1alpha1.ConditionFalse},
		}

		edit(set, child)
		repairing := planAt(30*time.Minute, *child)
		Expect(repairing.writes).To(HaveLen(1))
		child = repairing.writes[0].child
		waiting := planAt(31*time.Minute, *child)
		Expect(waiting.writes).To(BeEmpty())
		Expect([]step{repairing, waiting}).To(HaveEach(WithTransform(func(s step) []int { return s.decision.Failed }, BeEmpty())))

		child.Status.ObservedGeneration = child.Generation
		Expect(planAt(32*time.Minute, *child).decision.Stages[0].SoakingUntil.Time).To(BeTemporally("~", noon.Add(time.Hour), time.Second))
	},
	Entry("when it gets keepObjects", func(set *graftv1alpha1.ManagedResourceSet, _ *resourcesv1alpha1.ManagedResource) {
		set.Spec.Template.Spec.KeepObjects = new(true)
	}),
	Entry("when an edit of it is reverted", func(_ *graftv1alpha1.ManagedResourceSet, child *resourcesv1alpha1.ManagedResource) {
		child.Spec.InjectLabels = map[string]string{"by": "hand"}
		child.Generation++
	}),
)

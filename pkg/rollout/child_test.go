package rollout

import (
	"fmt"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"pgregory.net/rapid"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
)

func newSet(annotations map[string]string) *graftv1alpha1.ManagedResourceSet {
	set := &graftv1alpha1.ManagedResourceSet{ObjectMeta: metav1.ObjectMeta{Namespace: "fleet", Name: "web", UID: "1"}}
	set.Spec.Template.Metadata.Annotations = annotations
	set.Spec.Template.Spec.SecretRefs = []corev1.LocalObjectReference{{Name: "web"}}
	return set
}

func newTarget(name string, values map[string]string) *graftv1alpha1.Target {
	return &graftv1alpha1.Target{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: graftv1alpha1.TargetSpec{Values: values}}
}

func childOf(set *graftv1alpha1.ManagedResourceSet, target *graftv1alpha1.Target) *resourcesv1alpha1.ManagedResource {
	GinkgoHelper()
	child, err := Child(set, target, Revise(set, []string{"content"}))
	Expect(err).NotTo(HaveOccurred())
	return child
}

var _ = Describe("a child", func() {
	It("has its Target's values over the template's", func() {
		set := newSet(map[string]string{graftv1alpha1.Values: `{"size": 3, "region": "none", "target": "x"}`})
		child := childOf(set, newTarget("eu", map[string]string{"region": "west"}))
		Expect(child.Annotations[graftv1alpha1.Values]).To(MatchJSON(`{"size": 3, "region": "west", "target": "eu"}`))
	})

	It("has another spec for other values, so that its generation moves", func() {
		set := newSet(nil)
		Expect(childOf(set, newTarget("eu", map[string]string{"a": "1"})).Spec).NotTo(Equal(childOf(set, newTarget("eu", map[string]string{"a": "2"})).Spec))
	})

	It("keeps its last recheck, and only that, through a repair", func() {
		wanted := childOf(newSet(nil), newTarget("eu", nil))
		live := Recheck(Recheck(wanted, noon), noon.Add(time.Hour))
		Expect(RecheckedAt(live)).To(BeTemporally("==", noon.Add(time.Hour)))
		KeepRecheck(wanted, live)
		Expect(wanted.Spec).To(Equal(live.Spec))
	})

	It("is rechecked only once for a repair that a webhook keeps undoing", func() {
		admitted := func(child *resourcesv1alpha1.ManagedResource) *resourcesv1alpha1.ManagedResource {
			child.Spec.InjectLabels = map[string]string{"by": "webhook"}
			return child
		}
		live := admitted(childOf(newSet(nil), newTarget("eu", nil)))
		for hours := range 3 {
			wanted := childOf(newSet(nil), newTarget("eu", nil))
			KeepRecheck(wanted, live)
			live = admitted(RecheckRepair(wanted, live, noon.Add(time.Duration(hours)*time.Hour)))
			Expect(RecheckedAt(live)).To(BeTemporally("==", noon))
		}
	})

	It("depends on the other Sets' children on its Target", func() {
		target := newTarget("eu", nil)
		Expect(childOf(newSet(map[string]string{graftv1alpha1.DependsOn: "crds, db,"}), target).Annotations[graftv1alpha1.DependsOn]).
			To(Equal(graftv1alpha1.ChildName("crds", target) + "," + graftv1alpha1.ChildName("db", target)))
	})

	It("loses the annotations of its previous template, and keeps those of others", func() {
		previous, target := newSet(map[string]string{"dropped": "x"}), newTarget("eu", nil)
		live := childOf(previous, target)
		live.Annotations[graftv1alpha1.Origin] = "fleet/web"
		merged := Merge(live, childOf(newSet(nil), target), previous.Spec.Template.Metadata)
		Expect(merged.Annotations).To(And(HaveKey(graftv1alpha1.Origin), Not(HaveKey("dropped"))))
		Expect(merged.OwnerReferences).To(HaveLen(1))
	})
})

var goodConditions = []resourcesv1alpha1.Condition{
	{Type: resourcesv1alpha1.ResourcesApplied, Status: resourcesv1alpha1.ConditionTrue},
	{Type: resourcesv1alpha1.ResourcesHealthy, Status: resourcesv1alpha1.ConditionTrue},
	{Type: resourcesv1alpha1.ResourcesProgressing, Status: resourcesv1alpha1.ConditionFalse},
}

var _ = DescribeTable("a child that was updated at noon",
	func(edit func(*resourcesv1alpha1.ManagedResource), reason string, since time.Duration) {
		child := childOf(newSet(nil), newTarget("eu", nil))
		MarkUpdated(child, noon)
		for _, good := range goodConditions {
			good.Reason, good.LastTransitionTime = "Good", metav1.NewTime(noon.Add(-time.Hour))
			child.Status.Conditions = append(child.Status.Conditions, good)
		}
		edit(child)
		health := Assess(child)
		Expect(health.Reason).To(Equal(reason))
		Expect(health.Done).To(Equal(reason == ""))
		Expect(health.Since).To(BeTemporally("==", noon.Add(since)))
	},
	Entry("is done since then if its conditions never moved", func(*resourcesv1alpha1.ManagedResource) {}, "", time.Duration(0)),
	Entry("is done since it last turned healthy", func(mr *resourcesv1alpha1.ManagedResource) {
		mr.Status.Conditions[1].LastTransitionTime = metav1.NewTime(noon.Add(time.Hour))
	}, "", time.Hour),
	Entry("gets a new deadline when it turns unhealthy later", func(mr *resourcesv1alpha1.ManagedResource) {
		c := &mr.Status.Conditions[1]
		c.Status, c.Reason, c.LastTransitionTime = "False", "PodUnhealthy", metav1.NewTime(noon.Add(time.Hour))
	}, "PodUnhealthy", time.Hour),
	Entry("is not done on the verdict for an earlier generation", func(mr *resourcesv1alpha1.ManagedResource) { mr.Generation++ }, "ChecksPending", time.Duration(0)),
	Entry("gets a new deadline to answer a recheck", func(mr *resourcesv1alpha1.ManagedResource) {
		*mr = *Recheck(mr, noon.Add(time.Hour))
	}, "ChecksPending", time.Hour),
	Entry("does not soak anew for having answered one", func(mr *resourcesv1alpha1.ManagedResource) {
		*mr = *Recheck(mr, noon.Add(time.Hour))
		mr.Status.ObservedGeneration = mr.Generation
	}, "", time.Duration(0)),
	Entry("is not done without conditions", func(mr *resourcesv1alpha1.ManagedResource) { mr.Status.Conditions = nil }, "ChecksPending", time.Duration(0)),
	Entry("is not done while ignored", func(mr *resourcesv1alpha1.ManagedResource) { mr.Annotations[resourcesv1alpha1.Ignore] = "true" }, "ManagedResourceIgnored", time.Duration(0)),
)

var _ = Describe("the history", func() {
	var set *graftv1alpha1.ManagedResourceSet
	BeforeEach(func() { set = newSet(nil) })
	record := func(inUse sets.Set[string], contents ...string) (numbers []int64) {
		for _, content := range contents {
			set.Status.Revisions = Record(set, Revise(set, []string{content}), inUse, noon)
		}
		for _, r := range set.Status.Revisions {
			numbers = append(numbers, r.Number)
		}
		return numbers
	}

	It("holds the last five revisions, and older ones in use", func() {
		inUse := sets.New(Revise(set, []string{"a"}).Hash)
		Expect(record(inUse, "a", "b", "c", "d", "e", "f", "g", "g")).To(Equal([]int64{1, 3, 4, 5, 6, 7}))
	})

	It("takes a recorded template for its revision, under a new number", func() {
		record(nil, "a", "b")
		first := set.Status.Revisions[0]
		set.Spec.Template = first.Template
		Expect(record(nil, "a")).To(Equal([]int64{2, 3}))
		Expect(set.Status.Revisions[1].Template).To(Equal(first.Template))
	})

	It("gives keepObjects to every revision, and makes no new one for it", func() {
		record(nil, "a", "b")
		set.Spec.Template.Spec.KeepObjects = new(true)
		Expect(record(nil, "b")).To(Equal([]int64{1, 2}))
		Expect(set.Status.Revisions).To(HaveEach(HaveField("Template.Spec.KeepObjects", HaveValue(BeTrue()))))
	})
})

func TestNamesAreValidAndDistinct(t *testing.T) {
	name := rapid.Custom(func(t *rapid.T) string {
		long := strings.Repeat("a.", rapid.SampledFrom([]int{0, 0, 25, 26, 120, 123}).Draw(t, "padding"))
		return long + rapid.StringMatching(`[ab](-[ab]){0,2}`).Draw(t, "name")
	})
	rapid.Check(t, func(t *rapid.T) {
		owners := map[string]string{}
		for range 20 {
			set, target := name.Draw(t, "set"), name.Draw(t, "target")
			child, owner := graftv1alpha1.ChildName(set, newTarget(target, nil)), fmt.Sprint(set, "/", target)
			if other, taken := owners[child]; taken && other != owner {
				t.Fatalf("%s and %s share the name %s", owner, other, child)
			}
			owners[child] = owner
			faults := append(validation.IsDNS1123Subdomain(child), validation.IsValidLabelValue(graftv1alpha1.LabelValue(set))...)
			if faults = append(faults, validation.IsDNS1123Subdomain(graftv1alpha1.CopyName(set, "0123456789abcdef", 12))...); len(faults) > 0 {
				t.Fatal(faults)
			}
		}
	})
}

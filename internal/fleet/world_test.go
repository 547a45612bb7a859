package fleet

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/protect"
	"github.com/graft/graft/internal/status"
	"github.com/graft/graft/pkg/rollout"
)

func TestFleet(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "fleet")
}

var noon = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

// world is a Snapshot that plans are carried out on. It has the Targets canary and prod, and selects those without the label "out".
type world struct {
	Snapshot

	content string
	// silent says that the children are served by a graft that echoes no inputs.
	silent  bool
	created int
	// harm is that of every way back.
	harm string
}

func newWorld(soak time.Duration) *world {
	first := map[string]string{"stage": "canary"}
	set := &graftv1alpha1.ManagedResourceSet{ObjectMeta: metav1.ObjectMeta{Name: "web", UID: "set", Generation: 1}}
	set.Spec.TargetSelector.MatchExpressions = []metav1.LabelSelectorRequirement{{Key: "out", Operator: metav1.LabelSelectorOpDoesNotExist}}
	set.Spec.Template.Spec.SecretRefs = []corev1.LocalObjectReference{{Name: "web"}}
	set.Spec.Rollout = &graftv1alpha1.Rollout{Stages: []graftv1alpha1.Stage{
		{Name: "canary", Selector: metav1.LabelSelector{MatchLabels: first}, Soak: &metav1.Duration{Duration: soak}},
	}}
	return &world{content: "1", Snapshot: Snapshot{Set: set, Now: noon, Targets: []graftv1alpha1.Target{
		{ObjectMeta: metav1.ObjectMeta{Name: "canary", UID: "c", Labels: map[string]string{"stage": "canary"}}},
		{ObjectMeta: metav1.ObjectMeta{Name: "prod", UID: "p", Labels: map[string]string{}}},
	}}}
}

// rolledOut has finished its first rollout an hour ago.
func rolledOut() *world {
	w := newWorld(0)
	w.settle()
	Expect(w.ready().Reason).To(Equal("RolledOut"))
	return w.after(time.Hour)
}

func (w *world) after(d time.Duration) *world {
	w.Now = w.Now.Add(d)
	return w
}

func (w *world) target(name string) *graftv1alpha1.Target {
	return &w.Targets[slices.IndexFunc(w.Targets, func(t graftv1alpha1.Target) bool { return t.Name == name })]
}

func (w *world) child(target string) *resourcesv1alpha1.ManagedResource {
	for i := range w.Children {
		if w.Children[i].Labels[graftv1alpha1.TargetLabel] == target {
			return &w.Children[i]
		}
	}
	return nil
}

func (w *world) setValue(target, value string) {
	w.target(target).Spec.Values = map[string]string{"key": value}
	w.target(target).Generation++
}

func (w *world) plan() *Plan {
	w.Revision = rollout.Revise(w.Set, []string{w.content})
	w.Harms = map[string]string{}
	for _, way := range Decide(w.Snapshot).Uninspected {
		w.Harms[way.Key()] = w.harm
	}
	return Decide(w.Snapshot)
}

func (w *world) ready() metav1.Condition { return w.Set.Status.Conditions[0] }

// pass carries a plan out, and returns its actions as "promote canary, repair prod".
func (w *world) pass() string {
	plan := w.plan()
	next := plan.Status(nil)
	var done []string
	for _, action := range plan.Actions {
		done = append(done, fmt.Sprint(action.Verb, " ", action.TargetName()))
		if action.Child != nil {
			w.write(action.Child.DeepCopy())
		}
		if child := w.child(action.TargetName()); action.Verb == Remove {
			child.DeletionTimestamp = &metav1.Time{Time: w.Now}
			if action.Cause != "" {
				protect.MarkRemoval(child, action.Cause)
			}
		}
	}
	w.Set.Status = next
	w.Set.ResourceVersion += "1"
	return strings.Join(done, ", ")
}

func (w *world) write(child *resourcesv1alpha1.ManagedResource) {
	live := w.child(child.Labels[graftv1alpha1.TargetLabel])
	if live == nil {
		w.created++
		child.UID, child.Generation, child.Finalizers = types.UID(fmt.Sprint("child", w.created)), 1, []string{resourcesv1alpha1.Finalizer(child.Class())}
		w.Children = append(w.Children, *child)
		return
	}
	if child.Status, child.Generation = live.Status, live.Generation; !equality.Semantic.DeepEqual(child.Spec, live.Spec) {
		child.Generation++
	}
	*live = *child
}

// report writes a verdict on a child's present inputs. All is well but for the conditions that are given.
func (w *world) report(target string, cause status.Cause, bad ...resourcesv1alpha1.Condition) {
	child := w.child(target)
	conditions := []resourcesv1alpha1.Condition{
		{Type: resourcesv1alpha1.ResourcesApplied, Status: resourcesv1alpha1.ConditionTrue},
		{Type: resourcesv1alpha1.ResourcesHealthy, Status: resourcesv1alpha1.ConditionTrue},
		{Type: resourcesv1alpha1.ResourcesProgressing, Status: resourcesv1alpha1.ConditionFalse},
	}
	for i, good := range conditions {
		if j := slices.IndexFunc(bad, func(c resourcesv1alpha1.Condition) bool { return c.Type == good.Type }); j >= 0 {
			conditions[i] = bad[j]
		}
		conditions[i].LastTransitionTime = metav1.NewTime(w.Now)
		if before := child.Status.Condition(good.Type); before.Status == conditions[i].Status {
			conditions[i].LastTransitionTime = before.LastTransitionTime
		}
	}
	if !w.silent {
		conditions = append(conditions, status.Conditions(status.InputsOf(child, nil), cause, "")...)
	}
	for i, next := range conditions {
		conditions[i].LastUpdateTime = metav1.NewTime(w.Now)
		if before := child.Status.Condition(next.Type); before.Reason == next.Reason {
			conditions[i].LastUpdateTime = before.LastUpdateTime
		}
	}
	child.Status.Conditions, child.Status.ObservedGeneration = conditions, child.Generation
}

// settle makes passes, in which every child turns out well, until one has nothing to do.
func (w *world) settle() {
	GinkgoHelper()
	for range 10 {
		for _, child := range w.Children {
			w.report(child.Labels[graftv1alpha1.TargetLabel], status.None)
		}
		if w.pass() == "" {
			return
		}
	}
	Fail("the passes do not end")
}

package simulation

import (
	"slices"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/fleet"
)

// deadline is the default of progressDeadline.
const deadline = 10 * time.Minute

// gateActs are half of the acts of a history with gates.
func gateActs() []act {
	return []act{
		{6, "add a window", (*world).addWindow},
		{4, "remove a window", func(w *world, _, _ int) {
			w.editGates(func(g *fleet.Gates) { g.Windows = withoutOne(w, g.Windows) })
		}},
		{10, "approve", (*world).approve},
		{5, "approve something else", (*world).approveAmiss},
		{1, "withdraw an Approval", func(w *world, _, _ int) {
			w.editGates(func(g *fleet.Gates) { g.Approvals = withoutOne(w, g.Approvals) })
		}},
		{2, "draw the gates", func(w *world, s, _ int) { w.editSpec(s, w.drawGates) }},
		{8, "ship a bad revision", func(w *world, s, _ int) {
			c := w.drawContent()
			c.bad, c.migrates = true, w.oneIn(5)
			w.ship(s, c)
			w.wait()
		}},
		{3, "ship into an outage", func(w *world, s, t int) {
			w.clusters[t].down = true
			w.ship(s, content{objects: w.drawContent().objects})
			w.wait()
		}},
		{6, "wait", func(w *world, _, _ int) { w.wait() }},
		{3, "retry", func(w *world, s, _ int) { w.retry(s) }},
	}
}

func withoutOne[T any](w *world, all []T) []T {
	if len(all) == 0 {
		return nil
	}
	i := w.random.IntN(len(all))
	return slices.Delete(all, i, i+1)
}

func (w *world) editGates(edit func(*fleet.Gates)) {
	w.gates = &fleet.Gates{Windows: slices.Clone(w.gates.Windows), Approvals: slices.Clone(w.gates.Approvals)}
	edit(w.gates)
	w.version++
}

func (w *world) drawGates(spec *graftv1alpha1.ManagedResourceSetSpec) {
	spec.Rollout.OnFailure = graftv1alpha1.OnFailureRollback
	if w.oneIn(4) {
		spec.Rollout.OnFailure = graftv1alpha1.OnFailureHalt
	}
	for i := range spec.Rollout.Stages {
		spec.Rollout.Stages[i].Approval = w.oneIn([]int{5, 2}[i])
	}
	w.note("  %v", spec.Rollout)
}

func (w *world) addWindow(s, _ int) {
	window := graftv1alpha1.ChangeWindow{Spec: graftv1alpha1.ChangeWindowSpec{Type: graftv1alpha1.WindowDeny}}
	spec, from := &window.Spec, w.now.Add(time.Duration(w.random.IntN(3)/2)*5*time.Minute)
	if spec.From = new(metav1.NewTime(from)); w.oneIn(2) {
		spec.Until = &metav1.Time{Time: from.Add(15 * time.Minute)}
	}
	if w.oneIn(3) {
		spec.Type = graftv1alpha1.WindowAllow
	}
	if w.oneIn(3) {
		spec.TargetSelector.MatchLabels = map[string]string{"canary-" + setNames[s]: "yes"}
	}
	if w.oneIn(3) {
		spec.SetSelector.MatchLabels = map[string]string{"set": setNames[s]}
	}
	w.name(&window.ObjectMeta)
	w.note("  %s from %v until %v, Targets %v, Sets %v", spec.Type, spec.From, spec.Until, spec.TargetSelector.MatchLabels, spec.SetSelector.MatchLabels)
	w.editGates(func(g *fleet.Gates) { g.Windows = append(g.Windows, window) })
}

func (w *world) name(m *metav1.ObjectMeta) {
	w.touch(m)
	m.Namespace, m.Name = namespace, "gate"+strconv.Itoa(w.version)
}

// requestsOf returns the answers to what a Set's status asks for.
func (w *world) requestsOf(s int) (answers []graftv1alpha1.ApprovalSpec) {
	if set := w.sets[s]; set != nil {
		for _, stage := range set.Status.Stages {
			if stage.Request != nil {
				answers = append(answers, graftv1alpha1.ApprovalSpec{Set: set.Name, Stage: stage.Name, Revision: stage.Request.Revision, Request: stage.Request.ID})
			}
		}
	}
	return answers
}

func (w *world) approve(s, _ int) {
	if answers := w.requestsOf(s); len(answers) > 0 {
		w.vary(answers[w.random.IntN(len(answers))])
	}
}

// approveAmiss answers any request that there has been, also one of an earlier Set, and may name another stage or Set.
func (w *world) approveAmiss(s, _ int) {
	if len(w.everAsked) == 0 {
		return
	}
	answer := w.everAsked[w.random.IntN(len(w.everAsked))]
	switch w.random.IntN(4) {
	case 0:
		answer.Stage = map[bool]string{true: "others", false: "canary"}[answer.Stage == "canary"]
	case 1:
		answer.Set = setNames[s]
	}
	w.vary(answer)
}

func (w *world) vary(answer graftv1alpha1.ApprovalSpec) {
	if answer.IgnoreWindows = w.oneIn(3); w.oneIn(2) {
		answer.Request = ""
	}
	w.createApproval(answer)
}

func (w *world) createApproval(spec graftv1alpha1.ApprovalSpec) {
	approval := graftv1alpha1.Approval{Spec: spec}
	w.name(&approval.ObjectMeta)
	w.note("  Approval %+v", spec)
	w.editGates(func(g *fleet.Gates) { g.Approvals = append(g.Approvals, approval) })
}

func (w *world) retry(s int) {
	set := w.sets[s]
	if set == nil || set.Status.Rollback == nil || set.Annotations[graftv1alpha1.Retry] == fleet.RetryMark(set.Status.Rollback) {
		return
	}
	w.now = w.now.Add(time.Second) // The mark tells rollbacks apart by their second.
	w.rejected[s] = ""
	w.editSet(s, func(set *graftv1alpha1.ManagedResourceSet) {
		metav1.SetMetaDataAnnotation(&set.ObjectMeta, graftv1alpha1.Retry, fleet.RetryMark(set.Status.Rollback))
	})
}

// wait lets a deadline pass while graft works. Steps that are drawn one by one would rarely add up to a rollback.
func (w *world) wait() {
	if len(w.passes) > 0 {
		return
	}
	defer func() { w.calm = false }()
	for round := range 5 {
		if round == 2 {
			w.now = w.now.Add(deadline + time.Minute)
		}
		w.calm = !w.oneIn(3)
		w.round()
	}
}

// openGates leaves the windows that open by themselves, which graft has to wake up for.
func (w *world) openGates() {
	closesForGood := func(window graftv1alpha1.ChangeWindow) bool {
		return (window.Spec.Type == graftv1alpha1.WindowDeny) == (window.Spec.Until == nil)
	}
	if slices.ContainsFunc(w.gates.Windows, closesForGood) {
		w.editGates(func(g *fleet.Gates) { g.Windows = slices.DeleteFunc(g.Windows, closesForGood) })
	}
	for s := range sets {
		w.retry(s)
		for _, answer := range w.requestsOf(s) {
			if !slices.ContainsFunc(w.gates.Approvals, func(a graftv1alpha1.Approval) bool { return a.Spec == answer }) {
				w.createApproval(answer)
			}
		}
	}
}

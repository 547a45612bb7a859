package simulation

import (
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/fleet"
)

// act is what people or clusters do to a Set, a Target or both.
type act struct {
	weight int
	name   string
	do     func(w *world, s, t int)
}

var everydayActs = []act{
	{12, "ship", func(w *world, s, _ int) { w.ship(s, w.drawContent()) }},
	{6, "move an object to the other Set", (*world).move},
	{2, "swap two objects", func(w *world, s, shared int) { w.move(s, shared); w.move(1-s, (shared+1)%3) }},
	{3, "undo", (*world).undo},
	{10, "flip the selection", (*world).flipSelection},
	{2, "flip the stage", func(w *world, s, t int) { w.flipLabel(t, "canary-"+setNames[s]) }},
	{3, "flip the selector", (*world).flipSelector},
	{3, "move the selection to a new label", (*world).relabel},
	{5, "change values", func(w *world, _, t int) { w.setValue(t, []string{"1", "2", "bad"}[w.random.IntN(3)]) }},
	{4, "flip the pause", func(w *world, s, _ int) {
		w.editSpec(s, func(spec *graftv1alpha1.ManagedResourceSetSpec) { spec.Rollout.Paused = !spec.Rollout.Paused })
	}},
	{2, "draw the safeguards", func(w *world, s, _ int) { w.editSpec(s, w.drawSafeguards) }},
	{8, "confirm", func(w *world, s, _ int) { w.confirm(s) }},
	{5, "delete the child", (*world).deleteChild},
	{3, "flip ignore", (*world).flipIgnore},
	{3, "delete or create the Target", (*world).flipTarget},
	{3, "delete or create the Set", (*world).flipSet},
	{2, "flip the outage", func(w *world, _, t int) { w.clusters[t].down = !w.clusters[t].down }},
	{2, "flip the health", func(w *world, _, t int) { w.clusters[t].sick = !w.clusters[t].sick }},
	{1, "delete the namespace or a CRD", (*world).terminate},
	{1, "move to a new source by a dump", (*world).dump},
}

func (w *world) act(s, t int) {
	acts, total := everydayActs, 0
	if w.hasGates && w.oneIn(2) {
		acts = gateActs()
	}
	for _, act := range acts {
		total += act.weight
	}
	n := w.random.IntN(total)
	for _, act := range acts {
		if n -= act.weight; n < 0 {
			w.note("* %s (Set %s, Target %s)", act.name, setNames[s], targetNames[t])
			act.do(w, s, t)
			return
		}
	}
}

func (w *world) drawContent() content {
	return content{objects: uint8(w.random.IntN(16)), version: w.random.IntN(2), bad: w.oneIn(5)}
}

func (w *world) ship(s int, c content) {
	w.note("  Set %s has %v", setNames[s], c)
	w.secrets[setNames[s]] = c
	if set := w.sets[s]; set != nil && set.Spec.Template.Spec.SecretRefs[0].Name != set.Name {
		w.editSpec(s, func(spec *graftv1alpha1.ManagedResourceSetSpec) { spec.Template.Spec.SecretRefs[0].Name = set.Name })
	}
}

func (w *world) move(s, shared int) {
	from, to := w.secrets[setNames[s]], w.secrets[setNames[1-s]]
	from.objects, to.objects = from.objects&^(1<<shared), to.objects|1<<shared
	w.ship(1-s, to)
	w.ship(s, from)
}

func (w *world) undo(s, _ int) {
	if set := w.sets[s]; set != nil && len(set.Status.Revisions) > 0 {
		record := set.Status.Revisions[w.random.IntN(len(set.Status.Revisions))]
		w.editSpec(s, func(spec *graftv1alpha1.ManagedResourceSetSpec) { spec.Template = fleet.TemplateOf(set, record) })
	}
}

func (w *world) flipLabel(t int, key string) {
	w.editTarget(t, func(target *graftv1alpha1.Target) {
		target.Labels[key] = map[bool]string{true: "no", false: "yes"}[target.Labels[key] == "yes"]
	})
}

func (w *world) flipSelection(s, t int) {
	if set := w.sets[s]; set != nil {
		for key := range set.Spec.TargetSelector.MatchLabels { // There is only one.
			w.flipLabel(t, key)
		}
	}
}

// flipSelector goes between the Targets that have the Set's label, and those that have the other Set's.
func (w *world) flipSelector(s, _ int) {
	w.editSpec(s, func(spec *graftv1alpha1.ManagedResourceSetSpec) {
		key := setNames[s]
		if spec.TargetSelector.MatchLabels[key] != "" {
			key = setNames[1-s]
		}
		spec.TargetSelector.MatchLabels = map[string]string{key: "yes"}
	})
}

// relabel changes nothing for a Set, unless it sees its new selector before the new labels.
func (w *world) relabel(s, _ int) {
	key := "v" + strconv.Itoa(w.version)
	for t, target := range w.targets {
		if selects(w.sets[s], target) {
			w.flipLabel(t, key)
		}
	}
	w.editSpec(s, func(spec *graftv1alpha1.ManagedResourceSetSpec) {
		spec.TargetSelector.MatchLabels = map[string]string{key: "yes"}
	})
}

func (w *world) setValue(t int, value string) {
	w.editTarget(t, func(target *graftv1alpha1.Target) {
		target.Spec.Values = map[string]string{"key": value}
		target.Generation++
	})
}

func (w *world) drawSafeguards(spec *graftv1alpha1.ManagedResourceSetSpec) {
	spec.WhenDeselected, spec.Template.Spec.KeepObjects, spec.Template.Metadata.Annotations = graftv1alpha1.Delete, nil, nil
	if w.oneIn(4) {
		spec.WhenDeselected = graftv1alpha1.Keep
	}
	if w.oneIn(8) {
		spec.Template.Spec.KeepObjects = new(true)
	}
	if w.oneIn(2) {
		spec.Template.Metadata.Annotations = map[string]string{protectKey: "true"}
	}
	w.note("  %s, keepObjects=%t, %v", spec.WhenDeselected, keeps(spec.Template.Spec), spec.Template.Metadata.Annotations)
}

// confirm adds the tokens that the status shows, and leaves them there for ever, as Git would.
func (w *world) confirm(s int) {
	set := w.sets[s]
	if set == nil {
		return
	}
	tokens := set.Annotations[graftv1alpha1.ConfirmDeletion]
	for _, hold := range set.Status.Holds {
		if !strings.Contains(tokens, hold.Token) { // A confirmed hold stays in the status while a window is closed.
			tokens += "," + hold.Token
		}
		w.noteConfirmation(s, hold)
	}
	if tokens != set.Annotations[graftv1alpha1.ConfirmDeletion] {
		w.editSet(s, func(set *graftv1alpha1.ManagedResourceSet) {
			metav1.SetMetaDataAnnotation(&set.ObjectMeta, graftv1alpha1.ConfirmDeletion, tokens)
		})
	}
}

func (w *world) flipIgnore(s, t int) {
	w.editChild(s, t, func(c *child) {
		if c.Annotations[resourcesv1alpha1.Ignore] == "" {
			c.Annotations[resourcesv1alpha1.Ignore] = "true"
		} else {
			delete(c.Annotations, resourcesv1alpha1.Ignore)
		}
	})
}

func (w *world) flipTarget(_, t int) {
	if w.targets[t] == nil {
		w.createTarget(t)
		return
	}
	w.editTarget(t, func(target *graftv1alpha1.Target) {
		if target.DeletionTimestamp == nil && w.oneIn(2) {
			target.Annotations = map[string]string{graftv1alpha1.OnRemoval: []string{"Keep", "Delete"}[w.random.IntN(2)]}
			w.note("  %v", target.Annotations)
		}
		w.markDeleted(&target.ObjectMeta)
	})
}

func (w *world) createTarget(t int) {
	if w.terminating == namespace || w.terminating == graftv1alpha1.TargetKind {
		return
	}
	target := &graftv1alpha1.Target{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: targetNames[t], Labels: map[string]string{}}}
	for s, name := range setNames {
		target.Labels[name] = "yes"
		if t == s || w.oneIn(6) {
			target.Labels["canary-"+name] = "yes"
		}
	}
	w.note("  Target %s has %v", target.Name, target.Labels)
	w.touch(&target.ObjectMeta)
	w.targets[t] = target
}

func (w *world) flipSet(s, _ int) {
	if w.sets[s] == nil {
		w.createSet(s)
		return
	}
	w.editSet(s, func(set *graftv1alpha1.ManagedResourceSet) {
		if set.DeletionTimestamp == nil && w.oneIn(3) {
			w.note("  in the foreground")
			set.Finalizers = append(set.Finalizers, metav1.FinalizerDeleteDependents)
		}
		w.markDeleted(&set.ObjectMeta)
	})
}

func (w *world) createSet(s int) {
	if w.terminating == namespace || w.terminating == graftv1alpha1.SetKind {
		return
	}
	set := w.dumped[s]
	if w.dumped[s] = nil; set == nil {
		set = &graftv1alpha1.ManagedResourceSet{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: setNames[s], Labels: map[string]string{"set": setNames[s]}}}
		set.Spec.TargetSelector.MatchLabels = map[string]string{set.Name: "yes"}
		set.Spec.Template.Spec.SecretRefs = []corev1.LocalObjectReference{{Name: set.Name}}
		set.Spec.Rollout = &graftv1alpha1.Rollout{MaxFailures: w.random.Int32N(4) / 3}
		if !w.oneIn(5) {
			set.Spec.Rollout.Stages = []graftv1alpha1.Stage{{
				Name: "canary", Selector: metav1.LabelSelector{MatchLabels: map[string]string{"canary-" + set.Name: "yes"}},
				Soak: &metav1.Duration{Duration: time.Duration(w.random.IntN(2)) * time.Minute},
			}, {Name: "others", MaxConcurrent: w.random.Int32N(2)}}
		}
		w.note("  Set %s has %v", set.Name, set.Spec.Rollout)
		if w.drawSafeguards(&set.Spec); w.hasGates {
			w.drawGates(&set.Spec)
		}
	}
	if set.Status.Rollback == nil {
		w.rejected[s] = ""
	}
	w.touch(&set.ObjectMeta)
	w.sets[s] = set
}

func (w *world) terminate(_, _ int) {
	if w.terminating == "" {
		w.terminating = []string{namespace, graftv1alpha1.SetKind, graftv1alpha1.TargetKind, resourcesv1alpha1.Kind}[w.random.IntN(4)]
		w.note("  %s", w.terminating)
	}
}

// dump gives everything a new UID, and leaves the owner references as they were. A Set may come later, or without its status.
func (w *world) dump(_, _ int) {
	if w.terminating != "" {
		return
	}
	renew := func(m *metav1.ObjectMeta) { m.UID, m.DeletionTimestamp, m.Generation = "", nil, 1 }
	for t := range targets {
		w.editTarget(t, func(target *graftv1alpha1.Target) { renew(&target.ObjectMeta) })
		for s := range sets {
			w.editChild(s, t, func(c *child) { renew(&c.ObjectMeta) })
		}
	}
	for s, set := range w.sets {
		if set == nil {
			continue
		}
		w.sets[s], w.dumped[s] = nil, set.DeepCopy()
		renew(&w.dumped[s].ObjectMeta)
		removeFinalizer(&w.dumped[s].ObjectMeta, metav1.FinalizerDeleteDependents)
		if w.oneIn(2) {
			w.dumped[s].Status = graftv1alpha1.ManagedResourceSetStatus{}
		}
		if w.oneIn(2) {
			w.note("  Set %s comes first", set.Name)
			w.createSet(s)
		}
	}
	w.crashes++
	w.catchUp()
}

package hooks

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Stage is a part of a sequence. The stages are in their order, and their numbers are stored.
type Stage int

// The stages.
const (
	// Prerequisites creates the Namespaces and definitions that something needs before their own wave.
	Prerequisites Stage = iota
	PreHooks
	PreCleanup
	// PruneFirst takes the place of Prune under the policy prune=first.
	PruneFirst
	Waves
	SyncCleanup
	Prune
	// Health holds the post hooks back until every object is healthy. See awaitHealth.
	Health
	PostHooks
	PostCleanup
	// Done has no step.
	Done
)

// Position is a place in a sequence. It keeps its meaning if other stages gain or lose steps.
type Position struct {
	Stage Stage
	Index int
}

// Before reports whether p comes first.
func (p Position) Before(other Position) bool {
	return cmp.Or(cmp.Compare(p.Stage, other.Stage), cmp.Compare(p.Index, other.Index)) < 0
}

// Step is what happens between two barriers.
type Step struct {
	Position
	Event Event
	Wave  int
	// Objects are the ordinary objects that it applies, or in Health waits for.
	Objects []Object
	// Hooks are those that it runs or, in a clean-up, deletes if their policy says so. They are in that order.
	Hooks []Object
	// AwaitsHealth says that it ends only once its Objects are healthy.
	AwaitsHealth bool
	// Bounded says that it also ends once the hook timeout has passed.
	Bounded bool
}

// CleansUp reports whether the step deletes its hooks instead of running them.
func (s Step) CleansUp() bool {
	return s.Stage == PreCleanup || s.Stage == SyncCleanup || s.Stage == PostCleanup
}

// Prunes reports whether the step removes what has left the bundle, or in a Delete the bundle's objects.
func (s Step) Prunes() bool { return s.Stage == PruneFirst || s.Stage == Prune }

// String reads "pre-upgrade hooks", "wave 2" or "prune".
func (s Step) String() string {
	switch {
	case s.Stage == Prerequisites:
		return "prerequisites"
	case s.Stage == Waves:
		return fmt.Sprint("wave ", s.Wave)
	case s.Stage == Health:
		return "health before the " + s.Event.String() + " hooks"
	case s.Prunes():
		return "prune"
	case s.CleansUp():
		return "clean-up of the " + s.Event.String() + " hooks"
	default:
		return s.Event.String() + " hooks"
	}
}

// Sequence returns the steps of an operation, in their order.
func Sequence(objects []Object, operation Operation, pruneFirst bool) []Step {
	pre, post := HookSteps(objects, Event{operation, Pre}), HookSteps(objects, Event{operation, Post})
	if operation == Delete {
		return slices.Concat(at(PreHooks, pre...), cleanup(PreCleanup, pre), at(Prune, Step{}), at(PostHooks, post...), cleanup(PostCleanup, post))
	}
	ordinary := filter(objects, func(o Object) bool { return !o.IsHook })
	waves, prune := waveSteps(objects, Event{operation, Sync}), at(Prune, Step{})
	if pruneFirst {
		prune = at(PruneFirst, Step{})
	}
	steps := slices.Concat(at(PreHooks, pre...), cleanup(PreCleanup, pre), at(Waves, waves...), cleanup(SyncCleanup, waves), prune,
		at(PostHooks, post...), cleanup(PostCleanup, post))
	if first := prerequisites(ordinary, pre, waves, operation); len(first) > 0 {
		steps = append(steps, at(Prerequisites, Step{Objects: first})...)
	}
	steps = append(steps, awaitHealth(ordinary, post)...)
	slices.SortStableFunc(steps, func(a, b Step) int { return cmp.Compare(a.Stage, b.Stage) })
	return steps
}

// awaitHealth returns the step before the post hooks, if any. Argo CD's wait for health. Helm's do not by default, so a
// chart's workloads may need them to get healthy. After an upgrade they wait for a time, or a test would meet the old pods.
func awaitHealth(ordinary []Object, post []Step) []Step {
	isArgos := slices.ContainsFunc(post, func(s Step) bool { return s.Hooks[0].Argo })
	endsInstall := slices.ContainsFunc(post, func(s Step) bool { return s.Event.Operation == Install || s.Hooks[0].Owed })
	if len(post) == 0 || len(ordinary) == 0 || endsInstall && !isArgos {
		return nil
	}
	return at(Health, Step{Event: post[0].Event, Objects: ordinary, AwaitsHealth: true, Bounded: !isArgos})
}

// HookSteps returns the steps that run an event's hooks: each of Helm's alone, and Argo CD's a wave at a time.
func HookSteps(objects []Object, event Event) (steps []Step) {
	for _, hook := range hooksAt(objects, event) {
		if last := len(steps) - 1; hook.Argo && last >= 0 && steps[last].Wave == hook.Wave && steps[last].Hooks[0].Argo {
			steps[last].Hooks = append(steps[last].Hooks, hook)
		} else {
			steps = append(steps, Step{Position: Position{Stage: Done}, Event: event, Wave: hook.Wave, Hooks: []Object{hook}})
		}
	}
	return steps
}

// hooksAt sorts as each tool does: Helm by weight, name and kind, and Argo CD by wave, kind and name.
func hooksAt(objects []Object, event Event) []Object {
	hooks := filter(objects, func(o Object) bool { return o.RunsAt(event) })
	slices.SortStableFunc(hooks, func(a, b Object) int {
		byName, byKind := strings.Compare(a.Name, b.Name), cmp.Or(cmp.Compare(rankOf(a.Kind), rankOf(b.Kind)), strings.Compare(a.Kind, b.Kind))
		switch {
		case a.Wave != b.Wave:
			return cmp.Compare(a.Wave, b.Wave)
		case a.Argo && b.Argo:
			return cmp.Or(byKind, byName)
		case a.Argo:
			return 1
		case b.Argo:
			return -1
		default:
			return cmp.Or(byName, byKind)
		}
	})
	return hooks
}

// kindOrder is the order in which Helm installs. Other kinds come after these.
var kindOrder = strings.Fields(`PriorityClass Namespace NetworkPolicy ResourceQuota LimitRange PodSecurityPolicy PodDisruptionBudget
	ServiceAccount Secret ConfigMap StorageClass PersistentVolume PersistentVolumeClaim CustomResourceDefinition ClusterRole ClusterRoleBinding
	Role RoleBinding Service DaemonSet Pod ReplicationController ReplicaSet Deployment HorizontalPodAutoscaler StatefulSet Job CronJob
	IngressClass Ingress APIService MutatingWebhookConfiguration ValidatingWebhookConfiguration`)

func rankOf(kind string) int {
	if rank := slices.Index(kindOrder, kind); rank >= 0 {
		return rank
	}
	return len(kindOrder)
}

func waveSteps(objects []Object, sync Event) (steps []Step) {
	ordinary, hooks, waves := map[int][]Object{}, hooksAt(objects, sync), map[int]bool{}
	for _, object := range objects {
		if !object.IsHook {
			ordinary[object.Wave], waves[object.Wave] = append(ordinary[object.Wave], object), true
		} else if object.RunsAt(sync) {
			waves[object.Wave] = true
		}
	}
	for i, wave := range slices.Sorted(maps.Keys(waves)) {
		own := filter(hooks, func(o Object) bool { return o.Wave == wave })
		steps = append(steps, Step{Event: sync, Wave: wave, Objects: ordinary[wave], Hooks: own, AwaitsHealth: i < len(waves)-1})
	}
	return steps
}

// prerequisites includes on an install the definitions without a wave, since Helm installs a chart's crds folder before its hooks.
func prerequisites(ordinary []Object, pre, waves []Step, operation Operation) []Object {
	return filter(ordinary, func(container Object) bool {
		if !container.IsContainer() {
			return false
		}
		needsIt := func(s Step) bool {
			return slices.ContainsFunc(s.Objects, container.Contains) || slices.ContainsFunc(s.Hooks, container.Contains)
		}
		return slices.ContainsFunc(pre, needsIt) || slices.ContainsFunc(waves, func(s Step) bool { return s.Wave < container.Wave && needsIt(s) }) ||
			operation == Install && len(pre) > 0 && container.IsDefinition() && !container.hasWave
	})
}

// Cleanup returns the step that deletes the hooks of some steps, last first. It has no hooks if no policy asks for that.
func Cleanup(steps []Step) Step {
	step := Step{Position: Position{Stage: PostCleanup}}
	for _, s := range slices.Backward(steps) {
		for _, hook := range slices.Backward(s.Hooks) {
			if !hook.IsDefinition() && (hook.Deletes(OnSuccess) || hook.Deletes(OnFailure)) {
				step.Event, step.Hooks = s.Event, append(step.Hooks, hook)
			}
		}
	}
	return step
}

func cleanup(stage Stage, steps []Step) []Step {
	step := Cleanup(steps)
	if step.Hooks = filter(step.Hooks, func(o Object) bool { return o.Deletes(OnSuccess) }); len(step.Hooks) == 0 {
		return nil
	}
	return at(stage, step)
}

func at(stage Stage, steps ...Step) []Step {
	for i := range steps {
		steps[i].Position = Position{stage, i}
	}
	return steps
}

func filter(objects []Object, keep func(Object) bool) (kept []Object) {
	for _, object := range objects {
		if keep(object) {
			kept = append(kept, object)
		}
	}
	return kept
}

package hooks

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/graft/graft/internal/content"
)

// The annotations of Helm and Argo CD.
const (
	helmHook         = "helm.sh/hook"
	helmWeight       = "helm.sh/hook-weight"
	helmDeletePolicy = "helm.sh/hook-delete-policy"
	argoHook         = "argocd.argoproj.io/hook"
	argoWave         = "argocd.argoproj.io/sync-wave"
	argoDeletePolicy = "argocd.argoproj.io/hook-delete-policy"
)

// Operation is what a change is to a cluster. It is stored, so its spelling never changes.
type Operation string

// The operations.
const (
	Install  Operation = "install"
	Upgrade  Operation = "upgrade"
	Rollback Operation = "rollback"
	Delete   Operation = "delete"
)

// Phase is when in an operation a hook runs.
type Phase string

// The phases. Only Argo CD has hooks for Sync, which run in a wave, and for Fail, which run once another hook has failed.
const (
	Pre  Phase = "pre"
	Sync Phase = "sync"
	Post Phase = "post"
	Fail Phase = "fail"
)

// Event is a phase of one operation.
type Event struct {
	Operation Operation
	Phase     Phase
}

// String reads "pre-upgrade", "sync" or "sync-fail".
func (e Event) String() string {
	switch e.Phase {
	case Sync:
		return "sync"
	case Fail:
		return "sync-fail"
	default:
		return string(e.Phase) + "-" + string(e.Operation)
	}
}

func onEveryChange(phase Phase) []Event {
	return []Event{{Install, phase}, {Upgrade, phase}, {Rollback, phase}}
}

// definitionHook is Helm 2's mark for a CustomResourceDefinition, which is an ordinary object.
const definitionHook = "crd-install"

var helmEvents = map[string][]Event{
	"pre-install": {{Install, Pre}}, "post-install": {{Install, Post}},
	"pre-upgrade": {{Upgrade, Pre}}, "post-upgrade": {{Upgrade, Post}},
	"pre-rollback": {{Rollback, Pre}}, "post-rollback": {{Rollback, Post}},
	"pre-delete": {{Delete, Pre}}, "post-delete": {{Delete, Post}},
	"test": nil, "test-success": nil, "test-failure": nil, definitionHook: nil,
}

var argoEvents = map[string][]Event{
	"PreSync": onEveryChange(Pre), "Sync": onEveryChange(Sync), "PostSync": onEveryChange(Post), "SyncFail": onEveryChange(Fail),
	"PreDelete": {{Delete, Pre}}, "PostDelete": {{Delete, Post}}, "Skip": nil,
}

// DeletePolicy says when a hook's object is deleted.
type DeletePolicy int

// The delete policies.
const (
	BeforeCreation DeletePolicy = iota
	OnSuccess
	OnFailure
)

var (
	helmPolicies = map[string]DeletePolicy{"before-hook-creation": BeforeCreation, "hook-succeeded": OnSuccess, "hook-failed": OnFailure}
	argoPolicies = map[string]DeletePolicy{"BeforeHookCreation": BeforeCreation, "HookSucceeded": OnSuccess, "HookFailed": OnFailure}
)

// Spec is what a manifest's annotations say about when it is applied. The zero value is an ordinary object of wave 0.
type Spec struct {
	// IsHook is also set for one that never runs, such as a test.
	IsHook bool
	// Argo says that the hook is Argo CD's. It then starts together with the others of its wave.
	Argo bool
	// Wave is the sync wave, or else a hook's weight.
	Wave int

	events   []Event
	policies []DeletePolicy
	hasWave  bool
}

// RunsAt reports whether the hook runs at an event.
func (s Spec) RunsAt(event Event) bool { return slices.Contains(s.events, event) }

// RunsIn reports whether the hook runs before, during or after an operation that succeeds.
func (s Spec) RunsIn(operation Operation) bool {
	return slices.ContainsFunc(s.events, func(e Event) bool { return e.Operation == operation && e.Phase != Fail })
}

// LeftOut reports whether the manifest is never applied.
func (s Spec) LeftOut() bool { return s.IsHook && len(s.events) == 0 }

// Skipped reports whether the manifest has Argo CD's Skip, which leaves its object to someone else.
func (s Spec) Skipped() bool { return s.Argo && s.LeftOut() }

// Deletes reports whether the hook has a delete policy. Without any, it has BeforeCreation.
func (s Spec) Deletes(when DeletePolicy) bool {
	return slices.Contains(s.policies, when) || when == BeforeCreation && len(s.policies) == 0
}

// Parse reads a manifest's annotations. As in Argo CD, its own hook annotation overrides Helm's.
func Parse(object *unstructured.Unstructured) (Spec, error) {
	a := annotations{object: object}
	spec := Spec{Argo: a.has(argoHook)}
	switch {
	case spec.Argo:
		spec.IsHook, spec.events = true, slices.Concat(choices(&a, argoHook, argoEvents)...)
	case a.has(helmHook) && !strings.EqualFold(a.text(helmHook), definitionHook):
		spec.IsHook, spec.events = true, slices.Concat(choices(&a, helmHook, helmEvents)...)
	}
	if spec.hasWave = a.text(argoWave) != ""; spec.hasWave {
		spec.Wave = a.number(argoWave)
	} else if spec.IsHook && a.text(helmWeight) != "" {
		spec.Wave = a.number(helmWeight)
	}
	if spec.IsHook && a.text(helmDeletePolicy) != "" {
		spec.policies = choices(&a, helmDeletePolicy, helmPolicies)
	}
	if spec.IsHook && a.text(argoDeletePolicy) != "" {
		spec.policies = append(spec.policies, choices(&a, argoDeletePolicy, argoPolicies)...)
	}
	return spec, a.err
}

// WaveOf returns the wave of a live object, or 0 if it has none that can be read.
func WaveOf(live *unstructured.Unstructured) int {
	spec, _ := Parse(live)
	return spec.Wave
}

// annotations reads those of one object, and keeps the first fault.
type annotations struct {
	object *unstructured.Unstructured
	err    error
}

func (a *annotations) value(key string) any {
	return content.Get(a.object.Object, "metadata", "annotations", key)
}

func (a *annotations) has(key string) bool { return a.value(key) != nil }

func (a *annotations) text(key string) string {
	text, isText := a.value(key).(string)
	if !isText && a.has(key) {
		a.refuse(key, "must be text; quote it")
	}
	return strings.TrimSpace(text)
}

// refuse lets a template's placeholder pass, since it is read again once it is filled.
func (a *annotations) refuse(key, cause string) {
	if text, _ := a.value(key).(string); a.err == nil && !strings.Contains(text, "${graft.") {
		a.err = fmt.Errorf("annotation %s %s", key, cause)
	}
}

func (a *annotations) number(key string) int {
	number, err := strconv.Atoi(a.text(key))
	if err != nil {
		a.refuse(key, fmt.Sprintf(`is %.63q, which is no whole number; write one such as "-5"`, a.text(key)))
		return 0
	}
	return number
}

// choices looks up a list with commas in it, whatever its case.
func choices[T any](a *annotations, key string, known map[string]T) (chosen []T) {
	names, given := slices.Sorted(maps.Keys(known)), strings.Fields(strings.ReplaceAll(a.text(key), ",", " "))
	if len(given) == 0 {
		a.refuse(key, "is empty; remove it, or use one of: "+strings.Join(names, ", "))
	}
	for _, word := range given {
		if i := slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, word) }); i >= 0 {
			chosen = append(chosen, known[names[i]])
		} else {
			a.refuse(key, fmt.Sprintf("has %.63q, which is not known; use one of: %s", word, strings.Join(names, ", ")))
		}
	}
	return chosen
}

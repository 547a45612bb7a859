package plan

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/content"
	"github.com/graft/graft/internal/hooks"
	"github.com/graft/graft/internal/status"
	"github.com/graft/graft/pkg/bundle"
	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/origin"
)

// sequence is what a Desired knows of its hooks and waves.
type sequence struct {
	// objects have their identity in the target.
	objects []hooks.Object
	// hooks and digests are by the index of the manifest.
	hooks      map[int]*Wanted
	digests    []string
	pruneFirst bool
}

// sortOut returns the manifests that count under the policy hooks, and their sequence if they have one.
func (o *Owner) sortOut(manifests []bundle.Manifest) ([]bundle.Manifest, *sequence, error) {
	if !o.Policies.RunHooks && !o.ranHooks {
		return manifests, nil, bundle.CheckWithoutHooks(manifests)
	}
	if !o.Policies.RunHooks || !hooks.Used(manifests) {
		// Turning the policy off must not let a delete hook loose on what is running.
		manifests = slices.DeleteFunc(slices.Clone(manifests), func(m bundle.Manifest) bool {
			spec, err := hooks.Parse(m.Object)
			return err == nil && spec.IsHook && !isPartOfChange(spec) && !spec.Skipped()
		})
		return manifests, nil, bundle.CheckWithoutHooks(manifests)
	}
	objects, err := hooks.Read(manifests)
	s := &sequence{objects: objects, hooks: map[int]*Wanted{}, pruneFirst: o.Policies.PruneFirst}
	for _, m := range manifests {
		if annotations := m.Object.GetAnnotations(); annotations[graftv1alpha1.HookOnly] != "" {
			content.Remove(m.Object.Object, "metadata", "annotations", graftv1alpha1.HookOnly)
			content.Remove(m.Object.Object, "metadata", "annotations", resourcesv1alpha1.Mode)
		}
		s.digests = append(s.digests, digestOf(m))
	}
	return manifests, s, err
}

func isPartOfChange(spec hooks.Spec) bool {
	return spec.RunsIn(hooks.Install) || spec.RunsIn(hooks.Upgrade)
}

// digestOf leaves out all that graft or the cluster adds. It decides whether hooks run again, so it never changes.
func digestOf(m bundle.Manifest) string {
	encoded, _ := json.Marshal(m.Object.Object) // The Wanted reports a manifest that does not encode.
	sum := sha256.Sum256(append(encoded, m.Salt...))
	return hex.EncodeToString(sum[:])
}

// place gives the object of a manifest its identity, and reports whether it is a hook.
func (s *sequence) place(o *Owner, index int, id inventory.ID, manifest bundle.Manifest) (isHook bool) {
	if s == nil {
		return false
	}
	object := &s.objects[index]
	if object.Namespace = id.Namespace; object.IsHook && !object.LeftOut() {
		s.hooks[index] = o.want(id, manifest)
	}
	return object.IsHook
}

// close drops the objects that are not applied, and returns the first fault of the others: it has to show before any hook runs.
func (s *sequence) close(d *Desired) error {
	if s == nil {
		return nil
	}
	seen := map[string]bool{}
	s.objects = slices.DeleteFunc(s.objects, func(o hooks.Object) bool {
		isTwin := seen[s.digests[o.Index]]
		seen[s.digests[o.Index]] = true
		return isTwin || !o.LeftOut() && s.hooks[o.Index] == nil && (o.IsHook || d.byID[o.ID] == nil)
	})
	for _, object := range s.objects {
		wanted, ordinary := s.hooks[object.Index], d.byID[object.ID]
		switch {
		case !object.IsHook:
			wanted = ordinary
		case wanted == nil:
			continue
		case ordinary != nil && !object.Generated:
			return fmt.Errorf("%s is both a hook and an ordinary object (%s; %s); remove or rename one of them", object.ID, wanted.Source, ordinary.Source)
		}
		if wanted.Err != nil {
			return fmt.Errorf("%s: %s: %w", wanted.Source, object.ID, wanted.Err)
		}
	}
	return nil
}

// lists reports whether an entry is that of a hook which the bundle still has.
func (s *sequence) lists(entry inventory.Entry) bool {
	if s == nil {
		return false
	}
	for _, wanted := range s.hooks {
		isOne := wanted.Name == "" && entry.IsHook() && entry.Wanted() && entry.GroupKind() == wanted.GroupKind() &&
			entry.Namespace == wanted.Namespace && strings.HasPrefix(entry.Name, generatedPrefix(wanted))
		if isOne || entry.ID == wanted.ID {
			return true
		}
	}
	return false
}

// generatedPrefix leaves room for a suffix within the 63 characters of a Job's name.
func generatedPrefix(hook *Wanted) string {
	prefix := hook.object.GetGenerateName()
	return prefix[:min(len(prefix), 55)]
}

// Sequenced reports whether the bundle has hooks or waves to run.
func (d *Desired) Sequenced() bool { return d.sequence != nil }

// Content returns a digest of the manifests of a Sequenced bundle, whatever their order and layout.
func (d *Desired) Content() string {
	var digests []string
	for _, object := range d.sequence.objects {
		if !object.LeftOut() {
			digests = append(digests, d.sequence.digests[object.Index])
		}
	}
	slices.Sort(digests)
	return status.Digest(digests...)
}

// HasDeleteHooks reports whether the bundle has hooks to run when it is deleted.
func (d *Desired) HasDeleteHooks() bool {
	return d.Sequenced() && slices.ContainsFunc(d.sequence.objects, func(o hooks.Object) bool { return o.RunsIn(hooks.Delete) })
}

// IsInPlace reports whether all of a Sequenced bundle has been applied as ordinary objects, so that turning the policy on
// is no change. sameChecksum has to stand in for the hash that an entry of Gardener's lacks.
func (d *Desired) IsInPlace(stored inventory.Inventory, sameChecksum bool) bool {
	listed := map[inventory.ID]bool{}
	for _, object := range d.sequence.objects {
		wanted := d.byID[object.ID]
		if listed[object.ID] = true; object.IsHook && !isPartOfChange(object.Spec) {
			continue
		} else if object.IsHook {
			wanted = d.sequence.hooks[object.Index]
		}
		entry, found := stored[object.ID]
		isGardeners := found && entry.ManifestHash == "" && entry.State == inventory.Settled && !entry.IsHook()
		if !entry.Wanted() || !wanted.Unchanged(entry) && (!isGardeners || !sameChecksum) {
			return false
		}
	}
	for id := range stored {
		if !listed[id] {
			return false
		}
	}
	return len(stored) > 0
}

// Hook is one run of a hook.
type Hook struct {
	// Wanted has the run's name and marks.
	*Wanted
	Spec  hooks.Spec
	Event hooks.Event
	// mark is in its entry, and token on its object. Only the token changes with a retry.
	mark, token string
	// once is set for a Job or Pod that an unfinished install may have run already.
	once bool
}

// Hooks returns those of a step.
func (d *Desired) Hooks(run hooks.Run, step hooks.Step) []Hook {
	all := make([]Hook, len(step.Hooks))
	for i, object := range step.Hooks {
		wanted := *d.sequence.hooks[object.Index]
		hook := Hook{Wanted: &wanted, Spec: object.Spec, Event: step.Event, mark: run.Mark(step.Event)}
		hook.once = object.Owed && hooks.Runs(object.ID) && step.Event.Phase == hooks.Post
		hook.token, wanted.object = fmt.Sprint(hook.mark, ".", run.Attempt), wanted.object.DeepCopy()
		if object.Generated {
			wanted.Name = generatedPrefix(&wanted) + status.Digest(hook.mark, d.sequence.digests[object.Index])[:8]
			wanted.object.SetName(wanted.Name)
			wanted.object.SetGenerateName("")
		}
		content.Set(wanted.object.Object, hook.token, "metadata", "annotations", graftv1alpha1.HookRun)
		if hooks.Runs(wanted.ID) {
			wanted.object.SetFinalizers(append(wanted.object.GetFinalizers(), graftv1alpha1.HookFinalizer))
		}
		all[i] = hook
	}
	return all
}

// StateIn returns how far the hook has come by an inventory, or "" if that has nothing on this run of it.
func (h Hook) StateIn(entries inventory.Inventory) inventory.HookState {
	last := entries[h.ID].Hook
	if last.Run == h.mark || h.once && last.State == inventory.HookSucceeded && strings.HasPrefix(last.Run, string(hooks.Post)) {
		return last.State
	}
	return ""
}

// Made reports whether a live object is this run of the hook. It is what keeps a hook from running twice after a crash.
func (h Hook) Made(live *unstructured.Unstructured) bool {
	return live != nil && live.GetAnnotations()[graftv1alpha1.HookRun] == h.token
}

// Replaces reports whether an object that is left from an earlier run has to be deleted. If not, it is updated.
func (h Hook) Replaces(live *unstructured.Unstructured) (bool, error) {
	switch kept := isKept(h.object) || isKept(live); {
	case h.CreateOnly():
		return false, nil
	case !hooks.Runs(h.ID):
		return h.Spec.Deletes(hooks.BeforeCreation) && !kept && !HoldsData(h.ID) && !OwnsItsClaims(live), nil
	case kept:
		return false, fmt.Errorf("it has to be deleted to run again, but has %s; delete it, or give the hook a generateName", cmp.Or(keepMark(h.object), keepMark(live)))
	default:
		return true, nil
	}
}

// CleanupCause returns why the hook's policy has it deleted, or "".
func (h Hook) CleanupCause(entries inventory.Inventory) graftv1alpha1.JournalCause {
	switch state := h.StateIn(entries); {
	case state == inventory.HookSucceeded && h.Spec.Deletes(hooks.OnSuccess):
		return graftv1alpha1.CauseHookSucceeded
	case state == inventory.HookFailed && h.Spec.Deletes(hooks.OnFailure):
		return graftv1alpha1.CauseHookFailed
	default:
		return ""
	}
}

// started returns the entry that must be stored before the hook is created.
func (h Hook) started(entry inventory.Entry) inventory.Entry {
	return inventory.Entry{
		Ref: h.Ref, Labels: h.labels, Annotations: h.annotations,
		Hook: inventory.Hook{State: inventory.HookStarting, Run: h.mark, Pinned: hooks.Runs(h.ID) || entry.Hook.Pinned},
	}
}

// asHook returns the entry of an object that the bundle has as a hook.
func asHook(entry inventory.Entry) inventory.Entry {
	if !entry.IsHook() {
		entry.Hook.State = inventory.HookIdle
	}
	return inventory.Entry{Ref: entry.Ref, Labels: entry.Labels, Annotations: entry.Annotations, Hook: entry.Hook}
}

// IsAnothers reports whether an object bears the stamp of another ManagedResource.
func (o *Owner) IsAnothers(live *unstructured.Unstructured) bool {
	return origin.StampOf(live) != "" && origin.StampOf(live) != o.stamp
}

// UnpinPatch returns the merge patch that takes graft's finalizer off a hook, or nil if it has none.
func UnpinPatch(live *unstructured.Unstructured) map[string]any {
	if !slices.Contains(live.GetFinalizers(), graftv1alpha1.HookFinalizer) {
		return nil
	}
	return map[string]any{"metadata": map[string]any{"finalizers": withoutPin(live)}}
}

func withoutPin(live *unstructured.Unstructured) []string {
	return slices.DeleteFunc(live.GetFinalizers(), func(finalizer string) bool { return finalizer == graftv1alpha1.HookFinalizer })
}

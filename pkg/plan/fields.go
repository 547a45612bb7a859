package plan

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/content"
	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/origin"
)

// FieldManager is the name under which graft writes.
const FieldManager = "graft"

// untracked holds, after the first apply, the fields of an object that had no managedFields.
const untracked = "before-first-apply"

var (
	peopleManagers = []string{"kubectl*", "k9s"}
	people         = compileManagers(peopleManagers)
	// predecessors applied objects before graft did. A field that stayed theirs could never be removed.
	predecessors = sets.New("gardener-resource-manager", "kubectl-client-side-apply", untracked, "helm")
	// workloadAnnotations come back as soon as they are removed.
	workloadAnnotations = sets.New("deployment.kubernetes.io/revision", "deprecated.daemonset.template.generation", graftv1alpha1.PinnedCluster)
)

// compileManagers reads patterns in which * stands for any text.
func compileManagers(patterns []string) *regexp.Regexp {
	quoted := make([]string, len(patterns))
	for i, pattern := range patterns {
		quoted[i] = strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*")
	}
	return regexp.MustCompile("^(?s:" + strings.Join(quoted, "|") + ")$")
}

func (o *Owner) reverts(manager string) bool { return manager != "" && o.reverted.MatchString(manager) }

func (o *Owner) revertsAll() bool { return slices.Contains(o.settings.RevertManagers, "*") }

// TidyPatch returns the merge patch to send before an apply, or nil if none is
// needed. It makes ours the fields that the apply must be able to remove, and
// removes the labels and annotations that have to go but are not ours.
func (o *Owner) TidyPatch(wanted *Wanted, entry inventory.Entry, live *unstructured.Unstructured) map[string]any {
	metadata := map[string]any{}
	for section, stale := range map[string]map[string]any{
		"labels":      staleKeys(live.GetLabels(), wanted.labels, entry.Labels, isSet(o.spec.ForceOverwriteLabels)),
		"annotations": staleKeys(live.GetAnnotations(), wanted.object.GetAnnotations(), entry.Annotations, isSet(o.spec.ForceOverwriteAnnotations)),
	} {
		maps.DeleteFunc(stale, func(key string, _ any) bool { return wanted.ignores("metadata", section, key) })
		if len(stale) > 0 {
			metadata[section] = stale
		}
	}
	// An object that was ignored until now has our stamp, but has never been applied.
	adopting := entry.ManifestHash == "" || origin.StampOf(live) != o.stamp || !slices.ContainsFunc(live.GetManagedFields(), isOurApply)
	entries, moved := moveFields(wanted, live, func(manager string) bool {
		return manager == FieldManager || manager == untracked || o.reverts(manager) || adopting && predecessors.Has(manager)
	})
	if moved {
		metadata["managedFields"] = entries
	}
	if len(metadata) == 0 {
		return nil
	}
	return map[string]any{"metadata": metadata}
}

// staleKeys returns, as a merge patch, the live keys that are not wanted and
// that either were wanted before with the same value or may not stay.
func staleKeys(live, wanted, previous map[string]string, force bool) map[string]any {
	stale := map[string]any{}
	for key, value := range live {
		if _, isWanted := wanted[key]; isWanted || key == resourcesv1alpha1.Origin || key == resourcesv1alpha1.Description || workloadAnnotations.Has(key) {
			continue
		}
		if before, was := previous[key]; force || was && before == value || key == adoptable || strings.HasPrefix(key, resourcesv1alpha1.ReferencePrefix) {
			stale[key] = nil
		}
	}
	return stale
}

// moveFields returns managedFields with the chosen managers' fields in our apply entry.
func moveFields(wanted *Wanted, live *unstructured.Unstructured, chosen func(manager string) bool) ([]metav1.ManagedFieldsEntry, bool) {
	var entries []metav1.ManagedFieldsEntry
	ours, moved := &fieldpath.Set{}, false
	applied := metav1.ManagedFieldsEntry{Manager: FieldManager, Operation: metav1.ManagedFieldsOperationApply, APIVersion: live.GetAPIVersion(), FieldsType: "FieldsV1"}
	for _, entry := range live.GetManagedFields() {
		switch {
		case entry.Subresource != "" || !chosen(entry.Manager):
			entries = append(entries, entry)
		case isOurApply(entry):
			ours, applied.Time = ours.Union(decodeFields(entry)), entry.Time
		default:
			fields, staying := decodeFields(entry), &fieldpath.Set{}
			fields.Iterate(func(field fieldpath.Path) {
				if entry.Manager != FieldManager && wanted.leavesWith(entry.Manager, field) {
					staying.Insert(field)
				}
			})
			moving := fields.Difference(staying)
			ours, moved = ours.Union(moving), moved || !moving.Empty()
			if !staying.Empty() {
				entries = append(entries, withFields(entry, staying))
			}
		}
	}
	return append(entries, withFields(applied, markTidied(ours, live.GetResourceVersion()))), moved
}

// tidiedPrefix starts the name of an annotation that is held but never set.
const tidiedPrefix = graftv1alpha1.Prefix + "tidied-"

// markTidied adds a field to ours that only the apply takes away again. Without it, an edited field
// that has come back to us would pass for undisturbed if the apply were lost.
func markTidied(ours *fieldpath.Set, resourceVersion string) *fieldpath.Set {
	marked := fieldpath.NewSet(path("metadata", "annotations", tidiedPrefix+resourceVersion))
	ours.Iterate(func(field fieldpath.Path) {
		if name := field[len(field)-1].FieldName; name == nil || !strings.HasPrefix(*name, tidiedPrefix) {
			marked.Insert(field)
		}
	})
	return marked
}

func isOurApply(entry metav1.ManagedFieldsEntry) bool {
	return entry.Manager == FieldManager && entry.Operation == metav1.ManagedFieldsOperationApply
}

// isController reports whether a manager is neither a person nor one who applies manifests.
func isController(manager string) bool {
	return manager != FieldManager && !people.MatchString(manager) && !predecessors.Has(manager)
}

// leavesWith reports whether a field stays with the manager who added it.
func (w *Wanted) leavesWith(manager string, field fieldpath.Path) bool {
	names := make([]string, len(field), max(len(field), 3))
	for i, element := range field {
		if element.FieldName != nil {
			names[i] = *element.FieldName
		}
	}
	last := names[len(names)-1]
	names = names[:cap(names)]
	switch {
	case names[0] == "status" || last == restartedAt:
		return true
	case last == "caBundle" || names[0] == "rules" && isAggregatedRole(w.object):
		return isController(manager) // It would put them back at once.
	case names[0] != "metadata":
		return false
	case names[1] == "labels" || names[1] == "annotations":
		return content.Get(w.object.Object, names[:3]...) == nil && names[2] != resourcesv1alpha1.Origin && names[2] != resourcesv1alpha1.Description
	default:
		return names[1] != "ownerReferences"
	}
}

// VersionPatch returns the merge patch that puts every entry of managedFields
// at the object's version, or nil if they are. The server refuses an apply
// while one names a version that it can no longer convert to.
func VersionPatch(live *unstructured.Unstructured) map[string]any {
	entries, changed := live.GetManagedFields(), false
	for i := range entries {
		changed = changed || entries[i].APIVersion != live.GetAPIVersion()
		entries[i].APIVersion = live.GetAPIVersion()
	}
	if !changed {
		return nil
	}
	return map[string]any{"metadata": map[string]any{"managedFields": entries}}
}

// LastEditor returns the manager besides graft who wrote to an object last, or "".
func LastEditor(live *unstructured.Unstructured) string {
	var last metav1.ManagedFieldsEntry
	for _, entry := range live.GetManagedFields() {
		if entry.Manager != FieldManager && entry.Subresource != "status" && (last.Time == nil || !entry.Time.Before(last.Time)) {
			last = entry
		}
	}
	return last.Manager
}

func ownFields(live *unstructured.Unstructured) *fieldpath.Set {
	return fieldsOf(live, func(manager string) bool { return manager == FieldManager })
}

func fieldsOf(live *unstructured.Unstructured, chosen func(manager string) bool) *fieldpath.Set {
	fields := &fieldpath.Set{}
	for _, entry := range live.GetManagedFields() {
		if chosen(entry.Manager) {
			fields = fields.Union(decodeFields(entry))
		}
	}
	return fields
}

func decodeFields(entry metav1.ManagedFieldsEntry) *fieldpath.Set {
	fields := &fieldpath.Set{}
	if entry.FieldsV1 != nil {
		_ = fields.FromJSON(entry.FieldsV1.GetRawReader()) // The server keeps no entry that it cannot read.
	}
	return fields
}

func withFields(entry metav1.ManagedFieldsEntry, fields *fieldpath.Set) metav1.ManagedFieldsEntry {
	encoded, _ := fields.ToJSON() // It was decoded from JSON.
	entry.FieldsV1 = metav1.NewFieldsV1(string(encoded))
	return entry
}

func path(names ...string) fieldpath.Path {
	field := make(fieldpath.Path, len(names))
	for i := range names {
		field[i].FieldName = &names[i]
	}
	return field
}

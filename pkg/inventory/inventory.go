package inventory

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
)

// State is where an entry stands between joining a bundle and leaving it.
type State string

// The states of an entry. They are stored, so their spelling never changes.
const (
	// Settled is an entry of a change that was carried out in full.
	Settled State = ""
	// Pending is an entry that the change in progress added.
	Pending State = "pending"
	// Leaving is an entry that is to be pruned.
	Leaving State = "leaving"
	// Releasing is an entry that is to be let go without a delete.
	Releasing State = "release"
	// Complete and Failed are Jobs that finished and will expire, and must not run again.
	Complete State = "done"
	Failed   State = "failed"
)

// Entry is what a ManagedResource knows about one object.
type Entry struct {
	Ref
	State State
	// Labels and Annotations are copies of the manifest's, from which Gardener's
	// applier tells the keys that it may remove.
	Labels, Annotations map[string]string
	// ManifestHash identifies the wanted content. An entry by Gardener has none.
	ManifestHash string
	// LiveHash identifies the object as it was once that content had been
	// applied. It is empty until then.
	LiveHash string
	// UnknownFields are the fields that the target did not know, with commas between them.
	UnknownFields string
	// KeptFields are those that have their live value and not the manifest's, with commas between them.
	KeptFields string
	// NeverSent says that graft has not been allowed to read the object, and has not created it.
	NeverSent bool
	// EndUnseen says that a Job counts as Complete only because it has gone.
	EndUnseen bool
	// EarlierRuns are the UIDs that a Job with a time to live had before the pass that is to create it, with a
	// comma between them: that of the live Job, and that of its last Event. Only a crash or a failed read leaves it in place.
	EarlierRuns string
	// Changed says that graft has, or may have, made, edited or scaled up a Deployment, and that it has not been seen since without pods to add.
	Changed bool
	// Promised says that a Set has claimed the dropped object. It is then never deleted, even if that claim ends.
	Promised bool
	// Created says that graft made the object, and did not adopt it. Only a child on trial notes that, for a rollback.
	Created bool
	// VolumeClaims are the PersistentVolumeClaims to delete once this dropped StatefulSet is gone.
	VolumeClaims []types.UID
	// Hook is set for a hook under the policy hooks=run. Its entry has no hashes.
	Hook Hook
}

// The annotations that hold the fields of these names.
const (
	keptFieldsKey   = graftv1alpha1.Prefix + "kept-fields"
	neverSentKey    = graftv1alpha1.Prefix + "never-sent"
	endUnseenKey    = graftv1alpha1.Prefix + "end-unseen"
	earlierRunsKey  = graftv1alpha1.Prefix + "earlier-runs"
	changedKey      = graftv1alpha1.Prefix + "changed"
	promisedKey     = graftv1alpha1.Prefix + "promised"
	createdKey      = graftv1alpha1.Prefix + "created"
	volumeClaimsKey = graftv1alpha1.Prefix + "volume-claims"
	hookKey         = graftv1alpha1.Prefix + "hook"
)

// ownKeys are the annotations of an entry that are no copies of the manifest's.
var ownKeys = []string{
	graftv1alpha1.State, graftv1alpha1.Applied, graftv1alpha1.DroppedFields,
	keptFieldsKey, neverSentKey, endUnseenKey, earlierRunsKey, changedKey, promisedKey, createdKey, volumeClaimsKey, hookKey,
}

// Remarks returns what an operator should know of an object although it counts as applied.
func (e Entry) Remarks() (lines []string) {
	if e.UnknownFields != "" {
		lines = append(lines, e.RemarkOnUnknownFields())
	}
	if e.KeptFields != "" {
		lines = append(lines, fmt.Sprintf("%s keeps its live value, and not the manifest's, in %s; change it in the cluster, or have the object created anew",
			e.ID, strings.ReplaceAll(e.KeptFields, ",", ", ")))
	}
	if e.EndUnseen {
		lines = append(lines, fmt.Sprintf("%s expired or was deleted while graft was not watching, so how it ended is not known; change its manifest to run it again", e.ID))
	}
	return lines
}

// RemarkOnUnknownFields is the line of Remarks that names UnknownFields.
func (e Entry) RemarkOnUnknownFields() string {
	return fmt.Sprintf("%s was applied without fields that the target does not know: %s", e.ID, strings.ReplaceAll(e.UnknownFields, ",", ", "))
}

// Wanted reports whether the entry claims its object.
func (e Entry) Wanted() bool { return e.State != Leaving && e.State != Releasing }

// Finished reports whether the entry is a Job that has had its run.
func (e Entry) Finished() bool { return e.State == Complete || e.State == Failed }

// Inventory is the entries of one ManagedResource.
type Inventory map[ID]Entry

// Read returns the inventory that status.resources holds.
func Read(references []resourcesv1alpha1.ObjectReference) Inventory {
	inventory := make(Inventory, len(references))
	for _, reference := range references {
		entry := readEntry(reference)
		inventory[entry.ID] = entry
	}
	return inventory
}

// Sorted returns the entries in the order in which they are stored.
func (inv Inventory) Sorted() []Entry {
	// Building each key once matters at thousands of entries.
	type keyed struct {
		key string
		id  ID
	}
	order := make([]keyed, 0, len(inv))
	for id := range inv {
		order = append(order, keyed{id.sortKey() + "\x00" + id.Namespace, id})
	}
	slices.SortFunc(order, func(a, b keyed) int { return strings.Compare(a.key, b.key) })
	entries := make([]Entry, len(order))
	for i, item := range order {
		entries[i] = inv[item.id]
	}
	return entries
}

func readEntry(reference resourcesv1alpha1.ObjectReference) Entry {
	kind := schema.FromAPIVersionAndKind(reference.APIVersion, reference.Kind)
	entry := Entry{
		Ref:           Ref{ID{kind.Group, kind.Kind, reference.Namespace, reference.Name}, kind.Version},
		State:         State(reference.Annotations[graftv1alpha1.State]),
		Labels:        reference.Labels,
		UnknownFields: reference.Annotations[graftv1alpha1.DroppedFields],
		KeptFields:    reference.Annotations[keptFieldsKey],
		NeverSent:     reference.Annotations[neverSentKey] != "",
		Promised:      reference.Annotations[promisedKey] != "",
		Created:       reference.Annotations[createdKey] != "",
		EndUnseen:     reference.Annotations[endUnseenKey] != "",
		EarlierRuns:   reference.Annotations[earlierRunsKey],
		Changed:       reference.Annotations[changedKey] != "",
		Hook:          parseHook(reference.Annotations[hookKey]),
	}
	entry.ManifestHash, entry.LiveHash, _ = strings.Cut(reference.Annotations[graftv1alpha1.Applied], ".")
	for uid := range strings.FieldsSeq(reference.Annotations[volumeClaimsKey]) {
		entry.VolumeClaims = append(entry.VolumeClaims, types.UID(uid))
	}
	for key, value := range reference.Annotations {
		if !slices.Contains(ownKeys, key) {
			entry.Annotations = put(entry.Annotations, key, value)
		}
	}
	return entry
}

func (e Entry) reference(level detail) resourcesv1alpha1.ObjectReference {
	apiVersion, kind := e.GroupVersionKind().ToAPIVersionAndKind()
	reference := resourcesv1alpha1.ObjectReference{
		ObjectReference: corev1.ObjectReference{APIVersion: apiVersion, Kind: kind, Namespace: e.Namespace, Name: e.Name},
	}
	if level >= withCopies {
		reference.Labels, reference.Annotations = e.Labels, maps.Clone(e.Annotations)
		maps.DeleteFunc(reference.Annotations, func(key, _ string) bool { return slices.Contains(ownKeys, key) })
	}
	if level < withHashes {
		e.LiveHash = e.LiveHash[:min(len(e.LiveHash), shortLiveHash)]
	}
	// A finished Job's hash is what keeps it from running again, so it is never dropped.
	if e.ManifestHash != "" && (level >= withShortHashes || e.Finished()) {
		reference.Annotations = put(reference.Annotations, graftv1alpha1.Applied, e.ManifestHash+"."+e.LiveHash)
	}
	if e.UnknownFields != "" && level >= withShortHashes {
		reference.Annotations = put(reference.Annotations, graftv1alpha1.DroppedFields, e.UnknownFields)
	}
	if e.KeptFields != "" && level >= withShortHashes {
		reference.Annotations = put(reference.Annotations, keptFieldsKey, e.KeptFields)
	}
	if e.NeverSent && level >= withShortHashes {
		reference.Annotations = put(reference.Annotations, neverSentKey, "true")
	}
	if e.EarlierRuns != "" && level >= withShortHashes {
		reference.Annotations = put(reference.Annotations, earlierRunsKey, e.EarlierRuns)
	}
	if e.Changed && level >= withShortHashes {
		reference.Annotations = put(reference.Annotations, changedKey, "true")
	}
	if e.EndUnseen {
		reference.Annotations = put(reference.Annotations, endUnseenKey, "true")
	}
	if e.Created {
		reference.Annotations = put(reference.Annotations, createdKey, "true")
	}
	if e.Promised {
		reference.Annotations = put(reference.Annotations, promisedKey, "true")
	}
	if len(e.VolumeClaims) > 0 {
		reference.Annotations = put(reference.Annotations, volumeClaimsKey, strings.Trim(fmt.Sprint(e.VolumeClaims), "[]"))
	}
	if e.IsHook() {
		reference.Annotations = put(reference.Annotations, hookKey, e.Hook.stored())
	}
	if e.State != Settled {
		reference.Annotations = put(reference.Annotations, graftv1alpha1.State, string(e.State))
	}
	return reference
}

func put(m map[string]string, key, value string) map[string]string {
	if m == nil {
		m = map[string]string{}
	}
	m[key] = value
	return m
}

// Equivalent reports whether two stored inventories differ at most in the
// values of their live hashes, which alone are no reason for a write.
func Equivalent(a, b []resourcesv1alpha1.ObjectReference) bool {
	return slices.EqualFunc(a, b, func(x, y resourcesv1alpha1.ObjectReference) bool {
		if x.ObjectReference != y.ObjectReference || !maps.Equal(x.Labels, y.Labels) || len(x.Annotations) != len(y.Annotations) {
			return false
		}
		for key, value := range x.Annotations {
			other, found := y.Annotations[key]
			if !found || value != other && (key != graftv1alpha1.Applied || !sameManifest(value, other)) {
				return false
			}
		}
		return true
	})
}

func sameManifest(a, b string) bool {
	manifestA, liveA, _ := strings.Cut(a, ".")
	manifestB, liveB, _ := strings.Cut(b, ".")
	const withoutValues = 11 // The length of an earlier release's live hash, which is replaced once.
	return manifestA == manifestB && (liveA == "") == (liveB == "") && (len(liveA) > withoutValues) == (len(liveB) > withoutValues)
}

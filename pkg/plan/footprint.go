package plan

import (
	"encoding/binary"
	"encoding/json"
	"hash/fnv"
	"strings"
	"unique"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/content"
	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/origin"
)

// Footprint is the little of an object's metadata in which drift shows.
//
// Changing or removing a field of ours shrinks our entry in managedFields, an
// addition shows as another manager's entry, and reordering a list moves the
// generation. A write of the status touches none of these.
type Footprint struct {
	UID      types.UID
	Stamp    string
	Deleting bool

	generation int64
	managers   []managerMark
	// Hashes of the keys of labels, of annotations and of collector references.
	labels, annotations, references uint64
}

type managerMark struct {
	name   string
	fields uint64
}

// FootprintOf cuts an object down to its footprint.
func FootprintOf(object metav1.Object) Footprint {
	annotations := object.GetAnnotations()
	footprint := Footprint{
		UID:        object.GetUID(),
		Stamp:      annotations[resourcesv1alpha1.Origin],
		Deleting:   object.GetDeletionTimestamp() != nil,
		generation: object.GetGeneration(),
		managers:   managerMarks(object),
	}
	for key := range object.GetLabels() {
		footprint.labels += hash64(key)
	}
	for key := range annotations {
		if !workloadAnnotations.Has(key) {
			footprint.annotations += hash64(key)
		}
		if strings.HasPrefix(key, resourcesv1alpha1.ReferencePrefix) {
			footprint.references += hash64(key)
		}
	}
	return footprint
}

// Equal reports whether nothing that could be drift lies between two footprints.
func (f Footprint) Equal(other Footprint) bool {
	all := func(string) bool { return true }
	return f.UID == other.UID && f.Stamp == other.Stamp && f.Deleting == other.Deleting && f.generation == other.generation &&
		f.labels == other.labels && f.annotations == other.annotations && f.sumFields(all) == other.sumFields(all)
}

// sumFields adds the hashes up, because the server reorders managedFields.
func (f Footprint) sumFields(counts func(manager string) bool) (sum uint64) {
	for _, manager := range f.managers {
		if counts(manager.name) {
			sum += manager.fields
		}
	}
	return sum
}

// Undisturbed reports whether an object is as it was when its entry was last applied.
func (o *Owner) Undisturbed(entry inventory.Entry, live Footprint) bool {
	return !live.Deleting && entry.LiveHash == o.liveHash(live, isCreateOnly(entry.Annotations))
}

// Current reports whether an object is ours and needs no write.
func (o *Owner) Current(wanted *Wanted, entry inventory.Entry, live Footprint) bool {
	entry.Annotations = wanted.annotations // The stored copy may have been dropped for room.
	return wanted.Unchanged(entry) && live.Stamp == o.stamp && o.Undisturbed(entry, live)
}

// Intact reports whether an object that has only a new UID or generation, as
// after a repair that was not stored, is still as wanted. No field of ours has
// changed hands, so what is left to rule out is a reordered list or a doctored copy.
func (o *Owner) Intact(wanted *Wanted, entry inventory.Entry, live *unstructured.Unstructured) bool {
	return wanted.Unchanged(entry) && !wanted.CreateOnly() && origin.StampOf(live) == o.stamp &&
		strings.HasPrefix(entry.LiveHash, o.fieldsHash(FootprintOf(live), false)) && content.Contains(live.Object, wanted.object.Object)
}

// A live hash is that of the fields, and then that of the UID and generation.
const fieldsHashSize, instanceHashSize = 6, 5

func (o *Owner) liveHash(live Footprint, createOnly bool) string {
	instance := []byte(live.UID)
	if !createOnly {
		instance = binary.AppendVarint(instance, live.generation)
	}
	return o.fieldsHash(live, createOnly) + shortHash(instance)[:instanceHashSize]
}

// fieldsHash covers the footprint as far as this owner would act on it, and the
// choices outside the manifest that change what is sent.
func (o *Owner) fieldsHash(live Footprint, createOnly bool) string {
	data := []byte(live.Stamp)
	if createOnly {
		return shortHash(data)[:fieldsHashSize]
	}
	add := func(counts bool, value uint64) {
		if counts {
			data = binary.BigEndian.AppendUint64(data, value)
		}
		data = append(data, 0)
	}
	add(true, live.sumFields(func(manager string) bool { return manager == FieldManager || o.reverts(manager) }))
	add(true, live.references)
	add(isSet(o.spec.ForceOverwriteLabels), live.labels)
	add(isSet(o.spec.ForceOverwriteAnnotations), live.annotations)
	add(o.setsOwnerReferences(), hash64(string(o.uid)))
	return shortHash(data)[:fieldsHashSize]
}

// managerMarks hashes each set of fields as a tree and not as text, because
// its keys come in one order from the server and in another from a map.
func managerMarks(object metav1.Object) (marks []managerMark) {
	add := func(manager, operation, subresource string, fields map[string]any) {
		if subresource == "" {
			marks = append(marks, managerMark{unique.Make(manager).Value(), hashTree(hash64(manager+operation), fields)})
		}
	}
	if whole, ok := object.(*unstructured.Unstructured); ok {
		for _, entry := range content.List(whole.Object, "metadata", "managedFields") {
			fields, _ := content.Get(entry, "fieldsV1").(map[string]any)
			add(content.String(entry, "manager"), content.String(entry, "operation"), content.String(entry, "subresource"), fields)
		}
		return marks
	}
	for _, entry := range object.GetManagedFields() {
		var fields map[string]any
		if entry.FieldsV1 != nil && entry.Subresource == "" {
			_ = json.Unmarshal(entry.FieldsV1.GetRawBytes(), &fields) // The server wrote it.
		}
		add(entry.Manager, string(entry.Operation), entry.Subresource, fields)
	}
	return marks
}

func hashTree(path uint64, fields map[string]any) uint64 {
	sum := path
	for key, child := range fields {
		children, _ := child.(map[string]any)
		sum += hashTree(mix(path^hash64(key)), children)
	}
	return sum
}

// mix is the finaliser of SplitMix64.
func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

func hash64(text string) uint64 {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(text)) // A hash never fails.
	return mix(hash.Sum64())
}

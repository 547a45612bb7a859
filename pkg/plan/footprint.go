package plan

import (
	"encoding/binary"
	"hash/fnv"
	"strings"
	"unique"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/content"
	"github.com/graft/graft/pkg/inventory"
)

// Footprint is the little of an object's metadata in which drift shows.
//
// Changing or removing a field of ours shrinks our entry in managedFields, an
// addition shows as another manager's entry, and reordering a list moves the
// generation. A write of the status touches none of these. Other values under our
// own name, or from a restore, show in the generation, or else in the resourceVersion.
type Footprint struct {
	UID      types.UID
	Stamp    string
	Deleting bool
	// WrittenAt is when graft last changed the object, in Unix seconds by the server's clock. It is 0 if graft never did.
	WrittenAt int64

	generation int64
	managers   []managerMark
	// Hashes of the keys of labels, of annotations and of collector references.
	labels, annotations, references uint64
	// Hashes of our values in labels and annotations, and in the rest. The latter is 0 without the body.
	metadataValues, bodyValues uint64
	// version is a hash of the resourceVersion, where no generation counts the changes.
	version uint64
	// writtenAsUs says that no other manager wrote later than ours, to the second.
	writtenAsUs bool
	isPlain     bool
}

type managerMark struct {
	name   string
	fields uint64
}

// FootprintOf cuts an object down to its footprint.
func FootprintOf(object metav1.Object) Footprint {
	labels, annotations, entries := object.GetLabels(), object.GetAnnotations(), fieldEntries(object)
	footprint := Footprint{
		UID:         object.GetUID(),
		Stamp:       annotations[resourcesv1alpha1.Origin],
		Deleting:    object.GetDeletionTimestamp() != nil,
		WrittenAt:   ourLastWrite(entries),
		generation:  object.GetGeneration(),
		writtenAsUs: lastWriterIsUs(entries),
		isPlain:     isPlain(object, entries),
	}
	for _, entry := range entries {
		if entry.subresource == "" {
			// Hashed as a tree and not as text: its keys come in one order from the server and in another from a map.
			footprint.managers = append(footprint.managers, managerMark{unique.Make(entry.manager).Value(), hashTree(hash64(entry.manager+entry.operation), entry.fields)})
		}
	}
	footprint.metadataValues, footprint.bodyValues = hashOurValues(entries, object)
	if whole, ok := object.(*unstructured.Unstructured); footprint.generation == 0 || ok && whole.GroupVersionKind().GroupKind() == priorityClassKind {
		footprint.version = hash64(object.GetResourceVersion())
	}
	for key := range labels {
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

// Equal reports whether nothing that calls for a look at once lies between an earlier
// footprint and f. Where another manager's write explains a new resourceVersion, the next sync will do.
func (f Footprint) Equal(other Footprint) bool {
	all := func(string) bool { return true }
	sameValues := f.version == other.version || !f.writtenAsUs
	if f.bodyValues != 0 && other.bodyValues != 0 {
		sameValues = f.bodyValues == other.bodyValues
	}
	return f.UID == other.UID && f.Stamp == other.Stamp && f.Deleting == other.Deleting && f.generation == other.generation &&
		f.labels == other.labels && f.annotations == other.annotations && f.sumFields(all) == other.sumFields(all) &&
		f.metadataValues == other.metadataValues && sameValues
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
	stored, now := splitHash(entry.LiveHash), splitHash(o.liveHash(live, isCreateOnly(entry.Annotations)))
	return !live.Deleting && stored.fields == now.fields &&
		(stored.instance == now.instance || live.bodyValues != 0 && stored.values != "" && stored.values == now.values)
}

// Current reports whether an object is ours and needs no write.
func (o *Owner) Current(wanted *Wanted, entry inventory.Entry, live Footprint) bool {
	entry.Annotations = wanted.annotations // The stored copy may have been dropped for room.
	return wanted.Unchanged(entry) && live.Stamp == o.stamp && o.Undisturbed(entry, live)
}

// Intact reports whether an object that has only a new UID, generation or resourceVersion,
// as after a repair that was not stored, is still as wanted. No field of ours has
// changed hands, so what is left to rule out is other values or a reordered list.
func (o *Owner) Intact(wanted *Wanted, entry inventory.Entry, live *unstructured.Unstructured) bool {
	footprint, stored := FootprintOf(live), splitHash(entry.LiveHash)
	if !o.holdsSameFields(wanted, entry, footprint) {
		return false
	}
	if stored.values != "" && footprint.bodyValues != 0 {
		return stored.values == valuesHash(footprint)
	}
	metadata, body := hashOurValues(fieldEntries(live), o.Render(wanted, Surroundings{Live: live}))
	// A hash without values still vouches for what the generation covers, however the server has normalised that.
	bodyIsAsLeft := footprint.version == 0 && stored.instance == shortHash(binary.AppendVarint([]byte(live.GetUID()), footprint.generation))[:instanceHashSize]
	return metadata == footprint.metadataValues && (bodyIsAsLeft || body == footprint.bodyValues && content.Contains(live.Object, wanted.object.Object))
}

// Unverified reports whether an object that is not Intact may differ from its manifest
// only by the server's own doing, so that a dry run has to tell.
func (o *Owner) Unverified(wanted *Wanted, entry inventory.Entry, live *unstructured.Unstructured) bool {
	return o.holdsSameFields(wanted, entry, FootprintOf(live)) &&
		(splitHash(entry.LiveHash).values == "" || content.Contains(live.Object, wanted.object.Object))
}

func (o *Owner) holdsSameFields(wanted *Wanted, entry inventory.Entry, live Footprint) bool {
	return wanted.Unchanged(entry) && !wanted.CreateOnly() && live.Stamp == o.stamp && splitHash(entry.LiveHash).fields == o.fieldsHash(live, false)
}

// hashParts are those of a live hash: of who holds which fields, of all else that the metadata
// shows, and of our values. Earlier releases stored only the UID and generation in the second, and no third.
type hashParts struct{ fields, instance, values string }

const fieldsHashSize, instanceHashSize, valuesHashSize = 6, 5, 5

func splitHash(hash string) hashParts {
	const valuesStart = fieldsHashSize + instanceHashSize
	if len(hash) < valuesStart {
		return hashParts{}
	}
	return hashParts{hash[:fieldsHashSize], hash[fieldsHashSize:valuesStart], hash[valuesStart:]}
}

func (o *Owner) liveHash(live Footprint, createOnly bool) string {
	instance := []byte(live.UID)
	if createOnly {
		return o.fieldsHash(live, true) + shortHash(instance)[:instanceHashSize]
	}
	instance = binary.BigEndian.AppendUint64(binary.AppendVarint(instance, live.generation), mix(live.version)+live.metadataValues)
	return o.fieldsHash(live, false) + shortHash(instance)[:instanceHashSize] + valuesHash(live)
}

// nextLiveHash keeps the values of the stored hash if only the metadata is at hand, and that is as it was.
func (o *Owner) nextLiveHash(stored string, live Footprint, createOnly bool) string {
	hash := o.liveHash(live, createOnly)
	if live.bodyValues == 0 && len(stored) == len(hash) && strings.HasPrefix(stored, hash[:fieldsHashSize+instanceHashSize]) {
		return stored
	}
	return hash
}

func valuesHash(live Footprint) string {
	return shortHash(binary.BigEndian.AppendUint64(nil, mix(live.bodyValues)+live.metadataValues))[:valuesHashSize]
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

package plan

import (
	"encoding/binary"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/pkg/inventory"
)

var _ = Describe("values under our own name", func() {
	const (
		manifest = `{apiVersion: v1, kind: Thing, metadata: {labels: {tier: gold}}, spec: {cpu: 500m, selector: {a: b}, ports: [{port: 1}, {port: 2}]}}`
		stored   = `{apiVersion: v1, kind: Thing, metadata: {uid: "1", resourceVersion: "7", generation: 0, labels: {tier: gold},
  annotations: {resources.gardener.cloud/origin: shop/web}, managedFields: [{manager: graft, operation: Apply, apiVersion: v1, fieldsV1: {
    "f:metadata": {"f:labels": {"f:tier": {}}},
    "f:spec": {"f:cpu": {}, "f:selector": {}, "f:ports": {
      'k:{"port":1,"protocol":"TCP"}': {".": {}, "f:port": {}}, 'k:{"port":2,"protocol":"TCP"}': {".": {}, "f:port": {}}}}}}]},
  spec: {cpu: 500m, selector: {a: b}, other: u, ports: [{port: 1, protocol: TCP}, {port: 2, protocol: TCP}]}, status: {used: 1}}`
	)
	parse := func(text string, replacements ...string) *unstructured.Unstructured {
		object := &unstructured.Unstructured{}
		Expect(utilyaml.Unmarshal([]byte(strings.NewReplacer(replacements...).Replace(text)), &object.Object)).To(Succeed())
		return object
	}
	metadataOf := func(object *unstructured.Unstructured) Footprint {
		return FootprintOf(meta.AsPartialObjectMetadata(object))
	}
	var (
		owner  *Owner
		wanted *Wanted
	)
	BeforeEach(func() {
		owner, _ = NewOwner(&resourcesv1alpha1.ManagedResource{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web"}}, DefaultSettings(), false)
		wanted = &Wanted{hash: "same", object: parse(manifest)}
	})
	releasedEntry := func(live *unstructured.Unstructured) inventory.Entry {
		instance := shortHash(binary.AppendVarint([]byte(live.GetUID()), live.GetGeneration()))[:instanceHashSize]
		return inventory.Entry{ManifestHash: "same", LiveHash: owner.fieldsHash(FootprintOf(live), false) + instance}
	}

	DescribeTable("are drift",
		func(old, changed string, drift bool) {
			before, after := parse(stored), parse(stored, `"7"`, `"8"`, old, changed)
			entry := owner.Applied(wanted, inventory.Entry{}, FootprintOf(before))
			Expect(owner.Undisturbed(entry, metadataOf(before))).To(BeTrue())
			Expect(owner.Applied(wanted, entry, metadataOf(before))).To(Equal(entry), "metadata alone must not replace the hash of the values")

			Expect(owner.Undisturbed(entry, metadataOf(after))).To(BeFalse(), "metadata cannot tell, so it takes a read")
			Expect(metadataOf(after).Equal(metadataOf(before))).To(BeFalse())
			Expect(owner.Undisturbed(entry, FootprintOf(after))).To(Equal(!drift))
			Expect(FootprintOf(after).Equal(FootprintOf(before))).To(Equal(!drift))
			Expect(owner.Intact(wanted, entry, after)).To(Equal(!drift))
			if drift {
				Expect(owner.Intact(wanted, releasedEntry(before), after)).To(BeFalse())
			}
		},
		Entry("in a field", "cpu: 500m", "cpu: 1", true),
		Entry("in a label", "tier: gold", "tier: iron", true),
		Entry("in a map that is one field", "{a: b}", "{a: b, c: d}", true),
		Entry("in the order of a list", "{port: 1, protocol: TCP}, {port: 2, protocol: TCP}", "{port: 2, protocol: TCP}, {port: 1, protocol: TCP}", true),
		Entry("not in another's field", "other: u", "other: v", false),
		Entry("not in another's item", "ports: [", "ports: [{port: 3, protocol: TCP}, ", false),
		Entry("not in the status", "used: 1", "used: 2", false),
	)

	It("show in the metadata of a kind with a generation, whose status costs no read", func() {
		counted := strings.Replace(stored, "generation: 0", "generation: 1", 1)
		entry := owner.Applied(wanted, inventory.Entry{}, FootprintOf(parse(counted)))
		Expect(owner.Undisturbed(entry, metadataOf(parse(counted, `"7"`, `"8"`)))).To(BeTrue())
		Expect(owner.Undisturbed(entry, metadataOf(parse(counted, "tier: gold", "tier: iron")))).To(BeFalse())
	})

	DescribeTable("that an earlier release applied",
		func(generation, cpu string, intact bool) {
			live := parse(stored, "generation: 0", "generation: "+generation)
			wanted.object = parse(manifest, "500m", cpu)
			entry := releasedEntry(live)
			Expect(owner.Undisturbed(entry, FootprintOf(live))).To(BeFalse())
			Expect(owner.Intact(wanted, entry, live)).To(Equal(intact))
			Expect(owner.Unverified(wanted, entry, live)).To(BeTrue())
		},
		Entry("are intact if they are the manifest's", "0", "500m", true),
		Entry("are intact in any spelling at the same generation", "1", "0.5", true),
		Entry("take a dry run otherwise", "0", "0.5", false),
	)
})

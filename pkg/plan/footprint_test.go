package plan

import (
	"encoding/json"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/pkg/inventory"
)

var _ = Describe("a footprint", func() {
	type meta = metav1.ObjectMeta
	const ours = `{"f:data":{"f:a":{},"f:b":{}},"f:spec":{"f:ports":{"k:{\"port\":80,\"name\":\"a\\\\\"}":{".":{},"f:port":{}}}}}`

	managed := func(manager, subresource, fields string) metav1.ManagedFieldsEntry {
		return metav1.ManagedFieldsEntry{Manager: manager, Operation: "Apply", Subresource: subresource, FieldsV1: metav1.NewFieldsV1(fields)}
	}
	applied := func() *meta {
		return &meta{
			UID: "1", ResourceVersion: "7", Generation: 1,
			Labels:        map[string]string{resourcesv1alpha1.ManagedBy: "gardener"},
			Annotations:   map[string]string{resourcesv1alpha1.Origin: "shop/web"},
			ManagedFields: []metav1.ManagedFieldsEntry{managed(FieldManager, "", ours), managed("injector", "", `{"f:ca":{}}`)},
		}
	}
	weOwn := func(fields string) func(*meta) {
		return func(m *meta) { m.ManagedFields[0] = managed(FieldManager, "", fields) }
	}
	addedBy := func(manager, subresource string) func(*meta) {
		return func(m *meta) {
			m.ManagedFields = append(m.ManagedFields, managed(manager, subresource, `{"f:extra":{}}`))
		}
	}
	annotated := func(key string) func(*meta) { return func(m *meta) { m.Annotations[key] = "x" } }
	labelled := func(m *meta) { m.Labels["team"] = "a" }

	// disturbs also checks that whatever is drift wakes the ManagedResource.
	disturbs := func(spec resourcesv1alpha1.ManagedResourceSpec, settings Settings, createOnly bool, change func(*meta)) bool {
		GinkgoHelper()
		owner, err := NewOwner(&resourcesv1alpha1.ManagedResource{ObjectMeta: meta{Namespace: "shop", Name: "web"}, Spec: spec}, settings, false)
		Expect(err).NotTo(HaveOccurred())
		changed := applied()
		change(changed)
		before, after := FootprintOf(applied()), FootprintOf(changed)
		entry := inventory.Entry{LiveHash: owner.liveHash(before, createOnly)}
		if createOnly {
			entry.Annotations = map[string]string{resourcesv1alpha1.Ignore: "true"}
		}
		disturbed := !owner.Undisturbed(entry, after)
		Expect(disturbed && before.Equal(after)).To(BeFalse(), "drift that the watch would take for no news")
		return disturbed
	}

	DescribeTable("shows drift",
		func(change func(*meta), want bool) {
			Expect(disturbs(resourcesv1alpha1.ManagedResourceSpec{}, DefaultSettings(), false, change)).To(Equal(want))
		},
		Entry("when a field of ours is taken or removed", weOwn(`{"f:data":{"f:a":{}}}`), true),
		Entry("when our entry is gone", func(m *meta) { m.ManagedFields = m.ManagedFields[1:] }, true),
		Entry("when the generation moves", func(m *meta) { m.Generation++ }, true),
		Entry("when the object was replaced", func(m *meta) { m.UID = "2" }, true),
		Entry("when the stamp changes", annotated(resourcesv1alpha1.Origin), true),
		Entry("when it is being deleted", func(m *meta) { m.DeletionTimestamp = new(metav1.Now()) }, true),
		Entry("when kubectl adds a field", addedBy("kubectl-edit", ""), true),
		Entry("when k9s adds a field", addedBy("k9s", ""), true),
		Entry("when a collector reference is added", annotated(resourcesv1alpha1.ReferencePrefix+"secret-1"), true),
		Entry("not when a controller adds a field", addedBy("cert-manager", ""), false),
		Entry("not when kubectl writes the status", addedBy("kubectl-patch", "status"), false),
		Entry("not when a label is added", labelled, false),
		Entry("not when an annotation is added", annotated("note"), false),
		Entry("not when the server reorders the entries", func(m *meta) { slices.Reverse(m.ManagedFields) }, false),
		Entry("not when only the version and times move", func(m *meta) { m.ResourceVersion, m.ManagedFields[0].Time = "8", new(metav1.Now()) }, false),
	)

	It("counts the additions of the managers that are reverted, and no others", func() {
		settings := DefaultSettings()
		settings.RevertManagers = []string{"argo*"}
		Expect(disturbs(resourcesv1alpha1.ManagedResourceSpec{}, settings, false, addedBy("argocd", ""))).To(BeTrue())
		Expect(disturbs(resourcesv1alpha1.ManagedResourceSpec{}, settings, false, addedBy("kubectl-edit", ""))).To(BeFalse())
	})

	It("counts added labels and annotations where they are overwritten", func() {
		force := resourcesv1alpha1.ManagedResourceSpec{ForceOverwriteLabels: new(true), ForceOverwriteAnnotations: new(true)}
		Expect(disturbs(force, DefaultSettings(), false, labelled)).To(BeTrue())
		Expect(disturbs(force, DefaultSettings(), false, annotated("note"))).To(BeTrue())
		Expect(disturbs(force, DefaultSettings(), false, annotated("deployment.kubernetes.io/revision"))).To(BeFalse())
	})

	It("counts only identity and stamp for an object that is created and then left alone", func() {
		none := resourcesv1alpha1.ManagedResourceSpec{}
		Expect(disturbs(none, DefaultSettings(), true, weOwn(`{}`))).To(BeFalse())
		Expect(disturbs(none, DefaultSettings(), true, annotated(resourcesv1alpha1.Origin))).To(BeTrue())
	})

	DescribeTable("whose UID and generation have moved is intact",
		func(change func(*meta), list []any, want bool) {
			owner, err := NewOwner(&resourcesv1alpha1.ManagedResource{ObjectMeta: meta{Namespace: "shop", Name: "web"}}, DefaultSettings(), false)
			Expect(err).NotTo(HaveOccurred())
			wanted := &Wanted{hash: "same", object: &unstructured.Unstructured{Object: map[string]any{"list": []any{"a", "b"}}}}
			entry := owner.Applied(wanted, inventory.Entry{}, FootprintOf(applied()))
			now := applied()
			now.UID, now.Generation = "2", 3
			change(now)
			encoded, err := json.Marshal(map[string]any{"kind": "Widget", "metadata": now, "list": list})
			Expect(err).NotTo(HaveOccurred())
			live := &unstructured.Unstructured{}
			Expect(live.UnmarshalJSON(encoded)).To(Succeed())
			Expect(owner.Intact(wanted, entry, live)).To(Equal(want))
		},
		Entry("if it has the manifest's content", func(*meta) {}, []any{"a", "b"}, true),
		Entry("not if a list was reordered", func(*meta) {}, []any{"b", "a"}, false),
		Entry("not if a person has added a field", addedBy("kubectl-edit", ""), []any{"a", "b"}, false),
		Entry("not if we have lost a field", weOwn(`{}`), []any{"a", "b"}, false),
	)

	It("is no news after a write of the status", func() {
		changed := applied()
		addedBy("kubelet", "status")(changed)
		Expect(FootprintOf(changed).Equal(FootprintOf(applied()))).To(BeTrue())
	})

	DescribeTable("tells two sets of fields apart",
		func(a, b string, same bool) {
			first, second := applied(), applied()
			weOwn(a)(first)
			weOwn(b)(second)
			Expect(FootprintOf(first).Equal(FootprintOf(second))).To(Equal(same))
		},
		Entry("by the parent of a key", `{"f:a":{"f:x":{}},"f:b":{}}`, `{"f:a":{},"f:b":{"f:x":{}}}`, false),
		Entry("by the order of a path", `{"f:a":{"f:b":{}}}`, `{"f:b":{"f:a":{}}}`, false),
		Entry("by a key that repeats along a path", `{"f:a":{"f:a":{}}}`, `{}`, false),
		Entry("but not by the order of keys", `{"f:a":{},"f:b":{}}`, `{"f:b":{},"f:a":{}}`, true),
		Entry("but not by how a key is escaped", `{"f:a<b":{}}`, `{"f:a\u003cb":{}}`, true),
	)

	It("is the same from a whole object as from its metadata", func() {
		encoded, err := json.Marshal(map[string]any{"apiVersion": "v1", "kind": "ConfigMap", "metadata": applied()})
		Expect(err).NotTo(HaveOccurred())
		whole := &unstructured.Unstructured{}
		Expect(whole.UnmarshalJSON(encoded)).To(Succeed())
		Expect(FootprintOf(whole)).To(Equal(FootprintOf(applied())))
	})
})

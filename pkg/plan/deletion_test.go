package plan

import (
	"fmt"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/pkg/inventory"
)

var _ = Describe("the cascade guard", func() {
	var (
		namespace  = inventory.ID{Kind: "Namespace", Name: "shop"}
		definition = inventory.ID{Group: crdKind.Group, Kind: crdKind.Kind, Name: "widgets.example.com"}
	)
	const (
		child   = `ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: web, uid: u}]`
		stamped = `annotations: {resources.gardener.cloud/origin: shop/db}`
	)
	madeBy := func(manager string) string { return `managedFields: [{manager: ` + manager + `}]` }

	DescribeTable("looks into",
		func(id inventory.ID, onResource, onObject string, want bool) {
			live := fromYAML(flagsYAML, "graft.dev/cascade", onObject)
			Expect(webOwner(underPolicy("cascade", onResource)).Guards(id, live)).To(Equal(want))
		},
		Entry("a Namespace", namespace, "guard", "", true),
		Entry("a definition", definition, "guard", "", true),
		Entry("no other kind", flagsID, "guard", "", false),
		Entry("nothing that the ManagedResource allows", namespace, "allow", "", false),
		Entry("nothing that the object allows", namespace, "guard", "allow", false),
		Entry("what the object guards", namespace, "allow", "guard", true),
		Entry("an object with a misspelt value", namespace, "allow", "alow", true),
	)

	DescribeTable("holds",
		func(container inventory.ID, kind, metadata string, want bool) {
			object := fromYAML(fmt.Sprintf(`{apiVersion: v1, kind: %s, metadata: {name: a, %s}}`, kind, metadata))
			Expect(webOwner().Blocks(container, inventory.IDOf(object), object)).To(Equal(want))
		},
		Entry("a Namespace for a claim", namespace, "PersistentVolumeClaim", "", true),
		Entry("a Namespace for a claim with an owner", namespace, "PersistentVolumeClaim", child, true),
		Entry("a Namespace for a stamped object", namespace, "ConfigMap", stamped+", "+madeBy("other"), true),
		Entry("a Namespace for a managed object", namespace, "ConfigMap", `labels: {resources.gardener.cloud/managed-by: other}, `+madeBy("other"), true),
		Entry("a Namespace for an object that does not say who made it", namespace, "ServiceAccount", "", true),
		Entry("a Namespace for what kubectl made", namespace, "ConfigMap", madeBy("kubectl-create"), true),
		Entry("a Namespace for what Helm made", namespace, "ConfigMap", madeBy("helm"), true),
		Entry("a Namespace for a Helm release", namespace, "Secret", `labels: {owner: helm}, `+madeBy("other"), true),
		Entry("a Namespace for an object whose only owner is its ManagedResource", namespace, "ConfigMap",
			stamped+`, ownerReferences: [{apiVersion: resources.gardener.cloud/v1alpha1, kind: ManagedResource, name: db, uid: u}]`, true),
		Entry("no Namespace for what a controller made", namespace, "ConfigMap", madeBy("kube-controller-manager"), false),
		Entry("no Namespace for a child with a copied stamp", namespace, "Pod", stamped+", "+child, false),
		Entry("no Namespace for an Event", namespace, "Event", madeBy("kubectl"), false),
		Entry("no Namespace for what is being deleted", namespace, "ConfigMap", stamped+`, deletionTimestamp: "2026-01-01T00:00:00Z"`, false),
		Entry("a definition for any instance without an owner", definition, "Widget", "", true),
		Entry("a definition for a stamped instance with an owner", definition, "Widget", stamped+", "+child, true),
		Entry("no definition for an unstamped instance with an owner", definition, "Widget", child, false),
	)

	It("names the first blockers in a stable order, and the override", func() {
		action := HoldCascade([]string{"g", "f", "e", "d", "c", "b", "a"})
		Expect(action.Verb).To(Equal(Hold))
		Expect(action.Reason).To(And(ContainSubstring("a, b, c, d, e and 2 more"), ContainSubstring("graft.dev/cascade=allow")))
	})
})

var _ = DescribeTable("the prune limit, on a bundle of ten that gains ten",
	func(limit string, deletes int, want bool) {
		entries := inventory.Inventory{}
		for i := range 10 {
			entries[inventory.ID{Name: fmt.Sprint("old", i)}] = inventory.Entry{}
			entries[inventory.ID{Name: fmt.Sprint("new", i)}] = inventory.Entry{State: inventory.Pending}
		}
		_, held := webOwner(underPolicy("prune-limit", limit)).LimitPrune(deletes, entries)
		Expect(held).To(Equal(want))
	},
	Entry("holds nothing when unset", "none", 10, false),
	Entry("allows the count", "3", 3, false),
	Entry("holds one more", "3", 4, true),
	Entry("holds any delete at 0", "0", 1, true),
	Entry("allows the share", "30%", 3, false),
	Entry("takes the share of the old objects only", "30%", 4, true),
)

var _ = DescribeTable("a dropped object goes although applies failed",
	func(dropped, failed string, want bool) {
		live := fromYAML(dropped)
		id := inventory.IDOf(live)
		Expect(Obstructs(id, live, desiredBy(webOwner(), fromYAML(failed)).Objects)).To(Equal(want))
	},
	Entry("if it is a webhook configuration",
		`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: a}}`, flagsYAML, true),
	Entry("if it holds the node port of a failed Service",
		`{apiVersion: v1, kind: Service, metadata: {name: a}, spec: {ports: [{nodePort: 30001}]}}`,
		`{apiVersion: v1, kind: Service, metadata: {name: b}, spec: {ports: [{nodePort: 30001}]}}`, true),
	Entry("if it holds its cluster IP",
		`{apiVersion: v1, kind: Service, metadata: {name: a}, spec: {clusterIP: 127.96.0.5}}`,
		`{apiVersion: v1, kind: Service, metadata: {name: b}, spec: {clusterIP: 127.96.0.5}}`, true),
	Entry("not if both are headless",
		`{apiVersion: v1, kind: Service, metadata: {name: a}, spec: {clusterIP: None, ports: [{nodePort: 30001}]}}`,
		`{apiVersion: v1, kind: Service, metadata: {name: b}, spec: {clusterIP: None, ports: [{nodePort: 30002}]}}`, false),
	Entry("not otherwise", flagsYAML, flagsYAML, false),
)

var _ = DescribeTable("a claim goes with the StatefulSet web",
	func(name string, want bool, annotations ...string) {
		statefulSet := fromYAML(`{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: web}, spec: {volumeClaimTemplates: [{metadata: {name: data}}]}}`)
		Expect(IsClaimOf(statefulSet, fromYAML(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: `+name+`}}`, annotations...))).To(Equal(want))
	},
	Entry("if it made it", "data-web-12", true),
	Entry("not a neighbour's", "data-web-cache-0", false),
	Entry("not one of another template", "logs-web-0", false),
	Entry("not one that is kept", "data-web-0", false, resourcesv1alpha1.KeepObject, "true"),
	Entry("not one with a stamp", "data-web-0", false, resourcesv1alpha1.Origin, peerStamp),
)

var _ = Describe("finalize-deletion-after", func() {
	after := func(value string) *unstructured.Unstructured {
		return flagsStamped(webStamp, resourcesv1alpha1.FinalizeDeletionAfter, value)
	}

	It("counts from the delete", func() {
		Expect(webOwner().FinalizeAt(beingDeleted(after("1m")))).To(BeTemporally("==", time.Unix(1060, 0)))
	})

	It("is never before the delete, or at zero", func() {
		Expect(webOwner().FinalizeAt(after("1m"))).To(BeZero())
		Expect(webOwner().FinalizeAt(beingDeleted(after("0s")))).To(BeZero())
	})

	It("is never for another's object", func() {
		Expect(webOwner().FinalizeAt(beingDeleted(flagsStamped(peerStamp, resourcesv1alpha1.FinalizeDeletionAfter, "1m")))).To(BeZero())
	})

	It("has to be a duration", func() {
		Expect(webOwner().FinalizeAt(beingDeleted(after("soon")))).Error().To(MatchError(ContainSubstring(`"soon" is no duration`)))
	})
})

var _ = It("releases an object of the stamp, the description and the reference to its ManagedResource, and of no other", func() {
	other := `{apiVersion: v1, kind: Secret, name: web, uid: s}`
	live := fromYAML(`{apiVersion: v1, kind: ConfigMap, metadata: {name: a, ownerReferences: [` + other +
		`, {apiVersion: resources.gardener.cloud/v1alpha1, kind: ManagedResource, name: web, uid: web-uid}]}}`)
	want := fromYAML(`{kind: Patch, metadata: {ownerReferences: [` + other +
		`], annotations: {resources.gardener.cloud/origin: null, resources.gardener.cloud/description: null}}}`)
	Expect(webOwner().ReleasePatch(live)).To(Equal(map[string]any{"metadata": want.Object["metadata"]}))
})

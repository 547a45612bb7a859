package plan

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/pkg/inventory"
)

var _ = Describe("a rollback", func() {
	const claims = "volumeClaimTemplates: [{metadata: {name: data}}]"
	marked := func(key string) ownerOption {
		return func(mr *resourcesv1alpha1.ManagedResource, _ *Settings) {
			metav1.SetMetaDataAnnotation(&mr.ObjectMeta, key, "2")
			mr.Spec.DeletePersistentVolumeClaims = new(true)
		}
	}
	reverting := marked(graftv1alpha1.Reverting)
	dropped := func(fields string, verbs ...Verb) Dropped {
		live := fromYAML("{metadata: {name: a}, "+fields+"}", resourcesv1alpha1.Origin, webStamp)
		entry := inventory.Entry{Ref: inventory.Ref{ID: inventory.IDOf(live)}}
		for _, verb := range verbs {
			entry = webOwner(marked(graftv1alpha1.OnTrial)).NoteOrigin(entry, verb)
		}
		return Dropped{Entry: entry, Live: live}
	}

	DescribeTable("that drops an object", func(fields string, first, want Verb) {
		object := dropped(fields, first, Update)
		Expect(webOwner(reverting).DecideDropped(object).Verb).To(Equal(want))
		deleted := func(mr *resourcesv1alpha1.ManagedResource, _ *Settings) { mr.DeletionTimestamp = new(metav1.Now()) }
		Expect(webOwner(reverting, deleted).DecideDropped(object).Verb).To(Equal(Delete))
	},
		Entry("deletes what the revision made", "apiVersion: v1, kind: ConfigMap", Create, Delete),
		Entry("releases what it adopted", "apiVersion: v1, kind: ConfigMap", Adopt, Release),
		Entry("releases a claim", "apiVersion: v1, kind: PersistentVolumeClaim", Create, Release),
		Entry("releases a Namespace", "apiVersion: v1, kind: Namespace", Create, Release),
		Entry("releases a definition", "apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition", Create, Release),
		Entry("releases a StatefulSet whose claims Kubernetes would delete",
			"apiVersion: apps/v1, kind: StatefulSet, spec: {persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}, "+claims+"}", Create, Release),
	)

	It("leaves the claims of a StatefulSet that it deletes", func() {
		owner, statefulSet := webOwner(reverting), dropped("apiVersion: apps/v1, kind: StatefulSet, spec: {"+claims+"}", Create)
		_, takesClaims := owner.VolumeClaimsOf(statefulSet, Delete)
		Expect([]any{owner.DecideDropped(statefulSet).Verb, takesClaims}).To(Equal([]any{Delete, false}))
	})
})

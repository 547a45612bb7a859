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
	reverting := func(since string) ownerOption {
		return func(mr *resourcesv1alpha1.ManagedResource, _ *Settings) {
			metav1.SetMetaDataAnnotation(&mr.ObjectMeta, graftv1alpha1.Reverting, since)
			mr.Spec.DeletePersistentVolumeClaims = new(true)
		}
	}
	dropped := func(fields string, created int64) Dropped {
		live := fromYAML("{metadata: {name: a}, "+fields+"}", resourcesv1alpha1.Origin, webStamp)
		live.SetCreationTimestamp(metav1.Unix(created, 0))
		return Dropped{Entry: inventory.Entry{Ref: inventory.Ref{ID: inventory.IDOf(live)}}, Live: live}
	}

	DescribeTable("that drops an object", func(fields string, created int, want Verb) {
		object := dropped(fields, int64(created))
		Expect(webOwner(reverting("1000")).DecideDropped(object).Verb).To(Equal(want))
		Expect(webOwner(reverting("soon")).DecideDropped(object).Verb).To(Equal(Release))
		deleted := func(mr *resourcesv1alpha1.ManagedResource, _ *Settings) { mr.DeletionTimestamp = new(metav1.Now()) }
		Expect(webOwner(reverting("1000"), deleted).DecideDropped(object).Verb).To(Equal(Delete))
	},
		Entry("deletes what the revision made", "apiVersion: v1, kind: ConfigMap", 1000, Delete),
		Entry("releases what it adopted", "apiVersion: v1, kind: ConfigMap", 900, Release),
		Entry("releases a claim", "apiVersion: v1, kind: PersistentVolumeClaim", 1000, Release),
		Entry("releases a Namespace", "apiVersion: v1, kind: Namespace", 1000, Release),
		Entry("releases a definition", "apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition", 1000, Release),
		Entry("releases a StatefulSet whose claims Kubernetes would delete",
			"apiVersion: apps/v1, kind: StatefulSet, spec: {persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}, "+claims+"}", 1000, Release),
	)

	It("leaves the claims of a StatefulSet that it deletes", func() {
		owner, statefulSet := webOwner(reverting("1000")), dropped("apiVersion: apps/v1, kind: StatefulSet, spec: {"+claims+"}", 1000)
		_, takesClaims := owner.VolumeClaimsOf(statefulSet, Delete)
		Expect([]any{owner.DecideDropped(statefulSet).Verb, takesClaims}).To(Equal([]any{Delete, false}))
	})
})

package plan

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
)

var _ = DescribeTable("an Invalid update is about an immutable field",
	func(field, message string, want bool) {
		status := metav1.Status{Reason: metav1.StatusReasonInvalid, Details: &metav1.StatusDetails{Causes: []metav1.StatusCause{{Field: field, Message: message}}}}
		Expect(ChangesImmutableField(status)).To(Equal(want))
	},
	Entry("for a selector", "spec.selector", `Invalid value: {"matchLabels":{"a":"b"}}: field is immutable`, true),
	Entry("for a roleRef", "roleRef", `Invalid value: {"Name":"x"}: cannot change roleRef`, true),
	Entry("for a cluster IP", "spec.clusterIPs[0]", `Invalid value: ["None"]: may not change once set`, true),
	Entry("for a StatefulSet", "spec", "Forbidden: updates to statefulset spec for fields other than 'replicas' are forbidden", true),
	Entry("not for a port out of range", "spec.ports[0].port", "Invalid value: 70000: must be between 1 and 65535, inclusive", false),
	Entry("not for a value that says so", "metadata.labels", `Invalid value: "is immutable": a valid label must be shorter`, false),
	Entry("not for a denial by a policy", "", "this object is immutable", false),
)

var _ = Describe("an object with a changed immutable field", func() {
	const (
		claim  = `{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: a}}`
		frozen = `{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, immutable: true}`

		allow       = resourcesv1alpha1.DeleteOnInvalidUpdate
		keep        = resourcesv1alpha1.KeepObject
		propagation = resourcesv1alpha1.DeletionPropagationOnInvalidUpdate
	)
	decide := func(manifest, live *unstructured.Unstructured) (metav1.DeletionPropagation, error) {
		return desiredBy(webOwner(), manifest).Objects[0].DecideRecreate(live)
	}

	DescribeTable("is recreated",
		func(manifest, live *unstructured.Unstructured, want metav1.DeletionPropagation) {
			Expect(decide(manifest, live)).To(Equal(want))
		},
		Entry("if its manifest allows it", fromYAML(flagsYAML, allow, "true"), fromYAML(flagsYAML), metav1.DeletePropagationBackground),
		Entry("if the live object allows it", fromYAML(flagsYAML), fromYAML(flagsYAML, allow, "true"), metav1.DeletePropagationBackground),
		Entry("if it is an immutable ConfigMap", fromYAML(frozen), fromYAML(frozen), metav1.DeletePropagationBackground),
		Entry("with the propagation it names", fromYAML(frozen, propagation, "Orphan"), fromYAML(frozen), metav1.DeletePropagationOrphan),
	)

	DescribeTable("stays",
		func(manifest, live *unstructured.Unstructured, cause string) {
			Expect(decide(manifest, live)).Error().To(MatchError(ContainSubstring(cause)))
		},
		Entry("by default", fromYAML(flagsYAML), fromYAML(flagsYAML), allow),
		Entry("once its manifest withdraws the permission", fromYAML(flagsYAML, allow, "false"), fromYAML(flagsYAML, allow, "true"), allow),
		Entry("if it is a claim", fromYAML(claim, allow, "true"), fromYAML(claim), "never recreated"),
		Entry("if its manifest keeps it", fromYAML(frozen, keep, "true"), fromYAML(frozen), keep),
		Entry("if the live object is kept", fromYAML(frozen), fromYAML(frozen, keep, "true"), keep),
		Entry("if the propagation is misspelt", fromYAML(frozen, propagation, "orphan"), fromYAML(frozen), "Foreground, Background, Orphan"),
	)

	It("is rehearsed without the node ports that it holds itself", func() {
		service := func(spec string) *unstructured.Unstructured {
			return fromYAML(`{apiVersion: v1, kind: Service, metadata: {name: a}, spec: ` + spec + `}`)
		}
		live := service(`{clusterIP: 127.96.0.5, ports: [{port: 1, nodePort: 30001}]}`)
		rehearsal, clusterIP := Rehearsal(service(`{clusterIP: 127.96.0.6, ports: [{port: 1, nodePort: 30001}, {port: 2, nodePort: 30002}]}`), live)
		Expect(rehearsal).To(Equal(service(`{clusterIP: 127.96.0.6, ports: [{port: 1}, {port: 2, nodePort: 30002}]}`)))
		Expect(clusterIP).To(Equal("127.96.0.6"))

		_, clusterIP = Rehearsal(live, live)
		Expect(clusterIP).To(BeEmpty())
	})
})

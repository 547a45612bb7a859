package garbagecollector

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
)

var _ = DescribeTable("a ConfigMap or Secret",
	func(label string, age time.Duration, want bool) {
		created := time.Unix(1000, 0)
		object := &metav1.ObjectMeta{Labels: map[string]string{resourcesv1alpha1.GarbageCollectable: label}, CreationTimestamp: metav1.NewTime(created)}
		Expect(isCandidate(object, created.Add(age))).To(Equal(want))
	},
	Entry("is a candidate at ten minutes", "true", 10*time.Minute, true),
	Entry("is none a second earlier", "true", 10*time.Minute-time.Second, false),
	Entry("is none if the label is merely truthy", "True", time.Hour, false),
)

var _ = DescribeTable("an annotation",
	func(key string, want ...reference) {
		Expect(referencesOf(&metav1.ObjectMeta{Namespace: "shop", Annotations: map[string]string{key: "foo"}})).To(ConsistOf(want))
	},
	Entry("refers to its value", resourcesv1alpha1.ReferencePrefix+"secret-2c26b46b", reference{"secret", "shop", "foo"}),
	Entry("does so whatever its hash", resourcesv1alpha1.ReferencePrefix+"configmap-0", reference{"configmap", "shop", "foo"}),
	Entry("is no reference with two dashes", resourcesv1alpha1.ReferencePrefix+"secret-a-b"),
	Entry("is no reference without a dash", resourcesv1alpha1.ReferencePrefix+"secret"),
	Entry("is no reference under another prefix", "example.com/secret-2c26b46b"),
)

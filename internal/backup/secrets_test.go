package backup

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
)

var _ = It("saves the content that is still serving after a failed hook", func() {
	mr := &resourcesv1alpha1.ManagedResource{}
	mr.Annotations = map[string]string{graftv1alpha1.Serving: `[{"secrets": ["old"]}]`}
	mr.Spec.SecretRefs = []corev1.LocalObjectReference{{Name: "new"}}
	Expect(secretsOf(mr)).To(ContainElements("old", "new"))
})

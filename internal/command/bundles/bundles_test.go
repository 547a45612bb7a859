package bundles

import (
	"encoding/base64"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/content"
	"github.com/graft/graft/internal/view"
)

var _ = DescribeTable("a selector",
	func(text, want string) {
		parsed, err := parseSelector(text)
		Expect(err).NotTo(HaveOccurred())
		Expect(metav1.FormatLabelSelector(&parsed)).To(Equal(want))
	},
	Entry("may be empty", "", "<none>"),
	Entry("takes kubectl's operators", "a==1,b!=2,c in (3,4),d,!e", "a=1,b notin (2),c in (3,4),d,!e"),
	Entry("does not lose one of two demands on a key", "a=1,a=2", "a=1,a in (2)"),
)

var _ = It("keeps what a stage has beyond its selector", func() {
	current := []graftv1alpha1.Stage{{Name: "first", Selector: metav1.LabelSelector{MatchLabels: map[string]string{"a": "x"}}, MaxConcurrent: 2}}
	Expect(parseStages([]string{"b=first", "a=x", "c in (1,2)"}, current)).To(HaveExactElements(
		HaveField("Name", "first"), And(HaveField("Name", "stage-2"), HaveField("MaxConcurrent", int32(2))), HaveField("Name", "stage-3")))
})

var _ = DescribeTable("the default namespace, once it was shop,",
	func(line, want string) {
		cmd, flags := &cobra.Command{}, &draftFlags{}
		flags.addTo(cmd)
		Expect(cmd.ParseFlags(strings.Fields(line))).To(Succeed())
		object := &metav1.ObjectMeta{Annotations: map[string]string{defaultNamespaceAnnotation: "shop"}}
		if err := flags.recordDefaultNamespace(object); want == "" {
			Expect(err).To(MatchError(ContainSubstring("is empty")))
		} else {
			Expect(err).NotTo(HaveOccurred())
			Expect(object.Annotations).To(HaveKeyWithValue(defaultNamespaceAnnotation, want))
		}
	},
	Entry("stays without the flag", "", "shop"),
	Entry("follows the flag", "--default-namespace=default", "default"),
	Entry("is not cleared by an unset variable", "--default-namespace=", ""),
)

var _ = DescribeTable("whether a ManagedResource supersedes a Secret",
	func(name, owner string, want bool) {
		mr := &resourcesv1alpha1.ManagedResource{ObjectMeta: metav1.ObjectMeta{Name: "web", UID: "mine"}}
		mr.Spec.SecretRefs = []corev1.LocalObjectReference{{Name: "web-2"}}
		secret := &metav1.ObjectMeta{Name: name}
		if owner != "" {
			secret.OwnerReferences = []metav1.OwnerReference{{UID: types.UID(owner)}}
		}
		Expect(supersedes(view.Subject{MR: mr}, secret)).To(Equal(want))
	},
	Entry("of its previous bundle", "web-1", "mine", true),
	Entry("of an interrupted apply", "web-1", "", true),
	Entry("that it uses", "web-2", "mine", false),
	Entry("with another owner", "web-1", "theirs", false),
	Entry("that was packed for a Set of its name", "web.set-1", "", false),
)

var _ = DescribeTable("the create-only list, once it was Secret/a,",
	func(line, want, refusal string) {
		cmd, flags := &cobra.Command{}, &draftFlags{}
		flags.addTo(cmd)
		Expect(cmd.ParseFlags(strings.Fields(line))).To(Succeed())
		object := &metav1.ObjectMeta{Annotations: map[string]string{createOnlyAnnotation: "Secret/a"}}
		if err := flags.recordCreateOnly(object); refusal != "" {
			Expect(err).To(MatchError(ContainSubstring(refusal)))
		} else {
			Expect(err).NotTo(HaveOccurred())
			Expect(object.Annotations[createOnlyAnnotation]).To(Equal(want))
		}
	},
	Entry("stays without the flag", "", "Secret/a", ""),
	Entry("grows, by each object once", "--create-only=secret/a --create-only=Secret/shop/b", "Secret/a,Secret/shop/b", ""),
	Entry("shrinks", "--create-only=secret/a-", "", ""),
	Entry("refuses to drop what it lacks", "--create-only=Secret/b-", "", "not on the bundle's list"),
	Entry("refuses an unset variable", "--create-only=Secret/", "", "is not KIND/NAME"),
	Entry("refuses a list", "--create-only=Secret/a,Secret/b", "", "is not KIND/NAME"),
)

func secretWith(annotations, values map[string]string) *unstructured.Unstructured {
	secret := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": "Secret"}}
	secret.SetAnnotations(annotations)
	for key, value := range values {
		content.Set(secret.Object, base64.StdEncoding.EncodeToString([]byte(value)), "data", key)
	}
	return secret
}

var _ = Describe("a Secret that is rendered anew", func() {
	stored := secretWith(nil, map[string]string{"same": "1", "generated": "1", "ignored": "1", "filled": "1", "dropped": "1"})
	rendered := func() *unstructured.Unstructured {
		return secretWith(map[string]string{graftv1alpha1.IgnoreFields: "/stringData/ignored"},
			map[string]string{"same": "1", "generated": "2", "ignored": "2", "filled": "${graft.a}", "added": "2"})
	}

	It("is named for the values that it replaces", func() {
		Expect(replacedKeys(stored, rendered())).To(HaveExactElements("generated"))
		Expect(replacedKeys(nil, rendered())).To(BeEmpty())
	})

	It("keeps the stored values if it is create-only", func() {
		secret := rendered()
		Expect(keepValues(secret, stored)).To(HaveExactElements("added"))
		Expect(secret.Object["data"]).To(Equal(
			secretWith(nil, map[string]string{"same": "1", "generated": "1", "ignored": "1", "filled": "${graft.a}", "added": "2"}).Object["data"]))
	})
})

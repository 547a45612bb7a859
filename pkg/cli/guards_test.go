package cli

import (
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
)

// heldBy returns an applied ManagedResource of one class, with the finalizer of another or the same.
func heldBy(finalizerClass, class string) *managedResource {
	mr := reported(2, "True", "")
	mr.Namespace, mr.Spec.Class, mr.Finalizers = "shop", &class, []string{resourcesv1alpha1.Finalizer(finalizerClass)}
	return mr
}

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

var _ = DescribeTable("whether a class is served",
	func(namespace, class string, want bool) {
		l := landscape{
			targets:   []graftv1alpha1.Target{{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "eu-1"}}},
			resources: []*managedResource{heldBy("eu-1", "eu-1"), heldBy("seed", "typo")},
		}
		Expect(l.serves(namespace, class)).To(Equal(want))
	},
	Entry("by a Target", "shop", "eu-1", true),
	Entry("by a Target of another namespace", "blog", "eu-1", false),
	Entry("by a controller that holds a finalizer", "blog", "seed", true),
	Entry("that is only asked for", "shop", "typo", false),
)

var _ = DescribeTable("the clusters in a plan for class seed",
	func(stored *managedResource, observed, want int) {
		stored.Status.ObservedGeneration = int64(observed)
		planned := stored.DeepCopy()
		planned.Spec.Class = new("seed")
		Expect(landscape{resources: []*managedResource{stored}}.jobsForResource(planned, nil)).To(HaveLen(want))
	},
	Entry("are one under a controller of class *", heldBy("resources", "seed"), 2, 1),
	Entry("are two for a move that no controller has seen", heldBy("resources", "seed"), 1, 2),
	Entry("are two for a move that is only planned", heldBy("resources", "resources"), 2, 2),
)

var _ = DescribeTable("whether a ManagedResource supersedes a Secret",
	func(name, owner string, want bool) {
		mr := &managedResource{ObjectMeta: metav1.ObjectMeta{Name: "web", UID: "mine"}}
		mr.Spec.SecretRefs = []corev1.LocalObjectReference{{Name: "web-2"}}
		secret := &metav1.ObjectMeta{Name: name}
		if owner != "" {
			secret.OwnerReferences = []metav1.OwnerReference{{UID: types.UID(owner)}}
		}
		Expect(supersedes(subject{mr: mr}, secret)).To(Equal(want))
	},
	Entry("of its previous bundle", "web-1", "mine", true),
	Entry("of an interrupted apply", "web-1", "", true),
	Entry("that it uses", "web-2", "mine", false),
	Entry("with another owner", "web-1", "theirs", false),
	Entry("that was packed for a Set of its name", "web.set-1", "", false),
)

var _ = DescribeTable("a Set that keeps, on a Target marked to purge,",
	func(deleted *metav1.Time, want graftv1alpha1.DeselectionPolicy) {
		set := &graftv1alpha1.ManagedResourceSet{Spec: graftv1alpha1.ManagedResourceSetSpec{WhenDeselected: graftv1alpha1.Keep}}
		t := &graftv1alpha1.Target{ObjectMeta: metav1.ObjectMeta{DeletionTimestamp: deleted, Annotations: map[string]string{graftv1alpha1.OnRemoval: "Delete"}}}
		Expect(whenDeselected(set, t)).To(Equal(want))
	},
	Entry("keeps while the Target stays", nil, graftv1alpha1.Keep),
	Entry("deletes once the Target goes", new(metav1.Now()), graftv1alpha1.Delete),
)

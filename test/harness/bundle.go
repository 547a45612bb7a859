package harness

import (
	"fmt"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/pkg/bundle"
)

// Bundle is a ManagedResource and its Secret, which has the same name.
// As an object, it is the ManagedResource: annotate, patch, delete, WaitGone, WaitEvent.
type Bundle struct {
	*Object
	Draft *resourcesv1alpha1.ManagedResource
	Data  map[string][]byte
}

// NewBundle creates a bundle in the shared source, and does not wait. $NS in a manifest stands for namespace.
func NewBundle(namespace, name string, manifests ...string) *Bundle {
	GinkgoHelper()
	return DraftBundle(namespace, name, manifests...).Create()
}

// DraftBundle is NewBundle for one that needs more settings before create.
func DraftBundle(namespace, name string, manifests ...string) *Bundle {
	b := Source.Bundle(namespace, name)
	b.Data = ManifestData(namespace, manifests)
	b.Draft = &resourcesv1alpha1.ManagedResource{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Spec:       resourcesv1alpha1.ManagedResourceSpec{SecretRefs: []corev1.LocalObjectReference{{Name: name}}},
	}
	return b
}

// Bundle names a ManagedResource that something else makes, such as the CLI or a Set.
func (c *Cluster) Bundle(namespace, name string) *Bundle {
	return &Bundle{Object: c.Object("ManagedResource", namespace, name)}
}

// ManifestData is the content of a bundle's Secret.
func ManifestData(namespace string, manifests []string) map[string][]byte {
	return map[string][]byte{"objects.yaml": []byte(JoinManifests(namespace, manifests...))}
}

func (b *Bundle) In(otherSource *Cluster) *Bundle {
	b.Cluster = otherSource
	return b
}

func (b *Bundle) WithClass(class string) *Bundle {
	b.Draft.Spec.Class = &class
	return b
}

func (b *Bundle) WithAnnotation(key, value string) *Bundle {
	metav1.SetMetaDataAnnotation(&b.Draft.ObjectMeta, key, value)
	return b
}

func (b *Bundle) WithSpec(edit func(*resourcesv1alpha1.ManagedResourceSpec)) *Bundle {
	edit(&b.Draft.Spec)
	return b
}

// WithData replaces the Secret's content, byte for byte. With nil, create makes no Secret.
func (b *Bundle) WithData(data map[string][]byte) *Bundle {
	b.Data = data
	return b
}

func (b *Bundle) Create() *Bundle {
	GinkgoHelper()
	if b.Data != nil {
		b.UpdateData(b.Data)
	}
	Expect(b.Cluster.Create(Ctx, b.Draft.DeepCopy())).To(Succeed())
	return b
}

// Update replaces the manifests in the Secret, and does not wait.
func (b *Bundle) Update(manifests ...string) *Bundle {
	GinkgoHelper()
	return b.UpdateData(ManifestData(b.Key.Namespace, manifests))
}

func (b *Bundle) UpdateData(data map[string][]byte) *Bundle {
	GinkgoHelper()
	b.Cluster.PutSecret(b.Key.Namespace, b.Key.Name, data)
	return b
}

// PutSecret creates or replaces a Secret.
func (c *Cluster) PutSecret(namespace, name string, data map[string][]byte) {
	GinkgoHelper()
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, Data: data}
	if c.Object("Secret", namespace, name).Exists() {
		Expect(c.Update(Ctx, secret)).To(Succeed())
	} else {
		Expect(c.Create(Ctx, secret)).To(Succeed())
	}
}

// Reconcile asks for a pass and waits until it has begun.
func (b *Bundle) Reconcile() *Bundle {
	GinkgoHelper()
	b.Annotate(resourcesv1alpha1.Operation, resourcesv1alpha1.OperationReconcile)
	Eventually(b.Annotations).ShouldNot(HaveKey(resourcesv1alpha1.Operation))
	return b
}

// Remove deletes the ManagedResource and waits until it is gone.
func (b *Bundle) Remove() {
	GinkgoHelper()
	b.Delete()
	b.WaitGone()
}

// Origin is the stamp that the shared graft gives to the bundle's objects.
func (b *Bundle) Origin() string { return SharedClusterID + ":" + b.Key.String() }

// MR reads the ManagedResource, and gives an empty one while there is none.
func (b *Bundle) MR() *resourcesv1alpha1.ManagedResource {
	GinkgoHelper()
	mr := &resourcesv1alpha1.ManagedResource{}
	Expect(client.IgnoreNotFound(b.Cluster.Get(Ctx, b.Key, mr))).To(Succeed())
	return mr
}

// Inventory lists status.resources as "Kind/name".
func (b *Bundle) Inventory() []string {
	var entries []string
	for _, entry := range b.MR().Status.Resources {
		entries = append(entries, entry.Kind+"/"+entry.Name)
	}
	return entries
}

func (b *Bundle) Applied() resourcesv1alpha1.Condition {
	return b.MR().Status.Condition(resourcesv1alpha1.ResourcesApplied)
}

func (b *Bundle) Healthy() resourcesv1alpha1.Condition {
	return b.MR().Status.Condition(resourcesv1alpha1.ResourcesHealthy)
}

func (b *Bundle) Progressing() resourcesv1alpha1.Condition {
	return b.MR().Status.Condition(resourcesv1alpha1.ResourcesProgressing)
}

// WaitApplied waits for ApplySucceeded for the current generation and the current content of the Secrets.
func (b *Bundle) WaitApplied() *Bundle {
	GinkgoHelper()
	return b.WaitCurrent(resourcesv1alpha1.ReasonApplySucceeded)
}

// WaitHealthy is WaitApplied, and then healthy and rolled out.
func (b *Bundle) WaitHealthy() *Bundle {
	GinkgoHelper()
	return b.WaitCurrent(resourcesv1alpha1.ReasonApplySucceeded, resourcesv1alpha1.ReasonHealthy, resourcesv1alpha1.ReasonRolledOut)
}

// WaitReason waits until any condition has that reason, and a message that holds every one of words.
func (b *Bundle) WaitReason(reason string, words ...string) *Bundle {
	GinkgoHelper()
	Eventually(func(g Gomega) {
		mr := b.MR()
		g.Expect(mr.Status.Conditions).To(ContainElement(And(HaveField("Reason", reason), HaveField("Message", ContainAll(words...)))), DescribeResource(mr))
	}).Should(Succeed())
	return b
}

func (b *Bundle) WaitCurrent(reasons ...string) *Bundle {
	GinkgoHelper()
	Eventually(func(g Gomega) {
		mr := b.MR()
		var found []string
		for _, condition := range mr.Status.Conditions {
			found = append(found, condition.Reason)
		}
		g.Expect(found).To(ContainElements(reasons), DescribeResource(mr))
		g.Expect(mr.Status.ObservedGeneration).To(Equal(mr.Generation), DescribeResource(mr))
		g.Expect(mr.Status.SecretsDataChecksum).To(HaveValue(Equal(b.checksum(g, mr))), DescribeResource(mr))
	}).Should(Succeed())
	return b
}

func (b *Bundle) checksum(g Gomega, mr *resourcesv1alpha1.ManagedResource) string {
	var secrets []*corev1.Secret
	for _, ref := range mr.Spec.SecretRefs {
		secret := &corev1.Secret{}
		g.Expect(b.Cluster.Get(Ctx, client.ObjectKey{Namespace: mr.Namespace, Name: ref.Name}, secret)).To(Succeed())
		secrets = append(secrets, secret)
	}
	decoded, err := bundle.Decode(secrets, mr.Annotations[graftv1alpha1.Values])
	g.Expect(err).NotTo(HaveOccurred())
	return decoded.Checksum
}

// DescribeResource prints a ManagedResource's state, for the message of a failure.
func DescribeResource(mr *resourcesv1alpha1.ManagedResource) string {
	lines := []string{fmt.Sprintf("ManagedResource %s/%s: generation %d, observed %d, %d objects, finalizers %v",
		mr.Namespace, mr.Name, mr.Generation, mr.Status.ObservedGeneration, len(mr.Status.Resources), mr.Finalizers)}
	for _, c := range mr.Status.Conditions {
		lines = append(lines, fmt.Sprintf("  %s=%s %s: %s", c.Type, c.Status, c.Reason, c.Message))
	}
	return strings.Join(lines, "\n")
}

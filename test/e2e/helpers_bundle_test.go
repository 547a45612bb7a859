package e2e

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

// testBundle is a ManagedResource and its Secret, which has the same name.
// As an object, it is the ManagedResource: annotate, patch, delete, waitGone, waitEvent.
type testBundle struct {
	*object
	draft *resourcesv1alpha1.ManagedResource
	data  map[string][]byte
}

// newBundle creates a bundle in the shared source, and does not wait. $NS in a manifest stands for namespace.
func newBundle(namespace, name string, manifests ...string) *testBundle {
	GinkgoHelper()
	return draftBundle(namespace, name, manifests...).create()
}

// draftBundle is newBundle for one that needs more settings before create.
func draftBundle(namespace, name string, manifests ...string) *testBundle {
	b := source.bundle(namespace, name)
	b.data = manifestData(namespace, manifests)
	b.draft = &resourcesv1alpha1.ManagedResource{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Spec:       resourcesv1alpha1.ManagedResourceSpec{SecretRefs: []corev1.LocalObjectReference{{Name: name}}},
	}
	return b
}

// bundle names a ManagedResource that something else makes, such as the CLI or a Set.
func (c *cluster) bundle(namespace, name string) *testBundle {
	return &testBundle{object: c.object("ManagedResource", namespace, name)}
}

func manifestData(namespace string, manifests []string) map[string][]byte {
	return map[string][]byte{"objects.yaml": []byte(joinManifests(namespace, manifests...))}
}

func (b *testBundle) in(otherSource *cluster) *testBundle {
	b.cluster = otherSource
	return b
}

func (b *testBundle) withClass(class string) *testBundle {
	b.draft.Spec.Class = &class
	return b
}

func (b *testBundle) withAnnotation(key, value string) *testBundle {
	metav1.SetMetaDataAnnotation(&b.draft.ObjectMeta, key, value)
	return b
}

func (b *testBundle) withSpec(edit func(*resourcesv1alpha1.ManagedResourceSpec)) *testBundle {
	edit(&b.draft.Spec)
	return b
}

// withData replaces the Secret's content, byte for byte. With nil, create makes no Secret.
func (b *testBundle) withData(data map[string][]byte) *testBundle {
	b.data = data
	return b
}

func (b *testBundle) create() *testBundle {
	GinkgoHelper()
	if b.data != nil {
		b.updateData(b.data)
	}
	Expect(b.cluster.Create(ctx, b.draft.DeepCopy())).To(Succeed())
	return b
}

// update replaces the manifests in the Secret, and does not wait.
func (b *testBundle) update(manifests ...string) *testBundle {
	GinkgoHelper()
	return b.updateData(manifestData(b.key.Namespace, manifests))
}

func (b *testBundle) updateData(data map[string][]byte) *testBundle {
	GinkgoHelper()
	b.cluster.putSecret(b.key.Namespace, b.key.Name, data)
	return b
}

// putSecret creates or replaces a Secret.
func (c *cluster) putSecret(namespace, name string, data map[string][]byte) {
	GinkgoHelper()
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, Data: data}
	if c.object("Secret", namespace, name).exists() {
		Expect(c.Update(ctx, secret)).To(Succeed())
	} else {
		Expect(c.Create(ctx, secret)).To(Succeed())
	}
}

// reconcile asks for a pass and waits until it has begun.
func (b *testBundle) reconcile() *testBundle {
	GinkgoHelper()
	b.annotate(resourcesv1alpha1.Operation, resourcesv1alpha1.OperationReconcile)
	Eventually(b.annotations).ShouldNot(HaveKey(resourcesv1alpha1.Operation))
	return b
}

// remove deletes the ManagedResource and waits until it is gone.
func (b *testBundle) remove() {
	GinkgoHelper()
	b.delete()
	b.waitGone()
}

// origin is the stamp that the shared graft gives to the bundle's objects.
func (b *testBundle) origin() string { return sharedClusterID + ":" + b.key.String() }

// mr reads the ManagedResource, and gives an empty one while there is none.
func (b *testBundle) mr() *resourcesv1alpha1.ManagedResource {
	GinkgoHelper()
	mr := &resourcesv1alpha1.ManagedResource{}
	Expect(client.IgnoreNotFound(b.cluster.Get(ctx, b.key, mr))).To(Succeed())
	return mr
}

// inventory lists status.resources as "Kind/name".
func (b *testBundle) inventory() []string {
	var entries []string
	for _, entry := range b.mr().Status.Resources {
		entries = append(entries, entry.Kind+"/"+entry.Name)
	}
	return entries
}

func (b *testBundle) applied() resourcesv1alpha1.Condition {
	return b.mr().Status.Condition(resourcesv1alpha1.ResourcesApplied)
}

func (b *testBundle) healthy() resourcesv1alpha1.Condition {
	return b.mr().Status.Condition(resourcesv1alpha1.ResourcesHealthy)
}

func (b *testBundle) progressing() resourcesv1alpha1.Condition {
	return b.mr().Status.Condition(resourcesv1alpha1.ResourcesProgressing)
}

// waitApplied waits for ApplySucceeded for the current generation and the current content of the Secrets.
func (b *testBundle) waitApplied() *testBundle {
	GinkgoHelper()
	return b.waitCurrent(resourcesv1alpha1.ReasonApplySucceeded)
}

// waitHealthy is waitApplied, and then healthy and rolled out.
func (b *testBundle) waitHealthy() *testBundle {
	GinkgoHelper()
	return b.waitCurrent(resourcesv1alpha1.ReasonApplySucceeded, resourcesv1alpha1.ReasonHealthy, resourcesv1alpha1.ReasonRolledOut)
}

// waitReason waits until any condition has that reason, and a message that holds every one of words.
func (b *testBundle) waitReason(reason string, words ...string) *testBundle {
	GinkgoHelper()
	Eventually(func(g Gomega) {
		mr := b.mr()
		g.Expect(mr.Status.Conditions).To(ContainElement(And(HaveField("Reason", reason), HaveField("Message", containAll(words...)))), describe(mr))
	}).Should(Succeed())
	return b
}

func (b *testBundle) waitCurrent(reasons ...string) *testBundle {
	GinkgoHelper()
	Eventually(func(g Gomega) {
		mr := b.mr()
		var found []string
		for _, condition := range mr.Status.Conditions {
			found = append(found, condition.Reason)
		}
		g.Expect(found).To(ContainElements(reasons), describe(mr))
		g.Expect(mr.Status.ObservedGeneration).To(Equal(mr.Generation), describe(mr))
		g.Expect(mr.Status.SecretsDataChecksum).To(HaveValue(Equal(b.checksum(g, mr))), describe(mr))
	}).Should(Succeed())
	return b
}

func (b *testBundle) checksum(g Gomega, mr *resourcesv1alpha1.ManagedResource) string {
	var secrets []*corev1.Secret
	for _, ref := range mr.Spec.SecretRefs {
		secret := &corev1.Secret{}
		g.Expect(b.cluster.Get(ctx, client.ObjectKey{Namespace: mr.Namespace, Name: ref.Name}, secret)).To(Succeed())
		secrets = append(secrets, secret)
	}
	decoded, err := bundle.Decode(secrets, mr.Annotations[graftv1alpha1.Values])
	g.Expect(err).NotTo(HaveOccurred())
	return decoded.Checksum
}

func describe(mr *resourcesv1alpha1.ManagedResource) string {
	lines := []string{fmt.Sprintf("ManagedResource %s/%s: generation %d, observed %d, %d objects, finalizers %v",
		mr.Namespace, mr.Name, mr.Generation, mr.Status.ObservedGeneration, len(mr.Status.Resources), mr.Finalizers)}
	for _, c := range mr.Status.Conditions {
		lines = append(lines, fmt.Sprintf("  %s=%s %s: %s", c.Type, c.Status, c.Reason, c.Message))
	}
	return strings.Join(lines, "\n")
}

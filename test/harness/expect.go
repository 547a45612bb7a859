package harness

import (
	"fmt"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/test/controlplane"
)

// EqualYAML matches content, such as what field returns, against YAML.
func EqualYAML(want string) OmegaMatcher {
	return WithTransform(yaml.Marshal, MatchYAML(want))
}

// HaveCondition matches a ManagedResource's condition.
func HaveCondition(status resourcesv1alpha1.ConditionStatus, reason string) OmegaMatcher {
	return And(HaveField("Status", status), HaveField("Reason", reason))
}

// CompletePass returns once a whole pass has run that began after the call. It adds
// a comment to the manifests, which changes the checksum and nothing else.
func (b *Bundle) CompletePass() *Bundle {
	GinkgoHelper()
	secret := &corev1.Secret{}
	Expect(b.Cluster.Get(Ctx, b.Key, secret)).To(Succeed())
	secret.Data["objects.yaml"] = append(secret.Data["objects.yaml"], "\n# once more\n"...)
	return b.UpdateData(secret.Data).WaitApplied()
}

// CompleteForcedPass is CompletePass for one that sends every object, whatever the watches show.
func (b *Bundle) CompleteForcedPass() *Bundle {
	GinkgoHelper()
	return b.Reconcile().CompletePass()
}

// ExpectAtRest shows that the shared graft stops writing to the objects, and that sending them again changes nothing.
func (b *Bundle) ExpectAtRest(objects ...*Object) {
	GinkgoHelper()
	versions := func() (all []string) {
		for _, o := range objects {
			all = append(all, o.Get().GetResourceVersion())
		}
		return all
	}
	writes := func() []controlplane.Request {
		return slices.DeleteFunc(Target.WritesBy(SharedUser, objects[0].Key.Namespace), func(r controlplane.Request) bool {
			return !slices.ContainsFunc(objects, func(o *Object) bool { return o.Key.Name == r.Name })
		})
	}
	b.CompleteForcedPass() // The first update may still move fields between managers.
	versionsBefore, writesBefore := versions(), len(writes())
	b.CompletePass()
	Expect(writes()[writesBefore:]).To(BeEmpty())
	b.CompleteForcedPass()
	Expect(versions()).To(Equal(versionsBefore))
}

const (
	// StrangerStamp is that of a ManagedResource in another source cluster.
	StrangerStamp = "elsewhere:shop/db"
	HoldFinalizer = `{metadata: {finalizers: [example.com/hold]}}`
	NoFinalizers  = `{metadata: {finalizers: null}}`
)

// DeletesBy lists what a user has deleted in a namespace of the target, in order, as "resource/name".
func DeletesBy(user, namespace string) (deleted []string) {
	for _, r := range Target.WritesBy(user, namespace) {
		if r.Verb == "delete" && r.Code < 300 {
			deleted = append(deleted, r.Resource+"/"+r.Name)
		}
	}
	return deleted
}

// ExpectIntact returns a check that objects are still the ones they are now, and not on their way out.
func ExpectIntact(objects ...*Object) func() {
	GinkgoHelper()
	identities := func() (all []string) {
		GinkgoHelper()
		for _, o := range objects {
			all = append(all, fmt.Sprintf("%s %s terminating=%t", o, o.UID(), o.Terminating()))
		}
		return all
	}
	before := identities()
	return func() {
		GinkgoHelper()
		Expect(identities()).To(Equal(before))
	}
}

// ContainAll matches text that holds every one of words.
func ContainAll(words ...string) OmegaMatcher {
	var each []OmegaMatcher
	for _, word := range words {
		each = append(each, ContainSubstring("%s", word))
	}
	return And(each...)
}

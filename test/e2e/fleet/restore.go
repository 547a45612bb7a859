package fleet

import (
	"net/http"
	"sync"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/graft/graft/test/controlplane"
	. "github.com/graft/graft/test/harness"
)

var _ = Describe("a fleet's source", Ordered, ContinueOnFailure, func() {
	var home *Cluster
	var ns string
	BeforeAll(func() { home = newSource() })
	BeforeEach(func() { ns = NewNamespace(home) })

	It("is restored from a backup without UIDs, owners or status, and changes no object", func() {
		relay, kubeconfig := home.NewRelay("graft")
		g := StartGraft(ns, "--kubeconfig="+kubeconfig)
		eu := home.AddTarget(ns, "eu", Target, "")
		set := home.AddSet(ns, "web", "1", "")
		set.WaitReason("RolledOut")
		child, version := set.Child(eu), set.On(eu).Get().GetResourceVersion()

		g.Kill()
		var backup []*unstructured.Unstructured
		for _, o := range []*Object{child.Object, home.Object("Secret", ns, set.Owned("Secret")()[0]), set.Object, eu.Object} {
			backup = append(backup, o.Get())
			o.Patch("{metadata: {finalizers: null}}")
			o.Delete()
			o.WaitGone()
		}
		for _, saved := range backup {
			saved.SetUID("")
			saved.SetResourceVersion("")
			saved.SetOwnerReferences(nil)
			Expect(home.Create(Ctx, saved)).To(Succeed())
		}
		// The adoption can lose a race with the child's first status. The content is rolled out even so.
		var lost sync.Once
		relay.SetHook(func(e *controlplane.Exchange) {
			if e.Verb == "update" && e.Resource == "managedresources" && e.Subresource == "" {
				lost.Do(func() { e.Fail(http.StatusConflict) })
			}
		})
		g.Restart()
		set.WaitReason("RolledOut")
		Eventually(child.MR).Should(And(HaveField("OwnerReferences", ConsistOf(HaveField("UID", set.UID()))), HaveField("Status.Resources", HaveLen(1))))
		Expect(set.On(eu).Get().GetResourceVersion()).To(Equal(version))
	})

	It("deletes nothing when a dump with stale owners is applied, whether the Set comes first or last", func() {
		g := StartGraft(ns, "--kubeconfig="+home.AdminKubeconfig("graft-"+ns))
		eu := home.AddTarget(ns, "eu", Target, "")
		first, last := home.AddSet(ns, "first", "1", "whenDeselected: Delete"), home.AddSet(ns, "last", "1", "whenDeselected: Delete")
		first.WaitReason("RolledOut")
		last.WaitReason("RolledOut")
		intact := ExpectIntact(first.On(eu), last.On(eu))

		g.Kill()
		var dump []*unstructured.Unstructured
		var statuses []any
		for _, o := range []*Object{first.Child(eu).Object, last.Child(eu).Object, first.Object, last.Object} {
			dump, statuses = append(dump, o.Get()), append(statuses, o.Field("status"))
			o.Patch("{metadata: {finalizers: null}}")
			o.Delete()
			o.WaitGone()
		}
		apply := func(i int) {
			GinkgoHelper()
			dump[i].SetUID("")
			dump[i].SetResourceVersion("")
			Expect(home.Create(Ctx, dump[i])).To(Succeed())
			Expect(home.Status().Patch(Ctx, dump[i], MergePatch(string(Must(yaml.Marshal(map[string]any{"status": statuses[i]})))))).To(Succeed())
		}
		apply(2)
		apply(0)
		apply(1)
		g.Restart()
		last.Child(eu).WaitGone()
		apply(3)
		// The dump's own status says RolledOut, so that alone does not show that graft has acted.
		for _, set := range []*FleetSet{first, last} {
			Eventually(func(g Gomega) {
				child := set.Child(eu).Stub()
				g.Expect(home.Get(Ctx, set.Child(eu).Key, child)).To(Succeed())
				g.Expect(child.GetDeletionTimestamp()).To(BeNil())
				g.Expect(child.GetOwnerReferences()).To(ConsistOf(HaveField("UID", set.UID())))
				g.Expect(set.On(eu).Stamp()).NotTo(BeEmpty())
			}).Should(Succeed())
			set.WaitReason("RolledOut")
		}
		intact()
	})
})

package apply

import (
	"context"
	"fmt"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/claims"
	"github.com/graft/graft/pkg/plan"
)

// countingReader notes the type of what is read from the source, and can make it look long unedited.
type countingReader struct {
	client.Reader
	reads []string
	aged  bool
}

func (r *countingReader) Get(ctx context.Context, key client.ObjectKey, object client.Object, options ...client.GetOption) error {
	r.reads = append(r.reads, fmt.Sprintf("%T", object))
	defer r.age(object)
	return r.Reader.Get(ctx, key, object, options...)
}

func (r *countingReader) List(ctx context.Context, list client.ObjectList, options ...client.ListOption) error {
	r.reads = append(r.reads, fmt.Sprintf("%T", list))
	err := r.Reader.List(ctx, list, options...)
	if sets, ok := list.(*graftv1alpha1.ManagedResourceSetList); ok {
		for i := range sets.Items {
			r.age(&sets.Items[i])
		}
	}
	return err
}

func (r *countingReader) age(object client.Object) {
	if r.aged {
		object.SetManagedFields(nil)
		object.SetCreationTimestamp(metav1.NewTime(time.Now().Add(-time.Hour)))
	}
}

var _ = Describe("an object that a Set wants", func() {
	const waits, goes = "hand-over a: HandOver", "delete a"
	var (
		f      *fixture
		reader *countingReader
		woken  []string
	)
	set := func(selector string) string {
		return manifest("graft.dev/v1alpha1", "ManagedResourceSet", "new", "spec: {targetSelector: {"+selector+"}, template: {spec: {secretRefs: [{name: new}]}}}")
	}
	// The class of a Target says here where it leads.
	target := func(name string) string {
		return labelled(manifest("graft.dev/v1alpha1", "Target", name, "spec: {kubeconfigSecretRef: {name: k}, values: {letter: a, kind: ConfigMap}}"), "name: "+name)
	}
	patchStatus := func(manifest, patch string) {
		GinkgoHelper()
		Expect(admin.Status().Patch(ctx, f.parse(manifest), client.RawPatch(types.MergePatchType, []byte(`{"status": `+patch+`}`)))).To(Succeed())
	}
	setSecret := func(name string, manifests ...string) {
		GinkgoHelper()
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: f.ns, Name: name}}
		Expect(client.IgnoreNotFound(admin.Delete(ctx, secret))).To(Succeed())
		text := strings.ReplaceAll("---\n"+strings.Join(manifests, "\n---\n"), "metadata: {", "metadata: {namespace: "+f.ns+", ")
		secret.StringData = map[string]string{"objects.yaml": text}
		Expect(admin.Create(ctx, secret)).To(Succeed())
	}
	BeforeEach(func() {
		f, woken = newFixture(), nil
		reader = &countingReader{Reader: admin}
		sets := &claims.Sets{Live: reader}
		f.peers = func(peers *Peers) {
			peers.Sets, peers.OnSet = sets, func(name types.NamespacedName) { woken = append(woken, name.Name) }
			peers.Locate = func(_, class string) Place {
				return map[string]Place{"here": SameCluster, "there": OtherCluster}[class]
			}
		}
		for _, name := range []string{"here", "there"} {
			f.create(target(name))
			patchStatus(target(name), `{"clusterUID": "`+name+`"}`)
		}
		f.apply(configMap("a"))
	})

	DescribeTable("although no controller has seen the Set",
		func(selector, manifest, want string) {
			f.create(set(selector))
			setSecret("new", manifest)
			Expect(verbs(f.remove())).To(ConsistOf(want))
		},
		Entry("is handed over", "", configMap("a"), waits),
		Entry("under the Target's values", "", configMap("${graft.letter}"), waits),
		Entry("though another value is missing", "", configMap("a", "note: '${graft.absent}'"), waits),
		Entry("under a kind from the values", "", manifest("v1", "'${graft.kind}'", "a", ""), waits),
		Entry("not under a name that starts otherwise, whatever values it lacks", "", configMap("b-${graft.absent}"), goes),
		Entry("not under other values", "", configMap("${graft.target}"), goes),
		Entry("not for another cluster", "matchLabels: {name: there}", configMap("a"), goes),
		Entry("not with mode Ignore", "", configMap("a", modeIgnore), goes),
		Entry("not for another kind", "", manifest("v1", "Secret", "a", ""), goes),
	)

	DescribeTable("is released, and never deleted, once the claim ends",
		func(end func()) {
			f.create(set(""))
			setSecret("new", configMap("a"))
			Expect(f.remove().Results).To(ConsistOf(HaveField("Reason", ContainSubstring("ManagedResourceSet "+f.ns+"/new"))))
			Expect(woken).To(ConsistOf("new"))
			end()
			Expect(verbs(f.remove())).To(ConsistOf("release a"))
		},
		Entry("by an edit of its Secret", func() { setSecret("new", configMap("b")) }),
		Entry("by a deselection", func() { f.patch(set(""), "spec: {targetSelector: {matchLabels: {name: there}}}") }),
		Entry("by the Set's deletion", func() {
			f.patch(set(""), "metadata: {finalizers: [example.test/hold]}")
			Expect(admin.Delete(ctx, f.parse(set("")))).To(Succeed())
		}),
	)

	It("is claimed as soon as the Secret has it, and decoded once per version", func() {
		f.create(set(""))
		setSecret("new", configMap("b"))
		f.dryRun = true
		Expect(verbs(f.remove())).To(ConsistOf(goes))
		reader.reads = nil
		f.remove()
		Expect(reader.reads).To(ConsistOf("*v1alpha1.ManagedResourceSetList", "*v1.PartialObjectMetadata"))
		setSecret("new", configMap("a"))
		Expect(verbs(f.remove())).To(ConsistOf(waits))
	})

	It("waits for a Secret that is missing, but not for long", func() {
		f.create(set(""))
		Expect(f.remove().Results).To(ConsistOf(And(HaveField("Reason", ContainSubstring("Secrets is missing")), HaveField("RetryAt", Not(BeZero())))))
		reader.aged = true
		Expect(verbs(f.remove())).To(ConsistOf(goes))
	})

	It("is still claimed by the last revision while the Secret is missing", func() {
		f.create(set(""))
		setSecret("copy", configMap("a"))
		patchStatus(set(""), `{"revisions": [{"number": 1, "hash": "h", "time": "2020-01-01T00:00:00Z", "template": {"spec": {"secretRefs": [{"name": "copy"}]}}}]}`)
		reader.aged = true
		Expect(verbs(f.remove())).To(ConsistOf(waits))
	})

	It("waits for broken manifests to be mended if it holds data", func() {
		f.apply(configMap("a"), volumeClaim("data"))
		f.create(set(""))
		setSecret("new", "{kind: [")
		reader.aged, f.dryRun = true, true
		Expect(verbs(f.remove())).To(ConsistOf("hand-over data: HandOver", goes))
	})

	It("waits for a new Target to be identified", func() {
		f.create(set("matchLabels: {name: new}"), target("new"))
		setSecret("new", configMap("a"))
		Expect(verbs(f.remove())).To(ConsistOf(waits))
		patchStatus(target("new"), `{"clusterUID": "elsewhere"}`)
		Expect(verbs(f.remove())).To(ConsistOf(goes))
	})

	DescribeTable("and that is being deleted",
		func(keeps, want string) {
			f.create(set(""))
			setSecret("new", configMap("a"))
			f.patch(set(""), "{metadata: {finalizers: [example.test/hold]}, spec: {template: {spec: {keepObjects: "+keeps+"}}}}")
			Expect(admin.Delete(ctx, f.parse(set("")))).To(Succeed())
			Expect(verbs(f.remove())).To(ConsistOf(want))
		},
		Entry("is deleted", "false", goes),
		Entry("is released if the Set keeps its objects", "true", "release a"),
	)

	It("can be adopted under adopt=never once it was released for that", func() {
		f.create(set(""))
		setSecret("new", configMap("a"))
		f.apply()
		f.mr.Name = "receiver"
		f.policy("adopt", "never")
		Expect(verbs(f.apply(configMap("a")))).To(ConsistOf("adopt a"))
		Expect(f.live(configMap("a")).GetAnnotations()).NotTo(HaveKey("meta.graft.dev/adoptable"))
	})

	DescribeTable("under adopt=never, once a child has released it",
		func(cause graftv1alpha1.JournalCause, want string) {
			f.mr.Labels = map[string]string{graftv1alpha1.SetLabel: "new"}
			f.policy("adopt", "never")
			f.apply(configMap("a"))
			f.options.Release, f.options.Cause = true, cause
			Expect(verbs(f.remove())).To(ConsistOf("release a"))
			Expect(verbs(f.converge(configMap("a")))).To(ConsistOf(HavePrefix(want)))
		},
		Entry("goes to the successor of one that was deleted by hand", graftv1alpha1.CauseResourceDeleted, "adopt a"),
		Entry("is a conflict after a deselection", graftv1alpha1.CauseDeselected, "conflict a"),
	)

	It("is released by a child whose successor needs its name", func() {
		f.mr.Name = graftv1alpha1.ChildName("new", &graftv1alpha1.Target{ObjectMeta: metav1.ObjectMeta{Name: "here"}})
		f.apply(configMap("a"), configMap("b"))
		f.create(set(""))
		setSecret("new", configMap("a"))
		Expect(verbs(f.converge(configMap("b")))).To(ConsistOf(waits))
		Expect(verbs(f.remove())).To(ConsistOf("release a", "delete b"))
	})

	It("is released by a bundle that stays, so that no rollout waits for another", func() {
		f.create(set(""))
		setSecret("new", configMap("a"))
		Expect(f.apply().Results).To(ConsistOf(And(HaveField("Verb", plan.Release), HaveField("Reason", ContainSubstring("ManagedResourceSet "+f.ns+"/new")))))
		Expect(f.intact(configMap("a"))).To(BeTrue())
	})

	It("is deleted where graft may not read Sets", func() {
		f.create(set(""))
		setSecret("new", configMap("a"))
		nobody := must(client.New(must(plane.NewUser("nobody")).Config, client.Options{Scheme: admin.Scheme()}))
		f.peers = func(peers *Peers) { peers.Sets = &claims.Sets{Live: nobody} }
		Expect(verbs(f.converge())).To(ConsistOf(goes))
	})
})

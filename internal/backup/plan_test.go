package backup

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/status"
)

type edit func(client.Object)

func saved(kind schema.GroupVersionKind, name string, edits ...edit) client.Object {
	object := newObject(kind)
	object.GetObjectKind().SetGroupVersionKind(kind)
	object.SetNamespace("fleet")
	object.SetName(name)
	object.SetUID(types.UID("old-" + name))
	return edited(object, edits...)
}

func edited(object client.Object, edits ...edit) client.Object {
	object = object.DeepCopyObject().(client.Object)
	for _, change := range edits {
		change(object)
	}
	return object
}

func annotated(key, value string) edit {
	return func(o client.Object) {
		metav1.SetMetaDataAnnotation(o.(metav1.ObjectMetaAccessor).GetObjectMeta().(*metav1.ObjectMeta), key, value)
	}
}

func served(o client.Object)  { o.SetFinalizers([]string{graftv1alpha1.Finalizer}) }
func deleted(o client.Object) { o.SetDeletionTimestamp(new(metav1.Now())) }

func ownedBy(owner client.Object) edit {
	return func(o client.Object) {
		o.SetOwnerReferences(append(o.GetOwnerReferences(), *metav1.NewControllerRef(owner, kindOf(owner))))
	}
}

func pinned(uid types.UID) edit {
	return func(o client.Object) { o.(*graftv1alpha1.Target).Status.ClusterUID = uid }
}

var (
	web    = saved(resourceKind, "web", served)
	site   = saved(setKind, "site", served)
	child  = saved(resourceKind, "site-eu", served, ownedBy(site))
	eu     = saved(targetKind, "eu", served, pinned("one"))
	secret = saved(secretKind, "web", ownedBy(child))

	finished    = annotated(restoring, "")
	otherValues = annotated(graftv1alpha1.Values, `{"a":"b"}`)
)

var _ = DescribeTable("an object of the backup",
	func(saved, live client.Object, want Action) { Expect(decide(saved, live)).To(Equal(want)) },
	Entry("is created where it is missing", web, nil, Create),
	Entry("is completed after an interruption", web, toCreate(web, nil), Complete),
	Entry("is completed where no graft has met it yet", web, saved(resourceKind, "web"), Complete),
	Entry("is unchanged where graft is at work on it", web, edited(web, annotated(graftv1alpha1.Origin, "new:fleet/web")), Unchanged),
	Entry("is unchanged after its restore, whatever happened since", web, edited(toCreate(web, nil), finished, otherValues), Unchanged),
	Entry("differs from what another backup restored", edited(web, otherValues), edited(toCreate(web, nil), finished), Differs),
	Entry("differs by a setting", web, edited(web, otherValues), Differs),
	Entry("differs from one that is being deleted", web, edited(web, deleted), Differs),
	Entry("differs by a Target's pin", eu, edited(eu, pinned("two")), Differs),
	Entry("differs by a Target's labels", eu, edited(eu, func(o client.Object) { o.SetLabels(map[string]string{"a": "b"}) }), Differs),
	Entry("differs by a Secret's data", secret, edited(secret, func(o client.Object) { o.(*corev1.Secret).Data = map[string][]byte{"a": nil} }), Differs),
	Entry("is an unchanged Secret", secret, secret, Unchanged),
)

var _ = Describe("the plan of a restore", func() {
	planOf := func(objects ...client.Object) []*step { return planSteps(objects, make([]client.Object, len(objects))) }

	It("puts owners first, and survives a cycle", func() {
		steps := planOf(secret, child, site)
		Expect([]int{steps[0].depth, steps[1].depth, steps[2].depth}).To(Equal([]int{2, 1, 0}))
		Expect(planOf(edited(site, ownedBy(child)), child)).To(HaveLen(2))
	})

	It("leaves a child to a Set that is at work, unless the child still waits", func() {
		Expect(planSteps([]client.Object{site, child}, []client.Object{site, nil})[1].action).To(Equal(LeftToSet))
		Expect(planSteps([]client.Object{site, child}, []client.Object{site, toCreate(child, nil)})[1].action).To(Equal(Complete))
	})

	It("keeps waiting what was being deleted, and a Set that would fill a Target that was", func() {
		steps := planOf(edited(web, deleted), site, edited(eu, deleted), child)
		Expect(steps[0].keepsWaiting).To(ContainSubstring("being deleted"))
		Expect(steps[1].keepsWaiting).To(ContainSubstring("Target eu"))
		Expect(steps[3].keepsWaiting).To(BeEmpty())
		elsewhere := edited(eu, deleted, func(o client.Object) { o.SetNamespace("other") })
		Expect(planOf(site, elsewhere)[0].keepsWaiting).To(BeEmpty())
	})

	It("names a lost owner, the cluster id and a class without a Target, but only an owner in the same source", func() {
		steps := planOf(edited(child, annotated(graftv1alpha1.Origin, "seed:fleet/site-eu")))
		b := &Backup{Header: Header{SourceUID: "old"}}
		Expect(warningsOf(b, steps, "new")).To(ConsistOf(
			ContainSubstring("lost its owner ManagedResourceSet site"), ContainSubstring(`--cluster-id="seed"`), ContainSubstring("--target-kubeconfig")))
		Expect(warningsOf(b, steps, "old")).To(HaveLen(1))
	})
})

var _ = Describe("a restored object", func() {
	It("has its owner's new UID, and no owner that Kubernetes would miss", func() {
		Expect(toCreate(child, map[types.UID]types.UID{site.GetUID(): "new"}).GetOwnerReferences()).To(ConsistOf(HaveField("UID", types.UID("new"))))
		Expect(toCreate(child, nil).GetOwnerReferences()).To(BeEmpty())
	})

	It("keeps the finalizer of its class, and nothing that orders a deletion", func() {
		class := resourcesv1alpha1.Finalizer("eu")
		created := toCreate(edited(web, deleted, annotated(graftv1alpha1.Removal, "x"), annotated(graftv1alpha1.ConfirmDeletion, "x"),
			func(o client.Object) {
				o.SetFinalizers([]string{metav1.FinalizerDeleteDependents, class, "example.com/other"})
			}), nil)
		Expect(created.GetFinalizers()).To(ConsistOf(class))
		Expect(created.GetDeletionTimestamp()).To(BeNil())
		Expect(created.GetAnnotations()).To(And(HaveLen(3), HaveKeyWithValue(resourcesv1alpha1.Operation, resourcesv1alpha1.OperationWaitForState)))
	})

	It("is a Target with its pin in the creating request", func() {
		Expect(toCreate(eu, nil).GetAnnotations()).To(HaveKeyWithValue(graftv1alpha1.PinnedCluster, "one"))
	})

	It("is a Set with its history and its place in the rollout, and with no verdict, token or Lease", func() {
		kept := graftv1alpha1.ManagedResourceSetStatus{Revision: "b", StableRevision: "a", UpdatingSince: new(metav1.Now()),
			Revisions: []graftv1alpha1.RevisionRecord{{Hash: "a"}}, Stages: []graftv1alpha1.StageStatus{{InProgress: true}}}
		old, created := &graftv1alpha1.ManagedResourceSet{Status: kept}, &graftv1alpha1.ManagedResourceSet{}
		old.Status.ObservedGeneration, old.Status.ObservedInputs, old.Status.Lease = 1, "inputs", "graft/graft"
		old.Status.Conditions, old.Status.Holds = []metav1.Condition{{Type: graftv1alpha1.Ready}}, []graftv1alpha1.Hold{{Token: "token"}}
		copyStatus(created, old)
		Expect(created.Status).To(Equal(kept))
	})

	It("is not green before a controller has looked, also with a status that echoes no inputs", func() {
		old := edited(web).(*resourcesv1alpha1.ManagedResource)
		old.Generation, old.Status.ObservedGeneration = 7, 7
		old.Status.Conditions = []resourcesv1alpha1.Condition{
			{Type: resourcesv1alpha1.ResourcesApplied, Status: resourcesv1alpha1.ConditionTrue},
			{Type: resourcesv1alpha1.ResourcesHealthy, Status: resourcesv1alpha1.ConditionTrue},
			{Type: resourcesv1alpha1.ResourcesProgressing, Status: resourcesv1alpha1.ConditionFalse},
		}
		Expect(status.Of(old).Phase).To(Equal(status.Ready))
		created := &resourcesv1alpha1.ManagedResource{ObjectMeta: metav1.ObjectMeta{UID: "new", Generation: 1}}
		copyStatus(created, old)
		Expect(created.Status.ObservedGeneration).To(BeEquivalentTo(1))
		Expect(status.Of(created).Phase).To(Equal(status.Pending))
	})
})

var _ = DescribeTable("stamps of the cluster id old",
	func(stamp, flags string, accepted bool) {
		neighbour := edited(web, annotated(graftv1alpha1.Origin, stamp), annotated(graftv1alpha1.ControllerFlags, flags))
		Expect(checkClusterIDs([]string{"old"}, neighbour.(*resourcesv1alpha1.ManagedResource)) == nil).To(Equal(accepted))
	},
	Entry("suit a graft of that id", "old:fleet/web", "", true),
	Entry("suit one that has it as a previous id", "new:fleet/web", `{"previous-cluster-id":"a,old"}`, true),
	Entry("are not judged by a ManagedResource that no graft serves", "", "", true),
	Entry("do not suit another id", "new:fleet/web", "", false),
	Entry("do not suit the empty id", "fleet/web", "", false),
)

package plan

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/content"
	"github.com/graft/graft/pkg/bundle"
	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/policy"
)

const (
	webStamp  = "eu:1:shop/web" // The stamp of webOwner.
	peerStamp = "eu:1:shop/db"
	flagsYAML = `{apiVersion: v1, kind: ConfigMap, metadata: {namespace: shop, name: flags}, data: {a: b}}`
)

var (
	flagsID     = inventory.ID{Kind: "ConfigMap", Namespace: "shop", Name: "flags"}
	knownScopes = Scopes{
		configMapKind: true, secretKind: true, serviceKind: true, deploymentKind: true, namespaceKind: false, clusterRoleKind: false,
	}
)

type ownerOption func(*resourcesv1alpha1.ManagedResource, *Settings)

func webOwner(options ...ownerOption) *Owner {
	GinkgoHelper()
	mr := &resourcesv1alpha1.ManagedResource{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web", UID: "web-uid"}}
	settings := DefaultSettings()
	settings.ClusterID = "eu:1"
	for _, option := range options {
		option(mr, &settings)
	}
	owner, err := NewOwner(mr, settings, true)
	Expect(err).NotTo(HaveOccurred())
	return owner
}

func underPolicy(name, value string) ownerOption {
	return func(mr *resourcesv1alpha1.ManagedResource, _ *Settings) {
		metav1.SetMetaDataAnnotation(&mr.ObjectMeta, "graft.dev/"+name, value)
	}
}

func afterClusterID(id string) ownerOption {
	return func(_ *resourcesv1alpha1.ManagedResource, settings *Settings) {
		settings.PreviousClusterIDs = []string{id}
	}
}

// fromYAML parses an object, and adds annotations given as keys and values in turn.
func fromYAML(text string, annotations ...string) *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte(text), object); err != nil {
		panic(err) // Tables call this while the specs are being built.
	}
	for i := 0; i < len(annotations); i += 2 {
		content.Set(object.Object, annotations[i+1], "metadata", "annotations", annotations[i])
	}
	return object
}

func flagsStamped(stamp string, annotations ...string) *unstructured.Unstructured {
	if stamp != "" {
		annotations = append(annotations, resourcesv1alpha1.Origin, stamp)
	}
	return fromYAML(flagsYAML, annotations...)
}

func beingDeleted(object *unstructured.Unstructured) *unstructured.Unstructured {
	object.SetDeletionTimestamp(new(metav1.Unix(1000, 0)))
	return object
}

func asManifests(objects ...*unstructured.Unstructured) (manifests []bundle.Manifest) {
	for i, object := range objects {
		manifests = append(manifests, bundle.Manifest{Object: object, Source: bundle.Source{Secret: "web", Key: "all.yaml", Line: i + 1}})
	}
	return manifests
}

func desiredBy(owner *Owner, objects ...*unstructured.Unstructured) *Desired {
	GinkgoHelper()
	desired, err := owner.Desire(asManifests(objects...), knownScopes, nil)
	Expect(err).NotTo(HaveOccurred())
	return desired
}

var _ = Describe("a wanted object", func() {
	var (
		joining = inventory.Entry{State: inventory.Pending}
		applied = inventory.Entry{ManifestHash: "m", LiveHash: "l"}
		rival   = Peer{Wants: true, ManifestHash: "other"}
		never   = underPolicy("adopt", string(policy.AdoptNever))
		always  = underPolicy("adopt", string(policy.AdoptAlways))
	)
	decide := func(entry inventory.Entry, live *unstructured.Unstructured, peer Peer, options ...ownerOption) Action {
		owner := webOwner(options...)
		return owner.DecideWanted(desiredBy(owner, fromYAML(flagsYAML)).Objects[0], entry, live, peer)
	}

	DescribeTable("is",
		func(want Verb, entry inventory.Entry, live *unstructured.Unstructured, peer Peer, options ...ownerOption) {
			Expect(decide(entry, live, peer, options...).Verb).To(Equal(want))
		},
		Entry("created if absent", Create, joining, nil, Peer{}),
		Entry("not created again once it has had its run", None, inventory.Entry{State: inventory.Complete}, nil, Peer{}),
		Entry("updated if ours", Update, applied, flagsStamped(webStamp), Peer{}),
		Entry("ours after a restore, whatever the policy", Update, joining, flagsStamped(webStamp), Peer{}, never),
		Entry("waited for while it is being deleted", Wait, applied, beingDeleted(flagsStamped(webStamp)), Peer{}),
		Entry("adopted if unstamped", Adopt, joining, flagsStamped(""), Peer{}),
		Entry("not adopted under adopt=never if new to us", Conflict, joining, flagsStamped(""), Peer{}, never),
		Entry("stamped again under adopt=never if it was ours", Adopt, applied, flagsStamped(""), Peer{}, never),
		Entry("taken from a peer that no longer wants it", Adopt, joining, flagsStamped(peerStamp), Peer{}),
		Entry("a conflict with a peer that wants something else", Conflict, joining, flagsStamped(peerStamp), rival),
		Entry("taken from that peer under adopt=always", Adopt, joining, flagsStamped(peerStamp), rival, always),
		Entry("a conflict with another source cluster", Conflict, joining, flagsStamped("us:shop/db"), Peer{}),
		Entry("a conflict with our namesake there", Conflict, joining, flagsStamped("us:shop/web"), Peer{}),
		Entry("a conflict with our namesake without an id", Conflict, joining, flagsStamped("shop/web"), Peer{}),
		Entry("a conflict with an id that is the end of ours", Conflict, joining, flagsStamped("1:shop/web"), Peer{}),
		Entry("a conflict with a stamp that makes no sense", Conflict, joining, flagsStamped("someone"), Peer{}),
		Entry("taken from a stranger under adopt=always", Adopt, joining, flagsStamped("us:shop/db"), Peer{}, always),
		Entry("taken from a previous cluster id", Adopt, joining, flagsStamped("us:shop/web"), Peer{}, afterClusterID("us")),
		Entry("taken from the empty previous id", Adopt, joining, flagsStamped("shop/web"), Peer{}, afterClusterID("")),
		Entry("taken from any id with *", Adopt, joining, flagsStamped("us:shop/web"), Peer{}, afterClusterID("*")),
		Entry("not taken from another previous id", Conflict, joining, flagsStamped("asia:shop/web"), Peer{}, afterClusterID("us")),
		Entry("not taken from another name with *", Conflict, joining, flagsStamped("us:shop/db"), Peer{}, afterClusterID("*")),
		Entry("not taken from another namespace with *", Conflict, joining, flagsStamped("us:bank/web"), Peer{}, afterClusterID("*")),
	)

	It("is shared with a peer that wants the same manifest, even under adopt=always", func() {
		db := webOwner(func(mr *resourcesv1alpha1.ManagedResource, _ *Settings) { mr.Name = "db" })
		peer := Peer{Wants: true, ManifestHash: desiredBy(db, fromYAML(flagsYAML)).Objects[0].hash}
		Expect(decide(joining, flagsStamped(peerStamp), peer).Verb).To(Equal(Share))
		Expect(decide(joining, flagsStamped(peerStamp), peer, always).Verb).To(Equal(Share))
	})

	It("is compared with the live object where the peer recorded no hash", func() {
		live := flagsStamped(peerStamp)
		live.SetLabels(map[string]string{resourcesv1alpha1.ManagedBy: resourcesv1alpha1.DefaultManagedBy})
		Expect(decide(joining, live, Peer{Wants: true}).Verb).To(Equal(Share))
		content.Set(live.Object, "other", "data", "a")
		Expect(decide(joining, live, Peer{Wants: true}).Verb).To(Equal(Conflict))
	})

	It("names the owner and the way out in a conflict", func() {
		wayOut := ContainSubstring("graft.dev/adopt=always")
		Expect(decide(joining, flagsStamped(peerStamp), rival).Reason).To(And(ContainSubstring("shop/db"), wayOut))
		Expect(decide(joining, flagsStamped("us:shop/db"), Peer{}).Reason).To(And(ContainSubstring("us:shop/db"), wayOut))
	})
})

var _ = Describe("a dropped object", func() {
	leaving := inventory.Entry{Ref: inventory.Ref{ID: flagsID}, State: inventory.Leaving}

	DescribeTable("is",
		func(want Verb, dropped Dropped) { Expect(webOwner().DecideDropped(dropped).Verb).To(Equal(want)) },
		Entry("forgotten if absent", Forget, Dropped{Entry: leaving}),
		Entry("deleted if ours", Delete, Dropped{Entry: leaving, Live: flagsStamped(webStamp)}),
		Entry("handed over if claimed", HandOver, Dropped{Entry: leaving, Live: flagsStamped(webStamp), Claimant: "shop/db"}),
		Entry("left if it is wanted under another kind", Forget, Dropped{Entry: leaving, Live: flagsStamped(webStamp), Aliased: true}),
		Entry("released with keepObjects", Release, Dropped{Entry: leaving, Live: flagsStamped(webStamp), Keep: true}),
		Entry("released with keep-object", Release, Dropped{Entry: leaving, Live: flagsStamped(webStamp, resourcesv1alpha1.KeepObject, "T")}),
		Entry("deleted with a keep-object that is not truthy", Delete, Dropped{Entry: leaving, Live: flagsStamped(webStamp, resourcesv1alpha1.KeepObject, "yes")}),
		Entry("released with mode Ignore", Release, Dropped{Entry: inventory.Entry{State: inventory.Releasing}, Live: flagsStamped(webStamp)}),
		Entry("waited for while it is being deleted", Wait, Dropped{Entry: leaving, Live: beingDeleted(flagsStamped(webStamp))}),
	)

	DescribeTable("is forgotten without our exact stamp, whatever else holds",
		func(stamp string) {
			owner := webOwner(underPolicy("adopt", "always"), afterClusterID("*"))
			for _, dropped := range []Dropped{{}, {Keep: true}, {Claimant: "shop/db"}} {
				dropped.Entry, dropped.Live = leaving, flagsStamped(stamp)
				Expect(owner.DecideDropped(dropped).Verb).To(Equal(Forget))
			}
		},
		Entry("none", ""),
		Entry("a peer's", peerStamp),
		Entry("a previous cluster id", "us:shop/web"),
		Entry("no cluster id", "shop/web"),
		Entry("a longer name", webStamp+"2"),
	)

	It("is left to the garbage collector only while that runs", func() {
		live := flagsStamped(webStamp)
		live.SetLabels(map[string]string{resourcesv1alpha1.GarbageCollectable: "true"})
		collecting := webOwner(func(_ *resourcesv1alpha1.ManagedResource, settings *Settings) { settings.GarbageCollector = true })
		Expect(collecting.DecideDropped(Dropped{Entry: leaving, Live: live}).Verb).To(Equal(Forget))
		Expect(webOwner().DecideDropped(Dropped{Entry: leaving, Live: live}).Verb).To(Equal(Delete))
	})

	It("may be another name for a wanted one whose kind could not be looked up", func() {
		owner := webOwner()
		desired := desiredBy(owner, fromYAML(`{apiVersion: new.example.com/v1, kind: Widget, metadata: {namespace: shop, name: a}}`),
			fromYAML(`{apiVersion: new.example.com/v1, kind: Widget, metadata: {namespace: bank, name: a}}`))
		aliases, _ := owner.Aliases(desired, inventory.ID{Group: "old.example.com", Kind: "Widget", Namespace: "shop", Name: "a"})
		Expect(aliases).To(Equal(desired.Objects[:1]))
	})

	DescribeTable("may be another name for a wanted one",
		func(kind schema.GroupKind, name string, count int, isDeclared bool) {
			owner := webOwner()
			desired := desiredBy(owner, fromYAML(`{apiVersion: apps/v1, kind: Deployment, metadata: {namespace: shop, name: web}}`))
			aliases, declared := owner.Aliases(desired, inventory.ID{Group: kind.Group, Kind: kind.Kind, Namespace: "shop", Name: name})
			Expect(aliases).To(HaveLen(count))
			Expect(declared).To(Equal(isDeclared))
		},
		Entry("by a built-in equivalence", schema.GroupKind{Group: "extensions", Kind: "Deployment"}, "web", 1, true),
		Entry("by its kind in another group", schema.GroupKind{Group: "example.com", Kind: "Deployment"}, "web", 1, false),
		Entry("but not with another name", schema.GroupKind{Group: "extensions", Kind: "Deployment"}, "db", 0, false),
		Entry("nor of another kind", serviceKind, "web", 0, false),
	)
})

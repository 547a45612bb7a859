package discovery

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
)

func TestDiscovery(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "discovery")
}

type (
	target  = graftv1alpha1.Target
	entries = []entry
	targets = []target
)

var all = &graftv1alpha1.TargetDiscovery{ObjectMeta: metav1.ObjectMeta{Namespace: "fleet", Name: "all", UID: "all"}}

func entryFor(name string, edits ...func(*entry)) entry {
	e := entry{name: name, labels: map[string]string{"env": "prod"}, credentials: graftv1alpha1.SecretKeyReference{Name: name}}
	for _, edit := range edits {
		edit(&e)
	}
	return e
}

func waiting(e *entry)     { e.waiting = "not yet" }
func paused(e *entry)      { e.paused = true }
func terminating(e *entry) { e.terminating = true }
func inSecretA(e *entry)   { e.credentials.Name = "a" }

func targetFor(name string, edits ...func(*target)) target {
	t := following(all, entryFor(name), newTarget(all, name, "resources"))
	for _, edit := range edits {
		edit(t)
	}
	return *t
}

func orphaned(t *target)   { t.OwnerReferences = nil }
func byHand(t *target)     { t.OwnerReferences, t.Labels, t.Annotations = nil, nil, nil }
func fromDump(t *target)   { t.OwnerReferences[0].UID = "earlier" }
func anothers(t *target)   { t.OwnerReferences[0].Name, t.OwnerReferences[0].UID = "other", "other" }
func deleted(t *target)    { t.DeletionTimestamp = new(metav1.Now()) }
func pinned(t *target)     { t.Status.ClusterUID = "one" }
func toBePurged(t *target) { t.Annotations[graftv1alpha1.OnRemoval] = "Delete" }

var _ = DescribeTable("a pass",
	func(found entries, live targets, want string) {
		p := decide(all, found, live, "resources")
		var parts []string
		for _, c := range p.changes {
			t := cmp.Or(c.next, c.live)
			Expect(metav1.IsControlledBy(t, all)).To(BeTrue())
			Expect(t.OwnerReferences).To(HaveLen(1))
			Expect(t.Annotations).To(HaveKeyWithValue(graftv1alpha1.OnRemoval, "Keep"))
			verb := map[bool]string{true: "update"}[c.next != nil]
			if c.live == nil {
				verb = "create"
			} else if c.removes {
				verb = strings.TrimPrefix(verb+" and remove", " and ")
			}
			parts = append(parts, verb+" "+t.Name+map[bool]string{true: " paused"}[t.Spec.Paused])
		}
		for _, notice := range p.notices {
			parts = append(parts, notice.Reason+" "+notice.Target)
		}
		Expect(strings.Join(parts, ", ")).To(Equal(want))
	},
	Entry("makes a Target for a new entry", entries{entryFor("eu")}, nil, "create eu"),
	Entry("makes that of a paused one paused", entries{entryFor("eu", paused)}, nil, "create eu paused"),
	Entry("does nothing at rest", entries{entryFor("eu")}, targets{targetFor("eu", pinned)}, ""),
	Entry("makes none for an entry that waits", entries{entryFor("eu", waiting)}, nil, "Waiting eu"),
	Entry("keeps one whose entry has lost its status", entries{entryFor("eu", waiting)}, targets{targetFor("eu")}, ""),
	Entry("passes a pause on", entries{entryFor("eu", paused)}, targets{targetFor("eu")}, "update eu paused"),
	Entry("removes one without an entry", nil, targets{targetFor("eu")}, "remove eu"),
	Entry("removes one only once", nil, targets{targetFor("eu", deleted)}, ""),
	Entry("first takes back an order to delete the objects", nil, targets{targetFor("eu", toBePurged)}, "update and remove eu"),
	Entry("first pauses one that is moved away", entries{entryFor("eu", paused, terminating)}, targets{targetFor("eu")}, "update and remove eu paused"),
	Entry("makes none for an entry that is going", entries{entryFor("eu", terminating)}, nil, ""),
	Entry("waits for the earlier one to go", entries{entryFor("eu")}, targets{targetFor("eu", deleted)}, "Waiting eu"),
	Entry("adopts its orphan", entries{entryFor("eu")}, targets{targetFor("eu", orphaned)}, "update eu"),
	Entry("adopts one from a dump", entries{entryFor("eu")}, targets{targetFor("eu", fromDump)}, "update eu"),
	Entry("reports a hand-made namesake", entries{entryFor("eu")}, targets{targetFor("eu", byHand)}, "NameTaken eu"),
	Entry("reports another's namesake", entries{entryFor("eu")}, targets{targetFor("eu", anothers)}, "NameTaken eu"),
	Entry("removes none that is not its own", nil, targets{targetFor("eu", byHand), targetFor("us", anothers)}, ""),
	Entry("leaves a name to the entry that has it", entries{entryFor("eu", inSecretA), entryFor("eu")}, targets{targetFor("eu")}, "NameTaken eu"),
	Entry("passes a name on to the entry that stays", entries{entryFor("eu", inSecretA), entryFor("eu", terminating)}, targets{targetFor("eu")}, "update eu"),
	Entry("reports two of one cluster", entries{entryFor("eu")}, targets{targetFor("eu", pinned), targetFor("us", pinned, byHand)}, "DuplicateCluster eu"),
	Entry("does not count one that is going", entries{entryFor("eu")}, targets{targetFor("eu", pinned), targetFor("us", pinned, deleted)}, ""),
)

var _ = It("a Target follows its entry's labels, and keeps what others have added", func() {
	d, live := all.DeepCopy(), targetFor("eu")
	live.Labels[graftv1alpha1.ShardLabel], live.Spec.Tenants = "west", []string{"team-a"}
	d.Spec.Template = graftv1alpha1.TargetTemplate{
		Labels: map[string]string{"team": "platform"}, Values: map[string]string{"region": "none", "zone": "none"},
		ValuesFromLabels: map[string]string{"region": "region", "zone": "zone", "rack": "rack"},
	}
	next := following(d, entry{labels: map[string]string{"region": "eu", "team": "other", graftv1alpha1.DiscoveryLabel: "other"}}, &live)
	Expect(next.Labels).To(Equal(map[string]string{"region": "eu", "team": "platform", graftv1alpha1.ShardLabel: "west", graftv1alpha1.DiscoveryLabel: "all"}))
	Expect(next.Spec.Values).To(Equal(map[string]string{"region": "eu", "zone": "none"}))
	Expect(next.Spec.Tenants).To(ConsistOf("team-a"))
})

var _ = DescribeTable("the class of a new Target",
	func(name, want string) { Expect(newTarget(all, name, "seed").Class()).To(MatchRegexp(want)) },
	Entry("is its name", "eu-1", `^eu-1$`),
	Entry("is never the built-in one", "seed", `^seed-\w{12}$`),
	Entry("is cut to 37 characters", strings.Repeat("a", 38), `^a{24}-\w{12}$`),
)

var _ = It("a status names first what needs attention, and stays small", func() {
	var notices []graftv1alpha1.Notice
	for i := range 30 {
		notices = append(notices, graftv1alpha1.Notice{Target: fmt.Sprint("a-", i), Reason: graftv1alpha1.ReasonWaiting})
	}
	Expect(statusOf(all, 1, notices).Conditions).To(ConsistOf(HaveField("Status", metav1.ConditionTrue)))
	status := statusOf(all, 1, append(notices, graftv1alpha1.Notice{Target: "z", Reason: graftv1alpha1.ReasonNameTaken}))
	Expect(status.Conditions).To(ConsistOf(And(HaveField("Status", metav1.ConditionFalse), HaveField("Reason", graftv1alpha1.ReasonNameTaken))))
	Expect(status.Notices).To(HaveLen(maxNotices))
	Expect(status.Notices[0].Target).To(Equal("z"))
})

var _ = It("a label that no Target could have is a fault of the spec", func() {
	d := all.DeepCopy()
	d.Spec.From, d.Spec.Template.Labels = graftv1alpha1.FromArgoCD, map[string]string{"team": "a b"}
	Expect(selectorOf(d)).Error().To(MatchError(ContainSubstring("spec.template.labels")))
})

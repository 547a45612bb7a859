package target

import (
	"context"
	"errors"
	"strconv"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	"github.com/graft/graft/pkg/inventory"
)

// followed is one tracked object, and a stream of its kind that the test feeds by hand.
type followed struct {
	*Watches
	object Tracked
	stream *stream
	wakes  int
}

func follow(group, kind string) *followed {
	id := inventory.ID{Group: group, Kind: kind, Namespace: "shop", Name: "a"}
	f := &followed{Watches: newWatches(&Cluster{connection: &connection{}}), object: Tracked{Ref: inventory.Ref{ID: id, Version: "v1"}}}
	f.Track(types.NamespacedName{Name: "app"}, []Tracked{f.object}, func() { f.wakes++ })
	feed := f.feeds[topic{kind: id.GroupKind()}]
	f.stream = newStream(context.Background(), feed, id.Namespace)
	feed.streams[id.Namespace] = f.stream
	return f
}

// at returns the object at a resourceVersion. Its UID tells a reader which one a record was made from.
func (f *followed) at(version int) *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(f.object.GroupVersionKind())
	object.SetNamespace(f.object.Namespace)
	object.SetName(f.object.Name)
	object.SetResourceVersion(strconv.Itoa(version))
	object.SetUID(types.UID(strconv.Itoa(version)))
	return object
}

// shown is the UID, "gone" or "unknown".
func (f *followed) shown(maxAge time.Duration) string {
	switch record, known := f.Lookup(f.object, maxAge); {
	case !known:
		return "unknown"
	case record.Gone:
		return "gone"
	default:
		return string(record.UID)
	}
}

type feedStep func(*followed)

var _ = Describe("a feed", func() {
	noted := func(version int) feedStep { return func(f *followed) { f.Note(f.at(version)) } }
	updated := func(version int) feedStep {
		return func(f *followed) { Expect(f.stream.Update(f.at(version))).To(Succeed()) }
	}
	deleted := func(version int) feedStep {
		return func(f *followed) { Expect(f.stream.Delete(f.at(version))).To(Succeed()) }
	}
	listed := func(at int, versions ...int) feedStep {
		return func(f *followed) {
			var objects []any
			for _, version := range versions {
				objects = append(objects, f.at(version))
			}
			Expect(f.stream.Replace(objects, strconv.Itoa(at))).To(Succeed())
		}
	}
	fails := func(f *followed) { f.stream.report(Resource{}, errors.New("no route")) }
	unreliable := func(f *followed) { f.unreliable = true }
	absent := func(f *followed) { f.noteAbsent(f.object.ID) }
	stale := func(f *followed) { f.listsAreStale = true }
	after := func(steps ...feedStep) *followed {
		f := follow("", "ConfigMap")
		for _, step := range steps {
			step(f)
		}
		return f
	}

	DescribeTable("shows",
		func(want string, steps ...feedStep) { Expect(after(steps...).shown(time.Hour)).To(Equal(want)) },
		Entry("nothing before its list", "unknown"),
		Entry("what was noted before its list", "5", noted(5)),
		Entry("what its list lacks as gone", "gone", listed(9)),
		Entry("the latest event", "11", listed(9, 5), updated(11)),
		Entry("a write that the watch has yet to reach", "12", listed(9, 5), noted(12), updated(11)),
		Entry("an event that came before the reply to an earlier write", "12", listed(9, 5), updated(12), noted(11)),
		Entry("the later of two replies", "12", listed(9, 5), noted(12), noted(11)),
		Entry("a deletion that came before the reply to the create", "gone", listed(9), updated(10), deleted(11), noted(10)),
		Entry("a new object, not its predecessor's late deletion", "12", listed(9, 5), noted(12), deleted(11)),
		Entry("a create that a list is too old for", "10", noted(10), listed(9)),
		Entry("a write that a list is too old for", "10", noted(10), listed(9, 5)),
		Entry("a deletion that only a later list tells of", "gone", noted(8), listed(9)),
		Entry("no old event once its watch fails", "unknown", listed(9, 5), feedStep(fails)),
		Entry("a read while its watch fails", "5", listed(9, 5), feedStep(fails), noted(5)),
		Entry("nothing once its stream has ended", "unknown", listed(9, 5), feedStep(func(f *followed) { f.stream.cancel() })),
		Entry("nothing from before a reset", "unknown", listed(9, 5), noted(12), feedStep((*followed).reset), updated(13)),
		Entry("the older object of a list after a restore", "5", listed(9, 5), updated(12), listed(7, 5)),
		Entry("the older object of a restore that raised the revision", "5", listed(9, 5), updated(12), listed(99, 5)),
		Entry("as gone what a restore has taken away", "gone", listed(9), updated(12), listed(7)),
		Entry("no event of a server that is ahead of its storage", "unknown", feedStep(unreliable), listed(9, 5), noted(5), updated(12)),
		Entry("a read from such a server", "5", feedStep(unreliable), listed(20, 12), noted(5)),
		Entry("a write that the watch has passed over", "7", listed(9, 5), noted(7)),
		Entry("nothing of a stale list", "unknown", feedStep(stale), listed(9, 5)),
		Entry("nothing of what a stale list lacks", "unknown", feedStep(stale), listed(9)),
		Entry("what a read confirms of it", "5", feedStep(stale), listed(9, 5), noted(5)),
		Entry("an event that follows it", "11", feedStep(stale), listed(9, 5), updated(11)),
		Entry("nothing while one reply, which may have been slow, is older than it", "unknown", feedStep(stale), listed(9, 8), noted(5)),
		Entry("the older object that two reads agree on", "5", feedStep(stale), listed(9, 8), noted(5), noted(5)),
		Entry("an object that two reads find and it lacks", "5", feedStep(stale), listed(9), noted(5), noted(5)),
		Entry("as gone what it lacks and a read does not find", "gone", feedStep(stale), listed(9), feedStep(absent)),
		Entry("nothing while only one read misses what it has", "unknown", feedStep(stale), listed(9, 5), feedStep(absent)),
		Entry("as gone what two reads miss", "gone", feedStep(stale), listed(9, 5), feedStep(absent), feedStep(absent)),
		Entry("a sound watch's object, whatever a slow read has missed", "5", listed(9, 5), feedStep(absent), feedStep(absent)),
		Entry("lower versions after a reset", "3", listed(9, 5), feedStep((*followed).reset), noted(3)),
	)

	It("does not trust a stale list about an object that is tracked later", func() {
		f := after(stale)
		f.object.Name = "late"
		listed(9, 5)(f)
		f.Track(types.NamespacedName{Name: "late"}, []Tracked{f.object}, func() {})
		Expect(f.shown(time.Hour)).To(Equal("unknown"))
	})

	It("trusts a read only for a while, and a watch for as long as it works", func() {
		Expect(after(noted(5)).shown(0)).To(Equal("unknown"))
		Expect(after(noted(5), listed(9, 5)).shown(0)).To(Equal("5"))
	})

	It("trusts an old read until the watch that is to replace it has had its chance", func() {
		f := after(noted(5))
		feed, key := f.stream.feed, keyOf(f.object.ID)
		record := feed.records[key]
		record.readAt = record.readAt.Add(-2 * time.Hour)
		feed.records[key] = record
		Expect(f.shown(time.Hour)).To(Equal("5"))
		fails(f)
		Expect(f.shown(time.Hour)).To(Equal("unknown"))
		feed.stop(f.object.Namespace)
		Expect(f.shown(time.Hour)).To(Equal("5"))
	})

	It("never shows less than it has been told, however replies and events interleave", func() {
		rapid.Check(GinkgoT(), func(t *rapid.T) {
			// exists[v] says whether the write at version v left an object.
			exists := append([]bool{false, false}, rapid.SliceOfN(rapid.Bool(), 1, 8).Draw(t, "history")...)
			f, delivered, told := after(listed(1)), 1, 1
			for delivered < len(exists)-1 {
				if reply := rapid.IntRange(0, len(exists)-1).Draw(t, "reply"); exists[reply] && rapid.Bool().Draw(t, "noted") {
					noted(reply)(f)
					told = max(told, reply)
				} else if delivered++; exists[delivered] {
					updated(delivered)(f)
				} else {
					deleted(delivered)(f)
				}
				want := "gone"
				if told = max(told, delivered); exists[told] {
					want = strconv.Itoa(told)
				}
				if got := f.shown(time.Hour); got != want {
					t.Fatalf("shows %s, not %s", got, want)
				}
			}
		})
	})

	It("wakes a subscriber for news only", func() {
		f := after(listed(9, 5))
		f.wakes = 0
		noted(10)(f)
		updated(10)(f)
		statusOnly, stranger := f.at(10), f.at(12)
		statusOnly.SetResourceVersion("11")
		stranger.SetName("b")
		Expect(errors.Join(f.stream.Update(statusOnly), f.stream.Update(stranger))).To(Succeed())
		Expect(f.wakes).To(BeZero())

		updated(13)(f)
		deleted(14)(f)
		Expect(f.wakes).To(Equal(2))
	})

	It("wakes a subscriber for another's write to the same object", func() {
		f, woken := after(listed(9, 5)), 0
		f.Track(types.NamespacedName{Name: "rival"}, []Tracked{f.object}, func() { woken++ })
		noted(10)(f)
		noted(10)(f)
		updated(10)(f)
		Expect(woken).To(Equal(1))
	})

	It("remembers how a Job ended after it has expired", func() {
		f := follow("batch", "Job")
		listed(9)(f)
		job := f.at(10)
		job.Object["spec"] = map[string]any{"ttlSecondsAfterFinished": int64(0)}
		job.Object["status"] = map[string]any{"conditions": []any{map[string]any{"type": "Complete", "status": "True"}}}
		Expect(f.stream.Delete(job)).To(Succeed())
		record, _ := f.Lookup(f.object, 0)
		Expect(record.Gone && record.Verdict(false).Finished).To(BeTrue())
	})

	It("ends with its last tracked object", func() {
		f := after(listed(9, 5))
		f.Track(types.NamespacedName{Name: "other"}, []Tracked{f.object}, func() {})
		f.Track(types.NamespacedName{Name: "app"}, nil, nil)
		Expect(f.stream.works()).To(BeTrue())
		f.Track(types.NamespacedName{Name: "other"}, nil, nil)
		Expect(f.stream.works()).To(BeFalse())
		Expect(f.feeds).To(BeEmpty())
	})
})

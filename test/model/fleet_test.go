package model

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/graft/graft/test/controlplane"
)

// fleet is where one history of a fleet is played: a namespace in the source, one in each of two targets, and one controller.
type fleet struct {
	*diary
	fleetIntent
	history fleetHistory
	// namespace is in the source, and workloads in the targets.
	namespace, workloads string
	clusters             map[route]*cluster
	kubeconfigs          map[route][]byte
	controller           *controller
	watches              map[schema.GroupVersionResource]*witness
	// edits makes each edit differ from all earlier ones, so that an old status is never taken for the new.
	edits int
	// used are the parts that have ever been in a bundle.
	used map[part]bool
	// plainSecret is the content last given to the ManagedResource.
	plainSecret []byte
	// settled is what the targets held at the end of the last episode.
	settled map[targetObject]version
	// routeLost says which clusters have been out of reach in this episode, and abandoned which stamps may stay for that reason.
	routeLost map[route]bool
	abandoned map[types.UID]string
	// classesUsed are those that the ManagedResource has had in this episode.
	classesUsed map[string]bool
	// ended says that the source can take no further edit.
	ended   bool
	freeze  freeze
	barrier barrier

	mu      sync.Mutex
	deletes []fleetDelete
	// judged is how many of deletes belong to earlier episodes.
	judged int
}

// fleetDelete is a delete that a target has carried out for graft.
type fleetDelete struct {
	controlplane.Request
	route route
	uid   types.UID
}

func newFleet(clusters *clusters, history fleetHistory) *fleet {
	namespace := fmt.Sprint("h", clusters.worlds.Add(1))
	f := &fleet{
		diary: newDiary(), history: history, namespace: namespace, workloads: namespace + "-workloads",
		clusters:    map[route]*cluster{toSource: clusters.source[east], toTarget: clusters.target, toSecond: clusters.source[east]},
		kubeconfigs: map[route][]byte{}, watches: map[schema.GroupVersionResource]*witness{}, abandoned: map[types.UID]string{}, used: map[part]bool{},
	}
	f.slots, f.targets = map[slot]*bundleIntent{}, map[string]*targetIntent{alias: {}, canary: {selected: true, inFirstStage: true}, prod: {selected: true}}
	f.beginEpisode()
	return f
}

func (f *fleet) beginEpisode() {
	f.fleetIntent.beginEpisode()
	f.routeLost, f.classesUsed = map[route]bool{}, map[string]bool{}
	if b := f.slots[plain]; b != nil {
		f.classesUsed[b.class] = true
	}
}

func (f *fleet) start(ctx context.Context, binary string) (err error) {
	f.controller = newController(f.diary, f, east, f.namespace, binary)
	if f.history.ownSource {
		f.clusters[toSource] = &cluster{}
		if err := f.clusters[toSource].start(ctx); err != nil {
			return err
		}
	}
	for via, server := range f.clusters {
		user, err := f.controller.connect(ctx, via, server)
		if err != nil {
			return err
		}
		f.kubeconfigs[via] = user.KubeconfigData
		if err := server.createNamespace(ctx, map[bool]string{true: f.namespace, false: f.workloads}[via == toSource]); err != nil {
			return err
		}
	}
	for _, resource := range []schema.GroupVersionResource{managedResources, sets, targets, journalEntries} {
		if f.watches[resource], err = startWitness(ctx, f.inSource(resource), f.noteVersion); err != nil {
			return err
		}
	}
	return nil
}

func (f *fleet) play(ctx context.Context) error {
	for _, e := range append([]episode{{name: "start", acts: []fleetAct{build{}}}}, f.history.episodes...) {
		if err := f.playEpisode(ctx, e); err != nil {
			return fmt.Errorf("in the episode %q: %w", e.name, err)
		}
	}
	return nil
}

func (f *fleet) playEpisode(ctx context.Context, e episode) error {
	f.note("EPISODE %s", e.name)
	f.count("episodes: " + e.name)
	for _, fault := range e.faults {
		f.note("ARM %+v", fault)
		f.controller.arm(fault)
	}
	for _, act := range e.acts {
		f.note("ACT %T%+[1]v", act)
		if err := act.do(ctx, f); err != nil {
			return fmt.Errorf("%T%+[1]v: %w", act, err)
		}
	}
	if f.history.ownSource && f.ended {
		return nil // Without its CRD, a fleet does not settle.
	}
	if len(e.faults) > 0 || f.isHeld() {
		if err := (giveTime{}).do(ctx, f); err != nil {
			return err
		}
	}
	if err := inOrder(ctx, f.clearTheWay, f.settle, f.wakeLeader); err != nil {
		return err
	}
	f.mu.Lock()
	f.judged = len(f.deletes)
	f.mu.Unlock()
	f.beginEpisode()
	return nil
}

// isHeld reports whether clearTheWay or a confirmation would change what graft may do.
func (f *fleet) isHeld() bool {
	return len(f.routeLost) > 0 || len(f.settled) > 0 && slices.ContainsFunc(f.bundles, func(b *bundleIntent) bool { return b.soaking || b.paused || b.protect })
}

// clearTheWay ends the faults, the soaks and the pauses.
func (f *fleet) clearTheWay(ctx context.Context) error {
	f.note("THE WAY IS CLEARED")
	f.controller.disarm()
	for _, b := range f.bundles {
		if (b.soaking || b.paused) && !b.deleted {
			b.soaking, b.paused = false, false
			if err := f.submitSpec(ctx, b); err != nil {
				return err
			}
		}
	}
	return nil
}

func (f *fleet) starting() {}

func (f *fleet) forward(_ context.Context, via route, _ fault, e *controlplane.Exchange) {
	f.barrier.observe(via, e)
	code := e.Forward()
	if via != toSource && e.IsWrite() && e.Verb == "delete" && code != 0 && code < http.StatusMultipleChoices {
		var options struct{ Preconditions struct{ UID types.UID } }
		_ = json.Unmarshal(e.Body, &options) // A delete without a UID is in no journal.
		f.mu.Lock()
		f.deletes = append(f.deletes, fleetDelete{e.Request, via, options.Preconditions.UID})
		f.mu.Unlock()
	}
	f.freeze.observe(e)
}

// stop also removes what would slow the other histories down.
func (f *fleet) stop(ctx context.Context) error {
	f.freeze.release()
	err := f.controller.stop()
	for _, via := range []route{toTarget, toSecond} {
		err = errors.Join(err, client.IgnoreNotFound(f.clusters[via].client.Resource(definitions).Delete(ctx, f.definitionName(), metav1.DeleteOptions{})))
	}
	if f.history.ownSource {
		err = errors.Join(err, f.clusters[toSource].stop())
	}
	return err
}

func (f *fleet) inSource(resource schema.GroupVersionResource) dynamic.ResourceInterface {
	return f.clusters[toSource].client.Resource(resource).Namespace(f.namespace)
}

func (f *fleet) noteVersion(v version) {
	var state any = itemsAt(v.Object, "spec", "objects")
	if kind := v.GetKind(); kind == "ManagedResource" {
		state = fmt.Sprint(v.entries(), " ", v.applied().Reason, ": ", v.applied().Message)
	} else if conditions := v.statusList("conditions"); len(conditions) > 0 {
		state = fmt.Sprint(conditions[0]["reason"], ": ", conditions[0]["message"])
	}
	f.note("  saw %s %s uid=%.4s generation=%d gone=%t deleting=%t %v", v.GetKind(), v.GetName(), v.GetUID(), v.GetGeneration(), v.gone, v.GetDeletionTimestamp() != nil, state)
}

func (f *fleet) report() (text string) {
	for _, s := range slices.Sorted(maps.Keys(f.history.bundles)) {
		text += fmt.Sprintf("Slot %d began as %+v\n", s, *f.history.bundles[s])
	}
	return text + f.diary.text() + f.controller.endOfLog()
}

// changed is called between a change of intent and the request that tells the source of it.
func (f *fleet) changed() {
	f.edits++
	f.update(time.Now())
}

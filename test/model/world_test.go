package model

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/graft/graft/test/controlplane"
)

const (
	// syncPeriod is short, so that a history sees one pass while nothing changes.
	syncPeriod = 3 * time.Second
	// grace is how long a prune waits for claims.
	grace = 2 * time.Second
	// idleAfter is how long the controllers send nothing before they count as idle.
	idleAfter = 200 * time.Millisecond
)

// world is where one history is played: a namespace in each cluster, and two controllers.
type world struct {
	*clusters
	*diary
	history     history
	namespace   string
	controllers map[site]*siteController
	intents     map[owner]*intent
	// objects and resources are the test's own watches.
	objects   map[schema.GroupVersionResource]*witness
	resources map[site]*witness
	// auditFrom is how long each audit log was when the history began.
	auditFrom map[*cluster]int

	// hands keeps acts by hand, which races do too, in the order of handMade.
	hands sync.Mutex
	// handMade is the data that each object made by hand was last given by hand.
	handMade map[types.UID]map[string]string
}

func newWorld(clusters *clusters, history history) *world {
	w := &world{
		clusters: clusters, history: history, namespace: fmt.Sprint("h", clusters.worlds.Add(1)),
		controllers: map[site]*siteController{}, intents: map[owner]*intent{},
		objects: map[schema.GroupVersionResource]*witness{}, resources: map[site]*witness{},
		auditFrom: map[*cluster]int{}, handMade: map[types.UID]map[string]string{}, diary: newDiary(),
	}
	for _, by := range owners {
		w.intents[by] = &intent{values: map[object]string{}, firstDropped: map[object]time.Time{}}
	}
	return w
}

func (w *world) start(ctx context.Context, binary string) (err error) {
	for site, source := range w.source {
		log, err := source.Requests()
		if err != nil {
			return err
		}
		w.auditFrom[source] = len(log)
		if err := source.createNamespace(ctx, w.namespace); err != nil {
			return err
		}
		if w.resources[site], err = startWitness(ctx, w.in(source, managedResources), w.noteResource(site)); err != nil {
			return err
		}
	}
	for _, resource := range []schema.GroupVersionResource{configMaps, widgets} {
		if w.objects[resource], err = startWitness(ctx, w.in(w.target, resource), w.noteObject); err != nil {
			return err
		}
	}
	for site := range w.source {
		if w.controllers[site], err = w.newSiteController(ctx, site, binary); err != nil {
			return err
		}
	}
	return w.revive(ctx)
}

func (w *world) stop(context.Context) (err error) {
	for _, c := range w.controllers {
		err = errors.Join(err, c.stop())
	}
	return err
}

func (w *world) take(ctx context.Context, step step) error {
	if step.fault != nil {
		w.note("ARM %+v", *step.fault)
		w.controllers[step.fault.site].arm(*step.fault)
	}
	w.note("ACT %T%+[1]v, pause: %s", step.act, step.pause)
	if err := step.act.do(ctx, w); err != nil {
		return err
	}
	if step.revive {
		if err := w.revive(ctx); err != nil {
			return err
		}
	}
	if step.pause != noPause {
		awaitIdle(ctx, w.controllers[east].controller, w.controllers[west].controller)
	}
	if step.pause == pastGrace && pass(ctx, grace) {
		awaitIdle(ctx, w.controllers[east].controller, w.controllers[west].controller)
	}
	return w.checkTracked(ctx)
}

func (w *world) revive(ctx context.Context) error {
	return errors.Join(w.controllers[east].revive(ctx), w.controllers[west].revive(ctx))
}

// stopFaults also mends broken input, without which nothing could be said to be wanted.
func (w *world) stopFaults(ctx context.Context) error {
	w.note("FAULTS STOP")
	for _, c := range w.controllers {
		c.disarm()
	}
	for by, intent := range w.intents {
		if intent.exists && intent.broken {
			if err := w.submit(ctx, by); err != nil {
				return err
			}
		}
	}
	return w.revive(ctx)
}

func (w *world) in(c *cluster, resource schema.GroupVersionResource) dynamic.ResourceInterface {
	return c.client.Resource(resource).Namespace(w.namespace)
}

func (w *world) stamp(by owner) string { return fmt.Sprintf("%s:%s/%s", by.site, w.namespace, by.name) }

// ownerOf returns the ManagedResource that a stamp names.
func (w *world) ownerOf(stamp string) (owner, bool) {
	i := slices.IndexFunc(owners, func(by owner) bool { return w.stamp(by) == stamp })
	return owners[max(i, 0)], i >= 0
}

// audit returns what a cluster has logged of this history.
func (w *world) audit(c *cluster) (requests []controlplane.Request, err error) {
	log, err := c.Requests()
	if err != nil {
		return nil, err
	}
	for _, request := range log[w.auditFrom[c]:] {
		if request.Namespace == w.namespace || strings.HasSuffix(request.User, "@"+w.namespace) {
			requests = append(requests, request)
		}
	}
	return requests, nil
}

func (w *world) noteObject(v version) {
	w.note("  saw %s rv=%d uid=%.4s gone=%t stamp=%q byGraft=%t data=%v", v.GetName(), v.revision, v.GetUID(), v.gone, v.stamp(), v.stampedByGraft, v.data())
}

func (w *world) noteResource(site site) func(version) {
	return func(v version) {
		applied := v.applied()
		w.note("  saw %s/%s rv=%d gone=%t deleting=%t %v %s: %s", site, v.GetName(), v.revision, v.gone, v.GetDeletionTimestamp() != nil, v.entries(), applied.Reason, applied.Message)
	}
}

func (w *world) report() string {
	text := fmt.Sprintf("Policies %v, one worker: %t\n%s", w.history.policies, w.history.oneWorker, w.diary.text())
	for _, c := range w.controllers {
		text += c.endOfLog()
	}
	return text
}

package model

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/graft/graft/test/controlplane"
)

var jobs = schema.GroupVersionResource{Group: "batch", Version: "v1", Resource: "jobs"}

// startUp is how long the first wave takes to get healthy. It is long enough for a graft that does not wait to show.
const startUp = 800 * time.Millisecond

// chart is where one history of hooks and waves is played: a ManagedResource, its controller, and a stand-in for what runs Jobs.
type chart struct {
	*diary
	history        chartHistory
	namespace      string
	source, target *cluster
	controller     *controller
	watches        map[schema.GroupVersionResource]*witness
	retries        int
	// serving is the release that is known to be in place with only failed pre-hooks after it, or 0.
	serving int
	// lastHealthy belongs to runWorkloads.
	lastHealthy time.Time

	mu sync.Mutex
	// releases are numbered from 1.
	releases []release
	deletes  map[types.UID]string
}

func newChart(clusters *clusters, history chartHistory) *chart {
	return &chart{
		diary: newDiary(), history: history, namespace: fmt.Sprint("h", clusters.worlds.Add(1)), source: clusters.source[east], target: clusters.target,
		watches: map[schema.GroupVersionResource]*witness{}, deletes: map[types.UID]string{},
	}
}

func (c *chart) in(resource schema.GroupVersionResource) dynamic.ResourceInterface {
	if resource == jobs || resource == configMaps {
		return c.target.client.Resource(resource).Namespace(c.namespace)
	}
	return c.source.client.Resource(resource).Namespace(c.namespace)
}

func (c *chart) start(ctx context.Context, binary string) (err error) {
	c.controller = newController(c.diary, c, east, c.namespace, binary)
	for via, server := range map[route]*cluster{toSource: c.source, toTarget: c.target} {
		if _, err := c.controller.connect(ctx, via, server); err != nil {
			return err
		}
		if err := server.createNamespace(ctx, c.namespace); err != nil {
			return err
		}
	}
	for _, resource := range []schema.GroupVersionResource{managedResources, journalEntries, jobs, configMaps} {
		if c.watches[resource], err = startWitness(ctx, c.in(resource), c.noteVersion); err != nil {
			return err
		}
	}
	go func() {
		for pass(ctx, 50*time.Millisecond) {
			c.runWorkloads(ctx)
		}
	}()
	return c.controller.revive(ctx)
}

func (c *chart) noteVersion(v version) {
	c.note("  saw %s %s rv=%d uid=%.4s release=%d gone=%t %s %s", v.GetKind(), v.GetName(), v.revision, v.GetUID(), v.release(), v.gone, v.ending(), v.applied().Message)
}

// runWorkloads ends Jobs, lets those with a time to live expire, and makes the first wave healthy. What fails is tried in the next round.
func (c *chart) runWorkloads(ctx context.Context) {
	for name, job := range c.watches[jobs].present() {
		_, expires, _ := unstructured.NestedInt64(job.Object, "spec", "ttlSecondsAfterFinished")
		switch {
		case job.GetDeletionTimestamp() != nil:
		case job.ending() == "":
			status := `"succeeded": 1, "completionTime": $NOW, "conditions": [{"type": "SuccessCriteriaMet", "status": "True"}, {"type": "Complete", "status": "True"}]`
			if runs := c.runsOf(job.hook(), job.release()); c.release(job.release()).fails == job.hook() && len(runs) > 0 && runs[0].GetUID() == job.GetUID() {
				status = `"failed": 1, "conditions": [{"type": "FailureTarget", "status": "True"}, {"type": "Failed", "status": "True"}]`
			}
			patch := fmt.Sprintf(`{"metadata": {"resourceVersion": "%d"}, "status": {"startTime": $NOW, %s}}`, job.revision, status)
			patch = strings.ReplaceAll(patch, "$NOW", `"`+time.Now().UTC().Format(time.RFC3339)+`"`)
			_, _ = c.in(jobs).Patch(ctx, name, types.MergePatchType, []byte(patch), metav1.PatchOptions{}, "status")
		case expires:
			_ = c.in(jobs).Delete(ctx, name, metav1.DeleteOptions{
				Preconditions: metav1.NewUIDPreconditions(string(job.GetUID())), PropagationPolicy: new(metav1.DeletePropagationBackground),
			})
		}
	}
	if first := c.watches[configMaps].latest(firstWave); first.gone || first.isReady() {
		c.lastHealthy = time.Now()
	} else if time.Since(c.lastHealthy) > startUp {
		patch := fmt.Sprintf(`{"metadata": {"resourceVersion": "%d"}, "data": {"ready": "%d"}}`, first.revision, first.release())
		_, _ = c.in(configMaps).Patch(ctx, firstWave, types.MergePatchType, []byte(patch), metav1.PatchOptions{FieldManager: "workload"})
	}
}

func (c *chart) release(number int) release {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.releases[number-1]
}

func (c *chart) play(ctx context.Context) error {
	for _, step := range c.history.steps {
		c.arm(step.faults)
		c.note("ACT %+v %+v, settles: %t", step.act, step.act.release, step.settles)
		err := c.do(ctx, step.act)
		if err == nil && step.settles {
			err = c.await(ctx, c.checkSettled)
			c.controller.disarm()
		} else if err == nil {
			awaitIdle(ctx, c.controller)
		}
		if err != nil {
			return err
		}
	}
	c.arm(c.history.closing)
	if err := c.in(managedResources).Delete(ctx, "app", metav1.DeleteOptions{}); err != nil {
		return err
	}
	return c.await(ctx, c.checkGone)
}

func (c *chart) arm(faults []fault) {
	for _, f := range faults {
		c.note("ARM %+v", f)
		c.controller.arm(f)
	}
}

// await starts graft again whenever it has died, but only once the Jobs have had time to end and expire without it.
func (c *chart) await(ctx context.Context, check func(context.Context) error) error {
	return await(ctx, func() error {
		if c.controller.isDead() && pass(ctx, 300*time.Millisecond) {
			if err := c.controller.revive(ctx); err != nil {
				return final{err}
			}
		}
		if err := c.checkOnce(); err != nil {
			return final{err}
		}
		return check(ctx)
	})
}

func (c *chart) do(ctx context.Context, act chartAct) (err error) {
	if act.retry {
		c.retries, c.serving = c.retries+1, 0
		err = c.patch(ctx, `{"metadata": {"annotations": {"gardener.cloud/operation": "reconcile"}}}`)
	} else {
		err = c.ship(ctx, *act.release)
	}
	if err != nil || act.remove == "" {
		return err
	}
	return client.IgnoreNotFound(c.in(configMaps).Delete(ctx, act.remove, metav1.DeleteOptions{}))
}

// ship gives each release a Secret of its own, as graft apply does, so that its number is the generation.
func (c *chart) ship(ctx context.Context, r release) error {
	c.mu.Lock()
	c.releases = append(c.releases, r)
	number := len(c.releases)
	c.mu.Unlock()
	if r.fails != preHook {
		c.serving = 0
	}
	name := fmt.Sprint("app-", number)
	secret := &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "v1", "kind": "Secret", "metadata": map[string]any{"name": name}, "stringData": map[string]any{"chart.yaml": r.manifests(c.namespace, number)},
	}}
	if _, err := c.in(secrets).Create(ctx, secret, metav1.CreateOptions{}); err != nil {
		return err
	}
	if err := c.patch(ctx, fmt.Sprintf(`{"spec": {"secretRefs": [{"name": %q}]}}`, name)); !apierrors.IsNotFound(err) {
		return err
	}
	_, err := c.in(managedResources).Create(ctx, &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": managedResources.GroupVersion().String(), "kind": "ManagedResource",
		"metadata": map[string]any{"name": "app", "annotations": map[string]any{"graft.dev/hooks": "run"}},
		"spec":     map[string]any{"secretRefs": []any{map[string]any{"name": name}}},
	}}, metav1.CreateOptions{})
	return err
}

func (c *chart) patch(ctx context.Context, patch string) error {
	_, err := c.in(managedResources).Patch(ctx, "app", types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	return err
}

func (*chart) starting() {}

func (c *chart) forward(_ context.Context, via route, _ fault, e *controlplane.Exchange) {
	if code := e.Forward(); via == toTarget && e.IsWrite() && e.Verb == "delete" && code != 0 && code < http.StatusMultipleChoices {
		var options struct{ Preconditions struct{ UID types.UID } }
		_ = json.Unmarshal(e.Body, &options) // A delete without a UID is in no journal.
		c.mu.Lock()
		defer c.mu.Unlock()
		c.deletes[options.Preconditions.UID] = e.Name
	}
}

func (c *chart) judge(ctx context.Context) (err error) {
	c.controller.halt()
	for _, w := range c.watches {
		err = errors.Join(err, w.catchUp(ctx))
	}
	for uid, name := range c.deletes {
		err = errors.Join(err, c.controller.checkJournal(ctx, c.source, c.watches[journalEntries].ever(), name, uid))
	}
	return errors.Join(err, c.checkOnce(), c.checkOrder())
}

func (c *chart) stop(context.Context) error { return c.controller.stop() }

func (c *chart) report() string { return c.text() + c.controller.endOfLog() }

package main

import (
	"encoding/json"
	"fmt"
	"math"
	"os/exec"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/test/controlplane"
)

type (
	managedResourceSet  = graftv1alpha1.ManagedResourceSet
	managedResourceList = resourcesv1alpha1.ManagedResourceList
)

// estate is a trial with many Targets, and small Sets on all of them. No object needs a controller to be healthy.
type estate struct {
	*trial
	members []member
}

// smallBundle has three objects. Each later version changes two, adds one and drops one.
func smallBundle(namespace, name string, version int) []manifest {
	return []manifest{
		configMap(namespace, name, 1000), secret(namespace, name, 32),
		newManifest("v1", "ServiceAccount", namespace, fmt.Sprint(name, "-", version), `"automountServiceAccountToken":false`),
	}
}

// smallFloor returns the seconds for one Set's objects, sent straight to the servers.
func (l *lab) smallFloor(size int) float64 {
	return l.floorOf(size, func(namespace string) []manifest { return smallBundle(namespace, "app", 1) })
}

// newEstate starts graft, and returns once it has connected. via may give some members another kubeconfig.
func (l *lab) newEstate(size int, via func(index int) []byte) *estate {
	e := &estate{trial: l.newTrial(), members: l.newMembers(size)}
	e.start()
	e.awaitTargets(size, func() { e.createTargets(via, nil) })
	time.Sleep(settling)
	return e
}

func (e *estate) createTargets(via func(index int) []byte, labels func(index int) map[string]string) {
	kubeconfigs := map[*cluster][]byte{}
	for _, c := range e.targets {
		kubeconfigs[c] = must(c.NewUser(graftUser, measured)).KubeconfigData
	}
	indices := make([]int, len(e.members))
	for i := range indices {
		indices[i] = i
	}
	inParallel(indices, func(i int) error {
		secret, target := e.newTarget(e.members[i].name, kubeconfigs[e.members[i].cluster])
		if via != nil && via(i) != nil {
			secret.Data["kubeconfig"] = via(i)
		}
		if labels != nil {
			target.Labels = labels(i)
		}
		return e.createAll(secret, target)
	})
}

// ship returns what creates a Set, or gives it a later version.
func (e *estate) ship(name string, version int) func() {
	set := &managedResourceSet{ObjectMeta: metav1.ObjectMeta{Namespace: e.namespace, Name: name}}
	set.Spec.Template.Spec = e.pack(name, smallBundle("${graft.namespace}", name, version)).Spec
	if version == 1 {
		return func() { check(e.source.Create(ctx, set)) }
	}
	patch := must(json.Marshal(map[string]graftv1alpha1.ManagedResourceSetSpec{"spec": set.Spec}))
	return func() { check(e.source.Patch(ctx, set, client.RawPatch(types.MergePatchType, patch))) }
}

// phase is what one step in the life of an estate took.
type phase struct{ seconds, requests, writes float64 }

// measurePhase counts graft's requests to the source until it has settled again.
func (e *estate) measurePhase(work func() float64) phase {
	requests, writes := e.source.audit(func(controlplane.Request) bool { return true }), e.source.audit(controlplane.Request.IsWrite)
	seconds := work()
	time.Sleep(2 * settling)
	return phase{seconds, requests(), writes()}
}

// rollOutVersion runs until the Set says that every Target is done.
func (e *estate) rollOutVersion(name string, version int) phase {
	act, isDone := e.ship(name, version), func(set *managedResourceSet) bool {
		return set.Name == name && int(set.Status.ObservedGeneration) == version && int(set.Status.Done) == len(e.members)
	}
	return e.measurePhase(func() float64 {
		return e.account(func() float64 {
			return timeUntil(e.source, &graftv1alpha1.ManagedResourceSetList{}, e.namespace, 1, isDone, act)
		})
	})
}

// deleteSet runs until the last child has gone.
func (e *estate) deleteSet(name string) phase {
	isGone := func(event watch.Event, mr *managedResource) bool {
		return event.Type == watch.Deleted && mr.Labels[graftv1alpha1.SetLabel] == name
	}
	return e.measurePhase(func() float64 {
		return e.account(func() float64 {
			return timeUntilEvents(e.source, &managedResourceList{}, e.namespace, len(e.members), isGone, func() {
				check(e.source.Delete(ctx, &managedResourceSet{ObjectMeta: metav1.ObjectMeta{Namespace: e.namespace, Name: name}}))
			}, client.MatchingLabels{graftv1alpha1.SetLabel: name})
		})
	})
}

// crash kills graft, deletes 20 objects of a Set, and starts it again together with a new ManagedResource.
// It runs until all are repaired, and also returns the seconds until the new one was applied.
func (e *estate) crash(set string) (_ phase, newcomer float64) {
	const lost = 20
	e.graft.Kill()
	var waiting sync.WaitGroup
	var returns []watch.Interface
	for i := range lost {
		m := e.members[(i+1)*len(e.members)/lost-1-i%2]
		check(m.cluster.Delete(ctx, configMap(m.name, set, 0).object()))
		returns = append(returns, must(m.cluster.Watch(ctx, &corev1.ConfigMapList{}, client.InNamespace(m.name), client.MatchingFields{"metadata.name": set})))
	}
	last := e.members[len(e.members)-1]
	mr := e.pack("newcomer", smallBundle(last.name, "newcomer", 1))
	mr.Spec.Class = &last.name
	check(e.source.Create(ctx, mr))
	applied := must(e.source.Watch(ctx, &managedResourceList{}, client.InNamespace(e.namespace), client.MatchingFields{"metadata.name": mr.Name}))

	restart := e.measurePhase(func() float64 {
		start := time.Now()
		e.launch()
		waiting.Go(func() {
			newcomer = secondsUntil(start, applied, func(o client.Object) bool { return isApplied(o.(*managedResource)) })
		})
		return e.account(func() (seconds float64) {
			for _, events := range returns {
				seconds = max(seconds, secondsUntil(start, events, func(client.Object) bool { return true }))
			}
			waiting.Wait()
			return seconds
		})
	})
	return restart, newcomer
}

// secondsUntil is infinite if a watch ends before it shows what is awaited.
func secondsUntil(start time.Time, events watch.Interface, isAwaited func(client.Object) bool) float64 {
	defer events.Stop()
	defer time.AfterFunc(patience, events.Stop).Stop()
	for event := range events.ResultChan() {
		if object, ok := event.Object.(client.Object); ok && event.Type != watch.Deleted && isAwaited(object) {
			return time.Since(start).Seconds()
		}
	}
	return math.Inf(1)
}

// coresAtRest takes the mean over a whole sync period.
func (e *estate) coresAtRest() float64 {
	return e.account(func() float64 {
		before := must(e.graft.CPU())
		time.Sleep(time.Minute)
		return (must(e.graft.CPU()) - before).Seconds() / 60
	})
}

// timeStatus returns the seconds that graft status takes for a Set.
func (e *estate) timeStatus(set string) float64 {
	command := exec.Command(must(controlplane.GraftBinary()), "status", set, "-n", e.namespace, "--kubeconfig", must(e.source.NewUser("reader", measured)).Kubeconfig)
	command.Env = controlplane.Environ(e.source.Dir)
	start := time.Now()
	if output, err := command.CombinedOutput(); err != nil {
		check(fmt.Errorf("graft status: %w\n%s", err, controlplane.Tail(string(output), 5)))
	}
	return time.Since(start).Seconds()
}

package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/test/controlplane"
)

const (
	setSize = 10
	// fleetSync is about as long as a rollout, so that few syncs fall within one.
	fleetSync = 15 * time.Second
)

// member is a Target, and the namespace of a real cluster that stands in for a cluster of its own.
type member struct {
	name    string
	cluster *cluster
}

func (l *lab) newMembers(size int) []member {
	members, prefix := make([]member, size), l.newNamespace()
	for i := range members {
		members[i] = member{fmt.Sprintf("%s-%d", prefix, i), l.targets[i%len(l.targets)]}
	}
	inParallel(members, func(m member) error { return m.cluster.createNamespace(m.name) })
	return members
}

func measureFleet(l *lab) sample {
	const small, large = 20, 200
	t := l.newTrial()
	smallTime, smallPeak := t.rollOut(small), t.stop()
	// A machine's speed can drift within the minute that this takes, so the floor is taken on both sides.
	floorBefore := l.fleetFloor(large)
	t = l.newTrial()
	largeTime, writes, largePeak := t.rollOut(large), t.countWrites(fleetSync), t.stop()
	floor := (floorBefore + l.fleetFloor(large)) / 2
	return sample{
		"floor": floor, "ratio": largeTime / floor, "perTarget": (largePeak - smallPeak) / (large - small), "restWrites": writes,
		"time": largeTime / smallTime, "memory": largePeak / smallPeak, "peak": largePeak,
	}
}

func (l *lab) fleetFloor(size int) float64 {
	return l.floorOf(size, func(namespace string) []manifest { return workload(namespace, setSize) })
}

// floorOf returns the seconds that the servers take for the objects of so many Targets.
func (l *lab) floorOf(size int, objects func(namespace string) []manifest) float64 {
	var applies []func() error
	for _, member := range l.newMembers(size) {
		for _, m := range objects(member.name) {
			applies = append(applies, func() error { return member.cluster.apply(m) })
		}
	}
	return l.accountFloor(func() float64 { return inParallel(applies, func(apply func() error) error { return apply() }) })
}

// rollOut times a Set from its creation until every Target is applied, healthy
// and rolled out.
func (t *trial) rollOut(size int) float64 {
	t.start("--sync-period=" + fleetSync.String())
	kubeconfigs := map[*cluster][]byte{}
	for _, c := range t.targets {
		kubeconfigs[c] = must(c.NewUser(graftUser, measured)).KubeconfigData
		defer c.rollOutDeployments(t.namespace)()
	}
	members := t.newMembers(size)
	t.awaitTargets(size, func() {
		inParallel(members, func(m member) error { return t.createTarget(m.name, kubeconfigs[m.cluster]) })
	})

	set := &graftv1alpha1.ManagedResourceSet{ObjectMeta: metav1.ObjectMeta{Namespace: t.namespace, Name: "app"}}
	set.Spec.Template.Spec = t.pack("app", workload("${graft.namespace}", setSize)).Spec
	isDone := func(set *graftv1alpha1.ManagedResourceSet) bool { return int(set.Status.Done) == size }
	time.Sleep(settling)
	seconds := t.account(func() float64 {
		return timeUntil(t.source, &graftv1alpha1.ManagedResourceSetList{}, t.namespace, 1, isDone, func() { check(t.source.Create(ctx, set)) })
	})
	t.logSizes(members[0].name)
	time.Sleep(settling)
	return seconds
}

// countWrites returns how many writes graft sends to any cluster within a while.
func (t *trial) countWrites(while time.Duration) (writes float64) {
	audits := []func() float64{t.source.audit(controlplane.Request.IsWrite)}
	for _, c := range t.targets {
		audits = append(audits, c.audit(controlplane.Request.IsWrite))
	}
	time.Sleep(while)
	for _, audit := range audits {
		writes += audit()
	}
	return writes
}

// logSizes says what one Target adds to the source's etcd.
func (t *trial) logSizes(name string) {
	key, target, secret, child := client.ObjectKey{Namespace: t.namespace, Name: name}, &graftv1alpha1.Target{}, &corev1.Secret{}, &managedResource{}
	check(errors.Join(t.source.Get(ctx, key, target), t.source.Get(ctx, key, secret)))
	key.Name = graftv1alpha1.ChildName("app", target)
	check(t.source.Get(ctx, key, child))
	log.Printf("%s: bytes: Target %d, its Secret %d, its child %d, of which the inventory %d", t.name,
		len(must(json.Marshal(target))), secret.Size(), len(must(json.Marshal(child))), len(must(json.Marshal(child.Status.Resources))))
}

func (t *trial) createTarget(name string, kubeconfig []byte) error {
	return t.createAll(t.newTarget(name, kubeconfig))
}

func (t *trial) createAll(secret *corev1.Secret, target *graftv1alpha1.Target) error {
	return errors.Join(t.source.Create(ctx, secret), t.source.Create(ctx, target))
}

func (t *trial) newTarget(name string, kubeconfig []byte) (*corev1.Secret, *graftv1alpha1.Target) {
	named := metav1.ObjectMeta{Namespace: t.namespace, Name: name}
	spec := graftv1alpha1.TargetSpec{KubeconfigSecretRef: graftv1alpha1.SecretKeyReference{Name: name}, Values: map[string]string{"namespace": name}}
	return &corev1.Secret{ObjectMeta: named, Data: map[string][]byte{"kubeconfig": kubeconfig}}, &graftv1alpha1.Target{ObjectMeta: named, Spec: spec}
}

func (t *trial) awaitTargets(many int, create func()) float64 {
	isReady := func(target *graftv1alpha1.Target) bool {
		return meta.IsStatusConditionTrue(target.Status.Conditions, graftv1alpha1.Ready)
	}
	return timeUntil(t.source, &graftv1alpha1.TargetList{}, t.namespace, many, isReady, create)
}

func measureDeadTargets(l *lab) sample {
	without := applyBesideDead(l.newTrial(), 0)
	return sample{"ratio": applyBesideDead(l.newTrial(), 40) / without}
}

// applyBesideDead times 1,000 objects for a healthy Target. Each of the other
// ManagedResources has a Target of its own, whose connection hangs.
func applyBesideDead(t *trial, dead int) float64 {
	// The kernel completes the handshake of a connection that no one accepts.
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	healthy := must(t.target.NewUser(graftUser, measured)).KubeconfigData
	silent := must(clientcmd.Load(healthy))
	for _, c := range silent.Clusters {
		c.Server = "https://" + listener.Addr().String()
	}

	t.start()
	defer t.stop()
	t.awaitTargets(1, func() { check(t.createTarget("healthy", healthy)) })
	bundleFor := func(class string, size int) *managedResource {
		mr := t.pack(class, workload(t.namespace, size))
		mr.Spec.Class = &class
		return mr
	}
	var stuck []*managedResource
	for i := range dead {
		class := fmt.Sprint("dead-", i)
		check(t.createTarget(class, must(clientcmd.Write(*silent))))
		stuck = append(stuck, bundleFor(class, 5))
	}
	t.create(stuck)
	mr := bundleFor("healthy", 1000)
	time.Sleep(settling)
	return t.timeApply(mr)
}

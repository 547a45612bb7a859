package main

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
)

// measureDiscovery times from the first entry's creation, so the writes of the inventory count too.
func measureDiscovery(l *lab) sample {
	const size = 200
	t := l.newTrial()
	t.start(shortSyncFlag)
	defer t.stop()
	isCluster := map[string]string{"cluster": "true"}
	check(t.source.Create(ctx, &graftv1alpha1.TargetDiscovery{
		ObjectMeta: metav1.ObjectMeta{Namespace: t.namespace, Name: "all"},
		Spec:       graftv1alpha1.TargetDiscoverySpec{From: graftv1alpha1.FromSecrets, Selector: metav1.LabelSelector{MatchLabels: isCluster}},
	}))
	entries := make([]*corev1.Secret, size)
	for i := range entries {
		kubeconfig := must(t.targets[i%len(t.targets)].NewUser(graftUser, measured)).KubeconfigData
		entries[i] = &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Namespace: t.namespace, Name: fmt.Sprint("cluster-", i), Labels: isCluster},
			Data:       map[string][]byte{"kubeconfig": kubeconfig},
		}
	}
	time.Sleep(settling)
	seconds := t.account(func() float64 {
		return t.awaitTargets(size, func() { inParallel(entries, func(entry *corev1.Secret) error { return t.source.Create(ctx, entry) }) })
	})
	time.Sleep(3 * settling)
	return sample{"seconds": seconds, "restWrites": t.countWrites(fleetSync)}
}

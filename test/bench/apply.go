package main

import (
	"bytes"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/graft/graft/test/controlplane"
)

const distance = 20 * time.Millisecond

func measureOneBundle(l *lab, roundTrip time.Duration) sample {
	const size = 1000
	floor := l.floor(size)
	t := l.newTrial()
	t.start("--target-kubeconfig=" + l.kubeconfigAt(graftUser, roundTrip))
	mr := t.pack("app", workload(t.namespace, size))
	requests := l.target.audit(func(controlplane.Request) bool { return true })
	took := t.account(func() float64 { return t.timeApply(mr) })
	time.Sleep(settling)
	s := sample{"floor": floor, "ratio": took / floor, "requests": requests() / size}
	t.stop()
	if l.kubectlRatio == 0 {
		l.kubectlRatio = l.kubectl(size, roundTrip) / floor
	}
	s["kubectl"] = l.kubectlRatio
	return s
}

// measurePlainKey is measureOneBundle for one uncompressed key, as kubectl create secret makes it.
func measurePlainKey(l *lab) sample {
	const size = 1000
	floor, t := l.floor(size), l.newTrial()
	t.start()
	defer t.stop()
	var documents [][]byte
	for _, m := range workload(t.namespace, size) {
		documents = append(documents, must(yaml.JSONToYAML(m.body)))
	}
	mr := &managedResource{ObjectMeta: metav1.ObjectMeta{Namespace: t.namespace, Name: "app"}}
	mr.Spec.SecretRefs = []corev1.LocalObjectReference{{Name: mr.Name}}
	check(t.source.Create(ctx, &corev1.Secret{ObjectMeta: mr.ObjectMeta, Data: map[string][]byte{"objects.yaml": bytes.Join(documents, []byte("---\n"))}}))
	return sample{"floor": floor, "ratio": t.account(func() float64 { return t.timeApply(mr) }) / floor}
}

func measureManyBundles(l *lab) sample {
	const bundles, size = 200, 5
	floor := l.floor(bundles * size)
	t := l.newTrial()
	t.start("--target-kubeconfig=" + l.kubeconfigAt(graftUser, distance))
	defer t.stop()
	manifests := workload(t.namespace, bundles*size)
	var mrs []*managedResource
	for i := range bundles {
		mrs = append(mrs, t.pack(fmt.Sprint("app-", i), manifests[i*size:(i+1)*size]))
	}
	return sample{"floor": floor, "ratio": t.account(func() float64 { return t.timeApply(mrs...) }) / floor}
}

func measureScale(l *lab) sample {
	apply := func(size int) (seconds, peak float64) {
		t := l.newTrial()
		t.start()
		seconds = t.timeApply(t.pack("app", workload(t.namespace, size)))
		time.Sleep(settling)
		return seconds, t.stop()
	}
	smallTime, smallPeak := apply(500)
	largeTime, largePeak := apply(5000)
	return sample{"time": largeTime / smallTime, "memory": largePeak / smallPeak, "peak": largePeak}
}

// crowd is the namespace of the unrelated objects. The managed ones go there too.
const crowd = "crowd"

func measureMemory(l *lab) sample {
	if !l.crowded {
		for _, c := range []*cluster{l.source, l.target} {
			check(c.createNamespace(crowd))
			var unrelated []client.Object
			for i := range 1000 {
				named, text := metav1.ObjectMeta{Namespace: crowd, Name: fmt.Sprint("unrelated-", i)}, randomText(50_000)
				unrelated = append(unrelated,
					&corev1.ConfigMap{ObjectMeta: named, Data: map[string]string{"key": text}},
					&corev1.Secret{ObjectMeta: named, Data: map[string][]byte{"key": []byte(text)}})
			}
			inParallel(unrelated, func(object client.Object) error { return c.Create(ctx, object) })
		}
		l.crowded = true
	}
	return sample{"inTarget": peakInCrowd(l.newTrial(), false), "inBoth": peakInCrowd(l.newTrial(), true)}
}

// peakInCrowd covers the start, the first apply and a sync.
func peakInCrowd(t *trial, alsoInSource bool) float64 {
	const size = 3000
	own := t.namespace
	if alsoInSource {
		t.namespace = crowd
	}
	t.start(shortSyncFlag, "--managed-by-label-value="+own)
	mr := t.pack(own, namedWorkload(crowd, own, size))
	t.timeApply(mr)
	time.Sleep(shortSync + settling)
	peak := t.stop()

	check(t.source.Patch(ctx, mr, client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`))))
	check(t.source.Delete(ctx, mr))
	return peak
}

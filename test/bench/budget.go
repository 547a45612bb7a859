package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/andybalholm/brotli"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/heap"
	"github.com/graft/graft/test/controlplane"
)

const widgetDefinition = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.example.test},
  spec: {group: example.test, scope: Namespaced, names: {kind: Widget, plural: widgets}, versions: [{name: v1, served: true, storage: true,
    schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}
`

// measureBudget takes the bundles that cost the most memory through their apply and their deletion.
func measureBudget(l *lab) sample {
	limit := chartMemoryLimit()
	// A mapping with one entry is what takes the most memory for its three nodes.
	values := "spec: {values: [" + strings.Repeat("{a: 1},", 1_900_000/3/4) + "]}"
	dense, _ := peakWith(l, limit, []string{widgetDefinition + repeatObject(4, "example.test/v1", "Widget", "dense", values)})

	var texts []string
	for i := range 20 {
		texts = append(texts, repeatObject(66, "v1", "ConfigMap", fmt.Sprint("large-", i), "data: {key: "+strings.Repeat("x", 1_000_000)+"}"))
	}
	large, smallTook := peakWith(l, limit, texts)
	limitMiB := float64(limit >> 20)
	return sample{"dense": dense, "large": large, "limit": limitMiB, "share": max(dense, large) / limitMiB, "small": smallTook}
}

func repeatObject(count int, apiVersion, kind, prefix, fields string) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintf(&text, "---\napiVersion: %s\nkind: %s\nmetadata: {name: %s-%d}\n%s\n", apiVersion, kind, prefix, i, fields)
	}
	return text.String()
}

// peakWith creates a bundle for each text at once, and a small one beside them. It returns graft's
// peak in MiB, and the seconds that the small one took. The target is new, as its etcd holds 2 GiB.
func peakWith(l *lab, limit int64, texts []string) (peak, smallTook float64) {
	target := must(controlplane.Start(controlplane.Options{}))
	defer func() { _ = target.Stop() }() // At worst, a temporary folder stays.
	t := l.newTrial()
	// The first is what graft derives from a container's limit.
	t.env = []string{fmt.Sprint("GOMEMLIMIT=", heap.SoftLimit(limit)), "GOGC="}
	t.start("--target-kubeconfig=" + must(newCluster(target).NewUser(graftUser, measured)).Kubeconfig)

	var mrs []*managedResource
	for i, text := range texts {
		mrs = append(mrs, t.storeInOneKey(fmt.Sprint("heavy-", i), text))
	}
	t.create(mrs)
	time.Sleep(settling)
	smallTook = t.timeApply(t.pack("small", []manifest{configMap(metav1.NamespaceDefault, "small", 1000)}))
	t.awaitEach("applied", isApplied)
	time.Sleep(settling)
	check(t.source.DeleteAllOf(ctx, &managedResource{}, client.InNamespace(t.namespace)))
	t.awaitEach("deleted", func(*managedResource) bool { return false })
	return t.stop(), smallTook
}

// awaitEach waits until each of the trial's ManagedResources is done or gone.
func (t *trial) awaitEach(state string, done func(*managedResource) bool) {
	start := time.Now()
	check(wait.PollUntilContextTimeout(ctx, settling, patience, true, func(context.Context) (bool, error) {
		var list resourcesv1alpha1.ManagedResourceList
		err := t.source.List(ctx, &list, client.InNamespace(t.namespace))
		return !slices.ContainsFunc(list.Items, func(mr managedResource) bool { return !done(&mr) }), err
	}))
	log.Printf("%s: %s after %.0f s, with a peak so far of %d MiB", t.name, state, time.Since(start).Seconds(), must(t.graft.PeakMemory())>>20)
}

// storeInOneKey stores a bundle as Gardener's clients do, and returns a ManagedResource for it that is yet to be created.
func (t *trial) storeInOneKey(name, text string) *managedResource {
	var compressed bytes.Buffer
	writer := brotli.NewWriterLevel(&compressed, 2)
	_, err := io.WriteString(writer, text)
	check(errors.Join(err, writer.Close()))
	named := metav1.ObjectMeta{Namespace: t.namespace, Name: name}
	check(t.source.Create(ctx, &corev1.Secret{ObjectMeta: named, Data: map[string][]byte{"data.yaml.br": compressed.Bytes()}}))
	return &managedResource{ObjectMeta: named, Spec: resourcesv1alpha1.ManagedResourceSpec{SecretRefs: []corev1.LocalObjectReference{{Name: name}}}}
}

func chartMemoryLimit() int64 {
	var values struct {
		Resources corev1.ResourceRequirements `json:"resources"`
	}
	check(yaml.Unmarshal(must(os.ReadFile(filepath.Join(must(controlplane.RepositoryRoot()), "charts", "graft", "values.yaml"))), &values))
	if values.Resources.Limits.Memory().IsZero() {
		check(errors.New("the chart's values have no resources.limits.memory"))
	}
	return values.Resources.Limits.Memory().Value()
}

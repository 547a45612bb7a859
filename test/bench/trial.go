package main

import (
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/pkg/bundle"
	"github.com/graft/graft/test/controlplane"
)

const (
	// settling is how long graft gets for what follows a change, such as starting watches and judging health.
	settling = time.Second
	// shortSync is the sync period wherever several are to pass.
	shortSync = 3 * time.Second
)

var shortSyncFlag = "--sync-period=" + shortSync.String()

var memoryMetrics = []string{"go_goroutines", "go_memstats_stack_inuse_bytes", "go_memstats_heap_inuse_bytes", "go_gc_heap_live_bytes"}

type managedResource = resourcesv1alpha1.ManagedResource

// trial is one graft process with a namespace and a managed-by label of its
// own, so that it sees nothing of the trials before it.
type trial struct {
	*lab
	namespace string
	graft     *controlplane.Graft
	// env is added to graft's environment.
	env []string
	// steps numbers the profiles.
	steps int
}

func (l *lab) newTrial() *trial {
	return &trial{lab: l, namespace: l.newNamespace(l.source, l.target)}
}

// start runs graft, and returns once it is idle. Flags win over the trial's own.
func (t *trial) start(flags ...string) {
	t.launch(flags...)
	check(t.graft.WaitReady())
	time.Sleep(settling / 2)
}

func (t *trial) launch(flags ...string) {
	t.graft = must(controlplane.StartGraft(controlplane.GraftOptions{Env: t.env, Flags: append([]string{
		"--kubeconfig=" + must(t.source.NewUser(graftUser, measured)).Kubeconfig,
		"--target-kubeconfig=" + t.kubeconfigAt(graftUser, 0),
		"--namespace=" + t.namespace,
		"--managed-by-label-value=" + t.namespace,
		"--cluster-id=bench",
		"--profiling=" + strconv.FormatBool(t.profiles != ""),
	}, flags...)}))
	t.latest = t.graft
	t.atClose(t.graft.Kill)
}

// stop ends graft, and returns the most memory that it ever had resident, in MiB.
func (t *trial) stop() float64 {
	defer t.graft.Kill()
	peak := must(t.graft.PeakMemory())
	var figures []string
	for line := range strings.Lines(must(t.graft.Metrics())) {
		if name, _, _ := strings.Cut(line, " "); slices.Contains(memoryMetrics, name) {
			figures = append(figures, strings.TrimSpace(line))
		}
	}
	log.Printf("%s: peak %d MiB; at the end %s", t.name, peak>>20, strings.Join(figures, ", "))
	check(t.saveProfile("heap", http.DefaultClient, t.graft.MetricsURL, "heap?gc=1"))
	return float64(peak) / (1 << 20)
}

// account says where the processor time of work goes, and takes a profile of it if those are asked for.
func (t *trial) account(work func() float64) (seconds float64) {
	saved := make(chan error, 1)
	t.steps++
	go func() { saved <- t.saveCPUProfiles() }()
	inSource, inTarget := t.source.tally(), t.target.tally()
	graft, source, targets := must(t.graft.CPU()), must(t.source.CPU()), t.targetsCPU()
	seconds = work()
	log.Printf("%s: %.2f s, with CPU: graft %v, source %v, target %v", t.name, seconds,
		must(t.graft.CPU())-graft, must(t.source.CPU())-source, t.targetsCPU()-targets)
	log.Printf("%s: requests to the source: %s", t.name, inSource())
	log.Printf("%s: requests to the first target: %s", t.name, inTarget())
	check(<-saved)
	return seconds
}

func (t *trial) saveCPUProfiles() error {
	const query = "profile?seconds=20"
	if t.profiles != "" {
		if err := t.graft.WaitReady(); err != nil {
			return err
		}
	}
	var saving errgroup.Group
	saving.Go(func() error { return t.saveProfile("cpu", http.DefaultClient, t.graft.MetricsURL, query) })
	saving.Go(func() error { return t.saveProfile("source-cpu", t.source.direct, t.source.URL, query) })
	saving.Go(func() error { return t.saveProfile("target-cpu", t.target.direct, t.target.URL, query) })
	return saving.Wait()
}

func (t *trial) saveProfile(name string, c *http.Client, server, query string) error {
	if t.profiles == "" {
		return nil
	}
	response, err := c.Get(server + "/debug/pprof/" + query)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	profile, err := io.ReadAll(response.Body)
	path := filepath.Join(t.profiles, fmt.Sprintf("%s-%s-%d-%s.pprof", t.name, t.namespace, t.steps, name))
	return errors.Join(err, os.MkdirAll(t.profiles, 0o750), os.WriteFile(path, profile, 0o600))
}

// pack stores manifests as graft apply does, and returns a ManagedResource for them that is yet to be created.
func (t *trial) pack(name string, manifests []manifest) *managedResource {
	var objects []bundle.Manifest
	for _, m := range manifests {
		objects = append(objects, bundle.Manifest{Object: m.object()})
	}
	mr := &managedResource{ObjectMeta: metav1.ObjectMeta{Namespace: t.namespace, Name: name}}
	for _, secret := range must(bundle.Pack(objects, bundle.PackOptions{Name: name, Namespace: t.namespace})).Secrets {
		mr.Spec.SecretRefs = append(mr.Spec.SecretRefs, corev1.LocalObjectReference{Name: secret.Name})
		check(client.IgnoreAlreadyExists(t.source.Create(ctx, secret)))
	}
	return mr
}

// timeApply creates ManagedResources, and returns the seconds until all are applied.
func (t *trial) timeApply(mrs ...*managedResource) float64 {
	names := map[string]bool{}
	for _, mr := range mrs {
		names[mr.Name] = true
	}
	return t.timeUntil(len(mrs), func(mr *managedResource) bool { return names[mr.Name] && isApplied(mr) }, func() { t.create(mrs) })
}

func (t *trial) create(mrs []*managedResource) {
	inParallel(mrs, func(mr *managedResource) error { return t.source.Create(ctx, mr) })
}

func (t *trial) timeUntil(many int, done func(*managedResource) bool, act func()) float64 {
	return timeUntil(t.source, &resourcesv1alpha1.ManagedResourceList{}, t.namespace, many, done, act)
}

func isApplied(mr *managedResource) bool {
	return hasReason(mr, resourcesv1alpha1.ResourcesApplied, resourcesv1alpha1.ReasonApplySucceeded)
}

func hasReason(mr *managedResource, condition resourcesv1alpha1.ConditionType, reason string) bool {
	return mr.Status.ObservedGeneration == mr.Generation && mr.Status.Condition(condition).Reason == reason
}

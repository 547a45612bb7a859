package main

import (
	"bytes"
	"errors"
	"fmt"
	"log"
	"os/exec"
	"slices"
	"sync"
	"time"

	"github.com/graft/graft/test/controlplane"
)

// lab is the control planes of one experiment.
type lab struct {
	name, profiles string

	source, target *cluster
	// targets starts with target.
	targets []*cluster
	// crowded says that the unrelated objects have been made.
	crowded bool
	// kubectlRatio is measured in the first run only, since it takes longer than all else.
	kubectlRatio float64

	namespaces int
	latest     *controlplane.Graft
	cleanups   []func()
}

func (l *lab) open(targets int) {
	must(controlplane.GraftBinary())
	planes, errs := make([]*controlplane.ControlPlane, targets+1), make([]error, targets+1)
	var starting sync.WaitGroup
	for i := range planes {
		starting.Go(func() { planes[i], errs[i] = controlplane.Start(controlplane.Options{Audit: true}) })
	}
	starting.Wait()
	for i, plane := range planes {
		if errs[i] == nil {
			l.atClose(func() { _ = plane.Stop() }) // At worst, a temporary folder stays.
		}
	}
	check(errors.Join(errs...))
	for _, plane := range planes {
		l.targets = append(l.targets, newCluster(plane))
	}
	l.source, l.target, l.targets = l.targets[0], l.targets[1], l.targets[1:]

	// A server's first requests for a kind are slow, and must not count for or against anyone.
	warmUp := l.newTrial()
	warmUp.start("--install-crds")
	warmUp.timeApply(warmUp.pack("warm-up", workload(warmUp.namespace, 50)))
	warmUp.stop()
	for _, target := range l.targets {
		inParallel(workload(l.newNamespace(target), 100), target.apply)
	}
}

func (l *lab) atClose(cleanup func()) { l.cleanups = append(l.cleanups, cleanup) }

func (l *lab) close() {
	for _, cleanup := range slices.Backward(l.cleanups) {
		cleanup()
	}
}

func (l *lab) lastWords() error {
	if l.latest == nil {
		return nil
	}
	return fmt.Errorf("the end of graft's log:\n%s", controlplane.Tail(l.latest.Logs(), 20))
}

// newNamespace makes a namespace of one fresh name in each of the clusters.
func (l *lab) newNamespace(clusters ...*cluster) string {
	l.namespaces++
	name := fmt.Sprintf("bench-%d", l.namespaces)
	for _, c := range clusters {
		check(c.createNamespace(name))
	}
	return name
}

// floor returns the seconds that the target takes for a workload sent straight to it.
func (l *lab) floor(size int) float64 {
	manifests := workload(l.newNamespace(l.target), size)
	return l.accountFloor(func() float64 { return inParallel(manifests, l.target.apply) })
}

func (l *lab) accountFloor(work func() float64) float64 {
	before := l.targetsCPU()
	seconds := work()
	log.Printf("%s: floor %.2f s, with CPU: target %v", l.name, seconds, l.targetsCPU()-before)
	return seconds
}

func (l *lab) targetsCPU() (sum time.Duration) {
	for _, target := range l.targets {
		sum += must(target.CPU())
	}
	return sum
}

// kubeconfigAt returns a user's way into the target, through a relay unless the round trip is zero.
func (l *lab) kubeconfigAt(user string, roundTrip time.Duration) string {
	if roundTrip == 0 {
		return must(l.target.NewUser(user, measured)).Kubeconfig
	}
	relay := must(l.target.StartRelay())
	l.atClose(relay.Stop)
	relay.SetDelay(roundTrip)
	return must(relay.NewUser(user, measured)).Kubeconfig
}

// kubectl returns the seconds that kubectl apply --server-side takes for a workload.
func (l *lab) kubectl(size int, roundTrip time.Duration) float64 {
	var input bytes.Buffer
	for _, m := range workload(l.newNamespace(l.target), size) {
		input.Write(m.body)
	}
	command := exec.Command(must(controlplane.Binary("kubectl")), "apply", "--server-side", "-f", "-", "--kubeconfig", l.kubeconfigAt("kubectl", roundTrip))
	command.Env, command.Stdin = controlplane.Environ(l.target.Dir), &input
	start := time.Now()
	if output, err := command.CombinedOutput(); err != nil {
		check(fmt.Errorf("kubectl: %w\n%s", err, controlplane.Tail(string(output), 5)))
	}
	return time.Since(start).Seconds()
}

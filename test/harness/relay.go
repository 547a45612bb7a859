package harness

import (
	"slices"
	"sync"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/graft/graft/test/controlplane"
)

// NewRelay returns a relay to the cluster, and the kubeconfig of an all-powerful user who goes through it.
func (c *Cluster) NewRelay(user string) (*controlplane.Relay, string) {
	GinkgoHelper()
	relay := Must(c.StartRelay())
	DeferCleanup(relay.Stop)
	return relay, Must(relay.NewUser(user, controlplane.Masters)).Kubeconfig
}

// GraftBehindRelay starts a controller whose requests to the target pass a hook.
func GraftBehindRelay(namespace string, flags ...string) (*OwnGraft, *controlplane.Relay) {
	GinkgoHelper()
	relay, kubeconfig := Target.NewRelay(UniqueName("relayed"))
	return StartGraft(namespace, append(slices.Clone(flags), "--target-kubeconfig="+kubeconfig)...), relay
}

// RaceFirstDelete holds the first delete that start leads to, until race has run.
func RaceFirstDelete(relay *controlplane.Relay, start, race func()) {
	GinkgoHelper()
	RaceFirst(relay, func(e *controlplane.Exchange) bool { return e.Verb == "delete" }, start, race)
}

// RaceFirst is RaceFirstDelete for any request.
func RaceFirst(relay *controlplane.Relay, matches func(*controlplane.Exchange) bool, start, race func()) {
	GinkgoHelper()
	arrived, raced := make(chan struct{}), make(chan struct{})
	announce := sync.OnceFunc(func() { close(arrived) })
	relay.SetHook(func(e *controlplane.Exchange) {
		if matches(e) {
			announce()
			select {
			case <-raced:
			case <-e.Done():
			}
		}
	})
	start()
	Eventually(arrived).Should(BeClosed())
	race()
	close(raced)
}

package harness

import (
	"strconv"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/graft/graft/test/controlplane"
)

// OwnGraft is a controller that one spec has to itself.
type OwnGraft struct {
	*controlplane.Graft
	// Class is its --resource-class, and also its name in the audit logs.
	Class string
	Flags []string
}

// StartGraft starts a controller for one namespace and a class of its own, from the shared source
// to the shared target, with the shared cluster id and a sync period of an hour. Flags win over all that.
func StartGraft(namespace string, flags ...string) *OwnGraft {
	GinkgoHelper()
	g := LaunchGraft(namespace, flags...)
	Expect(g.WaitReady()).To(Succeed())
	return g
}

// LaunchGraft is StartGraft without the wait for /readyz.
func LaunchGraft(namespace string, flags ...string) *OwnGraft {
	GinkgoHelper()
	class := UniqueName("own")
	flags = append([]string{
		"--kubeconfig=" + Source.AdminKubeconfig(class),
		"--target-kubeconfig=" + Target.AdminKubeconfig(class),
		"--namespace=" + namespace,
		"--resource-class=" + class,
		"--cluster-id=" + SharedClusterID,
		"--sync-period=1h",
	}, flags...)
	return &OwnGraft{Graft: LaunchGraftWith(flags...), Class: class, Flags: flags}
}

// LaunchGraftWith runs `graft run` with free ports, no leader election and these flags, until the spec ends.
func LaunchGraftWith(flags ...string) *controlplane.Graft {
	GinkgoHelper()
	g := Must(controlplane.StartGraft(controlplane.GraftOptions{Binary: Shared.Binary, Flags: flags}))
	KillAtEnd(g.Process)
	return g
}

// KillAtEnd ends a process with the spec, and shows its log if the spec failed.
func KillAtEnd(p *controlplane.Process) {
	DeferCleanup(func() {
		p.Kill()
		if CurrentSpecReport().Failed() {
			GinkgoWriter.Printf("The log of process %d:\n%s\n", p.PID(), controlplane.Tail(p.Logs(), 40))
		}
	})
}

// Restart kills the controller if it still runs, and starts it again with any further flags.
func (g *OwnGraft) Restart(flags ...string) {
	GinkgoHelper()
	g.Kill()
	g.Flags = append(g.Flags, flags...)
	g.Graft = LaunchGraftWith(g.Flags...)
	Expect(g.WaitReady()).To(Succeed())
}

// NewBundle creates a bundle of this controller's class.
func (g *OwnGraft) NewBundle(namespace, name string, manifests ...string) *Bundle {
	GinkgoHelper()
	return DraftBundle(namespace, name, manifests...).WithClass(g.Class).Create()
}

// SumMetric sums the series that start with prefix.
func SumMetric(g *OwnGraft, prefix string) (sum float64) {
	GinkgoHelper()
	for line := range strings.Lines(Must(g.Metrics())) {
		if fields := strings.Fields(line); strings.HasPrefix(line, prefix) {
			sum += Must(strconv.ParseFloat(fields[len(fields)-1], 64))
		}
	}
	return sum
}

// WaitPasses waits until graft has looked at its one ManagedResource so many more times.
func WaitPasses(g *OwnGraft, more float64) {
	GinkgoHelper()
	passes := func() float64 {
		return SumMetric(g, `controller_runtime_reconcile_total{controller="managedresource"`)
	}
	Eventually(passes).Should(BeNumerically(">=", passes()+more))
}

// WaitWatching waits until the audit log shows a watch of each resource.
func WaitWatching(g *OwnGraft, resources ...string) {
	GinkgoHelper()
	for _, resource := range resources {
		Eventually(func() []controlplane.Request { return Target.RequestsBy(g.Class, "") }).Should(
			ContainElement(And(HaveField("Verb", "watch"), HaveField("Resource", resource))))
	}
}

package hooks

import (
	"strings"
	"sync"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/graft/graft/internal/status"
	"github.com/graft/graft/test/controlplane"
	. "github.com/graft/graft/test/harness"
)

// executioner lets each process of graft make one write, to the source or the target. It kills it
// either after that one, whose reply is lost, or before the next.
type executioner struct {
	after bool

	mu       sync.Mutex
	graft    *controlplane.Graft
	hasWrote bool
	kills    int
}

func (x *executioner) intercept(e *controlplane.Exchange) {
	// Each process stores its journal entries and applies a changed object anew, so kills there would be the end of all progress.
	if !e.IsWrite() || e.Resource == "events" || e.Resource == "journalentries" || e.Resource == "configmaps" {
		return
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.graft == nil {
		return
	}
	if !x.hasWrote {
		if x.hasWrote = e.Forward() < 300; !x.after || !x.hasWrote {
			return
		}
	}
	x.graft.Kill()
	e.Drop()
}

// until starts graft anew whenever it has been killed. Each Job ends, and expires, before graft is back.
func (x *executioner) until(g *OwnGraft, ns string, done func() bool) {
	GinkgoHelper()
	Eventually(func() bool {
		select {
		case <-g.Exited():
			x.mu.Lock()
			defer x.mu.Unlock()
			for _, name := range unended(Target, ns) {
				expired := jobIn(ns, name)
				expired.PatchStatus(endOf("Complete"))
				Eventually(func() bool { return name == "sweep" || expired.Terminating() || !expired.Exists() }).Should(BeTrue())
			}
			g.Graft = LaunchGraftWith(g.Flags...)
			x.graft, x.hasWrote, x.kills = g.Graft, false, x.kills+1
		default:
			// One that is killed before its next write needs a reason for that.
			for _, name := range unended(Target, ns) {
				if !x.after {
					jobIn(ns, name).PatchStatus(endOf("Complete"))
				}
			}
		}
		return done()
	}).WithTimeout(2 * time.Minute).WithPolling(30 * time.Millisecond).Should(BeTrue())
}

var _ = DescribeTable("a hook runs once, though graft is killed",
	func(after bool) {
		ns, x, user := NewNamespace(), &executioner{after: after}, UniqueName("mortal")
		toSource, source := Source.NewRelay(user)
		toTarget, target := Target.NewRelay(user)
		toSource.SetHook(x.intercept)
		toTarget.SetHook(x.intercept)
		g := StartGraft(ns, "--kubeconfig="+source, "--target-kubeconfig="+target, "--install-crds=false")
		chart := func(value string) []string {
			return []string{ConfigMapYAML("flags", value), MergedYAML(job("migrate", "pre-upgrade"), expiring), job("sweep", "post-install,post-upgrade,pre-delete", succeeded)}
		}
		b := running(ns, chart("1")...).WithClass(g.Class).Create()
		complete(ns, "sweep")
		b.WaitHealthy()
		g.Kill()

		b.Update(chart("2")...)
		x.until(g, ns, func() bool { return Target.ConfigMap(ns, "flags").Value() == "2" && status.Of(b.MR()).Ready() })
		b.Delete()
		x.until(g, ns, func() bool { return !b.Exists() })

		Expect(story(user, ns)()).To(Equal(strings.Fields("+flags +sweep -sweep +migrate +sweep -sweep +sweep -sweep -flags")))
		Expect(Target.EverythingStamped(b.Origin())).To(BeEmpty())
		Expect(x.kills).To(BeNumerically(">", 25))
	},
	Entry("before each write", false),
	Entry("after each write", true),
)

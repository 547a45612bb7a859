// Package upgrade starts this checkout's graft on what earlier releases stored.
//
// Each testdata/<commit>.json.gz holds a source and a target as that commit's binary
// left them. `make baseline RELEASE=<commit>` records one, by record_test.go.
package upgrade

import (
	"flag"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/status"
	"github.com/graft/graft/test/controlplane"
)

var record = flag.String("record", "", "write what $GRAFT_BINARY stores to this file, and test nothing")

const bareObjects = 60

// setReasons are the Sets, each at its second revision.
var setReasons = map[string]string{
	"finished": graftv1alpha1.ReasonRolledOut,
	"soaking":  graftv1alpha1.ReasonSoaking,
	"paused":   graftv1alpha1.ReasonPaused,
	"halted":   graftv1alpha1.ReasonHalted,
}

func TestUpgrade(t *testing.T) {
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(90 * time.Second)
	SetDefaultEventuallyPollingInterval(200 * time.Millisecond)
	ctrllog.SetLogger(GinkgoLogr)
	RunSpecs(t, "Upgrade")
}

var _ = Describe("an upgrade", func() {
	if *record != "" {
		It("is recorded", func() { recordState(*record) })
		return
	}
	files, _ := filepath.Glob("testdata/*.json.gz") // The pattern is valid.
	It("has a release to start from", func() { Expect(files).NotTo(BeEmpty()) })
	for _, file := range files {
		Describe("from "+strings.TrimSuffix(filepath.Base(file), ".json.gz"), Ordered, ContinueOnFailure, func() { upgradeFrom(file) })
	}
})

func upgradeFrom(file string) {
	var (
		c          *clusters
		graft      *controlplane.Graft
		old        state
		before     map[string]outline
		configMaps []corev1.ConfigMap
	)
	BeforeAll(func() {
		old = readState(file)
		c = startClusters(must(controlplane.GraftBinary()), controlplane.Options{}, controlplane.Options{Audit: true})
		old.Source.setKubeconfig(c.target.graftUser().KubeconfigData)
		c.target.load(old.Target)
		c.source.load(old.Source)
		c.waitUntilServed(old)
		before, configMaps = c.outlines(), c.configMaps()
		graft = c.startGraft()
	})

	It("starts from inventories of every length, and no credential", func() {
		Expect(c.resource("web").Status.Resources).To(HaveEach(HaveField("Labels", Not(BeEmpty()))))
		Expect(c.resource("short").Status.Resources).To(HaveEach(HaveField("Annotations", And(HaveLen(1), HaveKey(graftv1alpha1.Applied)))))
		Expect(c.resource("bare").Status.Resources).To(HaveEach(HaveField("Annotations", BeEmpty())))
		Expect(string(readState(file).Source[kubeconfigKey])).To(ContainSubstring(`"data":{"kubeconfig":null}`))
	})

	It("writes nothing to a target, and starts no rollout", func() {
		c.waitForPasses()
		for name, reason := range setReasons {
			c.waitForSet(name, reason, 2)
		}
		Eventually(c.outlines).Should(Equal(before))
		Consistently(c.written, 3*time.Second, 200*time.Millisecond).Should(BeEmpty())
		Expect(c.outlines()).To(Equal(before))
		Expect(c.configMaps()).To(Equal(configMaps))
	})

	It("repairs drift, and prunes what the release made", func() {
		c.edit("large-0")
		Eventually(c.value).WithArguments("large-0").Should(Equal("1"))

		c.apply("flags", configMap("kept", "1")+configMap("repaired", "1"), "--wait")
		Expect(c.value("dropped")).To(BeEmpty())
	})

	It("goes on with the rollouts, and can undo one", func() {
		c.patchSet("soaking", "{rollout: {stages: [{name: canary, selector: {matchLabels: {stage: canary}}, soak: 0s}]}}")
		c.run("", "rollout", "resume", "paused")
		c.patchSet("halted", "{rollout: {progressDeadline: 10m}}")
		c.run("", "rollout", "undo", "halted")
		for _, name := range []string{"soaking", "paused", "halted"} {
			c.waitForSet(name, graftv1alpha1.ReasonRolledOut, 2)
		}
		Expect([]string{c.value("soaking-prod"), c.value("paused-prod"), c.value("halted-canary")}).To(Equal([]string{"2", "2", "1"}))
	})

	It("has by then written only what those steps asked for", func() {
		Expect(c.written()).To(ConsistOf("configmaps/large-0", "configmaps/dropped",
			"configmaps/soaking-prod", "configmaps/paused-prod", "configmaps/halted-canary"))
	})

	It("serves the release's metrics", func() {
		Expect(old.Metrics).To(ContainElement(HavePrefix("graft_")))
		Expect(lostSeries(old.Metrics, must(graft.Metrics()))).To(BeEmpty())
	})
}

// waitUntilServed waits until the API servers have noticed the CRDs in their storage.
func (c *clusters) waitUntilServed(old state) {
	for server, objects := range map[*cluster]stored{&c.source: old.Source, &c.target: old.Target} {
		for key := range objects {
			if name, isCRD := strings.CutPrefix(key, "/registry/apiextensions.k8s.io/customresourcedefinitions/"); isCRD {
				resource, group, _ := strings.Cut(name, ".")
				Eventually(func() error {
					_, err := server.RESTMapper().KindFor(schema.GroupVersionResource{Group: group, Resource: resource})
					return err
				}).Should(Succeed())
			}
		}
	}
}

// waitForPasses waits until the new graft has reported on every ManagedResource.
func (c *clusters) waitForPasses() {
	Eventually(func() (unseen []string) {
		for _, mr := range c.resources() {
			if !status.Echoes(&mr) {
				unseen = append(unseen, mr.Name)
			}
		}
		return unseen
	}).Should(BeEmpty())
}

// outline is what an upgrade must leave of a ManagedResource. A rollout would move the first three.
type outline struct {
	Generation        int64
	Revision, Updated string
	Conditions        string
	Objects           int
}

func (c *clusters) outlines() map[string]outline {
	outlines := map[string]outline{}
	for _, mr := range c.resources() {
		o := outline{mr.Generation, mr.Annotations[graftv1alpha1.Revision], mr.Labels[graftv1alpha1.UpdatedLabel], "", len(mr.Status.Resources)}
		for _, kind := range []resourcesv1alpha1.ConditionType{
			resourcesv1alpha1.ResourcesApplied, resourcesv1alpha1.ResourcesHealthy, resourcesv1alpha1.ResourcesProgressing,
		} {
			// A soak starts over when a condition's time moves.
			condition := mr.Status.Condition(kind)
			o.Conditions += fmt.Sprintln(condition.Status, condition.Reason, condition.LastTransitionTime.Unix())
		}
		outlines[mr.Name+" "+string(mr.UID)] = o
	}
	return outlines
}

// writes counts graft's requests to change each object of the target, whatever the answer.
func (c *clusters) writes() map[string]int {
	counts := map[string]int{}
	for _, request := range must(c.target.Requests()) {
		if request.User == graftUser && request.IsWrite() {
			counts[request.Resource+"/"+request.Name]++
		}
	}
	return counts
}

// written leaves out one apply for each object of the bare inventory. With no hashes
// to go by, the release itself sends those at every start.
func (c *clusters) written() []string {
	counts := c.writes()
	maps.DeleteFunc(counts, func(object string, count int) bool {
		return strings.HasPrefix(object, "configmaps/bare-") && count == 1
	})
	return slices.Sorted(maps.Keys(counts))
}

// configMaps returns those of the target, without the resourceVersion, which moves when the server re-encodes one.
func (c *clusters) configMaps() []corev1.ConfigMap {
	var list corev1.ConfigMapList
	Expect(c.target.List(ctx, &list, client.InNamespace(shop))).To(Succeed())
	for i := range list.Items {
		list.Items[i].ResourceVersion = ""
	}
	return list.Items
}

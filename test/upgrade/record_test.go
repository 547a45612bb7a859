package upgrade

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/test/controlplane"
)

// recordState has $GRAFT_BINARY do the work of an installation, and writes down what it leaves.
func recordState(path string) {
	c := startClusters(must(controlplane.GraftBinary()),
		controlplane.Options{APIServerFlags: []string{storeAsJSON}},
		controlplane.Options{APIServerFlags: []string{storeAsJSON}, Controllers: controlplane.AllControllers})
	graft := c.startGraft()
	c.makeTargets()
	c.makeBundles()
	c.makeBareInventory()
	c.makeSets()

	recorded := state{Metrics: seriesOf(must(graft.Metrics()))}
	Expect(graft.Terminate()).To(BeZero())
	recorded.Source, recorded.Target = c.source.dump(fleet), c.target.dump(shop)
	recorded.Source.setKubeconfig(nil)
	recorded.write(path)
}

func (c *clusters) makeTargets() {
	Expect(c.source.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: fleet}})).To(Succeed())
	Expect(c.source.Create(ctx, &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: fleet, Name: "kubeconfig"},
		Data:       map[string][]byte{"kubeconfig": c.target.graftUser().KubeconfigData},
	})).To(Succeed())
	for _, name := range []string{"canary", "prod"} {
		Expect(c.source.Create(ctx, &graftv1alpha1.Target{
			ObjectMeta: metav1.ObjectMeta{Namespace: fleet, Name: name, Labels: map[string]string{"stage": name}},
			Spec: graftv1alpha1.TargetSpec{
				KubeconfigSecretRef: graftv1alpha1.SecretKeyReference{Name: "kubeconfig"},
				Values:              map[string]string{"region": "eu-" + name},
			},
		})).To(Succeed())
	}
}

func (c *clusters) makeBundles() {
	wait := []string{"--wait", "--target-kubeconfig=" + c.target.Kubeconfig}
	c.apply("web", string(must(os.ReadFile("testdata/shop.yaml"))), wait...)
	Eventually(func() []resourcesv1alpha1.ObjectReference { return c.resource("web").Status.Resources }).
		Should(ContainElement(HaveField("Annotations", HaveKeyWithValue(graftv1alpha1.State, "done"))))
	Eventually(func() stored { return c.target.dump(shop) }).ShouldNot(HaveKey("/registry/jobs/shop/migrate"))

	c.apply("flags", configMap("kept", "1")+configMap("dropped", "1")+configMap("repaired", "1"),
		"--wait", "--class=prod", "--annotation=graft.dev/depends-on=web")
	c.edit("repaired")
	Eventually(c.value).WithArguments("repaired").Should(Equal("1"))

	// The copies of these annotations do not fit in an inventory.
	var large strings.Builder
	for i := range 7 {
		large.WriteString(annotatedConfigMap(fmt.Sprint("large-", i), "1", "filler", strings.Repeat("x", 240<<10)))
	}
	c.apply("short", large.String(), wait...)
}

// makeBareInventory leaves no room for hashes. It would take thousands of objects; a large spec does the same.
func (c *clusters) makeBareInventory() {
	var manifests strings.Builder
	for i := range bareObjects {
		manifests.WriteString(configMap(fmt.Sprint("bare-", i), "1"))
	}
	c.apply("bare", manifests.String(), "--wait", "--class=prod")

	mr := c.resource("bare")
	withHashes := 0
	for _, entry := range mr.Status.Resources {
		entry.Labels, entry.Annotations = nil, map[string]string{graftv1alpha1.Applied: entry.Annotations[graftv1alpha1.Applied]}
		withHashes += len(must(json.Marshal(entry)))
	}
	mr.ManagedFields = nil
	mr.Spec.Equivalences = [][]metav1.GroupKind{{{Group: "example.com", Kind: strings.Repeat("X", inventory.Budget(mr)-withHashes)}}}
	Expect(c.source.Update(ctx, mr)).To(Succeed())
	Eventually(func() int64 { return c.resource("bare").Status.ObservedGeneration }).Should(Equal(mr.Generation))
}

func (c *clusters) makeSets() {
	soak := func(time string) string {
		return "{rollout: {stages: [{name: canary, selector: {matchLabels: {stage: canary}}, soak: " + time + "}]}}"
	}
	for _, name := range []string{"finished", "soaking", "paused", "halted"} {
		c.apply(name, setBundle(name, "1"), "--selector=", "--stage=stage=canary", "--wait")
	}

	c.patchSet("finished", soak("1s"))
	c.apply("finished", setBundle("finished", "2 in ${graft.region}"), "--wait")

	for _, name := range []string{"soaking", "paused"} {
		c.patchSet(name, soak("1000000h"))
		c.apply(name, setBundle(name, "2"))
		c.waitForSet(name, graftv1alpha1.ReasonSoaking, 2)
	}
	c.patchSet("paused", "{rollout: {paused: true, stages: [{name: canary, selector: {matchLabels: {stage: canary}}}]}}")

	c.apply("halted", setBundle("halted", "bad"), "--progress-deadline=2s")
	for name, reason := range setReasons {
		By("waiting for Set " + name)
		c.waitForSet(name, reason, 2)
	}
}

package upgrade

import (
	"context"
	"fmt"
	"os/exec"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/test/controlplane"
)

const (
	// fleet is the namespace of the source, and shop that of the target.
	fleet, shop = "fleet", "shop"
	// graftUser is graft's name in the audit logs.
	graftUser = "graft"
)

var ctx = context.Background()

type cluster struct {
	*controlplane.ControlPlane
	client.Client
}

// clusters are a source, and a target that is both the built-in one and that of every Target.
type clusters struct {
	source, target cluster
	binary         string
}

func startClusters(binary string, source, target controlplane.Options) *clusters {
	c := &clusters{binary: binary}
	var starts errgroup.Group
	starts.Go(func() (err error) { c.source.ControlPlane, err = controlplane.Start(source); return err })
	starts.Go(func() (err error) { c.target.ControlPlane, err = controlplane.Start(target); return err })
	err := starts.Wait()

	scheme := runtime.NewScheme()
	groups := runtime.NewSchemeBuilder(corev1.AddToScheme, resourcesv1alpha1.AddToScheme, graftv1alpha1.AddToScheme)
	Expect(groups.AddToScheme(scheme)).To(Succeed())
	for _, started := range []*cluster{&c.source, &c.target} {
		if started.ControlPlane != nil {
			DeferCleanup(started.Stop)
			started.Client = must(client.New(started.Config, client.Options{Scheme: scheme}))
		}
	}
	Expect(err).NotTo(HaveOccurred())
	return c
}

func (c cluster) graftUser() *controlplane.User {
	return must(c.NewUser(graftUser, controlplane.Masters))
}

func (c *clusters) startGraft() *controlplane.Graft {
	graft := must(controlplane.StartGraft(controlplane.GraftOptions{Binary: c.binary, Flags: []string{
		"--kubeconfig=" + c.source.graftUser().Kubeconfig,
		"--target-kubeconfig=" + c.target.graftUser().Kubeconfig,
		"--cluster-id=seed", "--install-crds", "--leader-election", "--sync-period=1s",
	}}))
	DeferCleanup(func() {
		graft.Kill()
		GinkgoWriter.Println(controlplane.Tail(graft.Logs(), 40))
	})
	Expect(graft.WaitReady()).To(Succeed())
	return graft
}

// run runs a command of graft in the source's namespace.
func (c *clusters) run(stdin string, args ...string) string {
	GinkgoHelper()
	cmd := exec.Command(c.binary, append(args, "--namespace="+fleet, "--kubeconfig="+c.source.Kubeconfig)...)
	cmd.Env, cmd.Stdin = controlplane.Environ("/nonexistent"), strings.NewReader(stdin)
	output, err := cmd.CombinedOutput()
	Expect(err).NotTo(HaveOccurred(), "%s", output)
	return string(output)
}

func (c *clusters) apply(name, manifests string, flags ...string) {
	GinkgoHelper()
	c.run(manifests, append([]string{"apply", name, "--filename=-"}, flags...)...)
}

func (c *clusters) resource(name string) *resourcesv1alpha1.ManagedResource {
	mr := &resourcesv1alpha1.ManagedResource{}
	Expect(c.source.Get(ctx, client.ObjectKey{Namespace: fleet, Name: name}, mr)).To(Succeed())
	return mr
}

func (c *clusters) resources() []resourcesv1alpha1.ManagedResource {
	var list resourcesv1alpha1.ManagedResourceList
	Expect(c.source.List(ctx, &list)).To(Succeed())
	return list.Items
}

func (c *clusters) set(name string) *graftv1alpha1.ManagedResourceSet {
	set := &graftv1alpha1.ManagedResourceSet{}
	Expect(c.source.Get(ctx, client.ObjectKey{Namespace: fleet, Name: name}, set)).To(Succeed())
	return set
}

func (c *clusters) patchSet(name, spec string) {
	Expect(c.source.Patch(ctx, c.set(name), mergePatch("spec: "+spec))).To(Succeed())
}

// waitForSet waits for a reason, with that many revisions in the history.
func (c *clusters) waitForSet(name, reason string, revisions int) {
	GinkgoHelper()
	Eventually(func(g Gomega) {
		set := c.set(name)
		g.Expect(set.Status.ObservedGeneration).To(Equal(set.Generation))
		g.Expect(set.Status.Revisions).To(HaveLen(revisions))
		g.Expect(meta.FindStatusCondition(set.Status.Conditions, graftv1alpha1.Ready)).To(HaveField("Reason", reason), "Set %s", name)
	}).Should(Succeed())
}

// value returns that of a ConfigMap in the target, or "" if it does not exist.
func (c *clusters) value(name string) string {
	var configMap corev1.ConfigMap
	Expect(client.IgnoreNotFound(c.target.Get(ctx, client.ObjectKey{Namespace: shop, Name: name}, &configMap))).To(Succeed())
	return configMap.Data["key"]
}

func (c *clusters) edit(name string) {
	configMap := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: shop, Name: name}}
	Expect(c.target.Patch(ctx, configMap, mergePatch("data: {key: edited}"), client.FieldOwner("kubectl-edit"))).To(Succeed())
}

func mergePatch(text string) client.Patch {
	return client.RawPatch(types.MergePatchType, must(yaml.YAMLToJSON([]byte(text))))
}

// configMap returns a manifest that is unhealthy while its value is "bad".
func configMap(name, value string) string {
	return annotatedConfigMap(name, value, graftv1alpha1.HealthyWhen, "self.data.key != 'bad'")
}

func annotatedConfigMap(name, value, annotation, text string) string {
	return "---\n" + string(must(yaml.Marshal(corev1.ConfigMap{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"},
		ObjectMeta: metav1.ObjectMeta{Namespace: shop, Name: name, Annotations: map[string]string{annotation: text}},
		Data:       map[string]string{"key": value},
	})))
}

// setBundle is what a Set ships: one ConfigMap, <set>-<target>.
func setBundle(set, version string) string {
	return configMap(fmt.Sprintf("%s-${graft.target}", set), version)
}

func must[T any](value T, err error) T {
	GinkgoHelper()
	Expect(err).NotTo(HaveOccurred())
	return value
}

package discovery

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/test/controlplane"
	. "github.com/graft/graft/test/harness"
)

const (
	capiGroup, profileGroup = "cluster.x-k8s.io", "multicluster.x-k8s.io"
	// initialized is a Cluster's status before it has a CNI.
	initialized = `{conditions: [{type: Available, status: "False"}, {type: Ready, status: "False"}, {type: ControlPlaneInitialized, status: "True"}]}`
)

// hub is a source of its own, since these specs change its CRDs and stop its graft.
type hub struct {
	*Cluster
	relay *controlplane.Relay
	flags []string
	graft *controlplane.Graft
}

func newHub() *hub {
	h := &hub{Cluster: NewCluster(controlplane.Options{Audit: true})}
	h.startOnce("--kubeconfig="+h.Kubeconfig, "--install-crds")
	var kubeconfig string
	h.relay, kubeconfig = h.NewRelay("hub")
	user := Must(Target.NewUser("plugin", controlplane.Masters)).Config
	credential := TempFile("credential.json", fmt.Sprintf(`{"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", `+
		`"status": {"clientCertificateData": %q, "clientKeyData": %q}}`, user.CertData, user.KeyData))
	h.flags = []string{"--kubeconfig=" + kubeconfig, "--cluster-id=" + SharedClusterID, "--credential-providers=" + TempFile("providers.yaml",
		"providers: [{name: file, namespaces: ['*'], servers: ['127.0.0.1'], execConfig: {apiVersion: client.authentication.k8s.io/v1, command: cat, args: ["+credential+"]}}]")}
	return h
}

func (h *hub) startOnce(flags ...string) {
	g := LaunchGraftWith(flags...)
	Expect(g.WaitReady()).To(Succeed())
	g.Kill()
}

// start runs a graft for one namespace, until the spec ends.
func (h *hub) start(ns string) {
	GinkgoHelper()
	h.graft = LaunchGraftWith(append(slices.Clone(h.flags), "--namespace="+ns)...)
	Expect(h.graft.WaitReady()).To(Succeed())
}

// addCluster leaves a Cluster and its Secret as Cluster API does before the control plane is up.
func (h *hub) addCluster(version, ns, name string, remote *Cluster) *Object {
	GinkgoHelper()
	addSecret(h.Cluster, ns, name+"-kubeconfig", map[string]string{capiGroup + "/cluster-name": name}, map[string][]byte{"value": KubeconfigFor(remote, ns)})
	return h.CreateObjects(ns, FlowYAML(capiGroup+"/"+version, "Cluster", name, "spec: {paused: false}"))
}

func (h *hub) removeCluster(cluster *Object) {
	cluster.Delete()
	h.Object("Secret", cluster.Key.Namespace, cluster.Key.Name+"-kubeconfig").Delete()
}

var _ = Describe("discovery in a source of its own", Ordered, ContinueOnFailure, func() {
	var (
		h  *hub
		ns string
	)
	BeforeAll(func() { h = newHub() })
	BeforeEach(func() {
		ns = NewNamespace(h.Cluster, Third())
		h.start(ns)
	})

	It("waits for Cluster API's CRD and for the control plane, and outlasts failed lists and a change of version", func() { h.checkClusterAPI(ns) })
	It("writes nothing to a paused cluster, through a restart and a move, and serves the one rebuilt under its name", func() { h.checkMove(ns) })
	It("connects to ClusterProfiles of each version through an allowed plugin", func() { h.checkProfiles(ns) })
	It("moves to another source with a backup, and writes nothing", func() { h.checkBackup(ns) })
	It("takes its Targets back from a dump with other UIDs", func() { h.checkDump(ns) })
	It("releases when it is deleted, in any way, and graft runs on without its CRD", func() { h.checkDeletion(ns) })
})

func (h *hub) checkClusterAPI(ns string) {
	d := h.AddDiscovery(ns, "capi", "from: ClusterAPI").WaitReason(graftv1alpha1.ReasonNotServed, "clusters."+capiGroup)
	set := h.AddSet(ns, "cni", "1", deleting)
	h.ServeInventory(capiGroup, "Cluster", "v1beta1")
	cluster := h.addCluster("v1beta1", ns, "eu-1", Target)
	d.WaitReason(graftv1alpha1.ReasonDiscovered, "with a Target: 0; waiting: 1")
	cluster.PatchStatus(initialized)
	t := d.WaitConnected("eu-1", Target)
	set.WaitReason(graftv1alpha1.ReasonRolledOut)
	intact := ExpectIntact(t.Object, set.On(t), set.Child(t).Object)
	Expect(h.Object("Secret", ns, "eu-1-kubeconfig").Get().GetFinalizers()).To(BeEmpty())
	Expect(strings.Count(h.graft.Logs(), "does not serve them")).To(Equal(1))

	By("failing the list")
	var fails atomic.Bool
	fails.Store(true)
	h.relay.SetHook(func(e *controlplane.Exchange) {
		if e.Resource == "clusters" && fails.Load() {
			e.Fail(http.StatusInternalServerError)
		}
	})
	cluster.Patch("metadata: {labels: {size: large}}")
	d.WaitReason(graftv1alpha1.ReasonCannotList, "stay as they are")

	By("serving only v1beta2")
	h.ServeInventory(capiGroup, "Cluster", "v1beta2")
	fails.Store(false)
	Eventually(t.Labels).Should(HaveKeyWithValue("size", "large"))
	h.addCluster("v1beta2", ns, "eu-2", Third()).PatchStatus("{initialization: {controlPlaneInitialized: true}}")
	waitStamped(set.On(d.WaitConnected("eu-2", Third())))
	intact()
}

func (h *hub) checkMove(ns string) {
	h.ServeInventory(capiGroup, "Cluster", "v1beta2")
	cluster, set := h.addCluster("v1beta2", ns, "eu-1", Target), h.AddSet(ns, "app", "1", deleting)
	cluster.PatchStatus(initialized)
	d := h.AddDiscovery(ns, "capi", "from: ClusterAPI")
	t := d.WaitConnected("eu-1", Target)
	set.WaitReason(graftv1alpha1.ReasonRolledOut)

	By("pausing while graft is stopped, with a repair due")
	h.graft.Kill()
	cluster.Patch("spec: {paused: true}")
	set.On(t).Patch("data: {key: edited}")
	writes := len(Target.WritesBy(ns, ""))
	h.start(ns)
	t.WaitReason(graftv1alpha1.ReasonPaused)
	Eventually(set.Child(t).Applied).Should(HaveField("Message", ContainSubstring("paused")))
	Expect(Target.WritesBy(ns, "")).To(HaveLen(writes))
	cluster.Patch("spec: {paused: false}")
	Eventually(set.On(t).Value).Should(Equal("1"))

	By("pausing and deleting, as clusterctl move does")
	cluster.Patch("spec: {paused: true}")
	t.WaitReason(graftv1alpha1.ReasonPaused)
	writes = len(Target.WritesBy(ns, ""))
	h.removeCluster(cluster)
	t.WaitGone()
	Expect(Target.WritesBy(ns, "")).To(HaveLen(writes))
	Expect(set.On(t).Value()).To(Equal("1"))

	By("making another cluster of that name, and then one more while graft is stopped")
	h.addCluster("v1beta2", ns, "eu-1", Third()).PatchStatus(initialized)
	waitStamped(set.On(d.Target("eu-1", Third())))
	h.graft.Kill()
	h.removeCluster(cluster)
	set.On(t).Delete()
	h.addCluster("v1beta2", ns, "eu-1", Target).PatchStatus(initialized)
	h.start(ns)
	waitStamped(set.On(t))
	Expect(DeletesBy(ns, ns)).To(BeEmpty())
	Expect(set.On(d.Target("eu-1", Third())).Exists()).To(BeTrue())
}

func (h *hub) checkProfiles(ns string) {
	provider := func(name string) string {
		return fmt.Sprintf("{name: %s, cluster: {server: %q, certificate-authority-data: %s}}", name, Target.URL, base64.StdEncoding.EncodeToString(Target.Config.CAData))
	}
	h.ServeInventory(profileGroup, "ClusterProfile", "v1alpha1")
	profile := h.CreateObjects(ns, FlowYAML(profileGroup+"/v1alpha1", "ClusterProfile", "eu-1", "spec: {clusterManager: {name: ocm}}"))
	d, set := h.AddDiscovery(ns, "profiles", "from: ClusterProfile"), h.AddSet(ns, "app", "1", deleting)
	d.WaitReason(graftv1alpha1.ReasonDiscovered, "waiting: 1")

	profile.PatchStatus("{credentialProviders: [" + provider("unknown") + "]}")
	t := d.Target("eu-1", Target)
	t.WaitExists()
	t.WaitReason(graftv1alpha1.ReasonInvalidKubeconfig, "ClusterProfile eu-1", "one with the name unknown")
	profile.PatchStatus("{credentialProviders: null, accessProviders: [" + provider("unknown") + ", " + provider("file") + "]}")
	waitStamped(set.On(t.WaitReason(graftv1alpha1.ReasonConnected)))

	h.ServeInventory(profileGroup, "ClusterProfile", "v1alpha2")
	Eventually(t.Annotations).Should(HaveKeyWithValue(graftv1alpha1.DiscoveredAccess, ContainSubstring("v1alpha2")))
	h.graft.Kill()
	h.start(ns)
	Eventually(set.Ship("2").On(t).Value).Should(Equal("2"))
	h.Object(profileGroup+"/v1alpha2/ClusterProfile", ns, "eu-1").Delete()
	t.WaitGone()
	waitReleased(set.On(t))
}

// rollOut returns a TargetDiscovery of Secrets, its one Target and the object of a Set there.
func (h *hub) rollOut(ns string) (*Discovery, *FleetTarget, *Object) {
	GinkgoHelper()
	addEntry(h.Cluster, ns, "eu-1", Target)
	d, set := h.AddDiscovery(ns, "all", fromSecrets), h.AddSet(ns, "app", "1", deleting)
	t := d.WaitConnected("eu-1", Target)
	set.WaitReason(graftv1alpha1.ReasonRolledOut)
	return d, t, set.On(t)
}

func (h *hub) checkBackup(ns string) {
	_, _, object := h.rollOut(ns)
	h.graft.Kill()
	file, writes := filepath.Join(GinkgoT().TempDir(), "backup.yaml"), len(Target.WritesBy(ns, ""))
	h.Graft("backup", "-n", ns, "-f", file).OK()
	Source.Graft("restore", "-f", file).OK()

	d := (&Discovery{Object: Source.Object(graftv1alpha1.DiscoveryKind, ns, "all")}).WaitReason(graftv1alpha1.ReasonDiscovered, "with a Target: 1")
	Expect(metav1.IsControlledBy(d.WaitConnected("eu-1", Target).Typed(), d.Typed())).To(BeTrue())
	(&FleetSet{Object: Source.Object(graftv1alpha1.SetKind, ns, "app")}).WaitReason(graftv1alpha1.ReasonRolledOut)
	Expect(Target.WritesBy(ns, "")).To(HaveLen(writes))
	Expect(object.Stamp()).NotTo(BeEmpty())

	user := UniqueName("again")
	Source.Graft("restore", "-f", file, "--kubeconfig", Source.AdminKubeconfig(user)).OK()
	Expect(Source.WritesBy(user, "")).To(BeEmpty())
}

// checkDump lets the shared source's garbage collector find the Target first, whose owner it does not know.
func (h *hub) checkDump(ns string) {
	_, _, object := h.rollOut(ns)
	h.graft.Kill()
	intact := ExpectIntact(object)
	load := func(kinds string) {
		dump := h.Kubectl("get", kinds, "-n", ns, "-o", "yaml").OK()
		Source.Kubectl("create", "-f", TempFile("dump.yaml", dump)).OK()
	}
	load("secrets,managedresourcesets,targets")
	t := Source.Object(graftv1alpha1.TargetKind, ns, "eu-1")
	t.WaitGone()
	intact()

	load("targetdiscoveries")
	(&Discovery{Object: Source.Object(graftv1alpha1.DiscoveryKind, ns, "all")}).WaitConnected("eu-1", Target)
	Eventually((&FleetSet{Object: Source.Object(graftv1alpha1.SetKind, ns, "app")}).Ship("2").On(&FleetTarget{Object: t, Remote: Target}).Value).Should(Equal("2"))
	intact()
}

func (h *hub) checkDeletion(ns string) {
	d, t, object := h.rollOut(ns)
	intact := ExpectIntact(object)
	Expect(h.StartControllers(controlplane.DefaultControllers...)).To(Succeed())
	for _, cascade := range []metav1.DeletionPropagation{metav1.DeletePropagationBackground, metav1.DeletePropagationForeground} {
		Expect(h.Delete(Ctx, d.Stub(), client.PropagationPolicy(cascade))).To(Succeed())
		t.WaitGone()
		waitReleased(object)
		d.WaitGone()
		h.AddDiscovery(ns, "all", fromSecrets)
		waitStamped(object)
	}

	crd := h.Object("CustomResourceDefinition", "", "targetdiscoveries.graft.dev")
	crd.Delete()
	t.WaitGone()
	waitReleased(object)
	crd.WaitGone()

	h.graft.Kill()
	h.start(ns)
	h.CreateObjects(ns, TargetYAML("eu-1", "", "kubeconfigSecretRef: {name: eu-1}"))
	waitStamped(object)
	Expect(strings.Count(h.graft.Logs(), "Running without TargetDiscoveries")).To(Equal(1))
	intact()
}

package install

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/protect"
	"github.com/graft/graft/pkg/plan"
	"github.com/graft/graft/test/controlplane"
	. "github.com/graft/graft/test/harness"
)

func chartPath(elements ...string) string {
	return filepath.Join(Must(controlplane.RepositoryRoot()), "charts", "graft", filepath.Join(elements...))
}

// chartRelease is an installed chart. No kubelet runs, so start does its part.
type chartRelease struct {
	*Cluster
	namespace string
}

// chartNamespace makes a namespace that admits only pods of the restricted profile.
func chartNamespace(c *Cluster, name string) chartRelease {
	c.CreateObjects("", "{apiVersion: v1, kind: Namespace, metadata: {name: "+name+", labels: {pod-security.kubernetes.io/enforce: restricted}}}")
	return chartRelease{c, name}
}

func (r chartRelease) install(args ...string) string {
	GinkgoHelper()
	return r.Helm(append([]string{"upgrade", "--install", "graft", chartPath(), "--namespace=" + r.namespace}, args...)...).OK()
}

// start runs a Deployment's container with its arguments, its mounts and its ServiceAccount's token.
func (r chartRelease) start(name string) *controlplane.Graft {
	GinkgoHelper()
	var deployment appsv1.Deployment
	Expect(r.Get(Ctx, client.ObjectKey{Namespace: r.namespace, Name: name}, &deployment)).To(Succeed())
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: r.namespace, Name: name}, Spec: deployment.Spec.Template.Spec}
	Expect(r.Create(Ctx, pod.DeepCopy(), client.DryRunAll)).To(Succeed())
	container := pod.Spec.Containers[0]
	Expect(r.Object("policy/v1/PodDisruptionBudget", r.namespace, name).Field("spec.selector.matchLabels")).To(
		WithTransform(json.Marshal, MatchJSON(Must(json.Marshal(deployment.Spec.Selector.MatchLabels)))))
	var service corev1.Service
	Expect(r.Get(Ctx, client.ObjectKey{Namespace: r.namespace, Name: "graft"}, &service)).To(Succeed())
	Expect(labels.ValidatedSetSelector(service.Spec.Selector).Matches(labels.Set(deployment.Spec.Template.Labels))).To(BeTrue(), "the Service does not select the pod")
	Expect(container.Ports).To(ContainElement(HaveField("Name", service.Spec.Ports[0].TargetPort.StrVal)))

	health, metrics := Must(controlplane.FreeAddress()), Must(controlplane.FreeAddress())
	cmd := exec.Command(Shared.Binary, append(r.mount(pod), "--health-bind-address="+health, "--metrics-bind-address="+metrics)...)
	cmd.Env = append(controlplane.Environ("/nonexistent"), "KUBECONFIG="+r.kubeconfigOf(pod.Spec.ServiceAccountName))
	g := &controlplane.Graft{Process: Must(controlplane.StartProcess(cmd)), HealthURL: "http://" + health, MetricsURL: "http://" + metrics}
	KillAtEnd(g.Process)
	Expect(g.WaitReady()).To(Succeed())
	for _, probe := range []*corev1.Probe{container.StartupProbe, container.LivenessProbe, container.ReadinessProbe} {
		Eventually(g.Probe).WithArguments(probe.HTTPGet.Path).Should(Succeed())
	}
	return g
}

// mount writes the pod's Secrets to folders, and returns its arguments with the paths moved there.
func (r chartRelease) mount(pod *corev1.Pod) []string {
	args := strings.Join(pod.Spec.Containers[0].Args, "\n")
	for i, mount := range pod.Spec.Containers[0].VolumeMounts {
		if pod.Spec.Volumes[i].Secret == nil {
			continue
		}
		var secret corev1.Secret
		Expect(r.Get(Ctx, client.ObjectKey{Namespace: r.namespace, Name: pod.Spec.Volumes[i].Secret.SecretName}, &secret)).To(Succeed())
		folder := GinkgoT().TempDir()
		for key, value := range secret.Data {
			Expect(os.WriteFile(filepath.Join(folder, key), value, 0o600)).To(Succeed())
		}
		args = strings.ReplaceAll(args, mount.MountPath, folder)
	}
	return strings.Split(args, "\n")
}

func (r chartRelease) kubeconfigOf(serviceAccount string) string {
	request := &authenticationv1.TokenRequest{}
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: r.namespace, Name: serviceAccount}}
	Expect(r.SubResource("token").Create(Ctx, account, request)).To(Succeed())
	return Must(r.NewTokenUser(request.Status.Token)).Kubeconfig
}

// refused returns what RBAC did not let the release do. graft gets over some refusals, so success alone would hide them.
func (r chartRelease) refused() (refused []string) {
	for _, request := range Must(r.Requests()) {
		if strings.HasPrefix(request.User, "system:serviceaccount:"+r.namespace+":") && request.Code == http.StatusForbidden {
			refused = append(refused, request.Resource+"/"+request.Name)
		}
	}
	return refused
}

// may asks whether RBAC lets one of the release's ServiceAccounts do something, such as "update leases.coordination.k8s.io graft".
func (r chartRelease) may(serviceAccount, action string) bool {
	GinkgoHelper()
	words := append(strings.Fields(action), "")
	resource, group, _ := strings.Cut(words[1], ".")
	resource, subresource, _ := strings.Cut(resource, "/")
	review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		User:               "system:serviceaccount:" + r.namespace + ":" + serviceAccount,
		ResourceAttributes: &authorizationv1.ResourceAttributes{Namespace: r.namespace, Verb: words[0], Group: group, Resource: resource, Subresource: subresource, Name: words[2]},
	}}
	Expect(r.Create(Ctx, review)).To(Succeed())
	return review.Status.Allowed
}

// chartMainJob applies, updates, prunes and deletes.
func chartMainJob(b *Bundle, in *Cluster, stamp string) {
	GinkgoHelper()
	ns := b.Key.Namespace
	b.WithData(ManifestData(ns, []string{ConfigMapYAML("a", "1"), ConfigMapYAML("b", "1")})).Create().WaitHealthy()
	Expect(in.ConfigMap(ns, "a").Stamp()).To(Equal(stamp))
	b.Update(ConfigMapYAML("a", "2")).WaitApplied()
	Expect(in.ConfigMap(ns, "a").Value()).To(Equal("2"))
	in.ConfigMap(ns, "b").WaitGone()
	b.WaitEvent("Deleted")
	served := b.MR()
	b.Delete()
	if settings, _ := plan.SettingsOf(served); settings.Policies.Protect {
		b.WaitReason("Protected")
		b.Annotate(graftv1alpha1.ConfirmDeletion, protect.Token(b.MR()))
	}
	b.WaitGone()
	Expect(in.ConfigMap(ns, "a").Exists()).To(BeFalse())
}

// These specs share a source of their own, since they change its CRDs and serve all its namespaces.
var _ = Describe("the chart", Ordered, ContinueOnFailure, func() {
	var (
		hub  *Cluster
		main chartRelease
	)
	crd := func() *Object { return hub.Object("CustomResourceDefinition", "", "targets.graft.dev") }
	BeforeAll(func() {
		hub = NewCluster(controlplane.Options{Audit: true, APIServerFlags: []string{"--enable-admission-plugins=OwnerReferencesPermissionEnforcement"}})
		main = chartNamespace(hub, "graft-system")
		hub.CreateObjects("kube-system", "{apiVersion: v1, kind: ConfigMap, metadata: {name: cluster-identity, namespace: $NS}, data: {cluster-identity: seed-7}}")

		By("starting graft before anything is installed")
		g := LaunchGraftWith("--kubeconfig=" + hub.Kubeconfig)
		Expect(g.Wait()).To(Equal(1))
		Expect(g.Logs()).To(ContainSubstring("does not serve ManagedResources; pass --install-crds"))

		main.install()
		hub.Kubectl("wait", "--for=condition=Established", "--timeout=2m", "crd", "--all").OK()
	})
	namespace := func() string { return NewNamespace(hub) }

	It("does the main job with no value", func() {
		g, ns := main.start("graft"), namespace()
		chartMainJob(DraftBundle(ns, "app").In(hub), hub, ns+"/app")
		Expect(main.refused()).To(BeEmpty())
		Expect(g.Terminate()).To(BeZero())
	})

	It("serves a seed, and brings a CRD up to date on the way", func() {
		older := GinkgoT().TempDir()
		Expect(os.CopyFS(older, os.DirFS(chartPath()))).To(Succeed())
		file := filepath.Join(older, "files", "crds", "graft.dev_targets.yaml")
		Expect(os.WriteFile(file, []byte(strings.Replace(string(Must(os.ReadFile(file))), "- graft\n", "- outdated\n", 1)), 0o600)).To(Succeed())
		hub.Helm("upgrade", "graft", older, "--namespace="+main.namespace).OK()
		Expect(crd().Field("spec.names.categories")).To(ConsistOf("outdated"))

		main.install("--values=" + chartPath("examples", "seed.yaml"))
		Expect(crd().Field("spec.names.categories")).To(ConsistOf("graft"))

		g, ns := main.start("graft"), namespace()
		chartMainJob(DraftBundle(ns, "app").In(hub).WithClass("seed"), hub, "seed-7:"+ns+"/app")
		Expect(main.refused()).To(BeEmpty())
		Expect(g.Terminate()).To(BeZero())
	})

	It("serves a shoot with namespaced rights, and loses nothing when the leader of two is killed in mid-apply", func() {
		const ns, count = "shoot-a", 40
		shoot := chartNamespace(hub, ns)
		Target.CreateNamespace(ns)
		relay, kubeconfig := Target.NewRelay("shoot")
		hub.PutSecret(ns, "shoot-access", map[string][]byte{"kubeconfig": Must(os.ReadFile(kubeconfig))})
		shoot.install("--values="+chartPath("examples", "shoot.yaml"), "--set=replicas=2",
			"--set=extraArgs={--leader-election-lease-duration=8s,--leader-election-renew-deadline=7s,--leader-election-retry-period=500ms}")
		Expect(hub.Kubectl("get", "clusterrolebindings", "-o=name").OK()).NotTo(ContainSubstring(ns))
		leader := shoot.start("graft")
		chartMainJob(DraftBundle(ns, "app").In(hub), Target, "seed-1:"+ns+"/app")
		Expect(strings.Count(leader.Logs(), "Running without Targets")).To(Equal(1))
		shoot.start("graft")

		By("letting half of the writes through, and killing the leader")
		var writes atomic.Int32
		relay.SetHook(func(e *controlplane.Exchange) {
			if e.IsWrite() && writes.Add(1) > count/2 {
				<-e.Done()
				e.Drop()
			}
		})
		var manifests []string
		for i := range count {
			manifests = append(manifests, ConfigMapYAML(fmt.Sprint("many-", i), "1"))
		}
		made := func() []corev1.ConfigMap {
			var list corev1.ConfigMapList
			Expect(Target.List(Ctx, &list, client.InNamespace(ns), client.HasLabels{"resources.gardener.cloud/managed-by"})).To(Succeed())
			return list.Items
		}
		b := DraftBundle(ns, "many", manifests...).In(hub).Create()
		Eventually(made).Should(HaveLen(count / 2))
		before := made()
		leader.Kill()
		relay.SetHook(func(*controlplane.Exchange) {})

		b.WaitApplied()
		Expect(made()).To(And(HaveLen(count), ContainElements(before)))
		b.Remove()
		Expect(made()).To(BeEmpty())
		Expect(shoot.refused()).To(HaveEach(BeElementOf("targets/", "namespaces/kube-system", "customresourcedefinitions/managedresources.resources.gardener.cloud")))
	})

	It("serves a fleet with shards, and every metric that its alerts and dashboard use", func() {
		main.install("--values=" + chartPath("examples", "fleet.yaml"))
		grafts, ns := []*controlplane.Graft{main.start("graft"), main.start("graft-shard-eu")}, namespace()
		hub.CreateObjects(ns, "{apiVersion: v1, kind: Secret, metadata: {name: access, namespace: $NS}, data: {kubeconfig: "+base64.StdEncoding.EncodeToString(Target.KubeconfigData)+"}}",
			"{apiVersion: graft.dev/v1alpha1, kind: Target, metadata: {name: one, namespace: $NS}, spec: {kubeconfigSecretRef: {name: access}}}",
			"{apiVersion: graft.dev/v1alpha1, kind: Target, metadata: {name: two, namespace: $NS, labels: {graft.dev/shard: eu}}, spec: {kubeconfigSecretRef: {name: access}}}")
		hub.PutSecret(ns, "app", ManifestData(ns, []string{ConfigMapYAML("app-${graft.target}", "1")}))
		set := hub.CreateObjects(ns, "{apiVersion: graft.dev/v1alpha1, kind: ManagedResourceSet, metadata: {name: app, namespace: $NS},"+
			" spec: {targetSelector: {}, template: {spec: {secretRefs: [{name: app}]}}}}")

		for _, g := range grafts {
			Eventually(g.Metrics).Should(ContainAll("graft_targets{reason=\"Connected\"} 1\n", "graft_objects_applied_total{action=\"create\"} 1\n",
				"graft_managed_resources{condition=\"ResourcesHealthy\",status=\"True\"} 1\n"))
		}
		Eventually(grafts[0].Metrics).Should(ContainAll("graft_sets{reason=\"RolledOut\"} 1\n", "graft_set_targets{state=\"done\"} 2\n", "graft_built_in_target_up 1\n"))
		Expect(grafts[1].Metrics()).To(And(ContainSubstring(`leader_election_master_status{name="graft-shard-eu"} 1`), Not(ContainSubstring("graft_sets"))))
		Expect(Target.ConfigMap(ns, "app-two").Stamp()).To(HavePrefix("hub:"))
		chartExpectServed(Must(grafts[0].Metrics()))

		By("doing the main job in the shard")
		chartMainJob(DraftBundle(ns, "own").In(hub).WithClass("two"), Target, "hub:"+ns+"/own")

		By("moving a Target between shards, and taking everything down")
		hub.Object("Target", ns, "one").Patch("{metadata: {labels: {graft.dev/shard: eu}}}")
		Eventually(grafts[1].Metrics).Should(ContainSubstring("graft_targets{reason=\"Connected\"} 2\n"))
		for _, name := range []string{"one", "two"} {
			hub.Object("Target", ns, name).Delete()
			hub.Object("Target", ns, name).WaitGone()
		}
		set.Delete()
		set.WaitGone()
		Expect(main.refused()).To(BeEmpty())
		for _, g := range grafts {
			Expect(g.Terminate()).To(BeZero())
		}
	})

	It("runs a plugin, and renews a token, with a shard's rights", func() {
		ns := namespace()
		plugin, account := NewPlugin(ns), NewAccount(ns)
		plugin.Set("mode", "token").Set("token", account.Token(time.Hour).Token)
		main.install("--values=" + TempFile("values.yaml", "{shards: [eu], credentials: {providers: ["+plugin.ProviderYAML(ns, "")+"],"+
			" plugins: [{name: copy, image: plugin, command: [cp, /plugin, /plugins/]}], env: [{name: REGION, value: eu}]}}"))
		Expect(hub.Object("Deployment", main.namespace, "graft").Field("spec.template.spec.initContainers.0.volumeMounts.0.mountPath")).To(Equal("/plugins"))
		g := main.start("graft-shard-eu")

		byPlugin := hub.AddTargetVia(ns, "by-plugin", Target, "graft.dev/shard: eu", PluginKubeconfig(Target.URL)).WaitReason("Connected")
		renewed := hub.AddTargetVia(ns, "renewed", Target, "graft.dev/shard: eu", TokenKubeconfig(account.SignedToken(-2*time.Hour, time.Hour)))
		renewed.Secret().Annotate(graftv1alpha1.TokenTTL, "24h")
		Eventually(func() bool {
			expiry := renewed.Typed().Status.CredentialsExpire
			return expiry != nil && time.Until(expiry.Time) > 23*time.Hour
		}).Should(BeTrue())
		for _, t := range []*FleetTarget{byPlugin, renewed} {
			t.Delete()
			t.WaitGone()
		}
		Expect(main.refused()).To(BeEmpty())
		Expect(g.Terminate()).To(BeZero())
	})

	It("lets each Deployment renew only its own Lease, and keeps the main one's rights from the shards", func() {
		const renew = "update leases.coordination.k8s.io "
		main.install("--values=" + chartPath("examples", "fleet.yaml"))
		accounts := []string{"graft", "graft-shard-eu", "graft-shard-us"}
		for _, account := range accounts {
			Expect(hub.Object("Deployment", main.namespace, account).Field("spec.template.spec.serviceAccountName")).To(Equal(account))
			for _, lease := range append([]string{"gardener-resource-manager"}, accounts...) {
				Eventually(main.may).WithArguments(account, renew+lease).Should(Equal(account == lease), "%s on %s", account, lease)
			}
		}

		main.install("--set=shards={eu}")
		for _, action := range []string{"create pods", "create secrets", "delete secrets", "create managedresources.resources.gardener.cloud",
			"delete managedresources.resources.gardener.cloud", "patch managedresourcesets.graft.dev", renew + "graft"} {
			Eventually(main.may).WithArguments("graft", action).Should(BeTrue(), action)
			Expect(main.may("graft-shard-eu", action)).To(BeFalse(), action)
		}
	})

	It("lets a shard work alone, and the main Deployment take a Target from one that the values have dropped", func() {
		values := []string{"--values=" + chartPath("examples", "fleet.yaml"), "--set=clusterID=<cluster>", "--set=extraArgs={--leader-election-id=renamed}"}
		main.install(values...)
		shard, ns := main.start("graft-shard-us"), namespace()
		hub.PutSecret(ns, "access", map[string][]byte{"kubeconfig": Target.KubeconfigData})
		t := hub.CreateObjects(ns, "{apiVersion: graft.dev/v1alpha1, kind: Target, metadata: {name: one, namespace: $NS, labels: {graft.dev/shard: us}}, spec: {kubeconfigSecretRef: {name: access}}}")
		Eventually(t.Field).WithArguments("status.writer.lease").Should(Equal(main.namespace + "/renamed-shard-us"))
		Eventually(hub.Object("Secret", ns, "access").Field).WithArguments("metadata.finalizers").Should(HaveLen(1))
		Expect(shard.Terminate()).To(BeZero())
		Expect(shard.Logs()).To(ContainSubstring("seed-7"))

		main.install(append(values, "--set=shards={eu}")...)
		g := main.start("graft")
		t.Patch("{metadata: {labels: {graft.dev/shard: null}}}")
		Eventually(t.Field).WithArguments("status.writer.lease").Should(Equal(main.namespace + "/renamed"))
		Expect(g.Terminate()).To(BeZero())
		Expect(main.refused()).To(BeEmpty())
	})

	It("serves a platform team and two tenants, with no right of its own to what they apply", func() { chartTenants(main) })

	It("makes approving, and writing windows, rights of their own", func() { main.checkGateRights(namespace()) })

	It("discovers clusters with the rights of rbac.discovery, and changes nothing without them", func() { main.checkDiscovery(namespace()) })

	It("leaves another release's CRDs alone, and says so", func() {
		Expect(chartNamespace(hub, "second").install()).To(ContainAll("belong to something else", "targets.graft.dev"))
		Expect(crd().Annotations()).To(HaveKeyWithValue("meta.helm.sh/release-namespace", main.namespace))
	})

	It("deletes no CRD and no applied object when it is uninstalled", func() {
		main.install("--reset-values")
		g, ns := main.start("graft"), namespace()
		b := DraftBundle(ns, "app", ConfigMapYAML("a", "1")).In(hub).Create().WaitApplied()
		hub.Helm("uninstall", "graft", "--namespace="+main.namespace).OK()
		g.Terminate()
		Expect(hub.Object("Deployment", main.namespace, "graft").Exists()).To(BeFalse())
		for _, kept := range []*Object{crd(), b.Object, hub.ConfigMap(ns, "a")} {
			Expect(kept.Get().GetDeletionTimestamp()).To(BeNil())
		}
	})

	It("has CRDs that --install-crds can restore and update", func() {
		var leftOver graftv1alpha1.ManagedResourceSetList // No graft runs that could take their finalizers off.
		Expect(hub.List(Ctx, &leftOver)).To(Succeed())
		for _, set := range leftOver.Items {
			hub.Object("ManagedResourceSet", set.Namespace, set.Name).Patch("metadata: {finalizers: null}")
		}
		hub.Object("CustomResourceDefinition", "", "managedresourcesets.graft.dev").Delete()
		hub.Object("CustomResourceDefinition", "", "managedresourcesets.graft.dev").WaitGone()
		crd().Patch("{spec: {names: {categories: [outdated]}}}")
		g := LaunchGraftWith("--kubeconfig="+hub.Kubeconfig, "--install-crds")
		Eventually(g.Metrics).Should(ContainSubstring("graft_sets"))
		Expect(crd().Field("spec.names.categories")).To(ConsistOf("graft"))
	})
})

// chartExpectServed checks each metric that the monitoring selects, and each label value that it matches exactly.
func chartExpectServed(served string) {
	GinkgoHelper()
	for _, file := range []string{"alerts.yaml", "dashboard.json"} {
		text := strings.ReplaceAll(string(Must(os.ReadFile(chartPath("files", file)))), `\"`, `"`)
		selectors := regexp.MustCompile(`(\w+)\{([^{}]*)\}|(graft_\w+)`).FindAllStringSubmatch(text, -1)
		Expect(selectors).NotTo(BeEmpty())
		for _, selector := range selectors {
			name := selector[1] + selector[3]
			Expect(served).To(MatchRegexp(`(?m)^%s[{ ]`, name), "%s uses %s", file, selector[0])
			for _, match := range regexp.MustCompile(`(condition|status|reason|state)(?:=~?|!=)"([^"]*)"`).FindAllStringSubmatch(selector[2], -1) {
				for value := range strings.SplitSeq(match[2], "|") {
					Expect(served).To(MatchRegexp(`(?m)^%s\{.*%s="%s"`, name, match[1], value), "%s uses %s", file, selector[0])
				}
			}
		}
	}
}

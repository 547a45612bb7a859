package discovery

import (
	"encoding/json"
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/test/controlplane"
	. "github.com/graft/graft/test/harness"
)

const (
	fromSecrets = "from: Secrets, selector: {matchLabels: {cluster: x}}"
	// deleting is the policy that discovery must never set off.
	deleting = "whenDeselected: Delete"
)

func addSecret(source *Cluster, ns, name string, labels map[string]string, data map[string][]byte) *Object {
	GinkgoHelper()
	Expect(source.Create(Ctx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: name, Labels: labels}, Data: data})).To(Succeed())
	return source.Object("Secret", ns, name)
}

// addEntry makes an entry for fromSecrets, whose user is named like the namespace.
func addEntry(source *Cluster, ns, name string, remote *Cluster) *Object {
	GinkgoHelper()
	return addSecret(source, ns, name, map[string]string{"cluster": "x", "region": "eu"}, map[string][]byte{"kubeconfig": KubeconfigFor(remote, ns)})
}

func waitStamped(objects ...*Object) {
	GinkgoHelper()
	for _, o := range objects {
		Eventually(o.Stamp).ShouldNot(BeEmpty(), "%s", o)
	}
}

func waitReleased(objects ...*Object) {
	GinkgoHelper()
	for _, o := range objects {
		Eventually(o.Stamp).Should(BeEmpty(), "%s", o)
		Expect(o.Exists()).To(BeTrue(), "%s", o)
	}
}

var _ = Describe("a TargetDiscovery of Secrets", func() {
	It("follows an entry, releases when that goes, and adopts when it is back", func() {
		ns := NewNamespace()
		d := Source.AddDiscovery(ns, "all", fromSecrets+", template: {labels: {team: a}, values: {tier: prod}, valuesFromLabels: {where: region}}")
		d.WaitReason(graftv1alpha1.ReasonDiscovered, "with a Target: 0")
		entry, set := addEntry(Source, ns, "eu-1", Target), Source.AddSet(ns, "app", "1", deleting)
		t := d.WaitConnected("eu-1", Target)
		Expect(t.Labels()).To(Equal(map[string]string{"cluster": "x", "region": "eu", "team": "a", graftv1alpha1.DiscoveryLabel: "all"}))
		Expect(t.Typed().Spec.Values).To(Equal(map[string]string{"tier": "prod", "where": "eu"}))
		own, ownObject := t.NewBundle("own", "1")
		waitStamped(set.On(t), ownObject)
		intact := ExpectIntact(set.On(t), ownObject)
		Expect(entry.Get().GetFinalizers()).To(BeEmpty())
		Expect(Source.Graft("target", "remove", "eu-1", "-n", ns, "--purge").Exits(1).Stderr).To(ContainSubstring("belongs to TargetDiscovery all"))

		By("deleting the entry, and with it the credentials")
		entry.Delete()
		t.WaitGone()
		waitReleased(set.On(t), ownObject)
		Expect(own.Inventory()).To(BeEmpty())

		By("bringing it back, and then taking its label while the Set is paused")
		addEntry(Source, ns, "eu-1", Target)
		waitStamped(set.On(t), ownObject)
		set.Patch("spec: {rollout: {paused: true}}")
		entry.Patch("metadata: {labels: {cluster: null}}")
		t.WaitGone()
		waitReleased(set.On(t), ownObject)
		intact()
		Expect(DeletesBy(ns, ns)).To(BeEmpty())
	})

	It("releases when an entry's labels leave a Set, and deletes only when the Set's own selector does", func() {
		ns := NewNamespace()
		entry, set := addEntry(Source, ns, "eu-1", Target), Source.AddSet(ns, "app", "1", deleting)
		t := Source.AddDiscovery(ns, "all", fromSecrets).WaitConnected("eu-1", Target)
		waitStamped(set.On(t))
		intact := ExpectIntact(set.On(t))

		entry.Patch("metadata: {labels: {out: x}}")
		waitReleased(set.On(t))
		entry.Patch("metadata: {labels: {out: null}}")
		waitStamped(set.On(t))
		intact()

		set.Patch("spec: {targetSelector: {matchLabels: {region: us}}}")
		set.On(t).WaitGone()
	})

	It("gives a rebuilt cluster its bundles, but follows no entry into the cluster of another Target", func() {
		ns := NewNamespace(Third())
		entry, set := addEntry(Source, ns, "eu-1", Target), Source.AddSet(ns, "app", "1", deleting)
		d := Source.AddDiscovery(ns, "all", fromSecrets)
		old, rebuilt := d.WaitConnected("eu-1", Target), d.Target("eu-1", Third())
		waitStamped(set.On(old))
		DraftBundle(ns, "setup", MergedYAML(OneShotJobYAML("once"), "spec: {ttlSecondsAfterFinished: 0}")).WithClass("eu-1").Create().WaitApplied()

		rebuilt.SetKubeconfig(KubeconfigFor(Third(), ns))
		waitStamped(set.On(rebuilt), Third().Object("Job", ns, "once"))
		Expect(rebuilt.Typed().Pin()).To(Equal(Third().Object("Namespace", "", "kube-system").UID()))

		second := addEntry(Source, ns, "eu-2", Target)
		d.WaitConnected("eu-2", Target)
		rebuilt.SetKubeconfig(KubeconfigFor(Target, ns))
		rebuilt.WaitReason(graftv1alpha1.ReasonIdentityChanged)
		Consistently(rebuilt.FieldAt("status.clusterUID")).Should(BeEquivalentTo(Third().Object("Namespace", "", "kube-system").UID()))

		By("following it there once the other has gone, as when a cluster takes over a name")
		second.Delete()
		Eventually(rebuilt.FieldAt("status.clusterUID")).Should(BeEquivalentTo(Target.Object("Namespace", "", "kube-system").UID()))
		Expect(entry.Get().GetFinalizers()).To(BeEmpty())
		Expect(DeletesBy(ns, ns)).To(BeEmpty())
	})

	It("reports a hand-made namesake and leaves it alone, and reports two Targets of one cluster", func() {
		ns := NewNamespace()
		byHand := Source.AddTarget(ns, "eu-1", Target, "").WaitReason(graftv1alpha1.ReasonConnected)
		byHand.Secret().Patch("metadata: {labels: {cluster: x}}")
		d := Source.AddDiscovery(ns, "all", fromSecrets).WaitReason(graftv1alpha1.ReasonNameTaken, "eu-1", "left alone")
		d.WaitEvent(graftv1alpha1.ReasonNameTaken)

		byHand.Secret().Patch("metadata: {labels: {cluster: null}}")
		addEntry(Source, ns, "eu-2", Target)
		d.WaitReason(graftv1alpha1.ReasonDuplicateCluster, "eu-2", "same cluster as Target eu-1")
		Expect(byHand.Typed()).To(And(HaveField("Labels", BeEmpty()), HaveField("OwnerReferences", BeEmpty()), HaveField("DeletionTimestamp", BeNil())))
	})

	It("is refused, or says why, when its spec makes no sense", func() {
		ns := NewNamespace()
		for spec, words := range map[string]string{
			"from: Secrets": "needs a selector",
			"from: Secrets, selector: {matchLabels: {}}":    "needs a selector",
			"from: ArgoCD, namespace: argocd":               "read only their own",
			"from: Targets":                                 "needs namespace",
			"from: ClusterAPI, key: value":                  "only for from: Secrets",
			"from: ArgoCD, template: {values: {target: x}}": "reserved",
		} {
			Expect(Source.Create(Ctx, ParseManifests(JoinManifests(ns, DiscoveryYAML("bad", spec)))[0])).To(MatchError(ContainSubstring(words)), spec)
		}
		addEntry(Source, ns, "eu-1", Target)
		d := Source.AddDiscovery(ns, "all", fromSecrets)
		intact := ExpectIntact(d.WaitConnected("eu-1", Target).Object)
		d.Patch("spec: {selector: {matchExpressions: [{key: cluster, operator: Is}]}}")
		d.WaitReason(graftv1alpha1.ReasonInvalidSpec, "spec.selector")
		intact()
	})
})

var _ = It("a TargetDiscovery of Argo CD connects with a cluster Secret as it is", func() {
	ns := NewNamespace()
	user, isCluster := Must(Target.NewUser(ns, controlplane.Masters)).Config, map[string]string{"argocd.argoproj.io/secret-type": "cluster"}
	tls := Must(json.Marshal(map[string][]byte{"caData": user.CAData, "certData": user.CertData, "keyData": user.KeyData}))
	entry := addSecret(Source, ns, "cluster-127.0.0.1-2166136261", isCluster,
		map[string][]byte{"name": []byte("eu-1"), "server": []byte(user.Host + "/"), "config": fmt.Appendf(nil, `{"tlsClientConfig": %s}`, tls)})
	addSecret(Source, ns, "own", isCluster, map[string][]byte{"name": []byte("in-cluster"), "server": []byte("https://kubernetes.default.svc")})
	addSecret(Source, ns, "repository", map[string]string{"argocd.argoproj.io/secret-type": "repository"}, nil)
	d, set := Source.AddDiscovery(ns, "argo", "from: ArgoCD"), Source.AddSet(ns, "app", "1", deleting)

	t := d.WaitConnected("eu-1", Target)
	set.WaitReason(graftv1alpha1.ReasonRolledOut)
	d.WaitReason(graftv1alpha1.ReasonDiscovered, "with a Target: 1; waiting: 1")
	Expect(d.Typed().Status.Notices).To(ConsistOf(And(HaveField("Target", "in-cluster"), HaveField("Message", ContainSubstring("built-in target")))))
	Expect(entry.Get().GetFinalizers()).To(BeEmpty())
	Expect(Source.Graft("trace", "configmap/"+set.On(t).Key.Name, "-n", ns, "--target="+ns+"/eu-1").OK()).To(ContainSubstring(set.Child(t).Key.Name))

	entry.Patch(`stringData: {config: '{"bearerToken": "hunter2'}`)
	t.WaitReason(graftv1alpha1.ReasonCannotReadSecret, entry.Key.Name, "not the JSON that Argo CD takes")
	Expect(YAMLOf(t.Get().Object)).NotTo(ContainSubstring("hunter2"))
	Expect(set.On(t).Stamp()).NotTo(BeEmpty())
})

package accidents

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/status"
	"github.com/graft/graft/test/controlplane"
	. "github.com/graft/graft/test/harness"
)

// move is a control plane on its way from a source of its own to the shared one.
type move struct {
	old          *Cluster
	ns, file     string
	canary, prod *FleetTarget
	intact       func()
	// writes is how many graft had sent to the target when the backup was taken.
	writes int
}

const soakingCanary = "rollout: {maxFailures: 1, stages: [{name: canary, selector: {matchLabels: {stage: canary}}, soak: 1h}]}"

func (m *move) startOld(clusterID string) *controlplane.Graft {
	graft := LaunchGraftWith("--kubeconfig="+m.old.Kubeconfig, "--install-crds", "--cluster-id="+clusterID, "--leader-election", "--sync-period=1h")
	Expect(graft.WaitReady()).To(Succeed())
	return graft
}

func (m *move) set(source *Cluster) *FleetSet {
	return &FleetSet{Object: source.Object(graftv1alpha1.SetKind, m.ns, "site")}
}

// prepare leaves a Set half-way, a packed bundle that has had a prune, and a bundle whose deletion has not begun.
func (m *move) prepare() {
	m.old = NewCluster(controlplane.Options{})
	m.ns, m.file = UniqueName("moved"), filepath.Join(GinkgoT().TempDir(), "backup.yaml")
	m.old.CreateNamespace(m.ns)
	Target.CreateNamespace(m.ns)
	graft := m.startOld(SharedClusterID)
	m.canary, m.prod = m.old.AddTarget(m.ns, "canary", Target, "stage: canary"), m.old.AddTarget(m.ns, "prod", Target, "")
	set := m.old.AddSet(m.ns, "site", "1", "")
	doomed, doomedObject := m.prod.NewBundle("doomed", "1")
	for _, manifests := range [][]string{{ConfigMapYAML("kept", "1"), ConfigMapYAML("dropped", "1")}, {ConfigMapYAML("kept", "1")}} {
		m.old.Graft("apply", "web", "-n", m.ns, "--class=prod", "--wait", "-f", TempFile("web.yaml", JoinManifests(m.ns, manifests...))).OK()
	}
	set.WaitReason(graftv1alpha1.ReasonRolledOut)
	set.Patch("spec: {" + soakingCanary + "}")
	set.Ship("2").WaitReason(graftv1alpha1.ReasonSoaking)
	m.prepareRotation()
	doomed.WaitHealthy()
	graft.Kill() // Its Lease and its claims on the Targets stay.
	doomed.Delete()

	m.intact = ExpectIntact(set.On(m.canary), set.On(m.prod), doomedObject, Target.ConfigMap(m.ns, "kept"))
	m.writes = len(Target.WritesBy(m.ns, ""))
	Expect(m.old.Graft("backup", "-A", "-f", m.file).Exits(0).Stderr).To(ContainSubstring("holds Secrets"))
}

// prepareRotation leaves a Set with a patch, whose prod has a password that its Target no longer has.
func (m *move) prepareRotation() {
	m.old.PutSecret(m.ns, "values", map[string][]byte{"password": []byte("old")})
	for _, target := range []*FleetTarget{m.canary, m.prod} {
		target.Patch("spec: {secretValuesRef: {name: values}}")
	}
	m.old.PutSecret(m.ns, "vault", ManifestData(m.ns, []string{
		`{apiVersion: v1, kind: Secret, metadata: {name: "vault-${graft.target}", namespace: $NS}, stringData: {a: "${graft.secret.password}", b: b}}`}))
	vault := &FleetSet{Object: m.old.CreateObjects(m.ns, SetYAML("vault",
		"targetSelector: {}, template: {spec: {secretRefs: [{name: vault}]}}, patches: [{object: {kind: Secret}, merge: {stringData: {b: null}}}]"))}
	vault.WaitReason(graftv1alpha1.ReasonRolledOut)
	vault.Patch("spec: {" + soakingCanary + "}")
	m.old.PutSecret(m.ns, "values", map[string][]byte{"password": []byte("new")})
	vault.WaitReason(graftv1alpha1.ReasonSoaking)
}

// emptyOld loses everything, as a source does that is built anew.
func (m *move) emptyOld() {
	for _, kind := range []string{resourcesv1alpha1.Kind, graftv1alpha1.SetKind, graftv1alpha1.TargetKind, "Secret"} {
		list := &unstructured.UnstructuredList{}
		list.SetGroupVersionKind(ResolveKind(kind))
		Expect(m.old.List(Ctx, list, client.InNamespace(m.ns))).To(Succeed())
		for _, item := range list.Items {
			Expect(m.old.Patch(Ctx, &item, MergePatch("metadata: {finalizers: null}"))).To(Succeed())
			Expect(client.IgnoreNotFound(m.old.Delete(Ctx, &item))).To(Succeed())
		}
	}
	m.dropLease()
}

func (m *move) dropLease() {
	m.old.Object("coordination.k8s.io/v1/Lease", "default", "graft").Delete()
}

// expectTakenUp waits until a graft has found everything as the old one left it, and shows that it has written nothing.
func (m *move) expectTakenUp(source *Cluster) {
	GinkgoHelper()
	set := m.set(source)
	for _, bundle := range []*Bundle{source.Bundle(m.ns, "web"), m.child(source, "canary"), m.child(source, "prod")} {
		Eventually(func() status.Phase { return status.Of(bundle.MR()).Phase }).Should(Equal(status.Ready))
	}
	Expect(set.WaitReason(graftv1alpha1.ReasonSoaking).Revisions).To(HaveLen(2))
	Expect(m.child(source, "prod").Get().GetOwnerReferences()).To(ConsistOf(HaveField("UID", set.UID())))
	vault := &FleetSet{Object: source.Object(graftv1alpha1.SetKind, m.ns, "vault")}
	Expect(vault.WaitReason(graftv1alpha1.ReasonSoaking).Revisions).To(HaveLen(1))
	vault.Child(&FleetTarget{Object: source.Object(graftv1alpha1.TargetKind, m.ns, "prod")}).WaitReason(resourcesv1alpha1.ReasonApplySucceeded)
	m.expectUntouched()
}

func (m *move) child(source *Cluster, target string) *Bundle {
	return m.set(source).Child(&FleetTarget{Object: source.Object(graftv1alpha1.TargetKind, m.ns, target)})
}

func (m *move) expectUntouched() {
	GinkgoHelper()
	Consistently(func() []controlplane.Request { return Target.WritesBy(m.ns, "")[m.writes:] }).Should(BeEmpty())
	m.intact()
}

var _ = Describe("a control plane that moves by backup and restore", Ordered, func() {
	m := &move{}
	BeforeAll(m.prepare)

	It("is in a file that only its owner can read", m.checkFile)
	It("is not restored from a truncated or foreign file", m.checkBadFiles)
	It("is restored where no graft runs, and loses nothing to one with another cluster id", m.restoreWithoutGraft)
	It("is restored under a running graft, however often that is interrupted", m.restoreWithInterruptions)

	It("is left as it is by a second restore", func() {
		user := UniqueName("again")
		Source.Graft("restore", "-f", m.file, "--kubeconfig", Source.AdminKubeconfig(user)).OK()
		Expect(Source.WritesBy(user, "")).To(HaveEach(And(HaveField("Resource", "journalentries"), HaveField("Code", http.StatusConflict))))
	})

	It("still explains a delete from before the move", func() {
		Expect(Source.Graft("history", "web", "-n", m.ns, "--target=prod", "--since=1h").OK()).
			To(ContainAll("Delete", "ConfigMap "+m.ns+"/dropped", "LeftBundle", "is an intent"))
		Expect(Source.Graft("history", "site", "-n", m.ns).OK()).To(And(MatchRegexp(`site +2 +- +Revision`), Not(ContainSubstring("dropped"))))
	})

	It("can undo a rollout from before the move", func() {
		Source.Graft("rollout", "undo", "site", "-n", m.ns).OK()
		Eventually(m.set(Source).On(m.canary).Value).Should(Equal("1"))
	})

	It("leaves a deletion that was under way to a person", func() {
		doomed := Source.Bundle(m.ns, "doomed")
		Expect(doomed.Inventory()).To(ConsistOf("ConfigMap/doomed"))
		m.intact()
		doomed.Delete()
		doomed.Annotate(resourcesv1alpha1.Operation, "")
		Target.ConfigMap(m.ns, "doomed").WaitGone()
		doomed.WaitGone()
	})

	It("overwrites no object that differs", m.checkDiffering)
})

func (m *move) checkFile() {
	Expect(Must(os.Stat(m.file)).Mode().Perm()).To(BeEquivalentTo(0o600))

	redirected := Must(os.OpenFile(filepath.Join(GinkgoT().TempDir(), "redirected"), os.O_CREATE|os.O_WRONLY, 0o644))
	defer redirected.Close()
	cmd := m.old.Command(Shared.Binary, "backup", "-n", m.ns)
	cmd.Stdout = redirected
	Expect(cmd.Run()).To(Succeed())
	Expect(Must(redirected.Stat()).Mode().Perm()).To(BeEquivalentTo(0o600))

	Expect(m.old.Graft("backup", "-n", "kube-public", "-f", m.file).Exits(1).Stderr).To(ContainSubstring("nothing of graft's"))
}

func (m *move) checkBadFiles() {
	text, user := string(Must(os.ReadFile(m.file))), UniqueName("refused")
	kubeconfig := Source.AdminKubeconfig(user)
	for content, words := range map[string]string{
		text[:len(text)/2]:                                                "cut short",
		text[:strings.LastIndex(text, "---\n")]:                           "BackupEnd is missing",
		m.old.Kubectl("get", "managedresources", "-A", "-o", "yaml").OK(): "not a backup",
	} {
		Expect(Source.Graft("restore", "-f", TempFile("bad.yaml", content), "--kubeconfig", kubeconfig).Exits(1).Stderr).To(ContainAll("nothing was restored", words))
	}
	Expect(Source.RequestsBy(user, "")).To(BeEmpty())
}

func (m *move) restoreWithoutGraft() {
	m.emptyOld()
	Expect(m.old.Graft("restore", "-f", m.file).Exits(0).Stderr).To(ContainSubstring("ManagedResource " + m.ns + "/doomed waits"))
	web := m.old.Bundle(m.ns, "web")
	Expect(status.Of(web.MR()).Phase).To(Equal(status.Pending))
	Expect(m.prod.Typed().Pin()).To(Equal(Target.Object("Namespace", "", "kube-system").UID()))

	stranger := m.startOld("another")
	web.WaitReason(resourcesv1alpha1.ReasonApplyFailed, "--previous-cluster-id")
	Expect(stranger.Terminate()).To(BeZero())
	Expect(web.Inventory()).To(ConsistOf("ConfigMap/kept"))

	graft := m.startOld(SharedClusterID)
	m.expectTakenUp(m.old)
	graft.Kill()
}

func (m *move) restoreWithInterruptions() {
	relay, kubeconfig := Source.NewRelay(UniqueName("restorer"))
	var allowed atomic.Int64
	relay.SetHook(func(e *controlplane.Exchange) {
		if e.IsWrite() && allowed.Add(-1) < 0 {
			e.Fail(http.StatusServiceUnavailable)
		}
	})
	interruptions := 0
	for writes := int64(1); ; writes += 2 {
		allowed.Store(writes)
		outcome := Source.Graft("restore", "-f", m.file, "--kubeconfig", kubeconfig)
		if outcome.Code == 0 {
			Expect(outcome.Stderr).NotTo(ContainSubstring("is at work here already"))
			break
		}
		Expect(outcome.Stderr).To(ContainAll("run it again", "unable to handle the request"))
		interruptions++
	}
	Expect(interruptions).To(BeNumerically(">", 5))
	m.expectTakenUp(Source)
}

func (m *move) checkDiffering() {
	// The old source has another UID for everything by now, so its backup is another one.
	file := filepath.Join(GinkgoT().TempDir(), "second.yaml")
	m.old.Graft("backup", "-n", m.ns, "-f", file).OK()
	set, doomed := m.set(Source), Source.Bundle(m.ns, "doomed")
	generation := set.Get().GetGeneration()

	Expect(Source.Graft("restore", "-f", file).Exits(1).Stderr).To(ContainAll("nothing was restored", "ManagedResourceSet "+m.ns+"/site", "--skip-existing"))
	Expect(doomed.Exists()).To(BeFalse())

	Expect(Source.Graft("restore", "-f", file, "--skip-existing").OK()).To(ContainSubstring("site differs"))
	Expect(doomed.Annotations()).To(HaveKeyWithValue(resourcesv1alpha1.Operation, resourcesv1alpha1.OperationWaitForState))
	Expect(set.Get().GetGeneration()).To(Equal(generation))
	set.Delete()
}

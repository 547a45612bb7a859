package tenants

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/status"
	"github.com/graft/graft/test/controlplane"
	. "github.com/graft/graft/test/harness"
)

// The shared graft discovers Targets and runs Sets. A shard with --tenants serves the lender.
var _ = Describe("a lent Target", Ordered, ContinueOnFailure, func() {
	var (
		platform, team, stranger, shard, lenderUser string
		relay                                       *controlplane.Relay
		lender, borrowed                            *FleetTarget
		set                                         *FleetSet
	)
	borrow := func(namespace, name, labels, from, more string) *FleetTarget {
		spec := "kubeconfigSecretRef: {from: Targets, namespace: " + platform + ", name: " + from + "}, " + more
		return &FleetTarget{Object: Source.CreateObjects(namespace, TargetYAML(name, labels, spec)), Remote: Target}
	}
	BeforeAll(func() {
		platform, team, stranger, shard, lenderUser = NewNamespace(), newTenant(), newTenant(), UniqueName("shard"), UniqueName("lender")
		StartGraft(platform, "--namespace="+team, "--namespace="+stranger, "--shard="+shard, "--tenants", "--trusted-namespace="+platform)
		relay, _ = Target.NewRelay(lenderUser)
		lender = Source.AddTargetVia(platform, "prod", Target, "graft.dev/shard: "+shard, Must(relay.NewUser(lenderUser, controlplane.Masters)).KubeconfigData)
		Source.PutSecret(platform, "values", map[string][]byte{"password": []byte(privateValue)})
		lender.Patch("{spec: {tenants: [" + team + "], values: {region: eu}, secretValuesRef: {name: values}}}")
		Source.CreateObjects(team, "{apiVersion: graft.dev/v1alpha1, kind: TargetDiscovery, metadata: {name: lent, namespace: $NS}, spec: {from: Targets, namespace: "+platform+"}}")
		borrowed = &FleetTarget{Object: Source.Object("Target", team, "prod").WaitExists(), Remote: Target}
		set = Source.AddSet(team, "app", "1", "whenDeselected: Delete")
	})

	It("is discovered, and served on the lender's shard under the tenant's name, without the lender's Secrets", func() {
		set.WaitReason(graftv1alpha1.ReasonRolledOut)
		Expect(set.On(borrowed).Value()).To(Equal("1"))
		Expect(borrowed.Typed()).To(And(HaveField("Status.Writer.Shard", shard), HaveField("Status.ClusterUID", lender.Typed().Pin()),
			HaveField("Status.CredentialsExpire", BeNil()), HaveField("Spec.SecretValuesRef", BeNil()), HaveField("Spec.Values", HaveKeyWithValue("region", "eu"))))
		Expect(Source.Kubectl("get", "secrets", "-n", team, "-o=go-template={{range .items}}{{range .data}}{{base64decode .}}{{end}}{{end}}").OK()).
			NotTo(Or(ContainSubstring(privateValue), ContainSubstring("client-key")))
	})

	It("keeps the tenant's name through a class edit, and the lender's shard whatever its labels say", func() {
		alias := borrow(team, "alias", "out: x, graft.dev/shard: elsewhere", "prod", "").WaitReason(graftv1alpha1.ReasonConnected)
		Expect(alias.Typed().Status.Writer.Shard).To(Equal(shard))
		b, flags := borrowed.NewBundle("moving", "1")
		b.WaitApplied()
		intact := ExpectIntact(flags)
		b.Patch("{spec: {class: alias}}")
		b.WaitApplied()
		intact()
		b.Update(ConfigMapYAML("moving", "1"), in(platform, ConfigMapYAML("outside", "1")))
		waitForbidden(b, `resource "configmaps"`)
		b.Remove()
		alias.Delete()
	})

	It("is planned under the tenant's name, and tells the team that the credentials are not theirs", func() {
		plan := CLIUser{NS: team}.Pipe("plan new --class=prod", in(platform, ConfigMapYAML("outside", "1")))
		Expect(plan.Stdout + plan.Stderr).To(ContainAll(userOf(team), "cannot get"))

		member := UniqueName("member")
		Source.Kubectl("-n", team, "create", "rolebinding", member, "--clusterrole=cluster-admin", "--user="+member).OK()
		kubeconfig := "--kubeconfig=" + Must(Source.NewUser(member)).Kubeconfig
		Eventually(func() string {
			plan = CLIUser{NS: team}.Run("plan", "app", kubeconfig)
			return plan.Stdout + plan.Stderr
		}).Should(ContainAll("which you may not read", "--target-kubeconfig"))
	})

	It("is refused to others in the same words as one that does not exist", func() {
		for _, name := range []string{"prod", "none"} {
			t := borrow(stranger, name, "graft.dev/shard: "+shard, name, "").WaitReason(graftv1alpha1.ReasonNotLent)
			Expect(t.Typed().Status).To(And(HaveField("ClusterUID", BeEmpty()), HaveField("Version", BeEmpty()), HaveField("Conditions", ConsistOf(HaveField("Message",
				"no Target "+platform+"/"+name+" lends its cluster to this namespace; ask its owners to add "+stranger+" to its spec.tenants")))))
		}
	})

	It("is the only kind that a tenant gets: one with a kubeconfig of its own is never dialled, and its pin claims nothing", func() {
		var requests atomic.Int32
		server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { requests.Add(1) }))
		DeferCleanup(server.Close)
		own := Source.AddTargetVia(stranger, "own", Target, "graft.dev/shard: "+shard,
			[]byte("{apiVersion: v1, kind: Config, clusters: [{name: c, cluster: {server: '"+server.URL+"'}}], contexts: [{name: c, context: {cluster: c}}]}"))
		own.WaitReason(graftv1alpha1.ReasonNotTrusted, "cannot have credentials of their own", "--trusted-namespace="+stranger)
		b, _ := own.NewBundle("app", "1")
		Eventually(func() status.Cause { return status.Of(b.MR()).Cause }).Should(Equal(status.TargetUnusable))

		theirs, object := lender.NewBundle("revoked", "1")
		theirs.WaitApplied()
		own.Annotate(graftv1alpha1.PinnedCluster, string(lender.Typed().Pin()))
		Source.PutSecret(stranger, "squatter", ManifestData(platform, []string{ConfigMapYAML("revoked", "1")}))
		Source.CreateObjects(stranger, SetYAML("squatter", "targetSelector: {}, template: {spec: {secretRefs: [{name: squatter}]}}"))
		theirs.Remove()
		Expect(object.Exists()).To(BeFalse())
		Expect(requests.Load()).To(BeZero())
	})

	It("takes the place of a team's own Target from before --tenants, with its bundles", func() {
		legacy := Source.AddTarget(team, "legacy", Target, "out: x")
		b, flags := legacy.NewBundle("older", "1")
		b.WaitApplied()
		intact := ExpectIntact(flags)
		legacy.Patch("{metadata: {labels: {graft.dev/shard: " + shard + "}}}")
		legacy.WaitReason(graftv1alpha1.ReasonNotTrusted)
		legacy.Patch("{spec: {kubeconfigSecretRef: {from: Targets, namespace: " + platform + ", name: prod}}}")
		b.Update(ConfigMapYAML("older", "2")).WaitApplied()
		intact()
		Expect(Target.WritesBy(lenderUser, team)).To(ContainElement(And(HaveField("Name", "older"), HaveField("As", userOf(team)))))
	})

	It("follows the lender through an outage and a pause, and shows nothing of its connection", func() {
		child := set.Child(borrowed)
		relay.LoseRoute()
		relay.Disconnect()
		lender.WaitReason(graftv1alpha1.ReasonUnreachable, "proxy")
		borrowed.WaitReason(graftv1alpha1.ReasonUnreachable)
		Eventually(func() status.Cause { return status.Of(child.MR()).Cause }).Should(Equal(status.Unreachable))
		Expect(shown(borrowed.Object) + shown(child.Object)).NotTo(Or(ContainSubstring("127.0.0.1"), ContainSubstring("proxy"), ContainSubstring(lenderUser)))
		relay.RestoreRoute()
		borrowed.WaitReason(graftv1alpha1.ReasonConnected)

		lender.Patch("{spec: {paused: true}}")
		borrowed.WaitReason(graftv1alpha1.ReasonPaused)
		lender.Patch("{spec: {paused: false}}")
		set.Ship("2")
		Eventually(set.On(borrowed).Value).Should(Equal("2"))
	})

	It("stops work and deletes nothing when the loan is withdrawn, and carries on when it is renewed", func() {
		b, flags := borrow(team, "by-hand", "out: x", "prod", "").NewBundle("alone", "1")
		beside, besideFlags := borrowed.NewBundle("beside", "1")
		b.WaitApplied()
		beside.WaitApplied()
		child, shipped := set.Child(borrowed), set.On(borrowed)
		intact := ExpectIntact(flags, besideFlags, shipped)
		lender.Patch("{spec: {tenants: null}}")
		b.WaitReason(resourcesv1alpha1.ReasonApplyFailed, "lends its cluster")
		child.WaitGone()
		borrowed.WaitGone()
		before := len(Target.RequestsBy(lenderUser, team))
		flags.PatchAs("kubectl-edit", `data: {key: edited}`)
		b.Update(ConfigMapYAML("alone", "2"))
		Consistently(func() []controlplane.Request { return Target.RequestsBy(lenderUser, team)[before:] }).Should(BeEmpty())
		intact()

		lender.Patch("{spec: {tenants: [" + team + "]}}")
		b.WaitApplied()
		beside.WaitApplied()
		set.Ship("3")
		Eventually(shipped.Value).Should(Equal("3"))
		intact()
	})

	It("has had no request sent for a tenant under the lender's own name", func() {
		Expect(Target.RequestsBy(lenderUser, team)).To(HaveEach(HaveField("As", userOf(team))))
		for _, request := range underOwnName(lenderUser) {
			Expect(request.Namespace == platform && !strings.Contains(request.URI, "outside")).To(BeTrue(), "%s", request)
		}
	})
})

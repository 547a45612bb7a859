package credentials

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/discovery"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/test/controlplane"
	. "github.com/graft/graft/test/harness"
)

// To make time pass, these specs put in an older token that is signed with the server's key. Every renewal is a real TokenRequest.
var _ = Describe("a token with a TTL", func() {
	var (
		ns     string
		g      *OwnGraft
		eu     *FleetTarget
		secret *Object
	)
	BeforeEach(func() {
		ns = NewNamespace()
		g = startShard(ns)
		eu = &FleetTarget{Object: Source.Object("Target", ns, "eu"), Remote: Target}
		secret = Source.Object("Secret", ns, "graft-target-eu")
	})
	add := func(flags ...string) Outcome {
		return CLIUser{NS: ns}.Look(append([]string{"target", "add", "eu", "--label", "graft.dev/shard=" + ns}, flags...)...)
	}
	accountOf := func() Account {
		account := &corev1.ServiceAccount{}
		Expect(Target.Get(Ctx, client.ObjectKey{Namespace: "kube-system", Name: secret.Annotations()["graft.dev/service-account"]}, account)).To(Succeed())
		return Account{ServiceAccount: account}
	}
	putToken := func(token string) string {
		(&FleetTarget{Object: secret}).SetKubeconfig(TokenKubeconfig(token))
		return token
	}
	inADay := func() OmegaMatcher { return BeTemporally("~", time.Now().Add(24*time.Hour), 5*time.Minute) }
	renewals := func(account Account) (times []time.Time) {
		for _, request := range Target.WritesBy(account.User(), "") {
			if request.Subresource == "token" && request.Code == 201 {
				times = append(times, request.Received)
			}
		}
		return times
	}

	It("replaces one that never expires, and is renewed at half-life, whatever the ClusterRole", func() {
		Target.CreateObjects(ns, `{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $NS},
  rules: [{apiGroups: [""], resources: [configmaps, namespaces], verbs: ["*"]}]}`)
		Expect(add("--token-ttl=5m").Exits(1).Stderr).To(ContainSubstring("at least 10m"))
		add("--cluster-role", ns).OK()
		account := accountOf()
		lasting := Target.Object("Secret", "kube-system", account.Name).WaitExists()
		Expect(expiryOf(eu)()).To(BeZero())
		b, applied := eu.NewBundle("app", "1")
		b.WaitHealthy()
		undisturbed := expectUndisturbed(account.User())

		Expect(add("--token-ttl=24h").OK()).To(ContainSubstring("configured"))
		Expect(expiryOf(eu)()).To(inADay())
		Expect(lasting.Exists()).To(BeFalse())
		Expect(add().OK()).To(ContainSubstring("unchanged"))

		halfLife := time.Now().Add(3 * time.Second)
		old := putToken(account.SignedToken(-time.Hour, time.Hour+6*time.Second))
		Eventually(storedToken).WithArguments(secret).ShouldNot(Equal(old))
		Eventually(expiryOf(eu)).Should(inADay())
		Expect(renewals(account)).To(ConsistOf(BeTemporally(">", halfLife.Add(-time.Second))))
		undisturbed()
		expectRepair(applied)
		expectUntold(storedToken(secret), g, eu.Object, b.Object)

		By("warning, and working on, when the right to renew is gone")
		Target.Object("RoleBinding", "kube-system", account.Name).Delete()
		Eventually(func() string {
			return Target.Kubectl("auth", "can-i", "create", "serviceaccounts/"+account.Name, "--subresource=token", "-n=kube-system", "--as="+account.User()).Stdout
		}).Should(HavePrefix("no"))
		putToken(account.SignedToken(-2*time.Hour, time.Hour))
		eu.WaitEvent("RenewalFailed", "serviceaccounts/token")
		expectRepair(applied)
		add().OK()
		Expect(expiryOf(eu)()).To(inADay())

		CLIUser{NS: ns}.Look("target", "remove", "eu", "--purge").OK()
		for _, kind := range []string{"ServiceAccount", "Role", "RoleBinding"} {
			Target.Object(kind, "kube-system", account.Name).WaitGone()
		}
	})

	It("is renewed at once after an outage of graft over the half-life, and replaced by hand after one over the end", func() {
		add("--token-ttl=24h").OK()
		account := accountOf()
		b, applied := eu.NewBundle("app", "1")
		b.WaitHealthy()

		g.Kill()
		old := putToken(account.SignedToken(-13*time.Hour, 11*time.Hour))
		g.Restart()
		Eventually(storedToken).WithArguments(secret).ShouldNot(Equal(old))
		Eventually(expiryOf(eu)).Should(inADay())

		By("writing nothing at a restart before the half-life")
		Eventually(func() bool { return eu.Typed().CurrentReady(secret.Get().GetResourceVersion()) != nil }).Should(BeTrue())
		version := eu.Get().GetResourceVersion()
		g.Restart()
		expectRepair(applied)
		Expect(eu.Get().GetResourceVersion()).To(Equal(version))
		Expect(renewals(account)).To(HaveLen(1))

		g.Kill()
		putToken(account.SignedToken(-25*time.Hour, -time.Hour))
		g.Restart()
		eu.WaitReason("Unauthorized", "expired at")
		add().OK()
		expectRepair(applied)
	})

	It("outlasts the moment at which the server refuses its predecessor", func() {
		account := NewAccount(ns)
		eu = addTarget(ns, "eu", TokenKubeconfig(account.Token(time.Hour).Token))
		secret = eu.Secret()
		secret.Annotate(graftv1alpha1.TokenTTL, "a day")
		eu.WaitEvent("RenewalFailed", "not a duration")
		eu.Patch("metadata: {labels: {" + graftv1alpha1.DiscoveryLabel + ": all}}") // A hand-over to discovery ends no renewal.
		secret.Annotate(graftv1alpha1.TokenTTL, "24h")
		b, applied := eu.NewBundle("app", "1")
		b.WaitHealthy()
		undisturbed := expectUndisturbed(account.User())

		old := putToken(account.SignedToken(-time.Hour, 8*time.Second-controlplane.TokenLeeway))
		withOld := Must(discovery.NewDiscoveryClientForConfig(Must(Target.NewTokenUser(old)).Config))
		Eventually(func() error { _, err := withOld.ServerGroups(); return err }).Should(Satisfy(apierrors.IsUnauthorized))
		Expect(expiryOf(eu)()).To(inADay())
		undisturbed()
		expectRepair(applied)
	})
})

package credentials

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	. "github.com/graft/graft/test/harness"
)

var _ = Describe("new credentials in a Target's Secret", func() {
	It("restart no watch and write nothing, and their end shows in the status and the metrics", func() {
		ns := NewNamespace()
		g, account := startShard(ns), NewAccount(ns)
		eu := addTarget(ns, "eu", TokenKubeconfig(account.Token(time.Hour).Token))
		b, applied := eu.NewBundle("app", "1")
		b.WaitHealthy()
		undisturbed := expectUndisturbed(account.User())
		rotate := func(kubeconfig []byte) *metav1.Condition {
			eu.SetKubeconfig(kubeconfig)
			ready := func() *metav1.Condition { return eu.Typed().CurrentReady(eu.Secret().Get().GetResourceVersion()) }
			Eventually(ready).ShouldNot(BeNil())
			return ready()
		}

		for _, life := range []time.Duration{2 * time.Hour, 3 * time.Hour, 4 * time.Hour} {
			token := account.Token(life)
			Expect(rotate(TokenKubeconfig(token.Token)).Reason).To(Equal("Connected"))
			Expect(expiryOf(eu)()).To(BeTemporally("==", token.ExpirationTimestamp.Time))
		}
		Expect(SumMetric(g, "graft_target_credentials_expiry_timestamp_seconds")).To(BeEquivalentTo(expiryOf(eu)().Unix()))
		Expect(g.Metrics()).To(ContainSubstring(`graft_target_credentials{state="Valid"} 1`))
		rotate(TokenKubeconfig(account.SignedToken(-23*time.Hour, time.Hour)))
		Expect(g.Metrics()).To(ContainSubstring(`graft_target_credentials{state="Expiring"} 1`))

		By("going over to a certificate, while the watch stays with the token")
		rotate(KubeconfigFor(Target, ns))
		Expect(expiryOf(eu)()).To(BeTemporally(">", time.Now().AddDate(1, 0, 0)))
		expectRepair(applied)
		undisturbed()
		Expect(Target.RequestsBy(ns, "")).NotTo(ContainElement(HaveField("Verb", "watch")))
		Expect(Target.WritesBy(ns, ns)).NotTo(BeEmpty())

		By("never calling a token good on the word of the one before")
		expired := account.SignedToken(-2*time.Hour, -time.Hour)
		Expect(rotate(TokenKubeconfig(expired))).To(And(HaveField("Reason", "Unauthorized"), HaveField("Message", ContainSubstring("expired at"))))
		Expect(g.Metrics()).To(ContainSubstring(`graft_target_credentials{state="Expired"} 1`))
		expectUntold(expired, g, eu.Object, b.Object)
	})
})

package target

import (
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

func kubeconfigWith(cluster, user string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Config, contexts: [{name: c, context: {cluster: c, user: u}}],
  clusters: [{name: c, cluster: {%s}}], users: [{name: u, user: {%s}}]}`, cluster, user)
}

var _ = Describe("a kubeconfig from a Secret", func() {
	const server = `server: "https://127.0.0.1:6443"`

	It("is used with its only context if none is current", func() {
		config, err := ParseKubeconfig([]byte(kubeconfigWith(server, "token: hush")))
		Expect(err).NotTo(HaveOccurred())
		Expect([]string{config.Host, config.BearerToken}).To(Equal([]string{"https://127.0.0.1:6443", "hush"}))
	})

	DescribeTable("is refused, without a word of its values",
		func(kubeconfig, cause string) {
			_, err := ParseKubeconfig([]byte(kubeconfig))
			Expect(err).To(MatchError(And(ContainSubstring(cause), Not(ContainSubstring("hush")))))
		},
		Entry("with exec", kubeconfigWith(server, "exec: {command: hush}"), "has exec"),
		Entry("with an auth provider", kubeconfigWith(server, "auth-provider: {name: oidc, config: {id-token: hush}}"), "has auth-provider"),
		Entry("with a token file", kubeconfigWith(server, "token: hush, tokenFile: hush"), "has tokenFile"),
		Entry("with a certificate file", kubeconfigWith(server, "client-certificate: hush"), "has client-certificate"),
		Entry("with a key file", kubeconfigWith(server, "client-key: hush"), "has client-key"),
		Entry("with a CA file", kubeconfigWith(server+", certificate-authority: hush", ""), "has certificate-authority"),
		Entry("with a password in the server", kubeconfigWith(`server: "https://me:hush@127.0.0.1"`, ""), "without a user"),
		Entry("with a broken proxy", kubeconfigWith(server+`, proxy-url: "ftp://me:hush@127.0.0.1"`, ""), "proxy-url"),
		Entry("without a server", kubeconfigWith("", "token: hush"), "no cluster with a server"),
		Entry("with a value of the wrong type", kubeconfigWith(server, "token: [hush]"), "cannot be parsed"),
		Entry("that is only a token", "hush", "cannot be parsed"),
		Entry("that is empty", "", "current-context"),
	)
})

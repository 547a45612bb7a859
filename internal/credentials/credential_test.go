package credentials

import (
	"encoding/base64"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/text/encoding/unicode"
)

func tokenWith(claims string) string {
	return "header." + base64.RawURLEncoding.EncodeToString([]byte(claims)) + ".signature"
}

var _ = DescribeTable("a token's life",
	func(token string, want Validity) { Expect(must(New(token, nil, nil)).Validity).To(Equal(want)) },
	Entry("is in its claims", tokenWith(`{"iat": 100, "exp": 2e2}`), Validity{time.Unix(100, 0), time.Unix(200, 0)}),
	Entry("may have no known start", tokenWith(`{"exp": 200}`), Validity{Expires: time.Unix(200, 0)}),
	Entry("is unknown without an end", tokenWith(`{"iat": 100}`), Validity{}),
	Entry("is unknown with an end that no status can hold", tokenWith(`{"exp": 1e18}`), Validity{}),
	Entry("is unknown in another form", "a.b.c", Validity{}),
)

var _ = It("replaces a token however its kubeconfig was saved, and leaves other data alone", func() {
	const text = `{apiVersion: v1, kind: Config, contexts: [{name: c, context: {cluster: c, user: u}}],
  clusters: [{name: c, cluster: {server: "https://a"}}], users: [{name: u, user: {token: old}}]}`
	wide := must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("---\r\n" + text))
	for _, saved := range []string{text, wide} {
		Expect(must(Parse(ReplaceToken([]byte(saved), "old", "new"))).Config).To(And(HaveField("BearerToken", "new"), HaveField("Host", "https://a")))
	}
	for _, other := range []string{text, "", "older"} {
		Expect(string(ReplaceToken([]byte(other), "older", "new"))).To(Equal(other))
	}
})

const day = 24 * time.Hour

var _ = DescribeTable("a credential's state",
	func(life, left time.Duration, want State) {
		now := time.Now()
		Expect(Validity{now.Add(left - life), now.Add(left)}.StateAt(now)).To(Equal(want))
	},
	Entry(nil, day, 12*time.Hour, Valid),
	Entry(nil, time.Hour, 12*time.Minute, Valid),
	Entry(nil, day, 3*time.Hour, Expiring),
	Entry(nil, 365*day, 15*day, Valid),
	Entry(nil, 365*day, 13*day, Expiring),
	Entry(nil, day, time.Duration(0), Expired),
)

var _ = DescribeTable("a change of a kubeconfig keeps the connection",
	func(cluster, user string, keeps bool) {
		before := must(kubeconfigWith(`server: "https://a"`, "token: one").Access("", nil))
		after := must(kubeconfigWith(cluster, user).Access("", nil))
		kept := before.Digest == after.Digest
		Expect(kept).To(Equal(keeps))
		Expect(after.Config.BearerToken).To(BeEmpty())
	},
	Entry("with a new token", `server: "https://a"`, "token: two", true),
	Entry("with a new extension", `server: "https://a", extensions: [{name: tool, extension: {updated: now}}]`, "token: one", true),
	Entry("not with a new server", `server: "https://b"`, "token: one", false),
	Entry("not with a new CA", `server: "https://a", certificate-authority-data: YQ==`, "token: one", false),
	Entry("not with a new proxy", `server: "https://a", proxy-url: "http://p"`, "token: one", false),
	Entry("not as another user", `server: "https://a"`, "token: one, as: admin", false),
	Entry("not with a password", `server: "https://a"`, "username: me, password: one", false),
)

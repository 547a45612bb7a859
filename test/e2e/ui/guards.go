package ui

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/chromedp/chromedp"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	. "github.com/graft/graft/test/harness"
)

var _ = Describe("the guard of the web page", func() {
	It("gives another site nothing, even if that knows the URL", func() {
		tab, ns := newTab(), NewNamespace()
		set := Source.AddSet(ns, "web", "1", "")
		set.WaitReason("NoTargets")
		p := openPage(tab, Source.Kubeconfig, "-n", ns).visit(bundlePath(set)).press("#head", "Pause")
		form := Must(evaluate[[]string](p, `[location.href, document.forms[0].shown.value]`)())
		other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprintf(w, `<!doctype html><form method="post" action=%q><input name="shown" value=%q><button>Send</button></form>`, form[0], form[1])
		}))
		DeferCleanup(other.Close)

		for _, site := range []string{other.URL, strings.Replace(other.URL, "127.0.0.1", "localhost", 1)} {
			Expect(p.Do(chromedp.Navigate(site))).To(Succeed())
			Expect(evaluate[bool](p, `!!fetch(%q).then(r => r.text(), () => "refused").then(text => document.title = text)`, p.ui.URL)()).To(BeTrue())
			Eventually(evaluate[string](p, `document.title`)).Should(Equal("refused"))
			p.press("form", "Send").shows("body", "takes no request from another site")
		}
		Expect(set.Typed().Generation).To(BeEquivalentTo(1))

		By("taking the same form from the page itself")
		Expect(p.Do(chromedp.Navigate(form[0]))).To(Succeed())
		Expect(evaluate[string](p, `document.forms[0].shown.value`)()).To(Equal(form[1]))
		p.press(".confirm", "Pause")
		Expect(set.Typed().Spec.Rollout.Paused).To(BeTrue())
	})

	It("needs its own token, and an address with a port", func() {
		first, second := startUI(Source.Kubeconfig, "-n", "default"), startUI(Source.Kubeconfig, "-n", "default")
		server, token := strings.Split(first.URL, "/")[2], strings.Split(second.URL, "/")[3]
		Expect(HTTPGet(first.URL)).To(ContainSubstring("<main"))
		for _, path := range []string{"", token + "/", "static/ui.js"} {
			response := Must(http.Get("http://" + server + "/" + path))
			Expect(response).To(And(HaveHTTPStatus(http.StatusForbidden), HaveHTTPBody(ContainSubstring("lacks the token"))))
			Expect(response.Body.Close()).To(Succeed())
		}
		Expect(Source.Graft("ui", "--address", "8080").Exits(1).Stderr).To(ContainSubstring("not a loopback address with a port"))
	})
})

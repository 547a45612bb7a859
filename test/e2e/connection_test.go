package e2e

import (
	"net/http"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/graft/graft/test/controlplane"
)

var _ = Describe("the connection to a target", func() {
	It("carries characters that JSON leaves as they are and YAML does not", func() {
		ns := newNamespace()
		const value = "a\x7f\u0080 \u0085 \u009b\u00a0\u2028\ufeff\ufffe\uffff\U0001F331\\u0085z"
		newBundle(ns, "app", configMapYAML("a", value)).waitApplied()
		Expect(target.configMap(ns, "a").value()).To(Equal(value))
	})

	DescribeTable("does not take a 404 from discovery for a kind that is gone",
		func(isReady bool) {
			ns, group := newNamespace(), uniqueName("late")+".example.com"
			definition := target.create(ns, widgetCRDYAML(group))
			DeferCleanup(definition.delete)
			relay, kubeconfig := target.newRelay(uniqueName("late"))
			g := startGraft(ns, "--target-kubeconfig="+kubeconfig)
			b := g.newBundle(ns, "app", widgetYAML(group, "a")).waitApplied()
			g.Kill()

			relay.SetHook(func(e *controlplane.Exchange) {
				path, _, _ := strings.Cut(e.URI, "?")
				switch {
				case path == "/readyz" && !isReady:
					e.Fail(http.StatusInternalServerError)
				case path == "/apis/"+group+"/v1" || path == "/apis/"+group && !isReady:
					e.Fail(http.StatusNotFound)
				}
			})
			b.delete()
			g.restart()
			b.waitReason("DeletionPending", "discovery")
			Expect(b.inventory()).To(ConsistOf("Widget/a"))

			relay.SetHook(nil)
			b.waitGone()
			Expect(target.object(group+"/v1/Widget", ns, "a").exists()).To(BeFalse())
		},
		Entry("while the server is not ready", false),
		Entry("while the group lists the version", true),
	)
})

package targets

import (
	"fmt"
	"net/http"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/graft/graft/test/controlplane"
	. "github.com/graft/graft/test/harness"
)

var _ = Describe("the connection to a target", func() {
	It("carries characters that JSON leaves as they are and YAML does not", func() {
		ns := NewNamespace()
		const value = "a\x7f\u0080 \u0085 \u009b\u00a0\u2028\ufeff\ufffe\uffff\U0001F331\\u0085z"
		NewBundle(ns, "app", FlowYAML("v1", "ConfigMap", "a", fmt.Sprintf("data: {key: %q}", value))).WaitApplied()
		Expect(Target.ConfigMap(ns, "a").Value()).To(Equal(value))
	})

	DescribeTable("does not take a 404 from discovery for a kind that is gone",
		func(isReady bool) {
			ns, group := NewNamespace(), UniqueName("late")+".example.com"
			definition := Target.CreateObjects(ns, WidgetCRDYAML(group))
			DeferCleanup(definition.Delete)
			relay, kubeconfig := Target.NewRelay(UniqueName("late"))
			g := StartGraft(ns, "--target-kubeconfig="+kubeconfig)
			b := g.NewBundle(ns, "app", WidgetYAML(group, "a")).WaitApplied()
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
			b.Delete()
			g.Restart()
			b.WaitReason("DeletionPending", "discovery")
			Expect(b.Inventory()).To(ConsistOf("Widget/a"))

			relay.SetHook(nil)
			b.WaitGone()
			Expect(Target.Object(group+"/v1/Widget", ns, "a").Exists()).To(BeFalse())
		},
		Entry("while the server is not ready", false),
		Entry("while the group lists the version", true),
	)
})

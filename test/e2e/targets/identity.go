package targets

import (
	"net/http"
	"os"
	"strings"
	"sync"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/test/controlplane"
	. "github.com/graft/graft/test/harness"
)

var _ = Describe("a Target behind a proxy", func() {
	var (
		relay     *controlplane.Relay
		eu        *FleetTarget
		b         *Bundle
		configMap *Object
	)
	BeforeEach(func() {
		ns := NewNamespace()
		var kubeconfig string
		relay, kubeconfig = Target.NewRelay(ns)
		eu = Source.AddTargetVia(ns, "eu", Target, "", Must(os.ReadFile(kubeconfig)))
		b, configMap = eu.NewBundle("app", "1")
		b.WaitApplied()
	})

	It("is not written to over a new connection until that is known to lead to the same cluster", func() {
		relay.SetHook(func(e *controlplane.Exchange) {
			if e.Resource == "namespaces" && e.Name == "kube-system" {
				e.Fail(http.StatusInternalServerError)
			}
		})
		relay.Disconnect()
		b.Delete()
		b.WaitReason("DeletionPending", "kube-system")
		Expect(configMap.Exists()).To(BeTrue())

		relay.SetHook(nil)
		b.WaitGone()
		Expect(configMap.Exists()).To(BeFalse())
	})

	It("is found unreachable while the check of a new connection hangs", func() {
		relay.SetHook(func(e *controlplane.Exchange) {
			if e.Resource == "namespaces" && e.Name == "kube-system" {
				<-e.Done()
			}
		})
		relay.Disconnect()
		b.Update(ConfigMapYAML("app", "2"))
		// Sooner than the request that began the check times out.
		Eventually(eu.Field).WithArguments("status.conditions.0.reason").WithTimeout(time.Minute).Should(Equal("Unreachable"))
		relay.SetHook(nil)
		b.WaitApplied()
	})

	DescribeTable("can be abandoned when the proxy still answers",
		func(code int, versionIsPublic bool, words string) {
			relay.SetHook(func(e *controlplane.Exchange) {
				if !versionIsPublic || !strings.HasPrefix(e.URI, "/version") {
					e.Fail(code)
				}
			})
			b.Delete()
			b.WaitReason("DeletionPending", words)

			eu.Annotate(graftv1alpha1.Abandon, "true")
			b.WaitGone()
			b.WaitEvent("Abandoned", "app")
			Expect(configMap.Exists()).To(BeTrue())
		},
		Entry("for a cluster that has gone", http.StatusServiceUnavailable, false, "cannot reach the target cluster"),
		Entry("for one in which graft has lost its rights", http.StatusForbidden, true, "was not deleted"),
	)

	refuseDeletes := func(code int) {
		relay.SetHook(func(e *controlplane.Exchange) {
			if e.Verb == "delete" {
				e.Fail(code)
			}
		})
	}

	It("can be abandoned when graft may read but not delete, with objects of several stages", func() {
		b.Update(ConfigMapYAML("app", "1"), DeploymentYAML("app", 0)).WaitApplied()
		refuseDeletes(http.StatusForbidden)
		eu.Annotate(graftv1alpha1.Abandon, "true")
		b.Remove()
		b.WaitEvent("Abandoned", "ConfigMap", "Deployment")
	})

	It("is still emptied, although abandoned, after a hiccup", func() {
		var hiccup sync.Once
		relay.SetHook(func(e *controlplane.Exchange) {
			if e.Verb == "delete" {
				hiccup.Do(func() { e.Fail(http.StatusInternalServerError) })
			}
		})
		eu.Annotate(graftv1alpha1.Abandon, "true")
		b.Remove()
		Expect(configMap.Exists()).To(BeFalse())
	})
})

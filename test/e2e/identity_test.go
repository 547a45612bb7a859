package e2e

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
)

var _ = Describe("a Target behind a proxy", func() {
	var (
		relay     *controlplane.Relay
		eu        *fleetTarget
		b         *testBundle
		configMap *object
	)
	BeforeEach(func() {
		ns := newNamespace()
		var kubeconfig string
		relay, kubeconfig = target.newRelay(ns)
		eu = source.fleetAddTargetVia(ns, "eu", target, "", must(os.ReadFile(kubeconfig)))
		b, configMap = eu.newBundle("app", "1")
		b.waitApplied()
	})

	It("is not written to over a new connection until that is known to lead to the same cluster", func() {
		relay.SetHook(func(e *controlplane.Exchange) {
			if e.Resource == "namespaces" && e.Name == "kube-system" {
				e.Fail(http.StatusInternalServerError)
			}
		})
		relay.Disconnect()
		b.delete()
		b.waitReason("DeletionPending", "kube-system")
		Expect(configMap.exists()).To(BeTrue())

		relay.SetHook(nil)
		b.waitGone()
		Expect(configMap.exists()).To(BeFalse())
	})

	It("is found unreachable while the check of a new connection hangs", func() {
		relay.SetHook(func(e *controlplane.Exchange) {
			if e.Resource == "namespaces" && e.Name == "kube-system" {
				<-e.Done()
			}
		})
		relay.Disconnect()
		b.update(configMapYAML("app", "2"))
		// Sooner than the request that began the check times out.
		Eventually(eu.field).WithArguments("status.conditions.0.reason").WithTimeout(time.Minute).Should(Equal("Unreachable"))
		relay.SetHook(nil)
		b.waitApplied()
	})

	DescribeTable("can be abandoned when the proxy still answers",
		func(code int, versionIsPublic bool, words string) {
			relay.SetHook(func(e *controlplane.Exchange) {
				if !versionIsPublic || !strings.HasPrefix(e.URI, "/version") {
					e.Fail(code)
				}
			})
			b.delete()
			b.waitReason("DeletionPending", words)

			eu.annotate(graftv1alpha1.Abandon, "true")
			b.waitGone()
			b.waitEvent("Abandoned", "app")
			Expect(configMap.exists()).To(BeTrue())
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
		b.update(configMapYAML("app", "1"), deploymentYAML("app", 0)).waitApplied()
		refuseDeletes(http.StatusForbidden)
		eu.annotate(graftv1alpha1.Abandon, "true")
		b.remove()
		b.waitEvent("Abandoned", "ConfigMap", "Deployment")
	})

	It("is still emptied, although abandoned, after a hiccup", func() {
		var hiccup sync.Once
		relay.SetHook(func(e *controlplane.Exchange) {
			if e.Verb == "delete" {
				hiccup.Do(func() { e.Fail(http.StatusInternalServerError) })
			}
		})
		eu.annotate(graftv1alpha1.Abandon, "true")
		b.remove()
		Expect(configMap.exists()).To(BeFalse())
	})
})

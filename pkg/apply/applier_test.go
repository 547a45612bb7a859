package apply

import (
	"net/http"
	"strings"
	"sync"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/graft/graft/internal/status"
	"github.com/graft/graft/pkg/bundle"
	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/test/controlplane"
)

const (
	keepObject   = "resources.gardener.cloud/keep-object: 'true'"
	modeIgnore   = "resources.gardener.cloud/mode: Ignore"
	mayRecreate  = "resources.gardener.cloud/delete-on-invalid-update: 'true'"
	foreignStamp = "resources.gardener.cloud/origin: 'other:shop/web'"
)

func frozen(name, value string) string {
	return manifest("v1", "ConfigMap", name, "immutable: true, data: {key: "+value+"}")
}

func service(spec string, annotations ...string) string {
	return manifest("v1", "Service", "web", "spec: {ports: [{port: 80}], "+spec+"}", annotations...)
}

var _ = Describe("a pass", func() {
	var f *fixture
	BeforeEach(func() { f = newFixture() })

	DescribeTable("does what its dry run said",
		func(byHand, before, after []string, want ...string) {
			f.create(byHand...)
			f.apply(before...)
			f.dryRun = true
			Expect(verbs(f.converge(after...))).To(ConsistOf(want))
			Expect(f.writes()).To(BeEmpty())
			f.dryRun = false
			Expect(verbs(f.converge(after...))).To(ConsistOf(want))
		},
		Entry("create", nil, nil, []string{configMap("a")}, "create a"),
		Entry("nothing", nil, []string{configMap("a")}, []string{configMap("a")}),
		Entry("update", nil, []string{configMap("a")}, []string{configMap("a", "note: new")}, "update a"),
		Entry("adopt", []string{configMap("a")}, nil, []string{configMap("a")}, "adopt a"),
		Entry("conflict", []string{configMap("a", foreignStamp)}, nil, []string{configMap("a")}, "conflict a: Conflict"),
		Entry("recreate", nil, []string{frozen("a", "old")}, []string{frozen("a", "new")}, "recreate a"),
		Entry("delete", nil, []string{configMap("a"), service("")}, nil, "delete a", "delete web"),
		Entry("release", nil, []string{configMap("a", keepObject), configMap("b")}, []string{configMap("b", modeIgnore)}, "release a", "release b"),
		Entry("create an owner and its dependent", nil, nil, []string{configMap("owner"),
			strings.Replace(configMap("a"), "metadata: {", "metadata: {ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: owner}], ", 1)}, "create a", "create owner"),
	)

	DescribeTable("gives the cause of a manifest that fails",
		func(manifest string, want status.Cause) { Expect(f.converge(manifest).Cause()).To(Equal(want)) },
		Entry("an invalid value", service("type: Wrong"), status.Refused),
		Entry("a value of the wrong type", manifest("v1", "ConfigMap", "a", "data: [a]"), status.Refused),
		Entry("a Secret, whose error is reworded", manifest("v1", "Secret", "a", "type: kubernetes.io/tls"), status.Refused),
		Entry("a kind that is not served", manifest("absent.test/v1", "Widget", "a", ""), status.Refused),
		Entry("an owner that does not exist",
			strings.Replace(configMap("a"), "metadata: {", "metadata: {ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: absent}], ", 1), status.Refused),
		Entry("a misspelt annotation", configMap("a", "graft.dev/adpot: always"), status.BadInput),
		Entry("none", configMap("a"), status.None),
	)

	DescribeTable("gives the cause of an answer",
		func(code int, want status.Cause) {
			f.intercept(failing("secrets", code))
			Expect(f.converge(manifest("v1", "Secret", "a", "")).Cause()).To(Equal(want))
		},
		Entry(nil, http.StatusForbidden, status.Forbidden),
		Entry(nil, http.StatusConflict, status.Conflict),
		Entry(nil, http.StatusInternalServerError, status.Unreachable),
		Entry(nil, http.StatusServiceUnavailable, status.Unreachable),
	)

	It("tells a webhook that is down from a manifest that is refused", func() {
		hook := manifest("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "$NS", `webhooks: [{name: absent.example.com,
  admissionReviewVersions: [v1], sideEffects: None, clientConfig: {service: {namespace: $NS, name: absent}},
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $NS}}, rules: [{apiGroups: [""], apiVersions: [v1], resources: [secrets], operations: [CREATE]}]}]`)
		f.create(hook)
		f.dryRun = true
		eventually(func() status.Cause { return f.converge(manifest("v1", "Secret", "a", "")).Cause() }).Should(Equal(status.WebhookUnavailable))
	})

	It("queues a stage behind one that is not gone", func() {
		f.apply(configMap("a"), statefulSet(nil))
		Expect(f.converge().Results).To(ConsistOf(
			And(HaveField("Name", "db"), HaveField("Pending", true), HaveField("Queued()", false)),
			And(HaveField("Name", "a"), HaveField("Queued()", true)),
		))
	})

	It("holds a change that deletes more than the limit", func() {
		f.policy("prune-limit", "1")
		f.apply(configMap("a"), configMap("b"))
		Expect(verbs(f.converge())).To(ConsistOf("limit a: PruneLimit", "limit b: PruneLimit"))
	})

	It("decides again about an object that changes under its delete", func() {
		f.apply(configMap("a"))
		restamp := sync.OnceFunc(func() { f.patch(configMap("a"), "metadata: {annotations: {"+foreignStamp+"}}") })
		f.intercept(func(e *controlplane.Exchange) {
			if e.Verb == "delete" {
				restamp()
			}
		})
		Expect(verbs(f.apply())).To(ConsistOf("forget a"))
		Expect(f.intact(configMap("a"))).To(BeTrue())
	})

	It("is not prepared if its inventory would not fit", func() {
		Expect(f.applier().Prepare(ctx, []bundle.Manifest{{Object: f.parse(configMap("a"))}}, nil, 10)).Error().To(MatchError(inventory.ErrTooLarge))
	})
})

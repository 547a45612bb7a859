package garbagecollector

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/rand"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/graft/graft/apis"
	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/tenancy"
	"github.com/graft/graft/test/controlplane"
)

func TestGarbageCollector(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "garbagecollector")
}

func must[T any](value T, err error) T {
	GinkgoHelper()
	Expect(err).NotTo(HaveOccurred())
	return value
}

const (
	podSpec  = "{restartPolicy: %s, containers: [{name: c, image: i}]}"
	workload = "{selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: " + podSpec + "}}"
	// The version is not v1, and the group's preferred version lacks the kind.
	monitoringCRD = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %[1]s.monitoring.coreos.com},
  spec: {group: monitoring.coreos.com, scope: Namespaced, names: {plural: %[1]s, kind: %[2]s},
  versions: [{name: %[3]s, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}`
)

var _ = Describe("the collector", Ordered, func() {
	var (
		ctx       = context.Background()
		admin     client.Client
		relay     *controlplane.Relay
		namespace string
		tenants   tenancy.Policy
		journal   [][]graftv1alpha1.JournalObject
	)
	create := func(manifest string) {
		GinkgoHelper()
		object := &unstructured.Unstructured{}
		Expect(yaml.Unmarshal([]byte(manifest), object)).To(Succeed())
		object.SetNamespace(namespace)
		Eventually(func() error { return admin.Create(ctx, object) }, time.Minute, 100*time.Millisecond).Should(Succeed()) // Its CRD may be new.
	}
	newNamespace := func() {
		namespace = rand.String(8)
		create("{apiVersion: v1, kind: Namespace, metadata: {name: '" + namespace + "'}}")
		create("{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}}")
	}
	candidate := func(kind, name string) {
		create(fmt.Sprintf("{apiVersion: v1, kind: %s, metadata: {name: %s, labels: {%s: 'true'}}}", kind, name, resourcesv1alpha1.GarbageCollectable))
	}
	referrer := func(apiVersion, kind, name, spec, configMap string) {
		create(fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: %s, annotations: {%sconfigmap-0: %s}}, spec: %s}",
			apiVersion, kind, name, resourcesv1alpha1.ReferencePrefix, configMap, spec))
	}
	pod := func(name, configMap string) { referrer("v1", "Pod", name, fmt.Sprintf(podSpec, "Never"), configMap) }
	left := func() (names []string) {
		var configMaps corev1.ConfigMapList
		var secrets corev1.SecretList
		Expect(admin.List(ctx, &configMaps, client.InNamespace(namespace))).To(Succeed())
		Expect(admin.List(ctx, &secrets, client.InNamespace(namespace))).To(Succeed())
		for _, configMap := range configMaps.Items {
			names = append(names, configMap.Name)
		}
		for _, secret := range secrets.Items {
			names = append(names, "secret/"+secret.Name)
		}
		return names
	}
	collectAfter := func(age time.Duration, namespaces ...string) error {
		opts := Options{Target: must(relay.NewUser("graft", controlplane.Masters)).Config, Namespaces: namespaces, Tenancy: tenants}
		opts.Journal = func(_ context.Context, objects []graftv1alpha1.JournalObject) bool {
			journal = append(journal, objects)
			return true
		}
		return must(newCollector(opts, clocktesting.NewFakePassiveClock(time.Now().Add(age)), GinkgoLogr)).collect(ctx)
	}

	BeforeAll(func() {
		plane := must(controlplane.Start(controlplane.Options{}))
		DeferCleanup(plane.Stop)
		relay = must(plane.StartRelay())
		DeferCleanup(relay.Stop)
		admin = must(client.New(plane.Config, client.Options{}))
	})
	BeforeEach(func() {
		relay.SetHook(func(*controlplane.Exchange) {})
		journal, tenants = nil, tenancy.Policy{}
		newNamespace()
	})

	It("deletes what is labelled, old and unused, where two referring kinds are not served", func() {
		pod("elsewhere", "unused")
		newNamespace()
		candidate("ConfigMap", "used")
		candidate("Secret", "used")
		candidate("ConfigMap", "unused")
		create("{apiVersion: v1, kind: ConfigMap, metadata: {name: unlabelled}}")
		pod("here", "used")
		referrer("apps/v1", "ReplicaSet", "does-not-count", fmt.Sprintf(workload, "Always"), "unused")

		Expect(collectAfter(0)).To(Succeed())
		Expect(collectAfter(minAge, "default")).To(Succeed())
		Expect(left()).To(HaveLen(4))
		Expect(collectAfter(minAge)).To(Succeed())
		Expect(left()).To(ConsistOf("used", "unlabelled"))
	})

	It("leaves a tenant's objects alone", func() {
		candidate("ConfigMap", "unused")
		tenants.Enabled = true
		Expect(collectAfter(minAge, namespace)).To(Succeed())
		Expect(left()).To(ConsistOf("unused"))
		tenants.Trusted = []string{namespace}
		Expect(collectAfter(minAge, namespace)).To(Succeed())
		Expect(left()).To(BeEmpty())
	})

	It("keeps what any referring kind refers to", func() {
		create(string(must(apis.CRDs.ReadFile("crds/resources.gardener.cloud_managedresources.yaml"))))
		create(fmt.Sprintf(monitoringCRD, "alertmanagers", "Alertmanager", "v1"))
		create(fmt.Sprintf(monitoringCRD, "prometheuses", "Prometheus", "v1beta1"))
		service, job := fmt.Sprintf(workload, "Always"), "{template: {spec: "+fmt.Sprintf(podSpec, "Never")+"}}"
		var kept []string
		for _, r := range [][3]string{
			{"apps/v1", "Deployment", service}, {"apps/v1", "StatefulSet", service}, {"apps/v1", "DaemonSet", service},
			{"batch/v1", "Job", job}, {"batch/v1", "CronJob", "{schedule: '@daily', jobTemplate: {spec: " + job + "}}"},
			{"resources.gardener.cloud/v1alpha1", "ManagedResource", "{secretRefs: []}"}, {"monitoring.coreos.com/v1beta1", "Prometheus", "{}"},
		} {
			name := strings.ToLower(r[1])
			kept = append(kept, name)
			candidate("ConfigMap", name)
			referrer(r[0], r[1], name, r[2], name)
		}
		candidate("ConfigMap", "unused")
		Expect(collectAfter(minAge)).To(Succeed())
		Expect(left()).To(ConsistOf(kept))
	})

	It("reads past the first page of referrers", func() {
		candidate("ConfigMap", "used")
		for i := range pageSize {
			pod(fmt.Sprint("a", i), "other")
		}
		pod("z", "used")
		Expect(collectAfter(minAge, namespace)).To(Succeed())
		Expect(left()).To(ConsistOf("used"))
	})

	DescribeTable("deletes nothing if a request about referrers fails",
		func(uri string, code int) {
			candidate("ConfigMap", "unused")
			relay.SetHook(func(e *controlplane.Exchange) {
				if path, _, _ := strings.Cut(e.URI, "?"); path == uri {
					e.Fail(code)
				}
			})
			Expect(collectAfter(minAge)).To(MatchError(ContainSubstring("nothing was deleted")))
			Expect(left()).To(ConsistOf("unused"))
		},
		Entry(nil, "/apis/batch/v1/cronjobs", http.StatusForbidden),
		Entry(nil, "/api/v1/pods", http.StatusInternalServerError),
		Entry(nil, "/apis", http.StatusNotFound),
		Entry("a server that is starting lists only some of its groups", "/readyz", http.StatusInternalServerError),
	)

	It("announces a run's deletes at once, also if they then fail", func() {
		candidate("ConfigMap", "a")
		candidate("Secret", "b")
		relay.SetHook(func(e *controlplane.Exchange) {
			if e.Verb == "delete" {
				e.Fail(http.StatusForbidden)
			}
		})
		Expect(collectAfter(minAge, namespace)).To(MatchError(ContainSubstring("cannot delete Secret")))
		Expect(journal).To(HaveExactElements(And(HaveLen(2), HaveEach(And(HaveField("Cause", graftv1alpha1.CauseUnreferenced), HaveField("UID", Not(BeEmpty())))))))
	})

	It("deletes nothing while a proxy answers 404 for a kind of referrer", func() {
		candidate("ConfigMap", "used")
		pod("here", "used")
		relay.SetHook(func(e *controlplane.Exchange) {
			if e.Resource == "pods" {
				e.LoseRoute()
			}
		})
		Expect(collectAfter(minAge, namespace)).To(MatchError(ContainSubstring("nothing was deleted")))
		Expect(left()).To(ConsistOf("used"))
	})

	It("spares an object that was made anew while it looked", func() {
		candidate("ConfigMap", "again")
		relay.SetHook(func(e *controlplane.Exchange) {
			defer GinkgoRecover()
			if e.Verb == "delete" {
				Expect(admin.DeleteAllOf(ctx, &corev1.ConfigMap{}, client.InNamespace(namespace))).To(Succeed())
				candidate("ConfigMap", "again")
			}
		})
		Expect(collectAfter(minAge, namespace)).To(Succeed())
		Expect(left()).To(ConsistOf("again"))
	})
})

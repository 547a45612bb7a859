package journal

import (
	"context"
	"fmt"
	"io/fs"
	"log/slog"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/graft/graft/apis"
	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/test/controlplane"
)

func must[T any](value T, err error) T {
	GinkgoHelper()
	Expect(err).NotTo(HaveOccurred())
	return value
}

var _ = Describe("against a server, the journal", Ordered, func() {
	const own = "default"
	var (
		ctx    = context.Background()
		plane  *controlplane.ControlPlane
		admin  client.Client
		reader client.Reader
		log    *gbytes.Buffer
	)
	open := func(user *controlplane.User, retention time.Duration, namespaces ...string) *Journal {
		log = gbytes.NewBuffer()
		return must(New(user.Config, Options{Retention: retention, Namespaces: namespaces, OwnNamespace: own, Log: slog.New(slog.NewTextHandler(log, nil))}))
	}
	start := func(j *Journal) {
		running, stop := context.WithCancel(ctx)
		DeferCleanup(stop)
		go j.Start(running) //nolint:errcheck // It returns none.
	}
	namespace := func(name string) *corev1.Namespace {
		created := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}
		Expect(admin.Create(ctx, created)).To(Succeed())
		return created
	}
	// stored lists "<namespace of the entry>/<first object>".
	stored := func(namespace string) (found []string) {
		for _, entry := range must(Find(ctx, reader, Query{Namespace: namespace})) {
			found = append(found, entry.Namespace+"/"+entry.Spec.Objects[0].Name)
		}
		return found
	}
	userWith := func(name string, verbs ...string) *controlplane.User {
		Expect(admin.Create(ctx, &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: name},
			Rules: []rbacv1.PolicyRule{{APIGroups: []string{entryKind.Group}, Resources: []string{"journalentries"}, Verbs: verbs}}})).To(Succeed())
		Expect(admin.Create(ctx, &rbacv1.ClusterRoleBinding{ObjectMeta: metav1.ObjectMeta{Name: name},
			RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: name}, Subjects: []rbacv1.Subject{{Kind: "User", Name: name}}})).To(Succeed())
		return must(plane.NewUser(name))
	}
	expectOneLine := func(j *Journal) {
		j.Store(ctx, intentIn(own, "unheard"))
		j.Store(ctx, intentIn(own, "unheard"))
		Expect(strings.Split(strings.TrimSpace(string(log.Contents())), "\n")).To(ConsistOf(ContainSubstring("Running without the journal")))
	}

	BeforeAll(func() {
		plane = must(controlplane.Start(controlplane.Options{Audit: true}))
		DeferCleanup(plane.Stop)
		admin, reader = must(client.New(plane.Config, client.Options{})), open(plane.User, time.Hour).client
	})

	It("is off, with one line, without its CRD", func() {
		j := open(plane.User, time.Hour)
		Expect(j.Start(ctx)).To(Succeed())
		expectOneLine(j)
		Expect(Find(ctx, reader, Query{})).Error().To(MatchError(ErrNotInstalled))

		crd := &unstructured.Unstructured{}
		Expect(yaml.Unmarshal(must(fs.ReadFile(apis.CRDs, "crds/graft.dev_journalentries.yaml")), crd)).To(Succeed())
		Expect(admin.Create(ctx, crd)).To(Succeed())
		Eventually(Find).WithArguments(ctx, reader, Query{}).Should(BeEmpty())
	})

	It("is off, with one line, without the right to list or to create", func() {
		j := open(userWith("blind", "create"), time.Hour)
		Expect(j.Start(ctx)).To(Succeed())
		expectOneLine(j)
		expectOneLine(open(userWith("mute", "list"), time.Hour))
	})

	It("stores nothing with a retention of 0", func() {
		open(plane.User, 0).Store(ctx, intentIn(own, "unheard"))
		Expect(stored("")).To(BeEmpty())
	})

	It("stores immutable entries without an owner, and each only once", func() {
		namespace("shop")
		j, intent := open(plane.User, time.Hour), intentIn("shop", "a")
		intent.Time = metav1.NowMicro()
		j.Store(ctx, intent)
		j.Store(ctx, intent)
		j.Store(ctx, intentIn("shop", "b"))
		Expect(stored("shop")).To(Equal([]string{"shop/a", "shop/b"}))
		entry := &must(Find(ctx, reader, Query{Namespace: "shop"}))[0]
		Expect(entry.OwnerReferences).To(BeEmpty())
		entry.Spec.Author = "someone else"
		Expect(j.client.Update(ctx, entry)).To(MatchError(ContainSubstring("immutable")))
	})

	It("falls back on its own namespace, where a query still finds the entry", func() {
		Expect(admin.Delete(ctx, namespace("closing"))).To(Succeed())
		j := open(plane.User, time.Hour)
		Eventually(func() error { // Admission learns of the deletion from a cache.
			return admin.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "closing", Name: "a"}}, client.DryRunAll)
		}).ShouldNot(Succeed())
		j.Store(ctx, intentIn("closing", "a"))
		j.Store(ctx, intentIn("", "collected"))
		Expect(stored("closing")).To(Equal([]string{own + "/a"}))
		Expect(stored(own)).To(Equal([]string{own + "/collected"}))
		Expect(log.Contents()).To(BeEmpty())
	})

	It("falls back on the log when the source stalls", func() {
		relay := must(plane.StartRelay())
		DeferCleanup(relay.Stop)
		relay.SetHook(func(e *controlplane.Exchange) { <-e.Done(); e.Drop() })
		j := open(must(relay.NewUser("stalled", controlplane.Masters)), time.Hour)
		j.timeout = 200 * time.Millisecond
		j.Store(ctx, intentIn("shop", "only-logged"))
		Expect(log).To(gbytes.Say("only in this log.*only-logged"))
	})

	It("removes what has expired, and then sends nothing", func() {
		namespace("aging")
		j, old := open(must(plane.NewUser("aging", controlplane.Masters)), time.Hour), intentIn("aging", "old")
		old.Time = metav1.NewMicroTime(time.Now().Add(-2 * time.Hour))
		j.Store(ctx, old)
		j.Store(ctx, intentIn("aging", "new"))
		start(j)
		Eventually(stored).WithArguments("aging").Should(Equal([]string{"aging/new"}))
		verbs := func() (verbs []string) {
			for _, request := range must(plane.Requests()) {
				if request.User == "aging" {
					verbs = append(verbs, request.Verb)
				}
			}
			return verbs
		}
		Eventually(verbs).Should(ConsistOf("create", "create", "list", "delete"))
		Consistently(verbs, time.Second).Should(HaveLen(4))
	})

	It("keeps a namespace to its cap", func() {
		namespace("busy")
		j := open(plane.User, time.Hour, "busy")
		j.limits.cap.entries = 3
		start(j)
		for i := range 6 {
			j.Store(ctx, intentIn("busy", fmt.Sprint(i)))
		}
		Eventually(stored).WithArguments("busy").Should(Equal([]string{"busy/3", "busy/4", "busy/5"}))
	})

	It("answers someone who may read only one namespace", func() {
		Expect(admin.Create(ctx, &rbacv1.RoleBinding{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "tenant"},
			RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: "mute"}, Subjects: []rbacv1.Subject{{Kind: "User", Name: "tenant"}}})).To(Succeed())
		tenant := open(must(plane.NewUser("tenant")), time.Hour).client
		Eventually(func() ([]graftv1alpha1.JournalEntry, error) { return Find(ctx, tenant, Query{Namespace: "shop"}) }).Should(HaveLen(2))
	})
})

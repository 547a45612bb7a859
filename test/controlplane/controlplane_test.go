package controlplane

import (
	"net/http"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
)

func TestControlPlane(t *testing.T) {
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(time.Minute)
	RunSpecs(t, "Control plane")
}

var _ = Describe("a control plane", Ordered, func() {
	var (
		plane           *ControlPlane
		relay           *Relay
		direct, relayed corev1client.ConfigMapInterface
	)
	configMapsOf := func(user *User, err error) corev1client.ConfigMapInterface {
		Expect(err).NotTo(HaveOccurred())
		return corev1client.NewForConfigOrDie(user.Config).ConfigMaps("default")
	}
	create := func(ctx SpecContext, through corev1client.ConfigMapInterface, name string) error {
		_, err := through.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
		return err
	}
	stored := func(ctx SpecContext, name string) bool {
		_, err := direct.Get(ctx, name, metav1.GetOptions{})
		Expect(err).To(Or(Succeed(), MatchError(apierrors.IsNotFound, "IsNotFound")))
		return err == nil
	}

	BeforeAll(func() {
		var err error
		plane, err = Start(Options{Audit: true})
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(plane.Stop)
		direct = configMapsOf(plane.User, nil)
	})

	BeforeEach(func() {
		var err error
		relay, err = plane.StartRelay()
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(relay.Stop)
		relayed = configMapsOf(relay.NewUser("ada", Masters))
	})

	It("audits a relayed request under its sender's name", func(ctx SpecContext) {
		Expect(create(ctx, relayed, "audited")).To(Succeed())
		Eventually(plane.Requests).Should(ContainElement(And(
			HaveField("User", "ada"), HaveField("Verb", "create"), HaveField("Resource", "configmaps"),
			HaveField("Namespace", "default"), HaveField("Name", "audited"), HaveField("Code", http.StatusCreated))))
	})

	It("gives a relayed user no more rights", func(ctx SpecContext) {
		Expect(create(ctx, configMapsOf(relay.NewUser("nobody")), "refused")).To(MatchError(apierrors.IsForbidden, "IsForbidden"))
	})

	It("fails a request before it takes effect", func(ctx SpecContext) {
		relay.SetHook(func(e *Exchange) { e.Fail(http.StatusInternalServerError) })
		Expect(create(ctx, relayed, "failed")).To(MatchError(apierrors.IsInternalError, "IsInternalError"))
		Expect(stored(ctx, "failed")).To(BeFalse())
	})

	It("loses a reply after the write took effect", func(ctx SpecContext) {
		relay.SetHook(func(e *Exchange) { e.Forward(); e.Drop() })
		Expect(create(ctx, relayed, "lost")).NotTo(Succeed())
		Expect(stored(ctx, "lost")).To(BeTrue())
	})

	It("keeps watch events back while they lag", func(ctx SpecContext) {
		watch, err := relayed.Watch(ctx, metav1.ListOptions{FieldSelector: "metadata.name=late", ResourceVersion: "0"})
		Expect(err).NotTo(HaveOccurred())
		defer watch.Stop()
		relay.SetWatchLag(time.Hour)
		Expect(create(ctx, direct, "late")).To(Succeed())
		Consistently(watch.ResultChan(), 300*time.Millisecond).ShouldNot(Receive())
		relay.SetWatchLag(0)
		Eventually(watch.ResultChan()).Should(Receive(HaveField("Object.ObjectMeta.Name", "late")))
	})

	It("answers 404 without a Status while its route is lost", func(ctx SpecContext) {
		Expect(create(ctx, direct, "routed")).To(Succeed())
		get := func() error {
			_, err := relayed.Get(ctx, "routed", metav1.GetOptions{})
			return err
		}
		relay.LoseRoute()
		Expect(get()).To(And(MatchError(apierrors.IsNotFound, "IsNotFound"), MatchError(apierrors.IsUnexpectedServerError, "IsUnexpectedServerError")))
		relay.RestoreRoute()
		Expect(get()).To(Succeed())
	})

	It("goes back to a snapshot of etcd", func(ctx SpecContext) {
		Expect(create(ctx, direct, "earlier")).To(Succeed())
		snapshot, err := plane.SnapshotEtcd()
		Expect(err).NotTo(HaveOccurred())
		Expect(create(ctx, direct, "later")).To(Succeed())
		Expect(plane.RestoreEtcd(snapshot)).To(Succeed())
		Expect(stored(ctx, "earlier")).To(BeTrue())
		Expect(stored(ctx, "later")).To(BeFalse())
	})

	It("restarts its API server with the same address and data", func(ctx SpecContext) {
		Expect(create(ctx, direct, "lasting")).To(Succeed())
		plane.StopAPIServer()
		Expect(create(ctx, relayed, "unheard")).NotTo(Succeed())
		Expect(plane.StartAPIServer()).To(Succeed())
		Expect(stored(ctx, "lasting")).To(BeTrue())
	})
})

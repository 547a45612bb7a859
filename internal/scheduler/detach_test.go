package scheduler

import (
	"context"
	"errors"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

var _ = Describe("a pass", func() {
	var (
		passes  *Detaching
		q       Queue
		endings chan ending
		request reconcile.Request
	)
	BeforeEach(func() {
		q, endings = workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[reconcile.Request]()), make(chan ending, 1)
		DeferCleanup(q.ShutDown)
		passes = &Detaching{Queue: func() Queue { return q }, Patience: time.Millisecond, Limit: 1, Backoff: workqueue.DefaultTypedControllerRateLimiter[reconcile.Request](),
			Inner: reconcile.Func(func(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
				if request.Name != "at-source" {
					defer AtCluster(ctx)()
				}
				end := <-endings
				return end.result, end.err
			})}
	})

	It("that ends in time gives its worker the result, or its panic as an error", func(ctx context.Context) {
		passes.Patience = time.Hour
		endings <- ending{result: reconcile.Result{RequeueAfter: time.Minute}}
		Expect(passes.Reconcile(ctx, request)).To(HaveField("RequeueAfter", time.Minute))

		passes.Inner = reconcile.Func(func(context.Context, reconcile.Request) (reconcile.Result, error) { panic("a bug") })
		Expect(passes.Reconcile(ctx, request)).Error().To(MatchError(ContainSubstring("a bug")))
	})

	DescribeTable("that runs late is followed by another",
		func(ctx context.Context, woken bool, end ending) {
			Expect(passes.Reconcile(ctx, request)).To(BeZero())
			if woken {
				Expect(passes.begin(ctx, request)).To(BeNil(), "two passes overlap")
			}
			Expect(q.Len()).To(BeZero())
			endings <- end
			Eventually(q.Len).WithTimeout(time.Minute).Should(Equal(1))
			backsOff := passes.Backoff.NumRequeues(request) > 0
			Expect(backsOff).To(Equal(end.err != nil))
		},
		Entry("if it was woken meanwhile", true, ending{result: reconcile.Result{RequeueAfter: time.Hour}}),
		Entry("if it failed", false, ending{err: errors.New("refused")}),
		Entry("when it asks for one", false, ending{result: reconcile.Result{RequeueAfter: time.Millisecond}}),
	)

	DescribeTable("that runs late keeps its worker",
		func(ctx context.Context, name string, others int) {
			for range others {
				Expect(passes.Reconcile(ctx, request)).To(BeZero())
			}
			returned := make(chan error, 1)
			go func() {
				_, err := passes.Reconcile(ctx, reconcile.Request{NamespacedName: types.NamespacedName{Name: name}})
				returned <- err
			}()
			Consistently(returned).ShouldNot(Receive())
			close(endings)
			Eventually(returned).WithTimeout(time.Minute).Should(Receive(BeNil()))
		},
		Entry("while it is the source that is slow", "at-source", 0),
		Entry("while too many run without one", "at-cluster", 1),
	)

	It("that runs late keeps the manager from stopping", func(ctx context.Context) {
		Expect(passes.Reconcile(ctx, request)).To(BeZero())
		ended, stop := context.WithCancel(ctx)
		stop()
		stopped := make(chan error, 1)
		go func() { stopped <- passes.Start(ended) }()
		Consistently(stopped).ShouldNot(Receive())
		endings <- ending{}
		Eventually(stopped).WithTimeout(time.Minute).Should(Receive(BeNil()))
	})
})

package target

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
)

var _ = DescribeTable("an outage reads the same at every attempt",
	func(first, second, cause string) {
		message := (&unreachableError{errors.New(first)}).Error()
		Expect(message).To(Equal((&unreachableError{errors.New(second)}).Error()))
		Expect(message).To(HaveSuffix(cause))
	},
	Entry("whatever the local port", "read tcp 127.0.0.1:5001->127.0.0.1:443: read: connection reset", "read tcp 127.0.0.1:5002->127.0.0.1:443: read: connection reset", "connection reset"),
	Entry("whichever address of a name is tried", "dial tcp 127.0.0.1:443: connect: connection refused", "dial tcp [::1]:443: connect: connection refused", "connection refused"),
	Entry("whatever the time", "x509: certificate has expired: current time 2030-01-01T00:00:01Z is after 2029-01-01T00:00:00Z",
		"x509: certificate has expired: current time 2030-01-01T00:00:06Z is after 2029-01-01T00:00:00Z", "is after 2029-01-01T00:00:00Z"),
)

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(request *http.Request) (*http.Response, error) { return f(request) }

var _ = DescribeTable("a request's error is an outage",
	func(err error, want bool) {
		classified := (&Cluster{connection: &connection{}}).classify(err)
		Expect(IsOutage(fmt.Errorf("wrapped: %w", classified))).To(Equal(want))
		Expect(classified).To(MatchError(err))
	},
	Entry("without an answer", errors.New("connection refused"), true),
	Entry("with a 401", apierrors.NewUnauthorized("no"), true),
	Entry("with a 503", apierrors.NewServiceUnavailable("no"), true),
	Entry("with a 504", apierrors.NewTimeoutError("no", 0), true),
	Entry("not with a 400", apierrors.NewBadRequest("no"), false),
	Entry("not with a 500", apierrors.NewInternalError(errors.New("no")), false),
	Entry("not when its caller gave up", context.Canceled, false),
)

var _ = It("does not take the error of a wrapping transport for the cluster's answer", func(ctx context.Context) {
	refusal := apierrors.NewNotFound(schema.GroupResource{Resource: "leases"}, "graft")
	config := &rest.Config{Host: "http://127.0.0.1:1"}
	config.Wrap(func(http.RoundTripper) http.RoundTripper {
		return roundTripFunc(func(*http.Request) (*http.Response, error) { return nil, refusal })
	})
	cluster, err := Connect(config, Options{})
	Expect(err).NotTo(HaveOccurred())
	defer cluster.Close()
	err = cluster.AwaitProbe(ctx).Err
	Expect(err).To(And(Satisfy(IsOutage), Not(Satisfy(apierrors.IsNotFound))))
	Expect(errors.Is(err, refusal)).To(BeTrue())
})

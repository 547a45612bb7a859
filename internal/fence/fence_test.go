package fence

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

type record = resourcelock.LeaderElectionRecord

// slowLease takes its time over each write.
type slowLease struct {
	resourcelock.Interface
	now  time.Time
	took time.Duration
	err  error
}

func (s *slowLease) Create(ctx context.Context, r record) error { return s.Update(ctx, r) }

func (s *slowLease) Update(context.Context, record) error {
	s.now = s.now.Add(s.took)
	return s.err
}

// RoundTrip sends the body after the same delay.
func (s *slowLease) RoundTrip(request *http.Request) (*http.Response, error) {
	s.now = s.now.Add(s.took)
	_, err := io.ReadAll(request.Body)
	return nil, err
}

func TestFence(t *testing.T) {
	g, ctx, lease := NewWithT(t), t.Context(), &slowLease{now: time.Unix(0, 0)}
	lock := New(lease, 10*time.Second)
	lock.now = func() time.Time { return lease.now }
	send := func(method string) error {
		request, err := http.NewRequestWithContext(ctx, method, "/", strings.NewReader("{}"))
		g.Expect(err).NotTo(HaveOccurred())
		_, err = lock.Wrap(lease).RoundTrip(request) //nolint:bodyclose // There is no response.
		return err
	}
	g.Expect(send(http.MethodPatch)).To(Succeed(), "before the election, as for --install-crds")
	g.Expect(lock.Update(ctx, record{LeaderTransitions: 3})).To(Succeed())
	g.Expect(send(http.MethodDelete)).To(Succeed())

	lease.now, lease.err = lease.now.Add(10*time.Second), errors.New("conflict")
	g.Expect(lock.Update(ctx, record{LeaderTransitions: 3})).NotTo(Succeed())
	g.Expect(send(http.MethodDelete)).To(MatchError(ErrExpired))
	g.Expect(send(http.MethodGet)).To(Succeed())

	lease.err = nil
	g.Expect(lock.Update(ctx, record{LeaderTransitions: 5})).NotTo(Succeed(), "another has led")
	g.Expect(lock.Create(ctx, record{})).NotTo(Succeed(), "there is no telling who has led")
	g.Expect(lock.Update(ctx, record{LeaderTransitions: 3})).To(Succeed())
	g.Expect(send(http.MethodPost)).To(Succeed())

	lease.took = time.Minute
	g.Expect(send(http.MethodPost)).To(MatchError(ErrExpired), "frozen between the check and the body")
	g.Expect(lock.Update(ctx, record{LeaderTransitions: 3})).To(Succeed())
	g.Expect(lock.check()).To(MatchError(ErrExpired), "frozen between a renewal and its answer")
}

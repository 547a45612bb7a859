package source

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"
)

func TestSharedReads(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, shared := NewWithT(t), &Shared[string, int]{}
		replies, answers, down := make(chan error), make(chan error, 4), errors.New("down")
		ask := func(ctx context.Context) {
			go func() {
				_, err := shared.Get(ctx, "slow", func(context.Context) (int, error) { return 0, <-replies })
				answers <- err
			}()
			time.Sleep(time.Millisecond) // The bubble's clock moves only once that caller waits.
		}
		impatient, giveUp := context.WithCancel(t.Context())
		for _, ctx := range []context.Context{t.Context(), t.Context(), t.Context(), impatient} {
			ask(ctx)
		}

		g.Expect(shared.Get(t.Context(), "other", func(context.Context) (int, error) { return 1, nil })).To(Equal(1))
		giveUp()
		g.Expect(<-answers).To(MatchError(context.Canceled))
		replies <- nil
		g.Expect(<-answers).To(Succeed())
		replies <- down // The first answer was asked for before the others called.
		g.Expect([]error{<-answers, <-answers}).To(HaveEach(MatchError(down)))
		g.Expect(shared.lines).To(BeEmpty())
	})
}

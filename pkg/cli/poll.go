package cli

import (
	"context"
	"errors"
	"net"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/graft/graft/internal/terminal"
)

// poll asks often at first, and then once a second. It rides out an API server
// that restarts. A timeout of 0 is none; its end is context.DeadlineExceeded.
func (s *session) poll(ctx context.Context, timeout time.Duration, step func(context.Context) (bool, error)) error {
	if timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	for pause := 50 * time.Millisecond; ; pause = min(pause*3/2, time.Second) {
		done, err := step(ctx)
		switch {
		case err == nil && done:
			return nil
		case err != nil && ctx.Err() == nil && !isPassing(err):
			return err
		case err != nil && ctx.Err() == nil:
			s.log.Progress(terminal.Linef(terminal.Yellow, "trying again: %v", err))
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
	}
}

func isPassing(err error) bool {
	_, isNetwork := errors.AsType[net.Error](err)
	return isNetwork || apierrors.IsInternalError(err) || apierrors.IsServiceUnavailable(err) || apierrors.IsTooManyRequests(err) ||
		apierrors.IsTimeout(err) || apierrors.IsServerTimeout(err)
}

// raceBackoff is patient: the controller writes status all the time, so a conflict says little.
var raceBackoff = wait.Backoff{Steps: 10, Duration: 20 * time.Millisecond, Factor: 1.5, Jitter: 1}

func isRace(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }

package session

import (
	"context"
	"errors"
	"math"
	"net"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/graft/graft/internal/steer"
	"github.com/graft/graft/internal/terminal"
	"github.com/graft/graft/internal/view"
)

// Poll asks often at first, and then once a second. It rides out an API server
// that restarts. A timeout of 0 is none; its end is context.DeadlineExceeded.
func (s *Session) Poll(ctx context.Context, timeout time.Duration, step func(context.Context) (bool, error)) error {
	if timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	pauses := wait.Backoff{Duration: 50 * time.Millisecond, Factor: 1.5, Cap: time.Second, Steps: math.MaxInt32}
	return pauses.DelayFunc().Until(ctx, true, true, func(ctx context.Context) (bool, error) {
		done, err := step(ctx)
		switch {
		case err == nil || ctx.Err() != nil:
		case isPassing(err):
			s.Log.Progress(terminal.Linef(terminal.Yellow, "trying again: %v", err))
		default:
			return false, err
		}
		return done && err == nil, nil
	})
}

func isPassing(err error) bool {
	_, isNetwork := errors.AsType[net.Error](err)
	return isNetwork || apierrors.IsInternalError(err) || apierrors.IsServiceUnavailable(err) || apierrors.IsTooManyRequests(err) ||
		apierrors.IsTimeout(err) || apierrors.IsServerTimeout(err)
}

// IsRace reports whether another write came first.
func IsRace(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }

// ErrStuck ends a Poll in which waiting will not help.
var ErrStuck = errors.New("stuck")

// Update patches a subject as it is now, and again after a conflict. It returns what was stored, and whether that is new.
func (s *Session) Update(ctx context.Context, of view.Subject, change func(view.Subject) error) (next view.Subject, changed bool, err error) {
	err = retry.RetryOnConflict(steer.RaceBackoff, func() error {
		latest, err := s.Reread(ctx, of)
		if err != nil {
			return err
		} else if latest.IsZero() {
			return apierrors.NewNotFound(schema.GroupResource{Resource: of.Kind().Kind}, of.Object().GetName())
		}
		next = latest.Clone()
		if err := change(next); err != nil {
			return err
		}
		if changed = !equality.Semantic.DeepEqual(latest.Object(), next.Object()); !changed {
			return nil
		}
		return s.Source.Patch(ctx, next.Object(), client.MergeFromWithOptions(latest.Object(), client.MergeFromWithOptimisticLock{}))
	})
	return next, changed, err
}

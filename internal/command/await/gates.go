package await

import (
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/command/session"
	"github.com/graft/graft/internal/command/statustext"
	"github.com/graft/graft/internal/fleet"
	"github.com/graft/graft/internal/view"
	"github.com/graft/graft/internal/view/statusview"
)

// defaultDeadline is that of a Set without spec.rollout.progressDeadline.
const defaultDeadline = 10 * time.Minute

// Patience is how long a wait may last. Its zero value has no end.
type Patience struct {
	started time.Time
	timeout time.Duration
}

// Within starts a wait now. A timeout of 0 is none.
func Within(timeout time.Duration) Patience { return Patience{time.Now(), timeout} }

func (p Patience) lastsUntil(t time.Time) bool {
	return p.timeout <= 0 || t.Before(p.started.Add(p.timeout))
}

// SeesOpening reports whether the window that a Set waits for opens before the wait ends.
func (p Patience) SeesOpening(w *statusview.Waiting) bool {
	return w != nil && w.Until != nil && p.lastsUntil(w.Until.Time)
}

// seesRollback reports whether a failure may still end in a rollback, which comes only at the progress deadline.
func (p Patience) seesRollback(set *graftv1alpha1.ManagedResourceSet) bool {
	spec, stable, deadline := fleet.RolloutOf(set), set.Status.StableRevision, defaultDeadline
	if spec.ProgressDeadline != nil {
		deadline = spec.ProgressDeadline.Duration
	}
	return spec.OnFailure == graftv1alpha1.OnFailureRollback && stable != "" && stable != set.Status.Revision && p.lastsUntil(p.started.Add(deadline))
}

// outlasts reports whether time alone will change a state that otherwise ends a wait.
func (p Patience) outlasts(set *graftv1alpha1.ManagedResourceSet, state view.State) bool {
	return state == graftv1alpha1.ReasonOutsideWindow && p.SeesOpening(statusview.WaitingOf(set)) ||
		state == graftv1alpha1.ReasonProgressing && p.seesRollback(set)
}

// gateError returns nil unless a wait that has not reached its goal ended in a state with an exit code of its own.
func gateError(name view.ObjectName, goal Goal, state view.State) error {
	switch state {
	case graftv1alpha1.ReasonRolledBack:
		return &session.ExitError{Code: session.RolledBack, Err: fmt.Errorf("%s is not %s: its revision was rolled back", name, goal)}
	case graftv1alpha1.ReasonAwaitingApproval:
		return &session.ExitError{Code: session.Gated, Err: fmt.Errorf("%s is not %s yet: it waits for an approval, and then goes on by itself", name, goal)}
	case graftv1alpha1.ReasonOutsideWindow:
		return &session.ExitError{Code: session.Gated, Err: fmt.Errorf("%s is not %s yet: it waits for a window, and then goes on by itself", name, goal)}
	default:
		return nil
	}
}

// Freeze is a Set's wait for a window, as the commands that delete meet it.
type Freeze struct {
	*statusview.Waiting
	set     view.ObjectName
	message string
}

// FreezeOf returns nil unless a Set's present status says that it waits for a window. The Set may be nil.
func FreezeOf(set *graftv1alpha1.ManagedResourceSet) *Freeze {
	if set == nil {
		return nil
	}
	w := statusview.WaitingOf(set)
	if w == nil || w.Reason != graftv1alpha1.ReasonOutsideWindow {
		return nil
	}
	w.Command = "" // No Approval lets a delete through.
	return &Freeze{w, view.NameOf(view.SetKind, set), meta.FindStatusCondition(set.Status.Conditions, graftv1alpha1.Ready).Message}
}

func (f *Freeze) String() string {
	return fmt.Sprintf("%s is %s: %s", f.set, statustext.Waiting(*f.Waiting), f.message)
}

// Exit ends a command at the freeze. then says what happens once it is over.
func (f *Freeze) Exit(then string) error {
	return &session.ExitError{Code: session.Gated, Err: fmt.Errorf("%s. No approval lets a delete past a window; %s", f, then)}
}

// Package await follows a ManagedResource or a Set until it is applied or healthy, or waiting will not help.
package await

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/command/session"
	"github.com/graft/graft/internal/command/statustext"
	"github.com/graft/graft/internal/fleet"
	"github.com/graft/graft/internal/status"
	"github.com/graft/graft/internal/terminal"
	"github.com/graft/graft/internal/view"
	"github.com/graft/graft/internal/view/statusview"
	"github.com/graft/graft/pkg/inventory"
)

const (
	// failureGrace lets the controller retry, and replace a failure of the previous content.
	failureGrace = 3 * time.Second
	// QuietStart is how long a controller has to react before a wait remarks on its silence.
	QuietStart = 2 * time.Second
	// outageGrace lets a wait ride out a restart of the controller.
	outageGrace = time.Minute
	// causesTimeout bounds the look at the target after a wait has failed.
	causesTimeout = 20 * time.Second
)

// Goal is the value of --wait. It is empty for no wait.
type Goal string

const (
	Healthy Goal = "healthy"
	Applied Goal = "applied"
)

func (g *Goal) String() string { return string(*g) }

func (*Goal) Type() string { return "healthy|applied" }

func (g *Goal) Set(value string) error {
	known, found := map[string]Goal{"healthy": Healthy, "applied": Applied, "true": Healthy, "false": ""}[value]
	if !found {
		return errors.New("use healthy or applied")
	}
	*g = known
	return nil
}

// waiter follows a subject from the generation that it was submitted at.
type waiter struct {
	*session.Session
	goal              Goal
	submitted, latest view.Subject
	before            *resourcesv1alpha1.ManagedResourceStatus
	last              outlook
	patience          Patience
	stuck             Grace
	// heard says that a controller has had to answer during the wait, if the goal is reached.
	heard bool
	// cluster is only for counting healthy objects, so a wait does without it.
	cluster      *view.Connection
	triedCluster bool
}

// Until shows progress until the goal is reached. Otherwise it shows what is wrong.
func Until(ctx context.Context, s *session.Session, submitted view.Subject, changed bool, goal Goal, timeout time.Duration) (view.State, error) {
	w := &waiter{Session: s, goal: goal, patience: Within(timeout), heard: changed, submitted: submitted, latest: submitted, last: outlook{Verdict: view.Verdict{State: view.StatePending}}}
	if changed && submitted.MR != nil {
		w.before = &submitted.MR.Status
	}
	err := s.Poll(ctx, timeout, w.step)
	s.Log.EndProgress()
	if w.cluster != nil {
		w.cluster.Close()
	}
	gaveUp := errors.Is(err, session.ErrStuck) || errors.Is(err, context.DeadlineExceeded)
	switch atGate := gateError(submitted.Name(), goal, w.last.State); {
	case gaveUp && atGate != nil:
		err = atGate
	case gaveUp && w.last.State == view.StateNoController:
		return w.last.State, fmt.Errorf("%s is not known to be %s: %s", submitted.Name(), goal, w.last.Message)
	case errors.Is(err, session.ErrStuck) && w.last.refusing > 0:
		err = fmt.Errorf("%s is not %s: it failed on %s", submitted.Name(), goal, view.Count(w.last.refusing, "Target"))
	case errors.Is(err, session.ErrStuck):
		err = fmt.Errorf("%s is not %s: its state is %s", submitted.Name(), goal, w.last.State)
	case errors.Is(err, context.DeadlineExceeded):
		err = fmt.Errorf("%s is not %s after %s: its state is %s. The controller keeps trying", submitted.Name(), goal, timeout, w.last.State)
	default:
		if w.last.State == graftv1alpha1.ReasonNoTargets {
			s.Warn("%s selects no Target", submitted.Name())
		}
		for _, remark := range w.last.remarks {
			s.Warn("%s", remark)
		}
		return w.last.State, err
	}
	w.showCauses(ctx)
	return w.last.State, err
}

func (w *waiter) step(ctx context.Context) (bool, error) {
	if err := w.refresh(ctx); err != nil {
		return false, err
	}
	var live view.Liveness
	if w.latest.Set == nil {
		w.last, live = resourceOutlook(w.before, w.latest.MR, w.goal), w.Leases().Of(ctx, w.latest)
		w.last.Verdict = live.Overrule(w.last.Verdict)
		w.last.progress = w.resourceProgress(ctx)
	} else if report, err := statusview.ReadSource(ctx, &w.Reader, w.latest); err != nil {
		return false, err
	} else {
		w.last, live = setOutlook(report, fleet.RolloutOf(w.latest.Set), w.goal), report.Liveness
		w.last.stuck = w.last.stuck && !w.patience.outlasts(w.latest.Set, w.last.State)
	}
	switch {
	case live.Outage != "":
		w.last = outlook{Verdict: w.last.Verdict, stuck: live.Silence > outageGrace, progress: []terminal.Line{{Style: terminal.Red, Text: live.Outage}}}
	case !w.last.reached:
		w.heard = true
	case !w.heard && !live.Known:
		if err := w.askForEcho(ctx); err == nil {
			w.heard, w.last = true, outlook{Verdict: view.StatePending.Because("no controller has answered yet")}
		} else if errors.Is(err, errNoEcho) || apierrors.IsForbidden(err) {
			w.Note("this is the last report; no Lease shows whether its controller is still running, and it could not be asked: %v", err)
		} else {
			return false, err
		}
	}
	if w.last.State != view.StatePending || time.Since(w.patience.started) > QuietStart {
		w.Log.Progress(w.last.progress...)
	}
	return w.last.reached, w.stuck.Check(w.last.stuck)
}

// Grace lets the controller retry before a wait gives up.
type Grace struct{ since time.Time }

// Check returns session.ErrStuck once it has been told for a while, without a break, that waiting will not help.
func (g *Grace) Check(stuck bool) error {
	switch {
	case !stuck:
		g.since = time.Time{}
	case g.since.IsZero():
		g.since = time.Now()
	case time.Since(g.since) > failureGrace:
		return session.ErrStuck
	}
	return nil
}

// refresh refuses to go on with content that is no longer the submitted one.
func (w *waiter) refresh(ctx context.Context) error {
	name := w.submitted.Name()
	found, err := w.Reread(ctx, w.submitted)
	switch {
	case err != nil:
		return err
	case found.IsZero():
		return fmt.Errorf("%s was deleted during the wait", name)
	case !slices.Equal(view.SecretNames(found), view.SecretNames(w.submitted)):
		return fmt.Errorf("%s was given another bundle during the wait", name)
	}
	w.latest = found
	return nil
}

func (w *waiter) resourceProgress(ctx context.Context) []terminal.Line {
	mr, head := w.latest.MR, string(w.last.State)
	if w.last.State != view.StatePending {
		applied, total := countApplied(mr)
		head += fmt.Sprintf(": %d/%d applied", applied, total)
		if w.last.State == view.StateReady {
			head += fmt.Sprintf(", %d/%[1]d healthy", total)
		} else if w.goal == Healthy && status.Of(mr).Applied() && w.reachesObjects(ctx) {
			head += fmt.Sprintf(", %d/%d healthy", statusview.NewInspector(w.cluster, mr).CountHealthy(ctx), total)
		}
	}
	lines := []terminal.Line{{Style: statustext.StyleOf(w.last.State), Text: head}}
	if w.last.reached {
		return lines
	}
	for line := range strings.Lines(w.last.Message) {
		lines = append(lines, terminal.Line{Style: terminal.Faint, Text: "  " + strings.TrimSpace(line)})
	}
	return lines
}

func countApplied(mr *resourcesv1alpha1.ManagedResource) (applied, total int) {
	isApplied := status.Of(mr).Applied()
	for _, entry := range inventory.Read(mr.Status.Resources) {
		if entry.Wanted() && !entry.IsHook() {
			total++
			if isApplied || entry.LiveHash != "" {
				applied++
			}
		}
	}
	return applied, total
}

// reachesObjects tries once, and briefly. A count from the wrong cluster is worse than none.
func (w *waiter) reachesObjects(ctx context.Context) bool {
	if entries := view.LastingFirst(w.latest.MR); !w.triedCluster && len(entries) > 0 {
		w.triedCluster = true
		ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
		if cluster, err := w.ReachObjects(ctx, w.latest.MR); err == nil {
			if live, _ := cluster.Get(ctx, entries[0].Ref); cluster.Assumed && !view.BearsStampOf(live, w.latest.MR) {
				cluster.Close()
			} else {
				w.cluster = cluster
			}
		}
	}
	return w.cluster != nil
}

// showCauses prints the status, cut down to what is wrong.
func (w *waiter) showCauses(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, causesTimeout)
	defer cancel()
	report := &statusview.Report{Summary: statusview.Summary{ObjectName: w.latest.Name()}}
	if w.last.State != view.StatePending {
		read, _ := statusview.Read(ctx, &w.Reader, w.latest) // The wait's own error says more.
		report = cmp.Or(read, report)
	}
	report.Verdict = w.last.Verdict
	report.Objects = slices.DeleteFunc(statusview.WithoutReady(report.Objects), func(o statusview.Object) bool { return o.Verdict == view.Verdict{State: view.StateUnknown} })
	report.Targets = slices.DeleteFunc(report.Targets, func(t statusview.Target) bool { return t.State == view.StateReady })
	w.Log.Print(statustext.Tree(*report).Lines()...)
	if set := w.latest.Set; set != nil {
		if command, effect := advice(set, w.last.State); command != "" {
			w.Note("%s %s", w.Hint(command), effect)
		}
	}
}

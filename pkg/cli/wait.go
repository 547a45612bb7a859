package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/terminal"
	"github.com/graft/graft/pkg/inventory"
)

const (
	// failureGrace lets the controller retry, and replace a failure of the previous content.
	failureGrace = 3 * time.Second
	// quietStart is how long a controller has to react before a wait remarks on its silence.
	quietStart = 2 * time.Second
	// causesTimeout bounds the look at the target after a wait has failed.
	causesTimeout = 20 * time.Second
)

// goal is the value of --wait. It is empty for no wait.
type goal string

const (
	untilHealthy goal = "healthy"
	untilApplied goal = "applied"
)

func (g *goal) String() string { return string(*g) }
func (*goal) Type() string     { return "healthy|applied" }

func (g *goal) Set(value string) error {
	known, found := map[string]goal{"healthy": untilHealthy, "applied": untilApplied, "true": untilHealthy, "false": ""}[value]
	if !found {
		return errors.New("use healthy or applied")
	}
	*g = known
	return nil
}

// waiter follows a subject from the generation that it was submitted at.
type waiter struct {
	*session
	goal                goal
	submitted, latest   subject
	before              *resourcesv1alpha1.ManagedResourceStatus
	last                outlook
	started, stuckSince time.Time
	// cluster is only for counting healthy objects, so a wait does without it.
	cluster      *connection
	triedCluster bool
}

var errStuck = errors.New("stuck")

// await shows progress until the goal is reached. Otherwise it shows what is wrong.
func (s *session) await(ctx context.Context, submitted subject, changed bool, goal goal, timeout time.Duration) (state, error) {
	w := &waiter{session: s, goal: goal, started: time.Now(), submitted: submitted, latest: submitted, last: outlook{verdict: verdict{State: statePending}}}
	if changed && submitted.mr != nil {
		w.before = &submitted.mr.Status
	}
	err := s.poll(ctx, timeout, w.step)
	s.log.EndProgress()
	if w.cluster != nil {
		w.cluster.Close()
	}
	switch {
	case errors.Is(err, errStuck) && w.last.refusing > 0:
		err = fmt.Errorf("%s is not %s: it failed on %s", submitted.name(), goal, count(w.last.refusing, "Target"))
	case errors.Is(err, errStuck):
		err = fmt.Errorf("%s is not %s: its state is %s", submitted.name(), goal, w.last.State)
	case errors.Is(err, context.DeadlineExceeded):
		err = fmt.Errorf("%s is not %s after %s: its state is %s. The controller keeps trying", submitted.name(), goal, timeout, w.last.State)
	default:
		if w.last.State == graftv1alpha1.ReasonNoTargets {
			s.warn("%s selects no Target, so nothing was applied", submitted.name())
		}
		for _, remark := range w.last.remarks {
			s.warn("%s", remark)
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
	if w.latest.set == nil {
		w.last = resourceOutlook(w.before, w.latest.mr, w.goal)
		w.last.progress = w.resourceProgress(ctx)
	} else if report, err := w.surveySet(ctx, w.latest.set); err != nil {
		return false, err
	} else {
		w.last = setOutlook(report, rolloutOf(w.latest.set), w.goal)
	}
	if w.last.State != statePending || time.Since(w.started) > quietStart {
		w.log.Progress(w.last.progress...)
	}
	switch {
	case !w.last.stuck:
		w.stuckSince = time.Time{}
	case w.stuckSince.IsZero():
		w.stuckSince = time.Now()
	case time.Since(w.stuckSince) > failureGrace:
		return false, errStuck
	}
	return w.last.reached, nil
}

// refresh refuses to go on with content that is no longer the submitted one.
func (w *waiter) refresh(ctx context.Context) error {
	name := w.submitted.name()
	found, err := w.lookUp(ctx, reference{name: name.Name, isResource: w.submitted.mr != nil, isSet: w.submitted.set != nil})
	switch {
	case err != nil:
		return err
	case found.isZero() || found.object().GetUID() != w.submitted.object().GetUID():
		return fmt.Errorf("%s was deleted during the wait", name)
	case !slices.Equal(secretNames(found), secretNames(w.submitted)):
		return fmt.Errorf("%s was given another bundle during the wait", name)
	}
	w.latest = found
	return nil
}

func (w *waiter) resourceProgress(ctx context.Context) []terminal.Line {
	mr, head := w.latest.mr, string(w.last.State)
	if w.last.State != statePending {
		applied, total := countApplied(mr)
		head += fmt.Sprintf(": %d/%d applied", applied, total)
		if w.last.State == stateReady {
			head += fmt.Sprintf(", %d/%[1]d healthy", total)
		} else if w.goal == untilHealthy && isApplied(mr) && w.reachesObjects(ctx) {
			head += fmt.Sprintf(", %d/%d healthy", newInspector(w.cluster, mr).countHealthy(ctx), total)
		}
	}
	lines := []terminal.Line{{Style: w.last.State.style(), Text: head}}
	if w.last.reached {
		return lines
	}
	for line := range strings.Lines(w.last.Message) {
		lines = append(lines, terminal.Line{Style: terminal.Faint, Text: "  " + strings.TrimSpace(line)})
	}
	return lines
}

func countApplied(mr *resourcesv1alpha1.ManagedResource) (applied, total int) {
	for _, entry := range inventory.Read(mr.Status.Resources) {
		if entry.Wanted() {
			total++
			if isApplied(mr) || entry.LiveHash != "" {
				applied++
			}
		}
	}
	return applied, total
}

// reachesObjects tries once, and briefly. A count from the wrong cluster is worse than none.
func (w *waiter) reachesObjects(ctx context.Context) bool {
	if entries := inventory.Read(w.latest.mr.Status.Resources).Sorted(); !w.triedCluster && len(entries) > 0 {
		w.triedCluster = true
		ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
		if cluster, err := w.reachObjects(ctx, w.latest.mr); err == nil {
			if live, _ := cluster.Get(ctx, entries[0].Ref); cluster.assumed && !bearsStampOf(live, w.latest.mr) {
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
	report, _ := w.report(ctx, w.latest)
	if report == nil || w.last.State == statePending {
		report = &statusReport{summary: summarise(w.latest)}
	}
	report.verdict = w.last.verdict
	report.Objects = slices.DeleteFunc(withoutReady(report.Objects), func(o objectStatus) bool { return o.verdict == verdict{State: stateUnknown} })
	report.Targets = slices.DeleteFunc(report.Targets, func(t targetStatus) bool { return t.State == stateReady })
	w.log.Print(report.lines()...)
	if set := w.latest.set; set != nil && w.last.State == graftv1alpha1.ReasonPaused {
		w.note("%s goes on", w.hint("rollout resume "+set.Name))
	} else if set != nil && len(set.Status.Revisions) > 1 {
		w.note("%s goes back to the revision before", w.hint("rollout undo "+set.Name))
	}
}

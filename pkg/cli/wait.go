package cli

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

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
	// shownTargets is how many troubled clusters the progress names.
	shownTargets = 5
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

// outlook is how a wait stands.
type outlook struct {
	verdict
	reached bool
	// stuck says that it takes an operator to go on.
	stuck    bool
	progress []terminal.Line
	// refusing counts the Targets of a Set on which an object is refused or held.
	refusing int
	// remarks are for when the goal is reached.
	remarks []string
}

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

// resourceOutlook takes the status that was there when the content changed, or nil if it did not.
func resourceOutlook(before *resourcesv1alpha1.ManagedResourceStatus, latest *resourcesv1alpha1.ManagedResource, goal goal) outlook {
	now := judgeResource(latest)
	// A failure carries no generation. It is the previous content's for as long as the status has not moved.
	if now.needsAction() && equality.Semantic.DeepEqual(before, &latest.Status) {
		return outlook{verdict: verdict{statePending, "no controller has reported on the latest change yet; before it, " + now.Message}}
	}
	// The controller carries a hold's message into the next pass, so only another one is surely this content's.
	if now.State == stateHeld && before != nil && before.Condition(resourcesv1alpha1.ResourcesApplied).Message == now.Message {
		return outlook{verdict: verdict{stateApplying, "as before the latest change, " + now.Message}}
	}
	return outlook{
		verdict: now,
		remarks: remarksOn(latest),
		reached: now.State == stateReady || goal == untilApplied && isApplied(latest),
		stuck:   now.needsAction() || now.State == stateIgnored || now.State == stateDeleting,
	}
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
			if live, _ := cluster.Get(ctx, entries[0].Ref); cluster.assumed && (live == nil || !bearsStampOf(live, w.latest.mr)) {
				cluster.Close()
			} else {
				w.cluster = cluster
			}
		}
	}
	return w.cluster != nil
}

func setOutlook(report *statusReport, spec graftv1alpha1.Rollout, goal goal) outlook {
	o := outlook{verdict: report.verdict}
	if o.State == statePending {
		o.progress = []terminal.Line{{Style: terminal.Yellow, Text: o.verdict.String()}}
		return o
	}
	o.progress = []terminal.Line{terminal.Linef(o.State.style(), "%s: revision %d", o.State, report.Revision)}
	for _, stage := range report.Stages {
		line := stageLine(stage)
		o.progress = append(o.progress, terminal.Linef(line.Style, "  %s", line.Text))
	}
	var applied, troubled int32
	for _, t := range report.Targets {
		if t.child == nil || t.Stage == "" || t.Revision != report.Revision {
			continue
		}
		if isApplied(t.child) {
			applied++
			o.remarks = append(o.remarks, remarksOn(t.child)...)
		} else if t.needsAction() {
			o.refusing++
		}
		if t.State != stateReady && troubled < shownTargets {
			troubled++
			o.progress = append(o.progress, terminal.Linef(terminal.Faint, "  Target %s: %s", t.Name, t.verdict))
		}
	}
	switch counts := report.Counts; {
	case o.State == graftv1alpha1.ReasonRolledOut || o.State == graftv1alpha1.ReasonNoTargets:
		o.reached = true
	case o.State == graftv1alpha1.ReasonInvalidSpec || o.State == graftv1alpha1.ReasonCannotReadSecret || o.State == stateDeleting:
		o.stuck = true // The counts are those of an earlier revision.
	case goal == untilApplied && counts.Updated == counts.Targets && applied == counts.Targets:
		o.reached = true
	case o.State == graftv1alpha1.ReasonProgressing || o.State == graftv1alpha1.ReasonSoaking || o.State == graftv1alpha1.ReasonWriteFailed:
		o.stuck = o.refusing > int(spec.MaxFailures)
	default:
		o.stuck = true
	}
	return o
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

// Package window says whether ChangeWindows allow a change at a time, and when they next will.
//
// It is pure, and fails closed: a window that cannot be read denies. A schedule follows the
// wall clock of its zone (clock.go), so a window that ends at 06:00 does so on every day of the year.
package window

import (
	"errors"
	"fmt"
	"strings"
	"time"
	_ "time/tzdata" // The image has no zone files.

	"github.com/robfig/cron/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
)

// Window is a ChangeWindow that has been read.
type Window struct {
	*graftv1alpha1.ChangeWindow
	// Fault says why it cannot be read. It then denies at all times.
	Fault error

	targets, sets labels.Selector
	schedule      cron.Schedule
	zone          *time.Location
}

// Read takes a selector that it cannot read for one that picks all.
func Read(stored *graftv1alpha1.ChangeWindow) *Window {
	w := &Window{ChangeWindow: stored}
	var targetsErr, setsErr error
	w.targets, targetsErr = selectorOf("targetSelector", &stored.Spec.TargetSelector)
	w.sets, setsErr = selectorOf("setSelector", &stored.Spec.SetSelector)
	w.Fault = errors.Join(targetsErr, setsErr, w.readTimes())
	return w
}

func selectorOf(field string, stored *metav1.LabelSelector) (labels.Selector, error) {
	selector, err := metav1.LabelSelectorAsSelector(stored)
	if err != nil {
		return labels.Everything(), fmt.Errorf("%s: %w", field, err)
	}
	return selector, nil
}

func (w *Window) readTimes() (err error) {
	spec := w.Spec
	switch {
	case spec.Schedule == "":
		return nil
	case spec.Duration == nil || spec.Duration.Duration <= 0:
		return errors.New("schedule needs a positive duration")
	case strings.Contains(spec.Schedule, "=") || spec.TimeZone == "Local": // The library would take a zone from there, and Go the machine's.
		return errors.New("name the zone in timeZone, such as Europe/Berlin")
	}
	if w.zone, err = time.LoadLocation(spec.TimeZone); err != nil {
		return fmt.Errorf("timeZone: %w", err)
	}
	if w.schedule, err = cron.NewParser(cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow).Parse(spec.Schedule); err != nil {
		return fmt.Errorf("schedule %q: %w", spec.Schedule, err)
	}
	if w.schedule.Next(time.Unix(0, 0).UTC()).IsZero() {
		return fmt.Errorf("schedule %q names a day that never comes", spec.Schedule)
	}
	return nil
}

func (w *Window) denies() bool { return w.Fault != nil || w.Spec.Type != graftv1alpha1.WindowAllow }

// PicksTarget reports whether the window applies to a Target of its namespace.
func (w *Window) PicksTarget(target *graftv1alpha1.Target) bool {
	return w.targets.Matches(labels.Set(target.Labels))
}

// PicksSet reports whether the window applies to a Set. One of another namespace is a tenant's, whose labels count for nothing.
func (w *Window) PicksSet(set *graftv1alpha1.ManagedResourceSet) bool {
	if set.Namespace != w.Namespace {
		return w.denies() || w.sets.Matches(labels.Set{})
	}
	return w.sets.Matches(labels.Set(set.Labels))
}

// span is one stretch of a window. Its end is no part of it.
type span struct {
	start, end time.Time
	// scheduled is the reading of the wall clock that the schedule gave for it.
	scheduled time.Time
}

// never is later than any search goes.
var never = time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)

// first returns a span before which all have ended at a time.
func (w *Window) first(now time.Time) span {
	always := span{end: never}
	switch {
	case w.Fault != nil:
		return always
	case w.schedule != nil:
		return w.after(span{scheduled: wallClock(now, w.zone).Add(-w.Spec.Duration.Duration - longestJump)})
	}
	if w.Spec.From != nil {
		always.start = w.Spec.From.Time
	}
	if w.Spec.Until != nil {
		always.end = w.Spec.Until.Time
	}
	return always
}

func (w *Window) after(previous span) span {
	if w.schedule != nil {
		// The library sees only UTC: it would leave out a start that the clocks skip.
		if scheduled := w.schedule.Next(previous.scheduled); !scheduled.IsZero() {
			start := firstShowing(scheduled, w.zone)
			return span{start, firstShowing(wallClock(start, w.zone).Add(w.Spec.Duration.Duration), w.zone), scheduled}
		}
	}
	return span{start: never, end: never}
}

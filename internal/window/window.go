// Package window says whether ChangeWindows allow a change at a time, and when they next will.
//
// It is pure, and fails closed: a window that cannot be read denies. A schedule follows the
// wall clock of its zone (clock.go), so a window that ends at 06:00 does so on every day of the year.
package window

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // The image has no zone files.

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
	schedule      *schedule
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
	case spec.From != nil && spec.Until != nil && !spec.From.Before(spec.Until):
		return errors.New("until must be after from")
	case spec.Schedule == "" && spec.Duration == nil:
		return nil
	case spec.Schedule == "" || spec.From != nil || spec.Until != nil:
		return errors.New("set either from and until, or schedule and duration")
	case spec.Duration == nil || spec.Duration.Duration <= 0:
		return errors.New("schedule needs a positive duration")
	case strings.Contains(spec.Schedule, "=") || spec.TimeZone == "Local": // The library would take a zone from there, and Go the machine's.
		return errors.New("name the zone in timeZone, such as Europe/Berlin")
	}
	if w.zone, err = time.LoadLocation(spec.TimeZone); err != nil {
		return fmt.Errorf("timeZone: %w", err)
	}
	if w.schedule, err = parseSchedule(spec.Schedule); err != nil {
		return fmt.Errorf("schedule %q: %w", spec.Schedule, err)
	}
	return nil
}

func (w *Window) denies() bool { return w.Fault != nil || w.Spec.Type != graftv1alpha1.WindowAllow }

// PicksTarget reports whether the window applies to a Target of its namespace.
func (w *Window) PicksTarget(target *graftv1alpha1.Target) bool {
	return w.targets.Matches(labels.Set(target.Labels))
}

// MayHavePicked reports whether the window may have applied to a Target before its labels of some keys were changed.
func (w *Window) MayHavePicked(target *graftv1alpha1.Target, changed []string) bool {
	requirements, _ := w.targets.Requirements()
	return !slices.ContainsFunc(requirements, func(r labels.Requirement) bool {
		return !slices.Contains(changed, r.Key()) && !r.Matches(labels.Set(target.Labels))
	})
}

// PicksSet reports whether the window applies to a Set. One of another namespace is a tenant's, whose labels count for nothing.
func (w *Window) PicksSet(set *graftv1alpha1.ManagedResourceSet) bool {
	if set.Namespace != w.Namespace {
		return w.denies() || w.sets.Matches(labels.Set{})
	}
	return w.sets.Matches(labels.Set(set.Labels))
}

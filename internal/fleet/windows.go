package fleet

import (
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/window"
)

// calendar says which of a Set's Targets are outside their windows.
type calendar struct {
	Gates

	set      *graftv1alpha1.ManagedResourceSet
	selector labels.Requirements
	now      time.Time
	// windows are those that pick the Set.
	windows []*window.Window
	// verdicts are by the windows that were judged, which most Targets share.
	verdicts map[string]*window.Closure
	// next is when one of the closures so far may end.
	next time.Time
}

func newCalendar(s Snapshot) calendar {
	c := calendar{Gates: s.Gates, set: s.Set, now: s.Now, verdicts: map[string]*window.Closure{}}
	if selector, err := metav1.LabelSelectorAsSelector(&s.Set.Spec.TargetSelector); err == nil && len(s.Gates.Windows) > 0 && s.Set.DeletionTimestamp == nil {
		c.selector, _ = selector.Requirements()
	}
	for i := range s.Gates.Windows {
		if w := window.Read(&s.Gates.Windows[i]); w.PicksSet(s.Set) {
			c.windows = append(c.windows, w)
		}
	}
	// Which of two equal windows is named must not depend on the order of a cache.
	slices.SortFunc(c.windows, func(a, b *window.Window) int { return strings.Compare(a.Name, b.Name) })
	return c
}

// closure returns nil if a Target may be changed now. ignoresOwn leaves out the windows of the Set's namespace.
func (c *calendar) closure(target *graftv1alpha1.Target, ignoresOwn bool) *window.Closure {
	if c.Unreadable != nil {
		return &window.Closure{}
	}
	if len(c.windows) == 0 {
		return nil
	}
	// The edit that deselects a Target must not also take it out of its freeze.
	var own, earlier, lenders []*window.Window
	lender, unmet, key := c.Lenders[target.Name], c.unmetKeys(target), ""
	for i, w := range c.windows {
		if w.Namespace == c.set.Namespace && !ignoresOwn && w.PicksTarget(target) {
			own, key = append(own, w), fmt.Sprint(key, " own", i)
		}
		if w.Namespace == c.set.Namespace && len(unmet) > 0 && w.MayHavePicked(target, unmet) {
			earlier, key = append(earlier, w), fmt.Sprint(key, " earlier", i)
		}
		if lender != nil && w.Namespace == lender.Namespace && w.PicksTarget(lender) {
			lenders, key = append(lenders, w), fmt.Sprint(key, " lent", i)
		}
	}
	closure, isKnown := c.verdicts[key]
	if !isKnown {
		closure = window.Judge(c.now, own, earlier, lenders)
		c.verdicts[key] = closure
	}
	if closure != nil {
		c.next = earliest(c.next, closure.Next)
	}
	return closure
}

// unmetKeys are those of the labels for which the Set does not select a Target.
func (c *calendar) unmetKeys(target *graftv1alpha1.Target) (keys []string) {
	for _, requirement := range c.selector {
		if !requirement.Matches(labels.Set(target.Labels)) {
			keys = append(keys, requirement.Key())
		}
	}
	return keys
}

// describe says why a closure holds.
func (c *calendar) describe(closure *window.Closure) string {
	if c.Unreadable != nil {
		return c.Unreadable.Error()
	}
	return closure.String()
}

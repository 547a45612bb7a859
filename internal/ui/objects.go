package ui

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"github.com/graft/graft/internal/status"
	"github.com/graft/graft/internal/view"
	"github.com/graft/graft/internal/view/statusview"
)

// objectsPart is one look into a cluster. Nothing is watched there, so it says when it was taken.
type objectsPart struct {
	Objects []statusview.Object
	Taken   time.Time
}

func (objectsPart) Title() string { return "Objects" }

// ObjectsURL changes with the verdict, which makes the script look again.
func (p *placement) ObjectsURL() string {
	return about("objects", view.NameOf(view.ResourceKind, p.Child), "at", status.Digest(p.Verdict.String(), strconv.FormatInt(p.Child.Status.ObservedGeneration, 10)))
}

// IsWorthALook reports whether the objects are read unasked: they may tell the cause, and their cluster answers.
func (p *placement) IsWorthALook() bool {
	return p.State.Severity() != view.Well && p.State != view.StateUnknown && p.State != view.StateNoController
}

func readObjects(v *visit) (content, error) {
	r := v.fromMirror()
	of, err := v.subject(r)
	if err != nil {
		return nil, err
	}
	report, err := statusview.Read(v.ctx, r, of)
	if err != nil {
		return nil, err
	}
	v.said = pick(v.said, func(n notice) bool { return n.IsWarning }) // The screen around it has the notes.
	slices.SortStableFunc(report.Objects, func(a, b statusview.Object) int { return cmp.Compare(b.State.Severity(), a.State.Severity()) })
	return objectsPart{report.Objects, time.Now()}, nil
}

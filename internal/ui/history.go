package ui

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/graft/graft/internal/journal"
	"github.com/graft/graft/internal/view/historyview"
)

const linesPerPage = 100

// historyScreen answers: what was deleted, when, and by which change?
type historyScreen struct {
	Namespace, Name, Target, Object, Since string
	OnlyDeletes                            bool

	Lines []historyLine
	Pages paging
}

type historyLine struct {
	historyview.Line

	BundleURL string
}

func (historyScreen) Title() string { return "History" }

func (historyScreen) Spans() []string { return []string{"1h", "24h", "168h"} }

func (h historyScreen) IsFiltered() bool {
	return h.Namespace+h.Name+h.Target+h.Object+h.Since != "" || h.OnlyDeletes
}

func readHistory(v *visit) (content, error) {
	field := func(key string) string { return strings.TrimSpace(v.query.Get(key)) }
	h := historyScreen{Namespace: field("ns"), Name: field("name"), Target: field("target"), Object: field("object"), Since: field("since"), OnlyDeletes: v.query.Has("deletes")}
	query := journal.Query{Namespace: cmp.Or(h.Namespace, v.scope()), Name: h.Name, Target: h.Target}
	if span, err := time.ParseDuration(h.Since); err == nil {
		query.Since = time.Now().Add(-span)
	}
	history, err := historyview.Read(v.ctx, v.fromMirror(), query)
	if err != nil {
		return nil, err
	}
	lines := pick(history.Lines(), func(line historyview.Line) bool {
		return strings.Contains(strings.ToLower(line.Object), strings.ToLower(h.Object)) && (!h.OnlyDeletes || line.Deletes())
	})
	slices.Reverse(lines)
	lines, h.Pages = paginate(lines, linesPerPage, "history", v.query, "page")
	for _, line := range lines {
		next := historyLine{Line: line}
		if line.Set != "" {
			next.BundleURL = address("bundle", "ns", line.Namespace, "name", "mrs/"+line.Set)
		} else if line.ManagedResource != "" {
			next.BundleURL = address("bundle", "ns", line.Namespace, "name", "mr/"+line.ManagedResource)
		}
		h.Lines = append(h.Lines, next)
	}
	return h, nil
}

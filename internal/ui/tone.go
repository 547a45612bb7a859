package ui

import "github.com/graft/graft/internal/view"

// tone is a class of the style sheet, which gives each a sign as well as a colour.
type tone string

const (
	toneGood tone = "good"
	toneWait tone = "wait"
	toneBad  tone = "bad"
)

func toneOf(s view.State) tone {
	return map[view.Severity]tone{view.Well: toneGood, view.Waiting: toneWait, view.Wrong: toneBad}[s.Severity()]
}

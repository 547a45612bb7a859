package planview

import (
	"github.com/graft/graft/internal/hooks"
	"github.com/graft/graft/pkg/plan"
)

// Plan is the changes in every cluster.
type Plan struct {
	Plans []Resource `json:"plans"`
	// Summary counts the changes by action.
	Summary map[plan.Verb]int `json:"summary"`
	// Caveats say what the plan as a whole cannot tell. They hold no text from a manifest or a cluster.
	Caveats []string `json:"caveats,omitempty"`
}

// Resource is the changes of one ManagedResource in one cluster.
type Resource struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Class     string `json:"class"`
	Target    string `json:"target,omitempty"`
	// Set is the ManagedResourceSet whose child it is.
	Set     string   `json:"set,omitempty"`
	Changes []Change `json:"changes"`
	// Operation and Steps are set for a change with hooks or waves. The Changes are then in the order of the Steps.
	Operation hooks.Operation `json:"operation,omitempty"`
	Steps     []Step          `json:"steps,omitempty"`
	// WaitsFor are the dependencies that have to be ready before the changes are made.
	WaitsFor []Dependency `json:"waitsFor,omitempty"`
	Skipped  string       `json:"skipped,omitempty"`
	// Remarks name what is not applied although nothing fails, such as an edit of a field that keeps its live value.
	Remarks []string `json:"remarks,omitempty"`
	// Note is what else bears on the changes, such as a suspension.
	Note  string `json:"note,omitempty"`
	Error string `json:"error,omitempty"`

	// Cluster says in words where that is.
	Cluster string `json:"-"`
}

func newReport(plans []Resource) Plan {
	report := Plan{Plans: plans, Summary: map[plan.Verb]int{}}
	for _, p := range plans {
		for _, each := range p.Changes {
			report.Summary[each.Action]++
		}
	}
	return report
}

// Summarise takes the diffs out.
func (p Plan) Summarise() {
	for _, r := range p.Plans {
		for i := range r.Changes {
			r.Changes[i].Summarised, r.Changes[i].Diff = r.Changes[i].Diff != "", ""
		}
	}
}

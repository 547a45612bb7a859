// Package approvalview reports what an Approval for a stage would let through.
//
// It reads only the source, and does without what the user may not read: an approver needs no
// right to Secrets or clusters. The price is that it compares manifests, and not live objects.
package approvalview

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/fleet"
	"github.com/graft/graft/internal/render"
	"github.com/graft/graft/internal/view"
	"github.com/graft/graft/internal/view/statusview"
)

// Request is a stage's request, and what it would change.
type Request struct {
	Stage       string   `json:"stage"`
	ID          string   `json:"request"`
	Revision    int64    `json:"revision"`
	Hash        string   `json:"hash"`
	ChangeCause string   `json:"changeCause,omitempty"`
	Author      string   `json:"author,omitempty"`
	Targets     []Target `json:"targets"`
	// Differences has one entry for each group of Targets that make the same step.
	Differences []Difference `json:"differences,omitempty"`
}

// Target is one cluster of the stage.
type Target struct {
	Name string `json:"name"`
	// Revision is the one that it is at, or 0 if it has none.
	Revision int64      `json:"revision,omitempty"`
	State    view.State `json:"state"`
	// Changes names what it would get: content, revision, values, patches, secretValues.
	Changes []string      `json:"changes"`
	Values  []ValueChange `json:"values,omitempty"`

	from, to fleet.Rendering
}

// ValueChange is one of a Target's plain values, as JSON. A side that lacks it is empty.
type ValueChange struct {
	Key  string          `json:"key"`
	From json.RawMessage `json:"from,omitempty"`
	To   json.RawMessage `json:"to,omitempty"`
}

// Read takes a stage that has a request, and a report that is current.
func Read(ctx context.Context, r *view.Reader, set *graftv1alpha1.ManagedResourceSet, report *statusview.Report, stage string) (*Request, error) {
	asked := fleet.RequestOf(set, stage)
	revision, found := fleet.RevisionOf(set, asked.Revision)
	if !found {
		return nil, fmt.Errorf("stage %s asks for the revision %s, which the history lacks", stage, asked.Revision)
	}
	request := &Request{Stage: stage, ID: asked.ID, Revision: revision.Number, Hash: revision.Hash,
		ChangeCause: fleet.ChangeCause(set, revision), Author: revision.Author, Targets: []Target{}}
	for _, row := range report.Targets {
		if row.Stage == stage {
			t := stepOf(set, revision, row.Target, row.Child)
			if t.State = row.State; hasNewSecretValues(ctx, r, set, row) {
				t.Changes = append(t.Changes, "secretValues")
			}
			request.Targets = append(request.Targets, t)
		}
	}
	for _, counted := range set.Status.Stages {
		if counted.Name == stage && int(counted.Targets) > len(request.Targets) {
			r.Warn("stage %s has %d Targets, and the approval is for all; only %d can be shown, as that takes the right to list Targets", stage, counted.Targets, len(request.Targets))
		}
	}
	request.Differences = differencesOf(ctx, r, set.Namespace, request.Targets)
	return request, ctx.Err()
}

// stepOf takes the Target's child, or nil.
func stepOf(set *graftv1alpha1.ManagedResourceSet, to graftv1alpha1.RevisionRecord, target *graftv1alpha1.Target, child *resourcesv1alpha1.ManagedResource) Target {
	t := Target{Name: target.Name, Changes: []string{}, to: fleet.Rendering{Revision: to, Differences: render.DifferencesFor(to.Template, to.Patches, target)}}
	if child == nil {
		t.Changes = append(t.Changes, "content")
		return t
	}
	t.from.Revision, _ = fleet.RevisionOf(set, child.Annotations[graftv1alpha1.Revision]) // The history keeps what a child is at.
	t.from.Differences, t.Revision = render.DifferencesOf(child), t.from.Revision.Number
	if t.from.Revision.Hash != to.Hash {
		t.Changes = append(t.Changes, "revision")
	}
	if t.Values = changedValues(t.from.Differences.Values, t.to.Differences.Values); len(t.Values) > 0 {
		t.Changes = append(t.Changes, "values")
	}
	if t.from.Differences.Patches != t.to.Differences.Patches {
		t.Changes = append(t.Changes, "patches")
	}
	return t
}

func changedValues(from, to string) (changes []ValueChange) {
	before, after := map[string]json.RawMessage{}, map[string]json.RawMessage{}
	_, _ = json.Unmarshal([]byte(from), &before), json.Unmarshal([]byte(to), &after) // What cannot be read has no values.
	keys := sets.KeySet(before).Union(sets.KeySet(after))
	for _, key := range sets.List(keys) {
		if !slices.Equal(before[key], after[key]) {
			changes = append(changes, ValueChange{key, before[key], after[key]})
		}
	}
	return changes
}

// hasNewSecretValues compares the names of copies, and so shows no value.
func hasNewSecretValues(ctx context.Context, r *view.Reader, set *graftv1alpha1.ManagedResourceSet, row statusview.Target) bool {
	if row.Child == nil || row.Child.Annotations[graftv1alpha1.SecretValues] == "" {
		return false
	} else if row.Target.Spec.SecretValuesRef == nil {
		return true
	}
	held := row.Child.Annotations[graftv1alpha1.SecretValues]
	next, err := render.NextCopy(ctx, r.Client, set, row.Target, held)
	if err != nil {
		r.Note("a change of secret values is approved too, and is not shown, as they cannot be read")
		return false
	}
	return next.Secret != nil && next.Secret.Name != held
}

package diffview

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/render"
	"github.com/graft/graft/internal/view"
	"github.com/graft/graft/pkg/bundle"
	"github.com/graft/graft/pkg/inventory"
)

// Diff is what differs between two revisions of a Set. Its texts are unified diffs without file names.
type Diff struct {
	From int64 `json:"from"`
	To   int64 `json:"to"`
	// Target is set if the manifests have that Target's values and patches.
	Target string `json:"target,omitempty"`
	// Template compares the labels, annotations and spec that the children get.
	Template string `json:"template,omitempty"`
	// Patches compares spec.patches. With a Target, their effect is in the Objects instead.
	Patches string   `json:"patches,omitempty"`
	Objects []Object `json:"objects"`
}

// IsEmpty reports whether nothing differs.
func (d Diff) IsEmpty() bool { return d.Template == "" && d.Patches == "" && len(d.Objects) == 0 }

// Difference says in which of two revisions a manifest is.
type Difference string

// The differences.
const (
	Added   Difference = "added"
	Changed Difference = "changed"
	Removed Difference = "removed"
)

// Object is a manifest that differs. Only one that is Changed has a Diff.
type Object struct {
	Difference Difference `json:"difference"`
	view.ObjectName
	Diff string `json:"diff,omitempty"`
	// ChangedKeys are the keys of a Secret that get another value.
	ChangedKeys []string `json:"changedKeys,omitempty"`
}

// Revisions compares two entries of a Set's history. Without a Target, the manifests keep their placeholders.
// With one, they get the values and labels that it has now. Secret values are never read.
func Revisions(ctx context.Context, r *view.Reader, set *graftv1alpha1.ManagedResourceSet, from, to graftv1alpha1.RevisionRecord, target *graftv1alpha1.Target) (Diff, error) {
	before, err := manifestsOf(ctx, r, set.Namespace, from, target)
	if err != nil {
		return Diff{}, err
	}
	after, err := manifestsOf(ctx, r, set.Namespace, to, target)
	if err != nil {
		return Diff{}, err
	}
	d := Diff{From: from.Number, To: to.Number, Template: Templates(from.Template, to.Template), Objects: Manifests(before, after)}
	if target != nil {
		d.Target = target.Name
	} else {
		d.Patches = comparePatches(from.Patches, to.Patches)
	}
	return d, nil
}

func manifestsOf(ctx context.Context, r *view.Reader, namespace string, revision graftv1alpha1.RevisionRecord, target *graftv1alpha1.Target) ([]bundle.Manifest, error) {
	var rendered *bundle.Bundle
	loaded, err := render.Load(ctx, r.Client, namespace, revision.Template.Spec.SecretRefs, false)
	if err == nil && target == nil {
		rendered, err = loaded.Template()
	} else if err == nil {
		rendered, err = loaded.WithoutSecretValues(render.DifferencesFor(revision.Template, revision.Patches, target))
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read revision %d: %w", revision.Number, err)
	}
	return rendered.Manifests, nil
}

// Templates compares two without the names of their Secrets, which differ in every revision.
func Templates(from, to graftv1alpha1.Template) string {
	shown := func(template graftv1alpha1.Template) string {
		fields, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(&template) // API types always have that form.
		unstructured.RemoveNestedField(fields, "spec", "secretRefs")
		return asYAML(fields)
	}
	return unified(shown(from), shown(to))
}

// Manifests compares two bundles. What is removed comes last, where it stays on the screen.
func Manifests(before, after []bundle.Manifest) []Object {
	old, next := byIdentity(before), byIdentity(after)
	var added, changed, removed []Object
	for _, id := range slices.SortedFunc(maps.Keys(next), inventory.ID.Compare) {
		if old[id] == nil {
			added = append(added, Object{Difference: Added, ObjectName: view.ObjectName(id)})
		} else if diff := Objects(old[id], next[id]); diff != "" {
			changed = append(changed, Object{Changed, view.ObjectName(id), diff, view.ChangedKeys(old[id], next[id])})
		}
	}
	for _, id := range slices.SortedFunc(maps.Keys(old), inventory.ID.Compare) {
		if next[id] == nil {
			removed = append(removed, Object{Difference: Removed, ObjectName: view.ObjectName(id)})
		}
	}
	return view.OrEmpty(slices.Concat(added, changed, removed))
}

// byIdentity tells hooks with a generated name apart by its prefix, and namesakes by their order.
func byIdentity(manifests []bundle.Manifest) map[inventory.ID]*unstructured.Unstructured {
	objects, seen := map[inventory.ID]*unstructured.Unstructured{}, map[inventory.ID]int{}
	for _, m := range manifests {
		id := inventory.IDOf(m.Object)
		if id.Name == "" {
			id.Name = m.Object.GetGenerateName() + "*"
		}
		if seen[id]++; seen[id] > 1 {
			id.Name += fmt.Sprintf(" (%d)", seen[id])
		}
		objects[id] = m.Object
	}
	return objects
}

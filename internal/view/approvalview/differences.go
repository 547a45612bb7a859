package approvalview

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/fleet"
	"github.com/graft/graft/internal/render"
	"github.com/graft/graft/internal/view"
	"github.com/graft/graft/internal/view/diffview"
	"github.com/graft/graft/internal/view/planview"
	"github.com/graft/graft/pkg/bundle"
)

// renderedGroups bounds the work and the output where every Target has a change of its own.
const renderedGroups = 10

// Difference is the step of Targets that have the same revision and patches, and whose values change alike.
type Difference struct {
	// Targets starts with the one that Changes are rendered for.
	Targets []string `json:"targets"`
	// Template is a diff of the template, without its Secrets.
	Template string            `json:"template,omitempty"`
	Changes  []planview.Change `json:"changes,omitempty"`
	// NotShown says why the manifests were not compared.
	NotShown string `json:"notShown,omitempty"`
}

func differencesOf(ctx context.Context, r *view.Reader, namespace string, targets []Target) (differences []Difference) {
	groups, bundles := map[string]int{}, renderer{r, namespace, map[string]*render.Loaded{}}
	for _, t := range targets {
		if t.from.Revision.Hash == t.to.Revision.Hash && t.from.Differences == t.to.Differences {
			continue
		}
		key := fmt.Sprintf("%q %q %q %q", t.from.Revision.Hash, t.from.Differences.Patches, t.to.Differences.Patches, t.Values)
		if i, found := groups[key]; found {
			differences[i].Targets = append(differences[i].Targets, t.Name)
			continue
		}
		d := Difference{Targets: []string{t.Name}, Template: templateDiff(t.from.Revision, t.to.Revision)}
		if len(differences) >= renderedGroups {
			d.NotShown = fmt.Sprintf("only %d groups of Targets are compared", renderedGroups)
		} else if changes, err := bundles.compare(ctx, t); apierrors.IsForbidden(err) {
			d.NotShown = "you may not read the Set's Secrets"
		} else if d.Changes = changes; err != nil {
			d.NotShown = err.Error()
		}
		groups[key], differences = len(differences), append(differences, d)
	}
	return differences
}

func templateDiff(from, to graftv1alpha1.RevisionRecord) string {
	if from.Hash == "" {
		return ""
	}
	return diffview.Templates(from.Template, to.Template)
}

// renderer loads each revision once. It never reads secret values.
type renderer struct {
	*view.Reader
	namespace string
	loaded    map[string]*render.Loaded
}

func (r renderer) compare(ctx context.Context, t Target) ([]planview.Change, error) {
	after, err := r.manifestsOf(ctx, t.to)
	if err != nil {
		return nil, err
	}
	before, err := r.manifestsOf(ctx, t.from)
	if err != nil {
		return nil, err
	}
	return planview.Compare(before, after), nil
}

func (r renderer) manifestsOf(ctx context.Context, at fleet.Rendering) ([]bundle.Manifest, error) {
	hash := at.Revision.Hash
	if hash == "" {
		return nil, nil
	}
	if r.loaded[hash] == nil {
		loaded, err := render.Load(ctx, r.Client, r.namespace, at.Revision.Template.Spec.SecretRefs, true)
		if err != nil {
			return nil, err
		}
		r.loaded[hash] = loaded
	}
	rendered, err := r.loaded[hash].WithoutSecretValues(at.Differences)
	if err != nil {
		return nil, fmt.Errorf("revision %d cannot be rendered: %w", at.Revision.Number, err)
	}
	return rendered.Manifests, nil
}

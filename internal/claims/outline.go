package claims

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/graft/graft/internal/render"
	"github.com/graft/graft/pkg/bundle"
	"github.com/graft/graft/pkg/inventory"
)

// outline covers every object that a template has on any Target, whatever its values and patches.
type outline struct {
	// valid is false where it cannot be told.
	valid bool
	// names are by kind. Each is a whole name, or what comes before a placeholder and then placeholderSign.
	names map[string][]string
}

const placeholderSign = "$"

func outlineOf(manifests []bundle.Manifest) *outline {
	o := &outline{valid: true, names: map[string][]string{}}
	for _, manifest := range manifests {
		kind := manifest.Object.GetKind()
		o.valid = o.valid && !strings.Contains(kind, placeholderSign) && !strings.HasSuffix(kind, "List")
		o.names[kind] = append(o.names[kind], strings.SplitAfter(manifest.Object.GetName(), placeholderSign)[0])
	}
	return o
}

// excludes reports whether the template surely has none of the objects.
func (o *outline) excludes(ids map[inventory.ID]key) bool {
	for id := range ids {
		if slices.ContainsFunc(o.names[id.Kind], func(name string) bool {
			start, goesOn := strings.CutSuffix(name, placeholderSign)
			return name == id.Name || name == "" || goesOn && strings.HasPrefix(id.Name, start)
		}) {
			return false
		}
	}
	return o.valid
}

func (b *bundles) readOutline(ctx context.Context, secrets []string) (*outline, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.outline != nil {
		return b.outline, nil
	}
	switch template, err := render.ReadTemplate(ctx, b.live, b.namespace, referencesTo(secrets)); {
	case err == nil:
		b.outline = outlineOf(template.Manifests)
	case errors.As(err, new(*bundle.Error)):
		b.outline = &outline{}
	case isUnavailable(err):
		return &outline{}, nil
	default:
		return nil, err
	}
	return b.outline, nil
}

package ui

import (
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
)

// targetScreen answers: what runs here, and what is wrong with it?
type targetScreen struct {
	Target     *target
	HistoryURL string
	Placements []*placement
	Pages      paging
}

func (t targetScreen) Title() string { return t.Target.Name + ": " + string(t.Target.State) }

func readTarget(v *visit) (content, error) {
	s, err := v.snapshot()
	if err != nil {
		return nil, err
	}
	r := v.fromMirror()
	key := r.Key(v.query.Get("name"))
	history := historyURL(key.Namespace, "target", key.Name)
	i := slices.IndexFunc(s.targets, func(t *target) bool { return t.Namespace == key.Namespace && t.Name == key.Name })
	if i < 0 {
		// To one who may not list Targets, the snapshot has none.
		if err := client.IgnoreNotFound(r.Client.List(v.ctx, &graftv1alpha1.TargetList{}, client.InNamespace(key.Namespace))); err != nil {
			return nil, err
		}
		return nil, goneError{"Target " + key.String(), history}
	}
	screen := targetScreen{Target: s.targets[i], HistoryURL: history}
	screen.Placements, screen.Pages = paginate(worstFirst(screen.Target.placements), bundlesPerPage, "target", v.query, "bundles")
	return screen, nil
}

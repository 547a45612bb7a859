package planview

import (
	"context"
	"fmt"

	"sigs.k8s.io/controller-runtime/pkg/client"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/view"
	"github.com/graft/graft/pkg/origin"
	"github.com/graft/graft/pkg/plan"
)

// settingsFor finds out how the controller will treat a ManagedResource, and says what it had to assume. cluster may be nil.
func (p *planner) settingsFor(ctx context.Context, mr *resourcesv1alpha1.ManagedResource, cluster *view.Connection) (plan.Settings, error) {
	settings, known := plan.DefaultSettings(), false
	if witness := p.SettingsSource(mr); witness != nil {
		settings, known = plan.SettingsOf(witness)
	}
	if known {
		return settings, p.overrides.Apply(ctx, p.reader.Client, &settings)
	}
	const unknown = "no ManagedResource of class %s shows graft's settings: assuming %s, and the default of each policy that no flag sets"
	stamp, found := origin.Origin{}, false
	if cluster != nil {
		stamp, found = view.FirstStamp(ctx, cluster, mr)
	}
	switch {
	case p.overrides.SetsClusterID():
		p.reader.Note(unknown, mr.Class(), "--cluster-id as given")
	case found:
		settings.ClusterID = stamp.ClusterID
		p.reader.Note(unknown, mr.Class(), fmt.Sprintf("--cluster-id=%q as on its objects", stamp.ClusterID))
	default:
		p.reader.Note(unknown, mr.Class(), "an empty --cluster-id")
	}
	return settings, p.overrides.Apply(ctx, p.reader.Client, &settings)
}

// Overrides stand in for the controller's settings.
type Overrides interface {
	// Apply changes the settings that the user named.
	Apply(ctx context.Context, source client.Reader, settings *plan.Settings) error
	SetsClusterID() bool
}

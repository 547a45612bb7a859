package planview

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/claims"
	"github.com/graft/graft/internal/view"
	"github.com/graft/graft/pkg/apply"
	"github.com/graft/graft/pkg/origin"
	"github.com/graft/graft/pkg/plan"
	"github.com/graft/graft/pkg/target"
)

// locator says where the objects of other ManagedResources are, as the
// controller does: by the identities of the clusters.
type locator struct {
	view.Overview
	mr        *resourcesv1alpha1.ManagedResource
	clusterID string
	// here is the identity of the cluster that is planned, and builtIn gives the built-in target's. Either may be "".
	here    types.UID
	builtIn func() types.UID
}

func (l locator) locate(namespace, class string) apply.Place {
	ours, theirs := l.TargetOf(l.mr), view.TargetOf(l.Targets, namespace, class)
	switch {
	case class == view.InventoryClass(l.mr) && (namespace == l.mr.Namespace || ours == nil && theirs == nil):
		return apply.SameCluster
	case theirs != nil && view.IsRefused(theirs):
		return apply.Unknown
	case theirs != nil:
		return l.placeOf(theirs.Pin())
	case ours != nil && ours.Labels[graftv1alpha1.ShardLabel] == "" && l.isBuiltIn(class): // A shard has no built-in target.
		return l.placeOf(l.builtIn())
	default:
		return apply.Unknown
	}
}

func (l locator) placeOf(cluster types.UID) apply.Place {
	switch {
	case cluster == "" || l.here == "":
		return apply.Unknown
	case cluster == l.here:
		return apply.SameCluster
	default:
		return apply.OtherCluster
	}
}

// isBuiltIn reports whether a graft of our cluster id serves a class without a Target.
func (l locator) isBuiltIn(class string) bool {
	return slices.ContainsFunc(l.Resources, func(other *resourcesv1alpha1.ManagedResource) bool {
		if view.InventoryClass(other) != class {
			return false
		}
		shown, served := origin.Parse(other.Annotations[graftv1alpha1.Origin])
		return served && shown.ClusterID == l.clusterID && l.TargetOf(other) == nil
	})
}

func (p *planner) newPeers(mr *resourcesv1alpha1.ManagedResource, clusterID string, here types.UID) *apply.Peers {
	where := locator{Overview: p.Overview, mr: mr, clusterID: clusterID, here: here, builtIn: p.builtInUID}
	peers := &apply.Peers{Self: client.ObjectKeyFromObject(mr), Live: p.reader.Client, Locate: where.locate, Sets: p.sets, IgnoredSet: p.plannedSet, RejectingSet: claims.RejectingSet(mr)}
	if p.Overview.Namespace != "" {
		peers.Namespaces = []string{p.Overview.Namespace}
	}
	return peers
}

func (p *planner) newTenants(settings plan.Settings, isTenant bool, cluster *target.Cluster) *claims.Tenants {
	return &claims.Tenants{Self: isTenant, Cluster: cluster, RouteOf: func(namespace, class string) target.Route {
		return target.Route{Tenant: p.isTenant(settings, namespace, class)}
	}}
}

// isTenant reports whether the controller acts as a tenant for a class in a namespace.
func (p *planner) isTenant(settings plan.Settings, namespace, class string) bool {
	borrows := false
	if t := view.TargetOf(p.Targets, namespace, class); t != nil {
		_, borrows = t.Lender()
	}
	return borrows || settings.Tenancy.IsTenant(namespace)
}

// identifyBuiltIn takes the source for the built-in target only where a Target
// leads there too. Elsewhere that guess could turn a conflict into an adoption.
func (p *planner) identifyBuiltIn(ctx context.Context) types.UID {
	if p.Stored {
		return p.recordedBuiltIn()
	}
	if !p.reader.NamesTarget() {
		source := p.reader.SourceUID(ctx)
		if source == "" || !slices.ContainsFunc(p.Targets, func(t graftv1alpha1.Target) bool { return t.Pin() == source }) {
			return ""
		}
		p.reader.Note("assuming that the classes without a Target are applied to the source cluster; --target-kubeconfig names another")
		return source
	}
	cluster, err := p.reader.Reach(ctx, nil)
	if err != nil {
		p.reader.Warn("an object that passes to a class without a Target may show as deleted: %v", err)
		return ""
	}
	defer cluster.Close()
	return cluster.State().UID
}

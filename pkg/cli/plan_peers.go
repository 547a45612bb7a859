package cli

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/pkg/apply"
	"github.com/graft/graft/pkg/origin"
)

// locator says where the objects of other ManagedResources are, as the
// controller does: by the identities of the clusters.
type locator struct {
	landscape
	mr        *resourcesv1alpha1.ManagedResource
	clusterID string
	// here is the identity of the cluster that is planned, and builtIn gives the built-in target's. Either may be "".
	here    types.UID
	builtIn func() types.UID
}

func (l locator) locate(namespace, class string) apply.Place {
	ours, theirs := l.targetOf(l.mr), targetOf(l.targets, namespace, class)
	switch {
	case class == inventoryClass(l.mr) && (namespace == l.mr.Namespace || ours == nil && theirs == nil):
		return apply.SameCluster
	case theirs != nil:
		return l.placeOf(theirs.Status.ClusterUID)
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
	return slices.ContainsFunc(l.resources, func(other *resourcesv1alpha1.ManagedResource) bool {
		if inventoryClass(other) != class {
			return false
		}
		shown, served := origin.Parse(other.Annotations[graftv1alpha1.Origin])
		return served && shown.ClusterID == l.clusterID && l.targetOf(other) == nil
	})
}

func (c *planCommand) newPeers(mr *resourcesv1alpha1.ManagedResource, clusterID string, here types.UID) *apply.Peers {
	where := locator{landscape: c.landscape, mr: mr, clusterID: clusterID, here: here, builtIn: c.builtInUID}
	peers := &apply.Peers{Self: client.ObjectKeyFromObject(mr), Live: c.source, Locate: where.locate}
	if c.landscape.namespace != "" {
		peers.Namespaces = []string{c.landscape.namespace}
	}
	return peers
}

// identifyBuiltIn takes the source for the built-in target only where a Target
// leads there too. Elsewhere that guess could turn a conflict into an adoption.
func (c *planCommand) identifyBuiltIn(ctx context.Context) types.UID {
	if !c.namesTarget() {
		source := c.sourceUID(ctx)
		if source == "" || !slices.ContainsFunc(c.targets, func(t graftv1alpha1.Target) bool { return t.Status.ClusterUID == source }) {
			return ""
		}
		c.note("assuming that the classes without a Target are applied to the source cluster; --target-kubeconfig names another")
		return source
	}
	cluster, err := c.reach(ctx, nil)
	if err != nil {
		c.warn("an object that passes to a class without a Target may show as deleted: %v", err)
		return ""
	}
	defer cluster.Close()
	return cluster.State().UID
}

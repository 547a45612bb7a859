package cli

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/pkg/apply"
	"github.com/graft/graft/pkg/bundle"
	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/plan"
)

// preview runs one job. It decides nothing itself: package apply does, as for the controller.
func (c *planCommand) preview(ctx context.Context, j job) resourcePlan {
	result := resourcePlan{Namespace: j.mr.Namespace, Name: j.mr.Name, Class: inventoryClass(j.mr), Changes: []change{}}
	t := c.targetOf(j.mr)
	if t != nil {
		result.Target = t.Name
	}
	if j.mr.DeletionTimestamp == nil && isIgnored(j.mr) {
		result.Skipped = "it has the annotation " + resourcesv1alpha1.Ignore
		return result
	}
	if j.mr.Annotations[resourcesv1alpha1.Operation] == resourcesv1alpha1.OperationWaitForState {
		result.Skipped = "it has the annotation " + resourcesv1alpha1.Operation + "=" + resourcesv1alpha1.OperationWaitForState
		return result
	}
	cluster, err := c.reach(ctx, t)
	if err == nil {
		defer cluster.Close()
		result.cluster = cluster.String()
		result.Changes, result.WaitsFor, err = c.dryRun(ctx, j, cluster)
	}
	if result.Changes = orEmpty(result.Changes); err != nil {
		result.Error = err.Error()
	}
	return result
}

func (c *planCommand) dryRun(ctx context.Context, j job, cluster *connection) ([]change, []dependency, error) {
	if cluster.assumed && len(j.mr.Status.Resources) == 0 {
		c.note("class %s has no Target: assuming that it is applied to the source cluster; --target-kubeconfig names another", inventoryClass(j.mr))
	}
	applier, err := c.newApplier(ctx, j.mr, cluster)
	if err != nil {
		return nil, nil, err
	}
	stored := inventory.Read(j.mr.Status.Resources)
	if j.leaves {
		removal := applier.Remove(ctx, plan.Leave(stored), apply.Options{})
		claims, err := deletedClaims(ctx, cluster, applier.Owner, removal)
		return changesOf(removal, &plan.Desired{}, claims), nil, err
	}
	manifests, err := c.manifestsOf(ctx, j)
	if err != nil {
		return nil, nil, err
	}
	desired, err := applier.Desire(ctx, manifests, stored)
	if err != nil {
		return nil, nil, err
	}
	recorded, changed := desired.Record(stored)
	if err := recorded.Fits(inventory.Budget(j.mr)); err != nil {
		return nil, nil, err
	}
	if _, found := firstStamp(ctx, cluster, j.mr); !found && len(stored) > 0 {
		c.warnOfWrongCluster(cluster, j.mr)
	}
	awaited := c.awaitedBy(j.mr, recorded)
	converged := applier.Converge(ctx, desired, recorded, apply.Options{Changed: changed})
	claims, err := deletedClaims(ctx, cluster, applier.Owner, converged)
	return changesOf(converged, desired, claims), awaited, err
}

// deletedClaims returns the PersistentVolumeClaims that go with deleted
// StatefulSets. No inventory lists them, so a dry run has no result for them.
func deletedClaims(ctx context.Context, cluster *connection, owner *plan.Owner, dryRun apply.Outcome) (changes []change, _ error) {
	for _, result := range dryRun.Results {
		if result.Verb != plan.Delete || result.Err != nil || result.Before == nil {
			continue
		}
		selector, hasClaims := owner.ClaimsOf(result.ID, result.Before)
		if !hasClaims {
			continue
		}
		claims, err := listClaims(ctx, cluster, result.Namespace, selector)
		if err != nil {
			return changes, fmt.Errorf("cannot list the claims of %s: %w", result.ID, err)
		}
		for _, claim := range claims {
			if claim.DeletionTimestamp == nil && plan.IsClaimOf(result.Before, &claim) {
				changes = append(changes, change{Action: plan.Delete, objectName: nameOf(claimKind, &claim), Reason: "goes with " + result.ID.String()})
			}
		}
	}
	return changes, nil
}

func listClaims(ctx context.Context, cluster *connection, namespace, selector string) ([]metav1.PartialObjectMetadata, error) {
	reader, err := newClient(cluster.config)
	if err != nil {
		return nil, err
	}
	claims := metadataList(claimKind)
	err = reader.List(ctx, claims, &client.ListOptions{Namespace: namespace, Raw: &metav1.ListOptions{LabelSelector: selector}})
	return claims.Items, err
}

func (c *planCommand) manifestsOf(ctx context.Context, j job) ([]bundle.Manifest, error) {
	if j.draft != nil {
		return j.draft.decode(j.mr)
	}
	stored, err := c.readBundle(ctx, subject{mr: j.mr})
	if err != nil {
		return nil, err
	}
	return stored.Manifests, nil
}

func (c *planCommand) newApplier(ctx context.Context, mr *resourcesv1alpha1.ManagedResource, cluster *connection) (*apply.Applier, error) {
	settings, err := c.settingsFor(ctx, &c.controller, c.landscape, mr, cluster)
	if err != nil {
		return nil, err
	}
	here := cluster.State().UID
	inSource := cluster.assumed || here != "" && here == c.sourceUID(ctx)
	owner, err := plan.NewOwner(mr, settings, inSource)
	if err != nil {
		return nil, err
	}
	return &apply.Applier{Cluster: cluster.Cluster, Owner: owner, Peers: c.newPeers(mr, settings.ClusterID, here), DryRun: true}, nil
}

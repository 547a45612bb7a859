package claims

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/target"
)

// Tenants keeps bundles of different namespaces apart where either is a tenant's.
//
// A tenant's claim counts only for an object that it may change anyway. Neither side waits for the
// other: the object is released for the claimant to adopt. A tenant is never told who that is.
type Tenants struct {
	// Self says that the asker is a tenant.
	Self bool
	// Cluster is the asker's. Without it, no tenant's rights are known.
	Cluster *target.Cluster
	// RouteOf returns the route of a class in a namespace. Only Tenant has to be set.
	RouteOf func(namespace, class string) target.Route
}

// hides reports whether the asker must learn nothing of a namespace.
func (p *Peers) hides(namespace string) bool {
	return p.Tenants != nil && p.Tenants.Self && namespace != p.Self.Namespace
}

// admit returns a claim that is made through a class as it counts for the asker, or none.
func (p *Peers) admit(ctx context.Context, claim Claim, class string, id inventory.ID) (Claim, error) {
	namespace := claim.Name.Namespace
	if p.Tenants == nil || namespace == p.Self.Namespace {
		return claim, nil
	}
	route := p.Tenants.RouteOf(namespace, class)
	if route.Tenant {
		if allowed, err := p.Tenants.mayPatch(ctx, route, namespace, id); err != nil {
			return Claim{}, p.about(namespace, fmt.Errorf("the rights of the tenant %s are not known: %w", namespace, fromSource(err)))
		} else if !allowed {
			return Claim{}, nil
		}
	}
	if route.Tenant || p.Tenants.Self {
		return Claim{Kind: claim.Kind, Name: claim.Name, Apart: true, Hidden: p.hides(namespace)}, nil
	}
	return claim, nil
}

// isPowerless reports whether a peer is known to be a tenant that may not change an object. Its stamp then holds nothing.
func (p *Peers) isPowerless(ctx context.Context, peer types.NamespacedName, class string, id inventory.ID) bool {
	admitted, err := p.admit(ctx, Claim{Kind: resourcesv1alpha1.Kind, Name: peer}, class, id)
	return err == nil && admitted.Kind == ""
}

// mayPatch asks on the tenant's own connection, or on the asker's if that is down or another shard's.
func (t *Tenants) mayPatch(ctx context.Context, route target.Route, namespace string, id inventory.ID) (bool, error) {
	if t.Cluster == nil {
		return false, errors.New("only the cluster can tell")
	}
	if route.Usable() == nil {
		allowed, err := route.Cluster.MayPatch(ctx, id)
		if apierrors.IsForbidden(err) {
			return false, nil // graft cannot act as that tenant, so it can do nothing.
		}
		return allowed, err
	}
	cluster := t.Cluster.As(namespace, nil)
	defer cluster.Close()
	return cluster.MayPatch(ctx, id)
}

// about returns an error that names something in a namespace, unless the asker must not see that.
func (p *Peers) about(namespace string, err error) error {
	if err != nil && p.hides(namespace) {
		return errors.New("the claims of another namespace cannot be read now")
	}
	return err
}

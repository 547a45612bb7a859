package view

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/tenancy"
)

// Close closes the connection, also beneath a tenant's identity.
func (c *Connection) Close() {
	if c.Cluster.Close(); c.beneath != nil {
		c.beneath.Close()
	}
}

// actAs makes all further requests those of a namespace's tenant.
func (c *Connection) actAs(namespace string) { c.beneath, c.Cluster = c.Cluster, c.As(namespace, nil) }

// TryTenant acts as a tenant on a connection that has the user's own credentials. One who may
// not, such as a member of that team, goes on with their own rights, and is told so.
func (r *Reader) TryTenant(ctx context.Context, c *Connection, namespace string) error {
	if c.Tenant() != "" {
		return nil
	}
	c.actAs(namespace)
	err := c.CheckTenant(ctx)
	if !apierrors.IsForbidden(err) {
		return err
	}
	c.Cluster, c.beneath = c.beneath, nil
	r.Warn("you may not act as %s in %s, so this shows your own rights; graft applies with that user's", tenancy.User(namespace), c)
	return nil
}

// IsRefused reports whether the controller denies a tenant's Target any connection.
func IsRefused(t *graftv1alpha1.Target) bool {
	ready := meta.FindStatusCondition(t.Status.Conditions, graftv1alpha1.Ready)
	return ready != nil && (ready.Reason == graftv1alpha1.ReasonNotTrusted || ready.Reason == graftv1alpha1.ReasonNotLent)
}

// configFor returns the way to a Target's cluster. isLent says that it has the lender's credentials, which are only for acting as the tenant.
func (r *Reader) configFor(ctx context.Context, t *graftv1alpha1.Target) (config *rest.Config, isLent bool, err error) {
	from, borrows := t.Lender()
	if IsRefused(t) {
		return nil, false, fmt.Errorf("cannot use Target %s: %s", t.Name, meta.FindStatusCondition(t.Status.Conditions, graftv1alpha1.Ready).Message)
	} else if !borrows {
		config, err = r.configOf(ctx, t)
		return config, false, err
	}
	lender := &graftv1alpha1.Target{}
	if err = client.IgnoreNotFound(r.Client.Get(ctx, from, lender)); err == nil {
		if refusal := (tenancy.Policy{}).Judge(t, lender).Refusal; refusal != nil {
			return nil, false, fmt.Errorf("cannot use Target %s: %w", t.Name, refusal)
		}
		config, err = r.configOf(ctx, lender)
	}
	switch {
	case !apierrors.IsForbidden(err):
		return config, true, err
	case r.NamesTarget():
		config, err = r.TargetConfig()
		return config, false, err
	default:
		return nil, false, fmt.Errorf("the credentials of Target %s are those of Target %s, which you may not read; "+
			"pass --target-kubeconfig or --target-context with your own", t.Name, from)
	}
}

package planview

import (
	"context"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/render"
	"github.com/graft/graft/pkg/bundle"
	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/plan"
)

// readComparison renders both sides of a job, and returns the checksum of the new one.
// It goes on without a stored bundle that cannot be read, since the change may be what mends that.
func (p *planner) readComparison(ctx context.Context, j job, owner *plan.Owner, into *Resource) (_ *comparison, checksum string, err error) {
	c := &comparison{owner: owner, stored: inventory.Read(j.mr.Status.Resources), desired: &plan.Desired{}}
	was, next := p.asStored(j.mr), &bundle.Bundle{}
	if !j.leaves {
		next, err = p.bundleOf(ctx, j)
	}
	before, beforeErr := p.readStored(ctx, was, true)
	if apierrors.IsForbidden(err) || err == nil && apierrors.IsForbidden(beforeErr) && was.Annotations[graftv1alpha1.SecretValues] != "" {
		c.lacksSecretValues = true
		before, beforeErr = p.readStored(ctx, was, false)
		if !j.leaves {
			into.Remarks = append(into.Remarks, "You may not read the Target's secret values, so one that is missing or has changed does not show")
			next, err = p.nextWithoutSecretValues(ctx, j)
		}
	}
	if err != nil {
		return nil, "", err
	}
	scopes := scopesOf(c.stored, next.Manifests)
	if c.desired, err = owner.Desire(next.Manifests, scopes, c.stored); err != nil {
		return nil, "", err
	}
	if c.after = byID(next.Manifests); beforeErr == nil && was != nil {
		beforeErr = c.setBefore(was, before.Manifests, scopes)
	}
	if apierrors.IsForbidden(beforeErr) {
		into.Remarks = append(into.Remarks, "You may not read the stored bundles, so there are no diffs, and an object that another Set wants may show as deleted")
	} else if beforeErr != nil {
		into.Remarks = append(into.Remarks, "There are no diffs, as the stored bundle cannot be read: "+beforeErr.Error())
	}
	return c, next.Checksum, nil
}

func (p *planner) nextWithoutSecretValues(ctx context.Context, j job) (*bundle.Bundle, error) {
	if j.draft != nil {
		return j.draft.WithoutSecretValues(j.mr)
	}
	return p.readStored(ctx, j.mr, false)
}

// readStored takes nil for a ManagedResource that is new.
func (p *planner) readStored(ctx context.Context, mr *resourcesv1alpha1.ManagedResource, withSecretValues bool) (*bundle.Bundle, error) {
	switch {
	case mr == nil:
		return &bundle.Bundle{}, nil
	case withSecretValues:
		return render.Read(ctx, p.secrets, mr)
	}
	loaded, err := render.Load(ctx, p.secrets, mr.Namespace, mr.Spec.SecretRefs, true)
	if err != nil {
		return nil, err
	}
	return loaded.WithoutSecretValues(render.DifferencesOf(mr))
}

// scopesOf stands in for discovery: what has been applied shows its kind's scope.
func scopesOf(stored inventory.Inventory, manifests []bundle.Manifest) plan.Scopes {
	scopes := plan.Scopes{}
	for _, m := range manifests {
		if kind := m.Object.GroupVersionKind().GroupKind(); bundle.IsClusterScoped(kind) {
			scopes[kind] = false
		}
	}
	for _, entry := range stored {
		if !plan.IsNew(entry) {
			scopes[entry.GroupKind()] = entry.Namespace != ""
		}
	}
	return scopes
}

// secretsOnce gets each Secret once: the children of a Set share theirs.
type secretsOnce struct {
	client.Reader
	gets sync.Map
}

func (r *secretsOnce) Get(ctx context.Context, key client.ObjectKey, into client.Object, options ...client.GetOption) error {
	secret, isSecret := into.(*corev1.Secret)
	if !isSecret {
		return r.Reader.Get(ctx, key, into, options...)
	}
	get, _ := r.gets.LoadOrStore(key, sync.OnceValues(func() (read corev1.Secret, err error) {
		err = r.Reader.Get(ctx, key, &read, options...)
		return read, err
	}))
	var err error
	*secret, err = get.(func() (corev1.Secret, error))()
	return err
}

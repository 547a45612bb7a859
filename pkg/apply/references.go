package apply

import (
	"context"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/graft/graft/internal/status"
	"github.com/graft/graft/pkg/plan"
)

// checkOwners returns a manifest's owner references with their UIDs. The
// garbage collector deletes an object whose owner it cannot find, so a wrong
// reference is refused here.
func (p *pass) checkOwners(ctx context.Context, wanted *plan.Wanted) ([]metav1.OwnerReference, error) {
	var checked []metav1.OwnerReference
	for _, reference := range wanted.OwnerReferences() {
		if owner := p.desired.Owner(wanted, reference); owner != nil && p.writer.simulated(owner.ID) && reference.UID == "" {
			continue // It has no UID yet.
		}
		resolved, err := p.checkOwner(ctx, wanted, reference)
		if err != nil {
			return nil, fmt.Errorf("its owner reference to %s %s (%s) is refused, because the garbage collector could delete the object: %w",
				reference.Kind, reference.Name, reference.APIVersion, err)
		}
		checked = append(checked, resolved)
	}
	return checked, nil
}

func (p *pass) checkOwner(ctx context.Context, wanted *plan.Wanted, reference metav1.OwnerReference) (metav1.OwnerReference, error) {
	if reference.APIVersion == "" || reference.Kind == "" || reference.Name == "" {
		return reference, because(status.BadInput, errors.New("it needs an apiVersion, a kind and a name"))
	}
	resource, err := p.Cluster.Resolve(ctx, schema.FromAPIVersionAndKind(reference.APIVersion, reference.Kind))
	if err != nil {
		return reference, err
	}
	location, err := plan.LocateOwner(wanted.ID, reference, resource.Namespaced)
	if err != nil {
		return reference, because(status.BadInput, err)
	}
	owner, err := p.Cluster.Get(ctx, location)
	if err != nil {
		return reference, err
	}
	reference, err = plan.CheckOwner(reference, location.ID, owner)
	return reference, because(status.Refused, err)
}

package apply

import (
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/plan"
	"github.com/graft/graft/pkg/target"
)

var autoscalerKind = schema.GroupVersionKind{Group: "autoscaling", Version: "v2", Kind: "HorizontalPodAutoscaler"}

// written is what a create or an update came to.
type written struct {
	// object is nil while a replacement waits for the old object to go.
	object        *unstructured.Unstructured
	unknownFields string
	recreated     bool
}

// write makes an object that is absent, ours or adoptable as it is wanted.
func (p *pass) write(ctx context.Context, wanted *plan.Wanted, entry inventory.Entry, live *unstructured.Unstructured) (written, error) {
	if live != nil && wanted.CreateOnly() {
		stamped, err := p.stamp(ctx, wanted, live)
		return written{object: stamped}, err
	}
	around, err := p.readUpdateContext(ctx, wanted, live)
	if err != nil {
		return written{}, err
	}
	s := &sender{pass: p, wanted: wanted}
	var result written
	if live == nil {
		if result.object, err = p.writer.create(ctx, s, around); lacksNamespace(err) {
			err = fmt.Errorf("%w; create it, or pass --create-namespace to graft apply", err)
		}
	} else {
		result, err = s.updateOrRecreate(ctx, entry, around)
	}
	result.unknownFields = strings.Join(s.showable(s.unknownFields), ",")
	return result, err
}

func (p *pass) stamp(ctx context.Context, wanted *plan.Wanted, live *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	if patch := p.Owner.StampPatch(wanted, live); patch != nil {
		return p.writer.Patch(ctx, live, patch)
	}
	return live, nil
}

// readUpdateContext reads what else the object to send depends on.
func (p *pass) readUpdateContext(ctx context.Context, wanted *plan.Wanted, live *unstructured.Unstructured) (around plan.Surroundings, err error) {
	around.Live = live
	if around.Owners, err = p.checkOwners(ctx, wanted); err != nil || live == nil || !wanted.NeedsAutoscalers(live) {
		return around, err
	}
	resource, err := p.Cluster.ResolveAnyVersion(ctx, autoscalerKind)
	if target.IsNotServed(err) {
		return around, nil
	}
	var autoscalers []unstructured.Unstructured
	if err == nil {
		autoscalers, err = p.Cluster.List(ctx, resource, wanted.Namespace, metav1.ListOptions{})
	}
	if err != nil {
		return around, fmt.Errorf("cannot tell whether an autoscaler sets its replicas: %w", err)
	}
	around.Autoscaled = slices.ContainsFunc(autoscalers, func(autoscaler unstructured.Unstructured) bool { return p.Owner.Autoscales(&autoscaler, wanted) })
	return around, nil
}

package traceview

import (
	"cmp"
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/view"
	"github.com/graft/graft/pkg/inventory"
)

// locate looks in the named cluster. With none named, it looks in the source, and then in the only Target.
func locate(ctx context.Context, r *view.Reader, kind, name, targetName string) (*view.Connection, *unstructured.Unstructured, error) {
	var notHere error
	if targetName == "" {
		cluster, live, err := lookIn(ctx, r, nil, kind, name)
		if err == nil || r.NamesTarget() {
			return cluster, live, err
		}
		notHere = err
	}
	targets, err := r.ListVisibleTargets(ctx)
	switch {
	case err != nil:
		return nil, nil, cmp.Or(notHere, err)
	case targetName != "":
		t, err := view.FindTarget(targets, targetName)
		if err != nil {
			return nil, nil, err
		}
		return lookIn(ctx, r, t, kind, name)
	case len(targets) == 0:
		return nil, nil, fmt.Errorf("%w; for another cluster, pass --target-kubeconfig or --target-context", notHere)
	case len(targets) == 1:
		cluster, live, err := lookIn(ctx, r, &targets[0], kind, name)
		if err != nil {
			err = fmt.Errorf("%s; %w", notHere.Error(), err) // Only the Target's answer says whether it is gone.
		}
		return cluster, live, err
	default:
		return nil, nil, fmt.Errorf("%w; for another cluster, pass --target with one of: %s", notHere, view.TargetNames(targets))
	}
}

func lookIn(ctx context.Context, r *view.Reader, t *graftv1alpha1.Target, kind, name string) (*view.Connection, *unstructured.Unstructured, error) {
	cluster, err := r.Reach(ctx, t)
	if err != nil {
		return nil, nil, err
	}
	live, err := getByShortName(ctx, r, cluster, kind, name)
	if err != nil {
		cluster.Close()
		return nil, nil, err
	}
	return cluster, live, nil
}

// absentError is a cluster's own answer that it has no such object.
type absentError string

func (e absentError) Error() string { return string(e) }

func getByShortName(ctx context.Context, r *view.Reader, cluster *view.Connection, spelling, name string) (*unstructured.Unstructured, error) {
	kind, err := r.ResolveKind(cluster.Config, spelling)
	if meta.IsNoMatchError(err) {
		return nil, absentError(fmt.Sprintf("%s has no kind %q", cluster, spelling))
	} else if err != nil {
		return nil, err
	}
	ref := inventory.Ref{ID: inventory.ID{Group: kind.Group, Kind: kind.Kind, Name: name}, Version: kind.Version}
	if resource, err := cluster.Resolve(ctx, kind); err != nil {
		return nil, err
	} else if resource.Namespaced {
		ref.Namespace = r.Namespace
	}
	live, err := cluster.Get(ctx, ref)
	if err == nil && live == nil {
		err = absentError(fmt.Sprintf("%s has no %s", cluster, ref.ID))
	}
	return live, err
}

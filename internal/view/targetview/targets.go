// Package targetview reports the Targets as their controller last saw them. It reaches no cluster and reads no Secret.
package targetview

import (
	"cmp"
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/view"
)

// List is Targets by namespace and name.
type List struct {
	Items []Target `json:"items"`
}

// Target is one cluster. Its state is the reason of its Ready condition, or Pending, Deleting or NoController.
type Target struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Class     string `json:"class"`
	view.Verdict
	Version    string            `json:"version,omitempty"`
	ClusterUID types.UID         `json:"clusterUID,omitempty"`
	Labels     map[string]string `json:"labels,omitempty"`
	// CredentialsExpire is nil if the credentials name no end.
	CredentialsExpire *metav1.Time `json:"credentialsExpire,omitempty"`
	Created           metav1.Time  `json:"created"`
}

// IsConnected reports whether graft can work in the cluster.
func (t Target) IsConnected() bool { return t.State == graftv1alpha1.ReasonConnected }

// Read lists the Targets. Unlike Reader.ListTargets, it fails for someone who may not.
func Read(ctx context.Context, r *view.Reader, options ...client.ListOption) (List, error) {
	var stored graftv1alpha1.TargetList
	if err := r.Client.List(ctx, &stored, options...); err != nil {
		return List{}, view.ExplainMissingKind(err)
	}
	list, leases := List{Items: []Target{}}, r.Leases()
	for i := range stored.Items {
		list.Items = append(list.Items, Of(&stored.Items[i], leases.OfTarget(ctx, &stored.Items[i])))
	}
	slices.SortFunc(list.Items, func(a, b Target) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return list, nil
}

// Of reports a Target that is at hand.
func Of(t *graftv1alpha1.Target, controller view.Liveness) Target {
	return Target{
		Namespace: t.Namespace, Name: t.Name, Class: t.Class(), Verdict: controller.Overrule(judge(t)), Labels: t.Labels, Created: t.CreationTimestamp,
		Version: t.Status.Version, ClusterUID: t.Pin(), CredentialsExpire: t.Status.CredentialsExpire,
	}
}

func judge(t *graftv1alpha1.Target) view.Verdict {
	ready := meta.FindStatusCondition(t.Status.Conditions, graftv1alpha1.Ready)
	switch {
	case t.DeletionTimestamp != nil && ready != nil && ready.Status != metav1.ConditionTrue:
		return view.StateDeleting.Because(ready.Message)
	case t.DeletionTimestamp != nil:
		return view.StateDeleting.Because("")
	case ready == nil || ready.ObservedGeneration != t.Generation:
		return view.StatePending.Because("no controller has seen the latest change yet")
	default:
		return view.State(ready.Reason).Because(ready.Message)
	}
}

package targets

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/view"
)

// access is graft's way into a cluster: a ClusterRoleBinding, a ServiceAccount
// and its token or the right to renew that, all of one name. The binding owns the
// others, so the one delete that ends graft's rights also takes them away.
type access struct {
	metav1.ObjectMeta
	cluster client.Client
	target  string
}

// newAccess refuses a cluster that is not the one the Target is pinned to.
func (c *targetAddCommand) newAccess(ctx context.Context, t *graftv1alpha1.Target, config *rest.Config, name string) (*access, error) {
	cluster, err := view.NewClient(config)
	if err != nil {
		return nil, err
	}
	var system corev1.Namespace
	if err := cluster.Get(ctx, client.ObjectKey{Name: metav1.NamespaceSystem}, &system); err != nil {
		return nil, fmt.Errorf("cannot use the cluster at %s: %w", config.Host, err)
	}
	if pinned := t.Pin(); pinned != "" && pinned != system.UID && t.Annotations[graftv1alpha1.AcceptCluster] != string(system.UID) {
		return nil, fmt.Errorf("%s is another cluster than the one at %s; choose another name, or annotate it with %s=%s to move it there",
			view.NameOf(view.TargetKind, t), config.Host, graftv1alpha1.AcceptCluster, system.UID)
	}
	if pinned := t.Pin(); pinned != "" && pinned != system.UID && name != "" {
		c.Warn("graft keeps its rights in the previous cluster; if that still exists, run there: kubectl delete clusterrolebinding %s", name)
	}
	if name == "" {
		// Sources that share a cluster must not share an account: one would revoke the other's.
		source := cmp.Or(string(c.SourceUID(ctx)), c.Config.Host)
		name = fmt.Sprintf("graft-%s-%.4x", graftv1alpha1.LabelValue(t.Name), sha256.Sum256([]byte(source+"/"+t.Namespace+"/"+t.Name)))
	}
	return &access{metav1.ObjectMeta{Name: name, Labels: map[string]string{accessLabel: graftv1alpha1.LabelValue(t.Name)}}, cluster, t.Name}, nil
}

// grant makes the binding and the account if they are missing. It returns the metadata of what the binding owns.
func (c *targetAddCommand) grant(ctx context.Context, a *access) (*metav1.ObjectMeta, error) {
	binding := &rbacv1.ClusterRoleBinding{
		ObjectMeta: *a.DeepCopy(),
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: c.clusterRole},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: metav1.NamespaceSystem, Name: a.Name}},
	}
	if err := a.ensure(ctx, binding); err != nil {
		return nil, err
	}
	if c.flags.Changed("cluster-role") && binding.RoleRef.Name != c.clusterRole {
		return nil, fmt.Errorf("the ClusterRoleBinding %s grants %s, which cannot be changed; delete it, and add the Target again", a.Name, binding.RoleRef.Name)
	}
	owned := a.DeepCopy()
	owned.Namespace = metav1.NamespaceSystem
	owned.OwnerReferences = []metav1.OwnerReference{{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: "ClusterRoleBinding", Name: a.Name, UID: binding.UID}}
	if err := a.ensure(ctx, &corev1.ServiceAccount{ObjectMeta: *owned.DeepCopy()}); err != nil {
		return nil, err
	}
	c.Note("graft acts in the cluster as the ServiceAccount %s/%s, with the ClusterRole %s", owned.Namespace, a.Name, binding.RoleRef.Name)
	return owned, nil
}

// ensure creates an object, or reads the one that an earlier run made.
func (a *access) ensure(ctx context.Context, object client.Object) error {
	if err := a.cluster.Create(ctx, object); !apierrors.IsAlreadyExists(err) {
		return err
	}
	object.SetLabels(nil)
	if err := a.cluster.Get(ctx, client.ObjectKeyFromObject(object), object); err != nil {
		return err
	}
	if !isAccessFor(object, a.target) {
		return fmt.Errorf("the name %s is taken by something that this command did not make", a.Name)
	}
	return nil
}

// revoke ends the access of that name, if 'target add' made it for this Target.
func revoke(ctx context.Context, config *rest.Config, targetName, name string) error {
	cluster, err := view.NewClient(config)
	if err != nil {
		return err
	}
	binding, err := view.Fetch[rbacv1.ClusterRoleBinding](ctx, cluster, client.ObjectKey{Name: name})
	if err != nil {
		return err
	}
	if binding == nil || !isAccessFor(binding, targetName) {
		return fmt.Errorf("the cluster at %s does not have it", config.Host)
	}
	return cluster.Delete(ctx, binding, client.Preconditions{UID: &binding.UID}, client.PropagationPolicy(metav1.DeletePropagationBackground))
}

package origin

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	fromCluster      = "<cluster>"
	fromClusterIfSet = "<default>"
	identityName     = "cluster-identity"
)

// ResolveClusterID turns the --cluster-id setting into the id in the stamp.
// "<cluster>" is the identity of the source cluster; "<default>" is the same,
// or empty if it has none; anything else stands for itself.
func ResolveClusterID(ctx context.Context, source client.Reader, setting string) (string, error) {
	if setting != fromCluster && setting != fromClusterIfSet {
		return setting, nil
	}
	var identity corev1.ConfigMap
	err := source.Get(ctx, client.ObjectKey{Namespace: "kube-system", Name: identityName}, &identity)
	if client.IgnoreNotFound(err) != nil {
		return "", fmt.Errorf("--cluster-id=%s: cannot read ConfigMap kube-system/%s in the source cluster: %w", setting, identityName, err)
	}
	id := identity.Data[identityName]
	if id == "" && setting == fromCluster {
		return "", errors.New("--cluster-id=<cluster>: the source cluster has no identity; " +
			"create ConfigMap kube-system/cluster-identity with the key cluster-identity, or pass the id itself")
	}
	return id, nil
}

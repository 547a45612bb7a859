package discovery

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
)

// execExtension is where a kubeconfig's cluster holds settings for the plugin.
const execExtension = "client.authentication.k8s.io/exec"

// HolderName reads "Secret eu-1": the object that holds a Target's credentials.
func HolderName(t *graftv1alpha1.Target) string {
	reference := t.Spec.KubeconfigSecretRef
	if reference.From == graftv1alpha1.FromClusterProfile {
		return "ClusterProfile " + reference.Name
	}
	return "Secret " + reference.Name
}

// ReadHolder returns the object that holds a Target's credentials.
func ReadHolder(ctx context.Context, reader client.Reader, t *graftv1alpha1.Target) (holder client.Object, _ error) {
	switch reference := t.Spec.KubeconfigSecretRef; reference.From {
	case graftv1alpha1.FromTargets:
		return nil, fmt.Errorf("the cluster is lent by the namespace %s, which keeps its credentials", reference.Namespace)
	case graftv1alpha1.FromClusterProfile:
		holder = emptyProfileOf(t)
	default:
		holder = &corev1.Secret{}
	}
	if err := reader.Get(ctx, client.ObjectKey{Namespace: t.Namespace, Name: t.Spec.KubeconfigSecretRef.Name}, holder); err != nil {
		return nil, fmt.Errorf("cannot read the kubeconfig from %s: %w", HolderName(t), err)
	}
	return holder, nil
}

// Kubeconfig returns what ReadHolder's object says, as a kubeconfig that is no more to be trusted than any
// other. providers are the names of the allowed plugins, among which a ClusterProfile may offer several.
func Kubeconfig(t *graftv1alpha1.Target, holder client.Object, providers []string) (_ []byte, err error) {
	var config *clientcmdapi.Config
	switch secret, isSecret := holder.(*corev1.Secret); {
	case !isSecret:
		config, err = profileKubeconfig(holder.(*unstructured.Unstructured), providers)
	case t.Spec.KubeconfigSecretRef.From == graftv1alpha1.FromArgoCD:
		config, err = argoKubeconfig(secret.Data)
	default:
		return t.Kubeconfig(secret)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot use %s: %w", HolderName(t), err)
	}
	return clientcmd.Write(*config)
}

func kubeconfigOf(cluster *clientcmdapi.Cluster, user *clientcmdapi.AuthInfo) *clientcmdapi.Config {
	const name = "discovered"
	return &clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: cluster},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: user},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	}
}

func pluginExtension(settings []byte) map[string]runtime.Object {
	if len(settings) == 0 || string(settings) == "null" {
		return nil
	}
	return map[string]runtime.Object{execExtension: &runtime.Unknown{Raw: settings, ContentType: runtime.ContentTypeJSON}}
}

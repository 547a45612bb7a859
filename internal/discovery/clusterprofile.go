package discovery

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	clientcmdv1 "k8s.io/client-go/tools/clientcmd/api/v1"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/status"
)

const (
	profileGroup  = "multicluster.x-k8s.io"
	argsExtension = "clusterprofiles.multicluster.x-k8s.io/exec/additional-args"
)

// ProfileKinds are the published versions of ClusterProfile, for a client that asks the server for none.
var ProfileKinds = []schema.GroupVersionKind{
	{Group: profileGroup, Version: "v1alpha1", Kind: "ClusterProfile"},
	{Group: profileGroup, Version: "v1alpha2", Kind: "ClusterProfile"},
}

// accessProvider is one way to a ClusterProfile's cluster. Its name is that of the plugin that logs in.
type accessProvider struct {
	Name    string              `json:"name"`
	Cluster clientcmdv1.Cluster `json:"cluster"`
}

var errNoProvider = errors.New("its status.accessProviders is empty; see the manager of that cluster")

func readProfile(_ *graftv1alpha1.TargetDiscovery, profile *unstructured.Unstructured) (entry, bool) {
	e := entryNamedAfter(profile, graftv1alpha1.SecretKeyReference{Name: profile.GetName(), From: graftv1alpha1.FromClusterProfile})
	providers := providersOf(profile)
	if string(providers) == "null" {
		e.waiting = errNoProvider.Error()
	}
	e.access = profile.GetAPIVersion() + "@" + status.Digest(string(providers))
	return e, true
}

// emptyProfileOf returns the object to read a Target's ClusterProfile into, at the version that discovery found it at.
func emptyProfileOf(t *graftv1alpha1.Target) *unstructured.Unstructured {
	apiVersion, _, _ := strings.Cut(t.Annotations[graftv1alpha1.DiscoveredAccess], "@")
	version := apiVersion[strings.LastIndex(apiVersion, "/")+1:]
	profile := &unstructured.Unstructured{}
	profile.SetGroupVersionKind(ProfileKinds[0].GroupKind().WithVersion(cmp.Or(version, ProfileKinds[0].Version)))
	return profile
}

// providersOf returns JSON. v1alpha1 also has the list under an earlier name, which yields to the present one.
func providersOf(profile *unstructured.Unstructured) []byte {
	var providers []any
	for _, field := range []string{"accessProviders", "credentialProviders"} {
		more, _, _ := unstructured.NestedSlice(profile.Object, "status", field)
		providers = append(providers, more...)
	}
	encoded, _ := json.Marshal(providers) // It was decoded from JSON.
	return encoded
}

// profileKubeconfig takes the first of the allowed providers that the profile offers, or else
// its first, so that the refusal has a name to give.
func profileKubeconfig(profile *unstructured.Unstructured, allowed []string) (*clientcmdapi.Config, error) {
	var providers []accessProvider
	if err := json.Unmarshal(providersOf(profile), &providers); err != nil {
		return nil, fmt.Errorf("its status.accessProviders cannot be read: %w", err)
	}
	if len(providers) == 0 {
		return nil, errNoProvider
	}
	for _, name := range allowed {
		if i := slices.IndexFunc(providers, func(p accessProvider) bool { return p.Name == name }); i >= 0 {
			return providers[i].kubeconfig()
		}
	}
	return providers[0].kubeconfig()
}

func (p accessProvider) kubeconfig() (*clientcmdapi.Config, error) {
	cluster := &clientcmdapi.Cluster{
		Server: p.Cluster.Server, TLSServerName: p.Cluster.TLSServerName, InsecureSkipTLSVerify: p.Cluster.InsecureSkipTLSVerify,
		CertificateAuthorityData: p.Cluster.CertificateAuthorityData, ProxyURL: p.Cluster.ProxyURL, DisableCompression: p.Cluster.DisableCompression,
	}
	plugin := &clientcmdapi.ExecConfig{Command: p.Name}
	for _, extension := range p.Cluster.Extensions {
		switch extension.Name {
		case execExtension:
			cluster.Extensions = pluginExtension(extension.Extension.Raw)
		case argsExtension:
			if json.Unmarshal(extension.Extension.Raw, &plugin.Args) != nil {
				return nil, fmt.Errorf("the extension %s of its provider %s must be a list of strings", argsExtension, p.Name)
			}
		}
	}
	return kubeconfigOf(cluster, &clientcmdapi.AuthInfo{Exec: plugin}), nil
}

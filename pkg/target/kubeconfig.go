package target

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// ParseKubeconfig turns an untrusted kubeconfig into a client config. Whoever
// wrote it must not get to run programs or read files as graft, so anything of
// that sort is refused before client-go sees it: it reads a tokenFile already
// while it builds the config. Errors quote no value from the kubeconfig.
func ParseKubeconfig(data []byte) (*rest.Config, error) {
	kubeconfig, err := clientcmd.Load(data)
	if err != nil {
		// The parser's error may quote the text.
		return nil, errors.New("the kubeconfig cannot be parsed; check it with kubectl config view")
	}
	if err := checkSelfContained(kubeconfig); err != nil {
		return nil, err
	}
	contextName, err := chooseContext(kubeconfig)
	if err != nil {
		return nil, err
	}
	config, err := clientcmd.NewNonInteractiveClientConfig(*kubeconfig, contextName, &clientcmd.ConfigOverrides{}, nil).ClientConfig()
	if err != nil {
		return nil, errors.New("the kubeconfig's current context is not usable: it needs a valid server and proxy-url, " +
			"and one way to log in, with both halves of a client certificate")
	}
	return config, nil
}

func checkSelfContained(kubeconfig *clientcmdapi.Config) error {
	for _, name := range slices.Sorted(maps.Keys(kubeconfig.AuthInfos)) {
		if field, instead := outsideReference(kubeconfig.AuthInfos[name]); field != "" {
			return fmt.Errorf("the kubeconfig's user %q has %s, which is refused in a Secret; use %s", name, field, instead)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(kubeconfig.Clusters)) {
		if kubeconfig.Clusters[name].CertificateAuthority != "" {
			return fmt.Errorf("the kubeconfig's cluster %q has certificate-authority, which is refused in a Secret; "+
				"use certificate-authority-data", name)
		}
	}
	return nil
}

// outsideReference returns the field with which a user reaches beyond the kubeconfig, if any.
func outsideReference(user *clientcmdapi.AuthInfo) (field, instead string) {
	switch {
	case user.Exec != nil:
		return "exec", "a token or a client certificate"
	case user.AuthProvider != nil:
		return "auth-provider", "a token or a client certificate"
	case user.TokenFile != "":
		return "tokenFile", "token"
	case user.ClientCertificate != "":
		return "client-certificate", "client-certificate-data"
	case user.ClientKey != "":
		return "client-key", "client-key-data"
	default:
		return "", ""
	}
}

// chooseContext returns the name of the current context, or of the only one, if it is complete.
func chooseContext(kubeconfig *clientcmdapi.Config) (string, error) {
	name := kubeconfig.CurrentContext
	if names := slices.Collect(maps.Keys(kubeconfig.Contexts)); name == "" && len(names) == 1 {
		name = names[0]
	}
	context := kubeconfig.Contexts[name]
	if context == nil {
		return "", errors.New("the kubeconfig's current-context names none of its contexts")
	}
	if context.AuthInfo != "" && kubeconfig.AuthInfos[context.AuthInfo] == nil {
		return "", fmt.Errorf("the kubeconfig's context %q names none of its users", name)
	}
	cluster := kubeconfig.Clusters[context.Cluster]
	if cluster == nil || cluster.Server == "" {
		return "", fmt.Errorf("the kubeconfig's context %q names no cluster with a server", name)
	}
	// Every failed request quotes the server, so it must hold no credentials.
	if server, err := url.Parse(cluster.Server); err != nil || server.Host == "" || server.User != nil || server.RawQuery != "" {
		return "", fmt.Errorf("the server of the kubeconfig's cluster %q must be a URL such as https://host:6443, "+
			"without a user, a password or a query", context.Cluster)
	}
	return name, nil
}

package credentials

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// Kubeconfig is the current context of a kubeconfig from a Secret.
type Kubeconfig struct {
	// Config has the inline credentials, and never a plugin.
	Config *rest.Config

	cluster *clientcmdapi.Cluster
	user    string
	exec    *clientcmdapi.ExecConfig
}

// Parse reads an untrusted kubeconfig. Whoever wrote it must not get to run programs or
// read files as graft, so client-go sees nothing of that sort: it reads a tokenFile
// already while it builds the config. Errors quote no value from the kubeconfig.
func Parse(data []byte) (*Kubeconfig, error) {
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
	context := kubeconfig.Contexts[contextName]
	k := &Kubeconfig{cluster: kubeconfig.Clusters[context.Cluster], user: context.AuthInfo}
	if user := kubeconfig.AuthInfos[k.user]; user != nil {
		k.exec, user.Exec = user.Exec, nil
	}
	k.Config, err = clientcmd.NewNonInteractiveClientConfig(*kubeconfig, contextName, &clientcmd.ConfigOverrides{}, nil).ClientConfig()
	if err != nil {
		return nil, errors.New("the kubeconfig's current context is not usable: it needs a valid server and proxy-url, " +
			"and one way to log in, with both halves of a client certificate")
	}
	return k, nil
}

// UsesPlugin reports whether the kubeconfig logs in by exec.
func (k *Kubeconfig) UsesPlugin() bool { return k.exec != nil }

// Inline returns the config of a kubeconfig that needs no plugin.
func (k *Kubeconfig) Inline() (*rest.Config, error) {
	if k.UsesPlugin() {
		return nil, refusedField(k.user, "exec", "a token or a client certificate")
	}
	return k.Config, nil
}

// Access is a kubeconfig taken apart into what makes a connection, and what can change within one.
type Access struct {
	// Config has no token and no client certificate. Digest changes when it does.
	Config *rest.Config
	Digest [sha256.Size]byte
	// Plugin, if there is one, stands in for Credential.
	Credential Credential
	Plugin     *Plugin
}

// Access refuses a plugin unless one of the providers allows it for a Target in that namespace.
func (k *Kubeconfig) Access(namespace string, providers *Providers) (a Access, err error) {
	if k.UsesPlugin() {
		if a.Plugin, err = providers.allow(k, namespace); err != nil {
			return Access{}, fmt.Errorf("the kubeconfig's user %q has exec, which is refused: %w", k.user, err)
		}
	} else if a.Credential, err = New(k.Config.BearerToken, k.Config.CertData, k.Config.KeyData); err != nil {
		return Access{}, err
	}
	a.Config = rest.CopyConfig(k.Config)
	a.Config.BearerToken, a.Config.CertData, a.Config.KeyData = "", nil, nil
	if k.UsesPlugin() {
		a.Config.Username, a.Config.Password = "", ""
	}
	cluster := *k.cluster
	cluster.Extensions = nil // Some tools keep the time of the last update there.
	fixed, err := json.Marshal(struct {
		Cluster            clientcmdapi.Cluster
		Impersonate        rest.ImpersonationConfig
		Username, Password string
	}{cluster, a.Config.Impersonate, a.Config.Username, a.Config.Password})
	a.Digest = sha256.Sum256(fixed)
	return a, err
}

// ReplaceToken returns a kubeconfig with next in place of the token old. Any other data comes back as it is.
func ReplaceToken(data []byte, old, next string) []byte {
	kubeconfig, err := clientcmd.Load(data)
	if err != nil {
		return data
	}
	found := false
	for _, user := range kubeconfig.AuthInfos {
		if user.Token == old {
			user.Token, found = next, true
		}
	}
	if replaced, err := clientcmd.Write(*kubeconfig); found && err == nil {
		return replaced
	}
	return data
}

func refusedField(user, field, instead string) error {
	return fmt.Errorf("the kubeconfig's user %q has %s, which is refused in a Secret; use %s", user, field, instead)
}

func checkSelfContained(kubeconfig *clientcmdapi.Config) error {
	for _, name := range slices.Sorted(maps.Keys(kubeconfig.AuthInfos)) {
		if field, instead := outsideReference(kubeconfig.AuthInfos[name]); field != "" {
			return refusedField(name, field, instead)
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

// outsideReference returns the field with which a user reaches beyond the kubeconfig, if any. Providers judge exec.
func outsideReference(user *clientcmdapi.AuthInfo) (field, instead string) {
	switch {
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

package discovery

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
)

// argoConfig is the key config of Argo CD's cluster Secret.
type argoConfig struct {
	Username    string `json:"username"`
	Password    string `json:"password"`
	BearerToken string `json:"bearerToken"`
	TLS         struct {
		Insecure   bool   `json:"insecure"`
		ServerName string `json:"serverName"`
		CertData   []byte `json:"certData"`
		KeyData    []byte `json:"keyData"`
		CAData     []byte `json:"caData"`
	} `json:"tlsClientConfig"`
	AWS                *argoAWS  `json:"awsAuthConfig"`
	Exec               *argoExec `json:"execProviderConfig"`
	DisableCompression bool      `json:"disableCompression"`
	ProxyURL           string    `json:"proxyUrl"`
}

type argoAWS struct {
	ClusterName string `json:"clusterName"`
	RoleARN     string `json:"roleARN"`
	Profile     string `json:"profile"`
}

type argoExec struct {
	Command            string            `json:"command"`
	Args               []string          `json:"args"`
	Env                map[string]string `json:"env"`
	APIVersion         string            `json:"apiVersion"`
	ProvideClusterInfo bool              `json:"provideClusterInfo"`
	Config             json.RawMessage   `json:"config"`
}

// argoOwnServer tells Argo CD to go by its pod's files, which for graft would be graft's own identity.
const argoOwnServer = "https://kubernetes.default.svc"

var errArgoOwnCluster = errors.New("it stands for Argo CD's own cluster, and leaves the credentials or the CA to its pod; " +
	"use graft's built-in target for that cluster")

// readArgoSecret prefers the name that Argo CD shows: the Secret's own is usually made from the server and a hash.
func readArgoSecret(_ *graftv1alpha1.TargetDiscovery, secret *unstructured.Unstructured) (entry, bool) {
	e, data := entryNamedAfter(secret, graftv1alpha1.SecretKeyReference{Name: secret.GetName(), From: graftv1alpha1.FromArgoCD}), dataOf(secret)
	if name := textOf(data["name"]); len(validation.IsDNS1123Subdomain(name)) == 0 {
		e.name = name
	}
	// Any other fault is for the Target to report.
	if _, err := argoKubeconfig(data); errors.Is(err, errArgoOwnCluster) {
		e.waiting = err.Error()
	}
	return e, true
}

// argoKubeconfig takes the data of a cluster Secret. Its errors quote none of it.
func argoKubeconfig(data map[string][]byte) (*clientcmdapi.Config, error) {
	var config argoConfig
	if text := textOf(data["config"]); text != "" && json.Unmarshal([]byte(text), &config) != nil {
		return nil, errors.New("its key config is not the JSON that Argo CD takes; check it, and that caData, certData and keyData are in base64")
	}
	server := strings.TrimRight(textOf(data["server"]), "/")
	switch {
	case server == "":
		return nil, errors.New("it has no key server; add it")
	case server == argoOwnServer && (config.BearerToken == "" || len(config.TLS.CAData) == 0):
		return nil, errArgoOwnCluster
	}
	cluster := &clientcmdapi.Cluster{
		Server: server, TLSServerName: config.TLS.ServerName, InsecureSkipTLSVerify: config.TLS.Insecure,
		CertificateAuthorityData: config.TLS.CAData, ProxyURL: config.ProxyURL, DisableCompression: config.DisableCompression,
	}
	user := &clientcmdapi.AuthInfo{ClientCertificateData: config.TLS.CertData, ClientKeyData: config.TLS.KeyData}
	switch { // In Argo CD's order.
	case config.AWS != nil:
		user.Exec = config.AWS.plugin()
	case config.Exec != nil:
		user.Exec, cluster.Extensions = config.Exec.plugin(), pluginExtension(config.Exec.Config)
	default:
		user.Token, user.Username, user.Password = config.BearerToken, config.Username, config.Password
	}
	return kubeconfigOf(cluster, user), nil
}

func (a *argoAWS) plugin() *clientcmdapi.ExecConfig {
	args := []string{"aws", "--cluster-name", a.ClusterName}
	if a.RoleARN != "" {
		args = append(args, "--role-arn", a.RoleARN)
	}
	if a.Profile != "" {
		args = append(args, "--profile", a.Profile)
	}
	return &clientcmdapi.ExecConfig{APIVersion: "client.authentication.k8s.io/v1beta1", Command: "argocd-k8s-auth", Args: args}
}

func (e *argoExec) plugin() *clientcmdapi.ExecConfig {
	plugin := &clientcmdapi.ExecConfig{APIVersion: e.APIVersion, Command: e.Command, Args: e.Args, ProvideClusterInfo: e.ProvideClusterInfo}
	for _, name := range slices.Sorted(maps.Keys(e.Env)) {
		plugin.Env = append(plugin.Env, clientcmdapi.ExecEnvVar{Name: name, Value: e.Env[name]})
	}
	return plugin
}

// textOf reads a value that may have come from a file, with a byte order mark and a line end.
func textOf(value []byte) string {
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), value) // The decoders replace what they cannot read.
	return strings.TrimSpace(string(text))
}

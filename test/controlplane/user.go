package controlplane

import (
	"os"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

const (
	// Masters is the group that may do anything. It is exempt from priority and fairness.
	Masters = "system:masters"
	// AdminUser is the name of a ControlPlane's own User.
	AdminUser = "admin"
	// ControllerManagerUser is the name under which the garbage collector and the other controllers act.
	ControllerManagerUser = "kube-controller-manager"
)

// User is a way into a control plane.
type User struct {
	// Config has no client-side rate limit.
	Config *rest.Config
	// Kubeconfig is the path of a file that refers to no other file.
	Kubeconfig string
	// KubeconfigData is the content of that file.
	KubeconfigData []byte
}

// NewUser makes credentials. Unless groups holds Masters, the user has only the rights that RBAC gives.
func (c *ControlPlane) NewUser(name string, groups ...string) (*User, error) {
	return c.newUserAt(c.URL, name, groups)
}

// NewTokenUser wraps a bearer token, such as a ServiceAccount's.
func (c *ControlPlane) NewTokenUser(token string) (*User, error) {
	return c.writeKubeconfig(c.URL, &clientcmdapi.AuthInfo{Token: token})
}

func (c *ControlPlane) newUserAt(url, name string, groups []string) (*User, error) {
	pair, err := c.authority.issue(name, groups...)
	if err != nil {
		return nil, err
	}
	return c.writeKubeconfig(url, &clientcmdapi.AuthInfo{ClientCertificateData: pair.cert, ClientKeyData: pair.key})
}

func (c *ControlPlane) writeKubeconfig(url string, credentials *clientcmdapi.AuthInfo) (*User, error) {
	const name = "local"
	data, err := clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: url, CertificateAuthorityData: c.authority.certPEM}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: credentials},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	})
	if err != nil {
		return nil, err
	}
	config, err := clientcmd.RESTConfigFromKubeConfig(data)
	if err != nil {
		return nil, err
	}
	config.QPS = -1
	config.WarningHandler = rest.NoWarnings{}
	file, err := os.CreateTemp(c.Dir, "kubeconfig-")
	if err != nil {
		return nil, err
	}
	defer file.Close()
	_, err = file.Write(data)
	return &User{Config: config, Kubeconfig: file.Name(), KubeconfigData: data}, err
}

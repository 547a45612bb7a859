package harness

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/graft/graft/test/controlplane"
)

// Account is an all-powerful ServiceAccount of the shared target.
type Account struct{ *corev1.ServiceAccount }

// NewAccount creates one in a namespace.
func NewAccount(namespace string) Account {
	GinkgoHelper()
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "graft"}}
	Expect(Target.Create(Ctx, account)).To(Succeed())
	Target.CreateObjects(namespace, `{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: $NS-graft},
  roleRef: {kind: ClusterRole, name: cluster-admin}, subjects: [{kind: ServiceAccount, namespace: $NS, name: graft}]}`)
	return Account{account}
}

// User is its name in the audit log.
func (a Account) User() string { return "system:serviceaccount:" + a.Namespace + ":" + a.Name }

// Token is the answer to a TokenRequest.
func (a Account) Token(life time.Duration) authenticationv1.TokenRequestStatus {
	GinkgoHelper()
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(life.Seconds()))}}
	Expect(Target.SubResource("token").Create(Ctx, a.ServiceAccount, request)).To(Succeed())
	return request.Status
}

// SignedToken has any life, counted from now.
func (a Account) SignedToken(issued, expires time.Duration) string {
	GinkgoHelper()
	return Must(Target.SignToken(a, time.Now().Add(issued), time.Now().Add(expires)))
}

// TokenKubeconfig leads to the shared target.
func TokenKubeconfig(token string) []byte { return Must(Target.NewTokenUser(token)).KubeconfigData }

// Plugin steers test/plugin.
type Plugin struct{ dir, user string }

// NewPlugin makes certificates of the shared target for that user.
func NewPlugin(user string) Plugin { return Plugin{GinkgoT().TempDir(), user} }

// ProviderYAML lets the Targets of a namespace use the plugin on loopback, by the name "test". fields is further YAML.
func (p Plugin) ProviderYAML(namespace, fields string) string {
	return fmt.Sprintf(`{name: test, namespaces: [%s], servers: [127.0.0.1], execConfig: {apiVersion: client.authentication.k8s.io/v1beta1, command: %q,
  env: [{name: PLUGIN_DIR, value: %q}, {name: PLUGIN_PLANE, value: %q}, {name: PLUGIN_USER, value: %q}]}, %s}`,
		namespace, Must(controlplane.PluginBinary()), p.dir, Target.Dir, p.user, fields)
}

// Set replaces the file "mode" or "token" in one step.
func (p Plugin) Set(file, content string) Plugin {
	GinkgoHelper()
	draft := filepath.Join(p.dir, "draft")
	Expect(os.WriteFile(draft, []byte(content), 0o600)).To(Succeed())
	Expect(os.Rename(draft, filepath.Join(p.dir, file))).To(Succeed())
	return p
}

// Runs returns the arguments and the environment of each run so far.
func (p Plugin) Runs() []string {
	runs, _ := os.ReadFile(filepath.Join(p.dir, "runs")) // It is missing until the first.
	return strings.FieldsFunc(string(runs), func(r rune) bool { return r == '\n' })
}

// PluginKubeconfig leads to the shared target with the provider "test". It also sets a variable, which must not arrive.
func PluginKubeconfig(server string, args ...string) []byte {
	kubeconfig := Must(clientcmd.Load(Target.KubeconfigData))
	context := kubeconfig.Contexts[kubeconfig.CurrentContext]
	kubeconfig.Clusters[context.Cluster].Server = server
	kubeconfig.AuthInfos[context.AuthInfo] = &clientcmdapi.AuthInfo{Exec: &clientcmdapi.ExecConfig{
		Command: "/not/here/test", Args: args, Env: []clientcmdapi.ExecEnvVar{{Name: "FROM_KUBECONFIG", Value: "1"}},
	}}
	return Must(clientcmd.Write(*kubeconfig))
}

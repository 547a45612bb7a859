package credentials

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

func TestCredentials(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "credentials")
}

func must[T any](value T, err error) T {
	GinkgoHelper()
	Expect(err).NotTo(HaveOccurred())
	return value
}

func kubeconfigWith(cluster, user string) *Kubeconfig {
	GinkgoHelper()
	return must(Parse(fmt.Appendf(nil, `{apiVersion: v1, kind: Config, contexts: [{name: c, context: {cluster: c, user: u}}],
  clusters: [{name: c, cluster: {%s}}], users: [{name: u, user: {%s}}]}`, cluster, user)))
}

const v1 = "client.authentication.k8s.io/v1"

// scriptPlugin runs a shell script, in which $DIR is the folder that it returns and "answer TOKEN" prints an ExecCredential.
func scriptPlugin(script, fields string) (*Plugin, string) {
	GinkgoHelper()
	dir := GinkgoT().TempDir()
	file := filepath.Join(dir, "script")
	Expect(os.WriteFile(file, []byte(`answer() { echo '{"apiVersion": "`+v1+`", "status": {"token": "'$1'"}}'; }`+"\n"+script), 0o600)).To(Succeed())
	providers := must(ParseProviders(fmt.Appendf(nil, `providers: [{name: p, namespaces: [fleet], servers: [127.0.0.1], execConfig:
  {apiVersion: %s, command: sh, args: [%q], provideClusterInfo: true, env: [{name: DIR, value: %q}]}, %s}]`, v1, file, dir, fields)))
	kubeconfig := kubeconfigWith(`server: "https://127.0.0.1:6443", extensions: [{name: client.authentication.k8s.io/exec, extension: {clusterName: eu}}]`, "exec: {command: p}")
	return must(kubeconfig.Access("fleet", providers)).Plugin, dir
}

package discovery

import (
	"encoding/base64"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/text/encoding/unicode"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
)

func object(fields string) *unstructured.Unstructured {
	u := &unstructured.Unstructured{}
	Expect(yaml.Unmarshal([]byte("{"+fields+"}"), &u.Object)).To(Succeed())
	u.SetName("eu")
	return u
}

// expectKubeconfig takes the fields of the one cluster and the one user as YAML.
func expectKubeconfig(from graftv1alpha1.Inventory, holder client.Object, allowed []string, cluster, user string) {
	GinkgoHelper()
	t := &target{Spec: graftv1alpha1.TargetSpec{KubeconfigSecretRef: graftv1alpha1.SecretKeyReference{From: from}}}
	Expect(Kubeconfig(t, holder, allowed)).To(MatchYAML(`{apiVersion: v1, kind: Config, current-context: discovered,
contexts: [{name: discovered, context: {cluster: discovered, user: discovered}}],
clusters: [{name: discovered, cluster: {` + cluster + `}}], users: [{name: discovered, user: {` + user + `}}]}`))
}

var _ = DescribeTable("a Cluster of Cluster API",
	func(fields string, joins, isPaused bool) {
		e, _ := readCluster(all, object(fields))
		Expect(e.credentials).To(Equal(graftv1alpha1.SecretKeyReference{Name: "eu-kubeconfig", Key: "value"}))
		Expect([]bool{e.waiting == "", e.paused}).To(Equal([]bool{joins, isPaused}))
	},
	Entry("waits without a status", "", false, false),
	Entry("waits for its control plane", `status: {conditions: [{type: ControlPlaneInitialized, status: "False"}, {type: InfrastructureReady, status: "True"}]}`, false, false),
	Entry("joins before it is available", `status: {conditions: [{type: Available, status: "False"}, {type: ControlPlaneInitialized, status: "True"}]}`, true, false),
	Entry("joins by the field of v1beta2", "status: {initialization: {controlPlaneInitialized: true}}", true, false),
	Entry("is paused by its spec", "spec: {paused: true}", false, true),
	Entry("is paused by the annotation, whatever that says", `metadata: {annotations: {cluster.x-k8s.io/paused: ""}}`, false, true),
)

const server = "server: 'https://eu.example'"

var _ = DescribeTable("a cluster Secret of Argo CD",
	func(config, cluster, user string) {
		utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(config + "\r\n")
		Expect(err).NotTo(HaveOccurred())
		for _, saved := range []string{config, "\ufeff" + config + "\r\n", utf16} {
			secret := &corev1.Secret{Data: map[string][]byte{"server": []byte("https://eu.example/\n"), "config": []byte(saved)}}
			expectKubeconfig(graftv1alpha1.FromArgoCD, secret, nil, server+cluster, user)
		}
	},
	Entry("without a config", "", "", ""),
	Entry("with a token", `{"bearerToken": "t", "tlsClientConfig": {"insecure": false, "caData": "Y2E=", "serverName": "api"}, "unknown": 1}`,
		", certificate-authority-data: Y2E=, tls-server-name: api", "token: t"),
	Entry("with a certificate", `{"tlsClientConfig": {"insecure": true, "certData": "Y2VydA==", "keyData": "a2V5"}}`,
		", insecure-skip-tls-verify: true", "client-certificate-data: Y2VydA==, client-key-data: a2V5"),
	Entry("with a password and a proxy", `{"username": "u", "password": "p", "proxyUrl": "socks5://proxy.example", "disableCompression": true}`,
		", proxy-url: 'socks5://proxy.example', disable-compression: true", "username: u, password: p"),
	Entry("for EKS, which wins over a token", `{"bearerToken": "t", "awsAuthConfig": {"clusterName": "eu", "roleARN": "arn", "profile": "p"}}`, "",
		"exec: {apiVersion: client.authentication.k8s.io/v1beta1, command: argocd-k8s-auth, args: [aws, --cluster-name, eu, --role-arn, arn, --profile, p], "+
			"env: null, provideClusterInfo: false}"),
	Entry("with a plugin", `{"execProviderConfig": {"command": "login", "args": ["gcp"], "env": {"B": "2", "A": "1"}, "apiVersion": "v", "config": {"a": 1}}}`,
		", extensions: [{name: client.authentication.k8s.io/exec, extension: {a: 1}}]",
		"exec: {apiVersion: v, command: login, args: [gcp], env: [{name: A, value: '1'}, {name: B, value: '2'}], provideClusterInfo: false}"),
)

var _ = DescribeTable("a cluster Secret of Argo CD that cannot be used",
	func(server, config, words string) {
		_, err := argoKubeconfig(map[string][]byte{"server": []byte(server), "config": []byte(config)})
		Expect(err).To(MatchError(And(ContainSubstring(words), Not(ContainSubstring("hunter2")))))
	},
	Entry("lacks a server", "", "{}", "no key server"),
	Entry("is cut short", "https://eu.example", `{"bearerToken": "hunter2`, "not the JSON"),
	Entry("has a key in the clear", "https://eu.example", `{"tlsClientConfig": {"keyData": "-----hunter2"}}`, "base64"),
	Entry("would borrow the pod's identity", argoOwnServer, `{"tlsClientConfig": {"insecure": false}}`, "built-in target"),
)

var _ = DescribeTable("the Target of a cluster Secret of Argo CD",
	func(name, want string) {
		e, _ := readArgoSecret(all, object("data: {name: '"+base64.StdEncoding.EncodeToString([]byte(name))+"'}"))
		Expect(e.name).To(Equal(want))
	},
	Entry("has the cluster's name", "prod-1", "prod-1"),
	Entry("has the Secret's where no object could have that", "arn:aws:eks:eu-west-1:1:cluster/prod", "eu"),
	Entry("has the Secret's where there is no other", "", "eu"),
)

var _ = DescribeTable("a ClusterProfile",
	func(status string, allowed []string, cluster, exec string) {
		expectKubeconfig(graftv1alpha1.FromClusterProfile, object("status: {"+status+"}"), allowed, cluster, "exec: {env: null, provideClusterInfo: false, "+exec+"}")
	},
	Entry("goes by the operator's order", "accessProviders: [{name: a, cluster: {server: a}}, {name: b, cluster: {server: b}}]",
		[]string{"c", "b", "a"}, "server: b", "command: b, args: null"),
	Entry("names its first provider if none is allowed", "accessProviders: [{name: a, cluster: {server: a}}, {name: b}]", nil, "server: a", "command: a, args: null"),
	Entry("is read by the list's earlier name", "credentialProviders: [{name: a, cluster: {server: a}}]", []string{"a"}, "server: a", "command: a, args: null"),
	Entry("prefers the present name", "credentialProviders: [{name: a, cluster: {server: old}}], accessProviders: [{name: a, cluster: {server: new}}]",
		[]string{"a"}, "server: new", "command: a, args: null"),
	Entry("passes settings and arguments on, and no path", "accessProviders: [{name: a, cluster: {server: a, certificate-authority: ca.crt, extensions: ["+
		"{name: "+execExtension+", extension: {clusterName: eu}}, {name: "+argsExtension+", extension: [--zone, b]}]}}]",
		nil, "server: a, extensions: [{name: "+execExtension+", extension: {clusterName: eu}}]", "command: a, args: [--zone, b]"),
)

var _ = DescribeTable("a labelled Secret",
	func(key, data string, joins bool) {
		d := all.DeepCopy()
		d.Spec.Key = key
		e, _ := readSecret(d, object("data: {"+data+": eA==}"))
		isReady := e.waiting == ""
		Expect(isReady).To(Equal(joins), e.waiting)
	},
	Entry("joins with a usual key", "", "value", true),
	Entry("joins with the key that is asked for", "config", "config", true),
	Entry("waits without that", "config", "kubeconfig", false),
)

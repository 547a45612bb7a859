package controlplane

import (
	"crypto/ecdsa"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"os/exec"
	"path/filepath"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// TokenLeeway is how long past its end an API server still accepts a token. It also remembers a verdict for ten seconds.
const TokenLeeway = time.Minute

// SignToken makes a ServiceAccount's token with the API server's own key. A TokenRequest grants none of less than ten minutes.
func (c *ControlPlane) SignToken(account metav1.Object, issued, expires time.Time) (string, error) {
	pair, err := tls.LoadX509KeyPair(c.path(servingCertFile), c.path(servingKeyFile))
	if err != nil {
		return "", err
	}
	claims := fmt.Appendf(nil, `{"iss": %[1]q, "aud": [%[1]q], "sub": "system:serviceaccount:%[2]s:%[3]s", "iat": %[5]d, "nbf": %[5]d, "exp": %[6]d,
		"kubernetes.io": {"namespace": %[2]q, "serviceaccount": {"name": %[3]q, "uid": %[4]q}}}`,
		c.URL, account.GetNamespace(), account.GetName(), account.GetUID(), issued.Unix(), expires.Unix())
	encode := base64.RawURLEncoding.EncodeToString
	signed := encode([]byte(`{"alg":"ES256"}`)) + "." + encode(claims)
	digest := sha256.Sum256([]byte(signed))
	r, s, err := ecdsa.Sign(rand.Reader, pair.PrivateKey.(*ecdsa.PrivateKey), digest[:])
	if err != nil {
		return "", err
	}
	return signed + "." + encode(append(r.FillBytes(make([]byte, 32)), s.FillBytes(make([]byte, 32))...)), nil
}

// PluginBinary returns the path of a build of test/plugin.
func PluginBinary() (string, error) { return pluginBinary() }

var pluginBinary = sync.OnceValues(func() (string, error) {
	root, err := RepositoryRoot()
	if err != nil {
		return "", err
	}
	path := filepath.Join(root, "bin", "test", "plugin")
	build := exec.Command("go", "build", "-ldflags=-w", "-o", path, "./test/plugin")
	build.Dir = root
	return path, locked(path, func() error { return run(build) })
})

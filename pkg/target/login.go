package target

import (
	"context"
	"net/http"
	"sync/atomic"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/graft/graft/internal/content"
	"github.com/graft/graft/internal/credentials"
)

// ParseKubeconfig turns an untrusted kubeconfig into a client config. It refuses one that
// would run a program or read a file as graft. Errors quote no value from the kubeconfig.
func ParseKubeconfig(data []byte) (*rest.Config, error) {
	kubeconfig, err := credentials.Parse(data)
	if err != nil {
		return nil, err
	}
	return kubeconfig.Inline()
}

func (c *Cluster) newHTTPClient(config *rest.Config) (*http.Client, error) {
	if c.options.Login == nil {
		return rest.HTTPClientFor(config)
	}
	transport, err := c.options.Login.Transport(config)
	return &http.Client{Transport: transport, Timeout: config.Timeout}, err
}

func (c *Cluster) awaitLogin(ctx context.Context) error {
	if c.options.Login == nil {
		return nil
	}
	return c.options.Login.Await(ctx)
}

// Validity is that of the credentials in Options.Login. A tenant is not told.
func (c *Cluster) Validity() credentials.Validity {
	if c.options.Login == nil || c.tenant != nil {
		return credentials.Validity{}
	}
	return c.options.Login.Validity()
}

// rechecks counts the calls of Recheck, and those that a probe has answered.
type rechecks struct {
	asked, done atomic.Int64
	requests    chan struct{}
}

// Recheck probes the cluster at once, for an owner that has given it new credentials. Work goes on meanwhile.
func (c *Cluster) Recheck() {
	c.identity.dials.Add(1) // A proxy may choose the cluster by the credentials.
	c.rechecks.asked.Add(1)
	select {
	case c.rechecks.requests <- struct{}{}:
	default:
	}
}

// Rechecked reports whether State comes from a probe that began after the last Recheck.
func (c *Cluster) Rechecked() bool { return c.rechecks.done.Load() == c.rechecks.asked.Load() }

// RequestToken asks for a token of a ServiceAccount. The server may grant a shorter life.
func (c *Cluster) RequestToken(ctx context.Context, account types.NamespacedName, ttl time.Duration) (token string, err error) {
	request := &unstructured.Unstructured{}
	request.SetGroupVersionKind(authenticationv1.SchemeGroupVersion.WithKind("TokenRequest"))
	request.SetName(account.Name)
	content.Set(request.Object, int64(ttl.Seconds()), "spec", "expirationSeconds")
	err = c.request(ctx, func(ctx context.Context) error {
		accounts := c.objects.Resource(corev1.SchemeGroupVersion.WithResource("serviceaccounts")).Namespace(account.Namespace)
		answer, err := accounts.Create(ctx, request, metav1.CreateOptions{}, "token")
		if err == nil {
			token = content.String(answer.Object, "status", "token")
		}
		return err
	})
	return token, err
}

package credentials

import (
	"errors"
	"net/http"
	"net/url"
	"strings"
	"sync"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
	clienttransport "k8s.io/client-go/transport"
)

var errRedirected = errors.New("the server redirects to another address, and a plugin's credentials go only to the kubeconfig's server")

// Transport adds the credentials to the requests of a config that has none. The config's
// own wrappers run after any wait for a plugin, so what they check is still true.
func (l *Login) Transport(config *rest.Config) (http.RoundTripper, error) {
	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, err
	}
	t := &transport{login: l, config: rest.CopyConfig(config), server: server}
	_, err = t.presenting(&Credential{}) // A bad CA shows now, and not at the first request.
	return t, err
}

type transport struct {
	login  *Login
	config *rest.Config
	server *url.URL

	mu sync.Mutex
	// next presents certificate. base is what holds its connections.
	next, base  http.RoundTripper
	certificate string
}

// RoundTrip sends a request once more if it gets a 401, and there are newer credentials.
func (t *transport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, used, err := t.send(request)
	if err != nil || response.StatusCode != http.StatusUnauthorized {
		return response, err
	}
	hasBody := request.Body != nil && request.Body != http.NoBody
	if !t.login.replaceRefused(request.Context(), used) || hasBody && request.GetBody == nil {
		return response, nil
	}
	response.Body.Close()
	if hasBody {
		request = utilnet.CloneRequest(request)
		if request.Body, err = request.GetBody(); err != nil {
			return nil, err
		}
	}
	response, _, err = t.send(request)
	return response, err
}

func (t *transport) send(request *http.Request) (*http.Response, *Credential, error) {
	credential, fromPlugin, err := t.login.get(request.Context())
	if err != nil {
		return nil, nil, err
	}
	if fromPlugin && (request.URL.Scheme != t.server.Scheme || !strings.EqualFold(request.URL.Host, t.server.Host)) {
		return nil, nil, errRedirected
	}
	next, err := t.presenting(credential)
	if err != nil {
		return nil, nil, err
	}
	if credential.Token != "" {
		request = utilnet.CloneRequest(request)
		request.Header.Set("Authorization", "Bearer "+credential.Token)
	}
	response, err := next.RoundTrip(request)
	if err == nil && response.StatusCode != http.StatusUnauthorized {
		t.login.accepted()
	}
	return response, credential, err
}

// presenting returns the transport for a credential's certificate. A new certificate takes a
// new connection. Watches stay on the old one until they end, and the server then closes it as idle.
func (t *transport) presenting(credential *Credential) (http.RoundTripper, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.next != nil && t.certificate == credential.certificate {
		return t.next, nil
	}
	config := rest.CopyConfig(t.config)
	config.CertData, config.KeyData = []byte(credential.certificate), []byte(credential.key)
	var base http.RoundTripper
	config.WrapTransport = clienttransport.Wrappers(func(next http.RoundTripper) http.RoundTripper { base = next; return next }, config.WrapTransport)
	next, err := rest.TransportFor(config)
	if err != nil {
		return nil, err
	}
	if t.base != nil {
		utilnet.CloseIdleConnectionsFor(t.base)
	}
	t.next, t.base, t.certificate = next, base, credential.certificate
	return next, nil
}

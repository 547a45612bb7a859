package target

import (
	"context"
	"net"
	"net/http"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"
	"k8s.io/client-go/util/connrotation"
)

// ownConnections gives a cluster network connections of its own, of which nothing is left 30 seconds
// after Close. HTTP/2 does not stop the timer of its ping, which is worth that: it finds watches that have gone deaf.
func (c *Cluster) ownConnections(config *rest.Config) {
	network := &net.Dialer{Timeout: probeTimeout, KeepAlive: 30 * time.Second}
	c.dialer = connrotation.NewDialer(network.DialContext)
	config.Dial = c.dial
	if config.Proxy == nil {
		// This is the default, but keeps the transport out of client-go's cache, which would hold the dialer, and with it c, for ever.
		config.Proxy = http.ProxyFromEnvironment
	}
	if config.Transport == nil {
		config.WrapTransport = transport.Wrappers(withoutIdleTimer, config.WrapTransport)
	}
}

// dial may end after the request that asked for it, and so after Close.
func (c *Cluster) dial(ctx context.Context, network, address string) (net.Conn, error) {
	c.identity.dials.Add(1)
	conn, err := c.dialer.DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	select {
	case <-c.stopped:
		conn.Close()
		return nil, errClosed
	default:
		return conn, nil
	}
}

// withoutIdleTimer leaves it to the server to close an idle connection. HTTP/2 starts its timer
// anew when a watch ends on a closed one, and that would hold the cluster for another 90 seconds.
func withoutIdleTimer(next http.RoundTripper) http.RoundTripper {
	if base, ok := next.(*http.Transport); ok {
		base.IdleConnTimeout = 0
	}
	return next
}

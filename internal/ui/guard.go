package ui

import (
	"crypto/subtle"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
)

const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

// Listen refuses an address that another machine could reach.
func Listen(address string) (net.Listener, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil || !isLoopback(host) {
		return nil, fmt.Errorf("%q is not a loopback address with a port, such as 127.0.0.1:8080; "+
			"the page acts with your rights, so reach it from elsewhere through a tunnel", address)
	}
	if host == "localhost" {
		host = "127.0.0.1" // Whatever the resolver says.
	}
	return net.Listen("tcp", net.JoinHostPort(host, port))
}

func isLoopback(host string) bool {
	address, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && address.IsLoopback()
}

// guard lets through the requests of the page itself, without the token that starts their path.
// The token is no cookie, since a browser sends those to every port of a host.
func guard(token string, next http.Handler) http.Handler {
	next = http.StripPrefix("/"+token, next)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for key, value := range map[string]string{
			"Content-Security-Policy":      contentPolicy,
			"Referrer-Policy":              "same-origin", // Under no-referrer, a form's Origin would be null.
			"Cross-Origin-Opener-Policy":   "same-origin",
			"Cross-Origin-Resource-Policy": "same-origin",
			"X-Content-Type-Options":       "nosniff",
			"Cache-Control":                "no-store",
		} {
			w.Header().Set(key, value)
		}
		if refusal := refuse(token, r); refusal != "" {
			http.Error(w, refusal, http.StatusForbidden)
		} else if r.URL.Path == "/"+token {
			http.Redirect(w, r, "/"+token+"/", http.StatusSeeOther)
		} else {
			next.ServeHTTP(w, r)
		}
	})
}

// refuse says why a request is not served, or returns "".
func refuse(token string, r *http.Request) string {
	given, _, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
	origin, site := r.Header.Get("Origin"), r.Header.Get("Sec-Fetch-Site")
	isRead := r.Method == http.MethodGet || r.Method == http.MethodHead
	followsLink := isRead && r.Header.Get("Sec-Fetch-Dest") == "document"
	switch {
	case !isLoopback((&url.URL{Host: r.Host}).Hostname()): // Any port, since a tunnel may have another.
		return "graft ui answers only to a loopback address or localhost."
	case origin != "http://"+r.Host && (origin != "" || !isRead), (site == "cross-site" || site == "same-site") && !followsLink:
		return "graft ui takes no request from another site."
	case subtle.ConstantTimeCompare([]byte(given), []byte(token)) != 1:
		return "This address lacks the token. Open the URL that 'graft ui' printed; each start has a new one."
	default:
		return ""
	}
}

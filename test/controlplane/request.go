package controlplane

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
)

// Request is one request to an API server, as its audit log or a Relay saw it.
type Request struct {
	Received        time.Time
	User, UserAgent string
	// As is the user that User impersonates, if any.
	As string
	// Verb is as in RBAC. A server-side apply is a patch.
	Verb string
	// Resource is the plural, and empty for discovery and probes.
	Group, Resource, Subresource string
	// Namespace is empty for what is cluster-scoped, a Namespace included.
	Namespace, Name string
	// URI is the path and the query.
	URI    string
	DryRun bool
	// Code is the HTTP status of the answer, once there is one.
	Code int
}

// IsWrite reports whether the request asked for a change, whatever the answer was. A dry run does not.
func (r Request) IsWrite() bool {
	return !r.DryRun && slices.Contains([]string{"create", "update", "patch", "delete", "deletecollection"}, r.Verb)
}

// String reads: "graft: patch /api/v1/namespaces/shop/configmaps/flags: 200".
func (r Request) String() string {
	return fmt.Sprintf("%s: %s %s: %d", r.User, r.Verb, r.URI, r.Code)
}

// parseURI fills in what the path and the query say.
func parseURI(uri *url.URL) Request {
	r := Request{URI: uri.RequestURI(), DryRun: uri.Query().Has("dryRun")}
	parts := strings.Split(strings.Trim(uri.Path, "/"), "/")
	switch {
	case parts[0] == "api" && len(parts) > 2:
		parts = parts[2:]
	case parts[0] == "apis" && len(parts) > 3:
		r.Group, parts = parts[1], parts[3:]
	default:
		return r
	}
	if parts[0] == "namespaces" && len(parts) > 2 && parts[2] != "status" && parts[2] != "finalize" {
		r.Namespace, parts = parts[1], parts[2:]
	}
	parts = append(parts, "", "")
	r.Resource, r.Name, r.Subresource = parts[0], parts[1], parts[2]
	return r
}

func parseRequest(request *http.Request) Request {
	r := parseURI(request.URL)
	r.Received, r.UserAgent, r.As = time.Now(), request.UserAgent(), request.Header.Get("Impersonate-User")
	collection := r.Resource != "" && r.Name == ""
	switch method := request.Method; {
	case method == http.MethodPost:
		r.Verb = "create"
	case method == http.MethodPut:
		r.Verb = "update"
	case method == http.MethodDelete && collection:
		r.Verb = "deletecollection"
	case method == http.MethodGet && collection && request.URL.Query().Get("watch") == "true":
		r.Verb = "watch"
	case method == http.MethodGet && collection:
		r.Verb = "list"
	default:
		r.Verb = strings.ToLower(method)
	}
	return r
}

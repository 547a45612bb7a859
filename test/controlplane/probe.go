package controlplane

import "strings"

// IsProbe reports whether the request is one by which graft checks, every ten seconds, that a target works.
func (r Request) IsProbe() bool {
	return r.URI == "/version" || r.URI == "/readyz" || strings.HasSuffix(r.URI, "?fieldSelector=metadata.name%3Dkube-system") || r.IsReadBack()
}

// IsReadBack reports whether the request is the probe by which graft checks, once a minute, that its last write is still stored.
func (r Request) IsReadBack() bool {
	return r.Verb == "get" && r.Name != "" && strings.HasSuffix(r.URI, "?timeout=10s")
}

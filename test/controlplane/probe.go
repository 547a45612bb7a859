package controlplane

import "strings"

// IsProbe reports whether the request is one by which graft checks, every ten seconds, that a target works.
func (r Request) IsProbe() bool {
	return r.URI == "/version" || r.URI == "/readyz" || strings.HasSuffix(r.URI, "?fieldSelector=metadata.name%3Dkube-system")
}

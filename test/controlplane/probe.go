package controlplane

// IsProbe reports whether the request is one by which graft checks, every ten seconds, that a target works.
func (r Request) IsProbe() bool {
	return r.URI == "/version" || r.URI == "/readyz" || r.URI == "/api/v1/namespaces?fieldSelector=metadata.name%3Dkube-system"
}

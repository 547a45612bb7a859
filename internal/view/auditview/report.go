package auditview

// Audit is the findings, and how much of each cluster was seen.
type Audit struct {
	Findings []Finding `json:"findings"`
	Clusters []Cluster `json:"clusters"`
}

// Cluster says how much of one cluster was seen.
type Cluster struct {
	// Target is empty for the built-in target.
	Target  string `json:"target,omitempty"`
	Objects int    `json:"objects"`
	// OtherSources counts the objects with the stamp of another source cluster.
	OtherSources int            `json:"otherSources"`
	NotListed    []UnlistedKind `json:"notListed"`
	Error        string         `json:"error,omitempty"`

	findings []Finding
}

// UnlistedKind is a kind that an audit could not see, and why.
type UnlistedKind struct {
	Kind    string `json:"kind"`
	Message string `json:"message"`
}

package cli

import (
	"cmp"

	"github.com/graft/graft/internal/terminal"
)

type auditReport struct {
	Findings []finding      `json:"findings"`
	Clusters []clusterAudit `json:"clusters"`
}

// clusterAudit says how much of one cluster was seen.
type clusterAudit struct {
	// Target is empty for the built-in target.
	Target  string `json:"target,omitempty"`
	Objects int    `json:"objects"`
	// OtherSources counts the objects with the stamp of another source cluster.
	OtherSources int            `json:"otherSources"`
	NotListed    []unlistedKind `json:"notListed"`
	Error        string         `json:"error,omitempty"`

	findings []finding
}

type unlistedKind struct {
	Kind    string `json:"kind"`
	Message string `json:"message"`
}

func (r auditReport) lines() []terminal.Line {
	var table terminal.Table
	if len(r.Findings) > 0 {
		table.Add(terminal.Bold, "FINDING", "TARGET", "OBJECT", "DETAIL")
	}
	for _, f := range r.Findings {
		table.Add(terminal.Plain, string(f.Type), cmp.Or(f.Target, "-"), f.objectName.String(), f.Message)
	}
	objects, clusters, style := 0, 0, terminal.Green
	for _, cluster := range r.Clusters {
		if cluster.Error == "" {
			objects, clusters = objects+cluster.Objects, clusters+1
		}
	}
	if len(r.Findings) > 0 || clusters < len(r.Clusters) {
		style = terminal.Red
	}
	return append(table.Lines(), terminal.Linef(style, "%s among %s in %s", count(len(r.Findings), "finding"), count(objects, "object"), count(clusters, "cluster")))
}

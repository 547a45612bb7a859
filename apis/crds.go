// Package apis carries the CustomResourceDefinitions of graft's APIs.
package apis

import "embed"

// CRDs holds one generated YAML file per CustomResourceDefinition, under crds/.
//
//go:embed crds/*.yaml
var CRDs embed.FS

package bundle

import "strings"

// role is what the Kubernetes API expects at a place in an object.
type role uint8

const (
	anyRole role = iota
	// Text is taken as typed: 1.10 is "1.10". In the object's own labels,
	// annotations and data, nothing else is allowed, and null is "".
	textRole
	ownTextRole
	base64Role
)

// place is a position in an object, as far as it matters for reading scalars.
// The items of a list share its place.
type place struct {
	kind       string // only where the group is built in
	key        string
	depth      int
	inTemplate bool // the key is the metadata of a template
	// own is the role of the value here, and entries that of its entries.
	own, entries role
}

// unknownPlace is for content whose position in an object is not known.
var unknownPlace = place{depth: 2}

func rootPlace(apiVersion, kind string) place {
	if apiVersion == "v1" || apiVersion == "apps/v1" || apiVersion == "batch/v1" {
		return place{kind: kind}
	}
	return place{}
}

func (p place) child(key string) place {
	return place{
		kind: p.kind, key: key, depth: p.depth + 1,
		inTemplate: key == "metadata" && isTemplate(p.key),
		own:        p.roleOf(key), entries: p.roleOfEntries(key),
	}
}

func (p place) roleOf(key string) role {
	if key == "values" && p.key == "matchExpressions" {
		return textRole
	}
	return p.entries
}

func (p place) roleOfEntries(key string) role {
	switch key {
	case "labels", "annotations":
		if p.depth == 1 && p.key == "metadata" {
			return ownTextRole
		}
		return textIf(p.inTemplate)
	case "matchLabels":
		return textIf(p.key != "properties") // There, it is a schema.
	case "nodeSelector":
		return textIf(p.kind != "" && p.key == "spec")
	case "selector":
		return textIf(p.key == "spec" && (p.kind == "Service" || p.kind == "ReplicationController"))
	}
	switch {
	case p.depth > 0:
		return anyRole
	case p.kind == "ConfigMap" && key == "data", p.kind == secretKind && key == "stringData":
		return ownTextRole
	case p.kind == "ConfigMap" && key == "binaryData", p.kind == secretKind && key == "data":
		return base64Role
	default:
		return anyRole
	}
}

func textIf(holds bool) role {
	if holds {
		return textRole
	}
	return anyRole
}

func isTemplate(key string) bool {
	return key == "template" || strings.HasSuffix(key, "Template") || strings.HasSuffix(key, "Templates")
}

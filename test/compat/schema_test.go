package compat

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/yaml"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
)

// node is an object of a manifest or a schema.
type node = map[string]any

func parse(text []byte) (parsed node) {
	Expect(yaml.Unmarshal(text, &parsed)).To(Succeed())
	return parsed
}

// valueBreaks allows new keys, and nothing else.
func valueBreaks(path string, old, current any) (breaks []string) {
	before, wasObject := old.(node)
	after, isObject := current.(node)
	if !wasObject || !isObject {
		return changed(path, old, current)
	}
	for key, value := range before {
		breaks = append(breaks, valueBreaks(path+"."+key, value, after[key])...)
	}
	return breaks
}

// schemaBreaks allows new optional fields, new members of an enum, and other prose.
// A new constraint or default on an old field would refuse or change what users have.
func schemaBreaks(path string, old, current any) (breaks []string) {
	before, wasSchema := old.(node)
	after, isSchema := current.(node)
	if !wasSchema || !isSchema {
		return changed(path, old, current)
	}
	for keyword := range sets.KeySet(before).Union(sets.KeySet(after)) {
		was, is, at := before[keyword], after[keyword], path+" ("+keyword+")"
		switch keyword {
		case "description":
		case "properties":
			fields, _ := was.(node)
			now, _ := is.(node)
			for name, field := range fields {
				breaks = append(breaks, schemaBreaks(path+"."+name, field, now[name])...)
			}
		case "items", "additionalProperties", "propertyNames":
			breaks = append(breaks, schemaBreaks(path+"[]", was, is)...)
		case "enum":
			if was == nil {
				breaks = append(breaks, changed(at, was, is)...)
			}
			breaks = append(breaks, missing(at, was, is)...)
		case "x-kubernetes-validations":
			breaks = append(breaks, changed(at, without("message", was), without("message", is))...)
		default:
			breaks = append(breaks, changed(at, was, is)...)
		}
	}
	return breaks
}

func crdBreaks(old, current node) []string {
	before, after := old["spec"].(node), current["spec"].(node)
	breaks := slices.Concat(changed("group", before["group"], after["group"]), changed("scope", before["scope"], after["scope"]))
	for key, was := range before["names"].(node) {
		if is := after["names"].(node)[key]; key == "shortNames" || key == "categories" {
			breaks = append(breaks, missing(key, was, is)...)
		} else {
			breaks = append(breaks, changed(key, was, is)...)
		}
	}
	// Gardener installs the same CRD, and would drop a field that its copy lacks.
	frozen := before["group"] == resourcesv1alpha1.GroupVersion.Group
	for _, version := range before["versions"].([]any) {
		versions, name := after["versions"].([]any), version.(node)["name"].(string)
		if i := slices.IndexFunc(versions, func(v any) bool { return v.(node)["name"] == name }); i < 0 {
			breaks = append(breaks, name+": removed")
		} else {
			breaks = append(breaks, versionBreaks(name, version.(node), versions[i].(node), frozen)...)
		}
	}
	return breaks
}

func versionBreaks(name string, before, after node, frozen bool) []string {
	const columns = "additionalPrinterColumns"
	was, is := before["schema"].(node)["openAPIV3Schema"], after["schema"].(node)["openAPIV3Schema"]
	breaks := slices.Concat(
		schemaBreaks(name, was, is),
		missing(columns, without("description", before[columns]), without("description", after[columns])),
		changed("served", before["served"], after["served"]),
		valueBreaks("subresources", before["subresources"], after["subresources"]),
	)
	if frozen {
		for _, growth := range schemaBreaks(name, is, was) {
			breaks = append(breaks, "this schema never grows; going back to the release gives "+growth)
		}
	}
	return breaks
}

func changed(path string, old, current any) []string {
	switch {
	case reflect.DeepEqual(old, current):
		return nil
	case current == nil:
		return []string{path + ": removed"}
	default:
		return []string{fmt.Sprintf("%s: changed from %v to %v", path, old, current)}
	}
}

// missing reports the members that a list has lost.
func missing(path string, old, current any) (breaks []string) {
	before, _ := old.([]any)
	after, _ := current.([]any)
	for _, member := range before {
		if !slices.ContainsFunc(after, func(other any) bool { return reflect.DeepEqual(member, other) }) {
			breaks = append(breaks, fmt.Sprintf("%s: %v removed", path, member))
		}
	}
	return breaks
}

// without removes a key from each object of a list.
func without(key string, list any) []any {
	members, _ := list.([]any)
	for _, member := range members {
		delete(member.(node), key)
	}
	return members
}

const sampleCRD = `spec:
  group: graft.dev
  scope: Namespaced
  names: {kind: Sample, shortNames: [sm]}
  versions:
  - name: v1
    served: true
    subresources: {status: {}}
    additionalPrinterColumns: [{name: Mode, jsonPath: .mode}]
    schema:
      openAPIV3Schema:
        type: object
        properties:
          mode: {type: string, enum: [Keep, Delete], description: old}
          stages: {type: array, items: {type: object, properties: {name: {type: string, maxLength: 63}}}}
`

var _ = DescribeTable("a change of a CRD",
	func(from, to, words string) {
		Expect(sampleCRD).To(ContainSubstring(from))
		expectBreak(crdBreaks(parse([]byte(sampleCRD)), parse([]byte(strings.Replace(sampleCRD, from, to, 1)))), words)
	},
	Entry("may add a field", "63}", "63}, soak: {type: string}", ""),
	Entry("may add to an enum", "Keep,", "Keep, Hold,", ""),
	Entry("may reword a description", "description: old", "description: new", ""),
	Entry("may add a column", ".mode}", ".mode}, {name: Age}", ""),
	Entry("may not rename a field", "{name: {type", "{title: {type", "v1.stages[].name: removed"),
	Entry("may not change a type", "mode: {type: string", "mode: {type: integer", "v1.mode (type)"),
	Entry("may not take from an enum", "Keep, ", "", "Keep removed"),
	Entry("may not start an enum", "63", "63, enum: [a]", "(enum)"),
	Entry("may not lower a limit", "63", "62", "(maxLength)"),
	Entry("may not require a field", "items: {", "items: {required: [name], ", "(required)"),
	Entry("may not add a rule", "63", "63, x-kubernetes-validations: [{rule: 'false'}]", "(x-kubernetes-validations)"),
	Entry("may not add a default", "63", "63, default: a", "(default)"),
	Entry("may not drop a short name", "[sm]", "[]", "sm removed"),
	Entry("may not drop a column", "name: Mode", "name: Kind", "additionalPrinterColumns"),
	Entry("may not drop the status", "{status: {}}", "{}", "subresources.status: removed"),
	Entry("may not drop a version", "name: v1", "name: v2", "v1: removed"),
	Entry("may not change the scope", "Namespaced", "Cluster", "scope"),
)

var _ = It("the ManagedResource may not even gain a field", func() {
	old := strings.Replace(sampleCRD, "graft.dev", resourcesv1alpha1.GroupVersion.Group, 1)
	grown := strings.Replace(old, "63}", "63}, soak: {type: string}", 1)
	expectBreak(crdBreaks(parse([]byte(old)), parse([]byte(grown))), "never grows")
})

var _ = DescribeTable("a change of the chart's values",
	func(current, words string) {
		expectBreak(valueBreaks("values", parse([]byte("{rbac: {fleet: true}, shards: []}")), parse([]byte(current))), words)
	},
	Entry("may add one", "{rbac: {fleet: true, journal: true}, shards: []}", ""),
	Entry("may not remove one", "{rbac: {}, shards: []}", "values.rbac.fleet: removed"),
	Entry("may not change a default", "{rbac: {fleet: false}, shards: []}", "values.rbac.fleet: changed"),
	Entry("may not fill a list", "{rbac: {fleet: true}, shards: [a]}", "values.shards: changed"),
)

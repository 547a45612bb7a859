package main

import (
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"
)

const apiIntroduction = "# API fields\n\nThe same text is in `kubectl explain`. A required field is required only where its parent is present.\n" +
	"Conditions and the inventory's entries are in the [reference](reference.md#conditions).\n"

// described are the fields whose inner fields another row or the reference describes.
var described = []string{"spec.template.spec", "status.revisions[].template", "status.revisions[].patches[]", "status.conditions[]", "status.resources[]"}

func writeAPI(crds fs.FS) error {
	paths, err := fs.Glob(crds, "*.yaml")
	if err != nil {
		return err
	}
	var sections []string
	for _, path := range paths {
		data, err := fs.ReadFile(crds, path)
		if err != nil {
			return err
		}
		var crd apiextensionsv1.CustomResourceDefinition
		if err := yaml.Unmarshal(data, &crd); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		sections = append(sections, describeKind(crd.Spec))
	}
	slices.Sort(sections)
	return writePage("api.md", apiIntroduction+strings.Join(sections, ""))
}

func describeKind(crd apiextensionsv1.CustomResourceDefinitionSpec) string {
	var section strings.Builder
	version := crd.Versions[0]
	schema := *version.Schema.OpenAPIV3Schema
	fmt.Fprintf(&section, "\n## %s\n\n`%s/%s`, %s", crd.Names.Kind, crd.Group, version.Name, strings.ToLower(string(crd.Scope)))
	for _, short := range crd.Names.ShortNames {
		fmt.Fprintf(&section, ", short name `%s`", short)
	}
	section.WriteString(". " + prose(schema.Description) + "\n" + header("field", "type", "meaning"))
	maps.DeleteFunc(schema.Properties, func(name string, _ apiextensionsv1.JSONSchemaProps) bool { return name != "spec" && name != "status" })
	describeFields(&section, "", schema)
	return section.String()
}

func describeFields(table *strings.Builder, prefix string, parent apiextensionsv1.JSONSchemaProps) {
	for _, name := range slices.Sorted(maps.Keys(parent.Properties)) {
		path, field := prefix+name, parent.Properties[name]
		fieldType := typeOf(field)
		if slices.Contains(parent.Required, name) {
			fieldType += ", required"
		}
		if field.Default != nil {
			fieldType += ", default " + code(string(field.Default.Raw))
		}
		table.WriteString(row(code(path), fieldType, prose(field.Description)))
		for field.Items != nil {
			path, field = path+"[]", *field.Items.Schema
		}
		if !slices.Contains(described, path) && !isLabelSelector(field) {
			describeFields(table, path+".", field)
		}
	}
}

// isLabelSelector tells Kubernetes' own type, which needs no rows here.
func isLabelSelector(field apiextensionsv1.JSONSchemaProps) bool {
	_, found := field.Properties["matchExpressions"]
	return found
}

func typeOf(field apiextensionsv1.JSONSchemaProps) string {
	switch {
	case len(field.Enum) > 0:
		var values []string
		for _, value := range field.Enum {
			values = append(values, code(strings.Trim(string(value.Raw), `"`)))
		}
		return strings.Join(values, " or ")
	case isLabelSelector(field):
		return "label selector"
	case field.Items != nil:
		return "list of " + typeOf(*field.Items.Schema)
	case field.AdditionalProperties != nil && field.AdditionalProperties.Schema != nil:
		return "map of " + typeOf(*field.AdditionalProperties.Schema)
	case field.Format == "date-time":
		return "time"
	case field.Type == "":
		return "any"
	default:
		return field.Type
	}
}

package bundle

import (
	"cmp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/graft/graft/internal/yamlscan"
)

// header is what must be known of a mapping before it can be converted.
type header struct {
	apiVersion, kind, name string
	items                  *yaml.Node
	// generated and isHook are read only where there is no name.
	generated, isHook bool
}

// parse returns the objects of the document.
func (c *converter) parse() ([]Manifest, error) {
	if c.tree != nil {
		return c.objects(c.tree, header{})
	}
	root, err := c.document.Parse(&c.aliased)
	if err != nil {
		return nil, c.source.locate(err)
	}
	return c.objects(root, header{})
}

// objects converts a document or a list's item. The items of a list such as
// RoleList may leave their type to it.
func (c *converter) objects(node *yaml.Node, list header) ([]Manifest, error) {
	source := c.at(node)
	node = followAlias(node)
	if isNull(node) || node.Kind == yaml.MappingNode && len(node.Content) == 0 {
		return nil, nil
	}
	if node.Kind != yaml.MappingNode {
		return nil, errorAt(source, `expected an object with apiVersion, kind and metadata, but found a list or plain text; put "---" between objects`)
	}
	h, err := c.header(node)
	if err != nil {
		return nil, err
	}
	if h.kind == "" && h.apiVersion == "" && list.kind != "List" {
		h.apiVersion, h.kind = list.apiVersion, strings.TrimSuffix(list.kind, "List")
	}
	if c.isList(h) {
		if c.fromFiles && h.name != "" && strings.Contains(h.apiVersion, ".") {
			c.warn(source, "the document is read as a list, though it has a name, since all of its items are whole objects of the kind that it lists")
		}
		return c.items(h)
	}
	if err := cmp.Or(c.checkDecrypted(node, h), h.check(source)); err != nil {
		return nil, err
	}
	if c.objectCount++; c.objectCount > yamlscan.MaxObjects {
		return nil, errorAt(source, "%s", yamlscan.TooManyObjects)
	}
	if c.IdentitiesOnly {
		node = c.identity(node, h.kind)
	}
	content, err := c.mapping(node, rootPlace(h.apiVersion, h.kind), 1)
	if err != nil {
		return nil, err
	}
	content["apiVersion"], content["kind"] = h.apiVersion, h.kind
	object := &unstructured.Unstructured{Object: content}
	if err := checkIdentity(object, source); err != nil {
		return nil, err
	}
	normalize(object, c.values == nil)
	return []Manifest{{Object: object, Source: source}}, nil
}

// header also finds two objects that have no "---" between them, which YAML
// would read as one in which the second overrides the first.
func (c *converter) header(node *yaml.Node) (header, error) {
	var h, written header // written leaves out what << brings in
	var repeats []*yaml.Node
	var another bool
	err := c.eachPair(node, false, func(key, value *yaml.Node, merged bool) error {
		if err := c.readHeaderField(&h, key.Value, value); err != nil || merged {
			return err
		}
		var repeated bool
		switch key.Value {
		case "apiVersion":
			repeated, written.apiVersion = written.apiVersion != "", h.apiVersion
		case "kind":
			another = another || written.kind != "" && written.kind != h.kind
			repeated, written.kind = written.kind != "", h.kind
		case "metadata":
			another = another || written.name != "" && h.name != "" && written.name != h.name
			repeated, written.name = written.name != "", h.name
		case "items":
			another = another || written.items != nil
			repeated, written.items = written.items != nil, h.items
		}
		if repeated {
			repeats = append(repeats, key)
			another = another || key.Value == "metadata" && len(repeats) > 1
		}
		return nil
	})
	if err == nil && another {
		err = errorAt(c.at(repeats[0]), `a second object starts here with no "---" line before it; add one`)
	}
	return h, err
}

func (c *converter) readHeaderField(h *header, key string, value *yaml.Node) (err error) {
	switch key {
	case "apiVersion":
		h.apiVersion, err = c.text(value, key)
	case "kind":
		h.kind, err = c.text(value, key)
	case "metadata":
		if h.name, err = c.text(c.field(value, "name"), "metadata.name"); h.name == "" {
			prefix, annotations := c.field(value, "generateName"), c.field(value, "annotations")
			h.generated = prefix != nil && followAlias(prefix).Value != "" && !isNull(followAlias(prefix))
			h.isHook = c.field(annotations, helmHook) != nil || c.field(annotations, argoHook) != nil
		}
	case "items":
		h.items = followAlias(value)
	}
	return err
}

// field returns the value of a key, or nil if node has none or is no mapping.
func (c *converter) field(node *yaml.Node, name string) (found *yaml.Node) {
	if node != nil && followAlias(node).Kind == yaml.MappingNode {
		// A faulty << is reported when the mapping is converted.
		_ = c.eachPair(followAlias(node), false, func(key, value *yaml.Node, _ bool) error {
			if key.Value == name {
				found = value
			}
			return nil
		})
	}
	return found
}

func (c *converter) text(node *yaml.Node, field string) (string, error) {
	if node == nil {
		return "", nil
	}
	value, err := c.value(node, place{depth: 1}, 1)
	text, isText := value.(string)
	if err == nil && !isText && value != nil {
		err = errorAt(c.at(node), "%s must be text; quote it", field)
	}
	return text, err
}

func isNull(node *yaml.Node) bool {
	return node.Kind == yaml.ScalarNode && node.Style == 0 && resolvePlain(node.Value) == nil
}

// isList tells a list from a custom object, such as an AllowList, that has a
// name, and items that are not whole objects of the kind that it seems to list.
func (c *converter) isList(h header) bool {
	switch {
	case h.items == nil || h.kind == "" || h.items.Kind != yaml.SequenceNode && !isNull(h.items):
		return false
	case h.kind == "List" && !strings.Contains(h.apiVersion, "/"):
		return true
	case !strings.HasSuffix(h.kind, "List"):
		return false
	case h.name == "":
		return true
	}
	return len(h.items.Content) > 0 && !slices.ContainsFunc(h.items.Content, func(item *yaml.Node) bool {
		kind := c.field(item, "kind")
		return kind == nil || kind.Value+"List" != h.kind || c.field(item, "apiVersion") == nil || c.field(c.field(item, "metadata"), "name") == nil
	})
}

func (c *converter) items(list header) ([]Manifest, error) {
	var manifests []Manifest
	for _, item := range list.items.Content {
		found, err := c.objects(item, list)
		if err != nil {
			return nil, err
		}
		manifests = append(manifests, found...)
	}
	return manifests, nil
}

func (h header) check(source Source) error {
	var missing string
	switch {
	case h.apiVersion == "" && h.kind == "":
		missing = "apiVersion and no kind"
	case h.apiVersion == "":
		missing = "apiVersion"
	case h.kind == "":
		missing = "kind"
	case h.kind == "List" && h.name == "":
		missing = "list under items"
	case h.generated && !h.isHook:
		missing = "metadata.name; generateName works only on a hook, since any other object has to be found again"
	case h.name == "" && !h.generated:
		missing = "metadata.name"
	default:
		return nil
	}
	return &Error{Source: source, Cause: "the object has no " + missing, Incomplete: true}
}

// checkIdentity refuses what unstructured's getters would silently read as empty.
func checkIdentity(object *unstructured.Unstructured, source Source) error {
	if version, err := schema.ParseGroupVersion(object.GetAPIVersion()); err != nil || version.Version == "" {
		return errorAt(source, "apiVersion must be a version, such as v1, or a group and a version, such as apps/v1")
	}
	namespace, _, _ := unstructured.NestedFieldNoCopy(object.Object, "metadata", "namespace")
	if _, isText := namespace.(string); !isText && namespace != nil {
		return errorAt(source, "metadata.namespace must be text; quote it")
	}
	return nil
}

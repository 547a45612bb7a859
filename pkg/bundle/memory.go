package bundle

import (
	"go.yaml.in/yaml/v3"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
)

const (
	// textCopies counts a text as decompressed, as UTF-8, and in the objects' strings.
	textCopies = 3
	// nodeBytes is what a node takes in the parser's tree, and again at most in an object.
	nodeBytes = 170
)

// reserve asks for the memory that decoding takes, as far as the input is
// known, and for text of that length which is about to be made.
func (d *decoder) reserve(text int) error {
	if d.Reserve == nil {
		return nil
	}
	nodes := d.treeNodes
	if !d.IdentitiesOnly {
		nodes += d.total.Nodes
	}
	return d.Reserve(textCopies*(d.total.Bytes+text) + nodeBytes*nodes)
}

// fields selects keys of a mapping, and of the mappings below them.
type fields map[string]fields

var (
	identityMetadata = fields{"name": nil, "namespace": nil, "annotations": {resourcesv1alpha1.Mode: nil, helmHook: nil, argoHook: nil}}
	objectIdentity   = fields{"metadata": identityMetadata}
	// A definition also decides whether the objects of its kind have a namespace.
	definitionIdentity = fields{"metadata": identityMetadata, "spec": {"group": nil, "scope": nil, "names": {"kind": nil}}}
)

// identity cuts an object's tree down to what DecodeOptions.IdentitiesOnly keeps.
func (c *converter) identity(node *yaml.Node, kind string) *yaml.Node {
	if kind == definitionKind {
		return c.only(node, definitionIdentity)
	}
	return c.only(node, objectIdentity)
}

func (c *converter) only(node *yaml.Node, wanted fields) *yaml.Node {
	if node = followAlias(node); node.Kind != yaml.MappingNode || wanted == nil {
		return node
	}
	cut := &yaml.Node{Kind: yaml.MappingNode, Line: node.Line}
	for key, below := range wanted {
		if value := c.field(node, key); value != nil {
			cut.Content = append(cut.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: key}, c.only(value, below))
		}
	}
	return cut
}

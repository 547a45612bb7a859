package bundle

import (
	"cmp"
	"encoding/base64"
	"reflect"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/graft/graft/internal/yamlscan"
)

// converter turns the nodes of one document into unstructured content.
type converter struct {
	*decoder
	source   Source
	document yamlscan.Document
	// tree is that of the document, if it has been parsed before. It is shared, and must not be changed.
	tree *yaml.Node
	// keepsNulls is for a patch, in which a null removes a key.
	keepsNulls bool
	// filledLine is the placeholder's line while its JSON value is converted.
	filledLine int
}

func (c *converter) at(node *yaml.Node) Source {
	return c.source.at(c.document.LineOf(cmp.Or(c.filledLine, node.Line)))
}

func followAlias(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func (c *converter) value(node *yaml.Node, p place, depth int) (any, error) {
	node = followAlias(node)
	switch {
	case node.Kind == yaml.ScalarNode:
		return c.scalar(node, p, depth)
	case depth > yamlscan.MaxDepth:
		return nil, errorAt(c.at(node), "%s", yamlscan.TooDeep)
	case p.own >= ownTextRole:
		return nil, errorAt(c.at(node), "the value must be text, not a list or mapping; quote it")
	case node.Kind == yaml.MappingNode:
		return c.mapping(node, p, depth)
	case p.entries >= ownTextRole:
		return nil, c.notAMapping(node, p)
	default:
		return c.sequence(node, p, depth)
	}
}

func (c *converter) notAMapping(node *yaml.Node, p place) error {
	return errorAt(c.at(node), `%s must be a mapping of "key: value" lines`, p.key)
}

func (c *converter) sequence(node *yaml.Node, p place, depth int) (any, error) {
	items := make([]any, len(node.Content))
	for i, child := range node.Content {
		var err error
		if items[i], err = c.value(child, p, depth+1); err != nil {
			return nil, err
		}
	}
	return items, nil
}

func (c *converter) mapping(node *yaml.Node, p place, depth int) (map[string]any, error) {
	content := make(map[string]any, len(node.Content)/2)
	var merged map[string]bool // the keys whose value so far came from <<
	err := c.eachPair(node, false, func(keyNode, valueNode *yaml.Node, isMerged bool) error {
		key, err := c.key(keyNode)
		if err != nil {
			return err
		}
		value, err := c.value(valueNode, p.child(key), depth+1)
		if err != nil {
			return err
		}
		if earlier, repeated := content[key]; repeated && !merged[key] && !reflect.DeepEqual(earlier, value) {
			c.warn(c.at(keyNode), "the key is given more than once, with different values; the last one counts")
		}
		content[key] = value
		if isMerged && merged == nil {
			merged = map[string]bool{}
		}
		if merged != nil {
			merged[key] = isMerged
		}
		return nil
	})
	return content, err
}

// eachPair visits a mapping's pairs so that the last of a key is the one that
// counts. As in kubectl, << overrides the keys above it.
func (c *converter) eachPair(node *yaml.Node, merged bool, visit func(key, value *yaml.Node, merged bool) error) error {
	for i := 0; i < len(node.Content); i += 2 {
		key, value := node.Content[i], node.Content[i+1]
		if key.Tag != "!!merge" || key.Value != "<<" {
			if err := visit(key, value, merged); err != nil {
				return err
			}
			continue
		}
		sources := []*yaml.Node{value}
		if value.Kind == yaml.SequenceNode {
			sources = value.Content
		}
		for j := len(sources) - 1; j >= 0; j-- {
			source := followAlias(sources[j])
			if source.Kind != yaml.MappingNode {
				return errorAt(c.at(key), "<< needs a mapping, or a list of mappings")
			}
			if err := c.eachPair(source, true, visit); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *converter) key(node *yaml.Node) (string, error) {
	node = followAlias(node)
	if node.Kind != yaml.ScalarNode {
		return "", errorAt(c.at(node), "a key is a list or mapping; if this is a template, render it first")
	}
	if node.Style == 0 && strings.HasPrefix(node.Value, "\u00A0") {
		return "", errorAt(c.at(node), "the line is indented with no-break spaces; replace them with plain ones")
	}
	if node.Style == 0 && startsAsText(node.Value) {
		return node.Value, nil
	}
	var key string
	resolved, err := resolveScalar(node)
	if err == nil {
		key, err = asJSONKey(resolved)
	}
	if err != nil {
		return "", errorAt(c.at(node), "%v", err)
	}
	if key != node.Value {
		c.warn(c.at(node), "YAML reads the key as a boolean or number, which changes its spelling; quote it")
	}
	return key, nil
}

func (c *converter) scalar(node *yaml.Node, p place, depth int) (any, error) {
	value, err := resolveScalar(node)
	if err != nil {
		return nil, errorAt(c.at(node), "%v", err)
	}
	if node.Style&yaml.TaggedStyle != 0 && !strings.HasPrefix(node.Tag, "!!") {
		c.warn(c.at(node), "YAML reads a word that starts with ! as a tag, and drops it; quote the value")
	}
	if key, _, found := strings.Cut(node.Value, ":\u00A0"); found && node.Style == 0 && !strings.ContainsAny(key, " \u00A0") {
		c.warn(c.at(node), "a no-break space follows a colon, so YAML reads key and value as one text; use a plain space, or quote the text")
	}
	if text, isText := value.(string); isText && c.filledLine == 0 && hasPlaceholder(text) {
		if c.values == nil {
			return text, nil // It is checked once it is filled.
		}
		if key, whole := wholeJSONPlaceholder(text); whole {
			return c.fillJSON(node, key, p, depth)
		}
		if value, err = c.fillText(node, text); err != nil {
			return nil, err
		}
	}
	return c.fitRole(node, value, p)
}

// fitRole gives a scalar the type that its place calls for.
func (c *converter) fitRole(node *yaml.Node, value any, p place) (any, error) {
	text, isText := value.(string)
	switch {
	case value == nil && p.own >= ownTextRole && !c.keepsNulls:
		return "", nil
	case value == nil:
		return value, nil
	case p.entries >= ownTextRole:
		return nil, c.notAMapping(node, p)
	case p.own == base64Role && (!c.KeepSecretPlaceholders || !strings.Contains(text, placeholderStart+secretPrefix)):
		if _, err := base64.StdEncoding.DecodeString(text); err != nil || !isText {
			return nil, errorAt(c.at(node), "the value is not a string of base64; encode it and quote it, or give a Secret's plain text under stringData")
		}
	case p.own != anyRole && !isText:
		return node.Value, nil
	}
	if number, isFloat := value.(float64); isFloat {
		converted, err := asJSONNumber(number)
		if err != nil {
			return nil, errorAt(c.at(node), "%v", err)
		}
		return converted, nil
	}
	return value, nil
}

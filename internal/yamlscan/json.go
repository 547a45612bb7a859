package yamlscan

import (
	"bytes"
	"encoding/json"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

var (
	endsJSONLiteral = byteSet(",]} \t\r\n")
	jsonLiteral     = regexp.MustCompile(`^(true|false|null|-?\d[\d.eE+-]*)`)
)

// ParseJSON gives valid JSON the tree that YAML would have. The YAML parser
// refuses some JSON, such as surrogate pairs, and encoding/json keeps neither
// lines nor repeated keys.
func ParseJSON(valid []byte) *yaml.Node {
	c := cursor{text: valid, line: 1}
	return c.jsonValue()
}

// CheckJSONComments refuses a document that is JSON as far as a // or /* comment.
func (d Document) CheckJSONComments() error {
	c := cursor{text: d.Text, line: d.Line}
	for started := false; c.pos < len(c.text); {
		switch next := c.text[c.pos]; {
		case c.hasAt(c.pos, "//"), c.hasAt(c.pos, "/*"):
			return errorAt(c.line, "JSON has no comments, and those of YAML start with #; remove this one")
		case c.skipBreak():
		case next == '{', next == '[':
			started = true
			c.pos++
		case next == ' ', next == '\t', started && strings.IndexByte(",:]}", next) >= 0:
			c.pos++
		case started && next == '"':
			c.skipQuoted(next)
		default:
			literal := jsonLiteral.Find(c.text[c.pos:min(c.pos+64, len(c.text))])
			if !started || literal == nil {
				return nil
			}
			c.pos += len(literal)
		}
	}
	return nil
}

// jsonValue returns the next value, or nil at the end of a collection.
func (c *cursor) jsonValue() *yaml.Node {
	for c.skipBlanks(); ; c.skipBlanks() {
		if c.text[c.pos] == ',' || c.text[c.pos] == ':' {
			c.pos++
		} else if !c.skipBreak() {
			break
		}
	}
	start := c.pos
	switch c.text[start] {
	case '}', ']':
		c.pos++
		return nil
	case '{':
		return c.jsonCollection(yaml.MappingNode)
	case '[':
		return c.jsonCollection(yaml.SequenceNode)
	case '"':
		content := c.skipQuoted('"')
		node := &yaml.Node{Kind: yaml.ScalarNode, Style: yaml.DoubleQuotedStyle, Line: c.line}
		if bytes.IndexByte(content, '\\') < 0 {
			node.Value = string(content)
		} else {
			_ = json.Unmarshal(c.text[start:c.pos], &node.Value) // It is known to be valid.
		}
		return node
	default:
		c.skipUntil(endsJSONLiteral)
		return &yaml.Node{Kind: yaml.ScalarNode, Value: string(c.text[start:c.pos]), Line: c.line}
	}
}

func (c *cursor) jsonCollection(kind yaml.Kind) *yaml.Node {
	node := &yaml.Node{Kind: kind, Line: c.line}
	c.pos++
	for child := c.jsonValue(); child != nil; child = c.jsonValue() {
		node.Content = append(node.Content, child)
	}
	return node
}

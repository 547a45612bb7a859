package bundle

import (
	"encoding/json"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/yamlscan"
)

const (
	placeholderStart = "${graft."
	jsonModifier     = ":json"
	// secretPrefix starts the key of a secret value.
	secretPrefix = "secret."
)

// placeholder matches ${graft.KEY} at the start of a text, and a modifier if it has one.
var placeholder = regexp.MustCompile(`^\$\{graft\.([^\s{}:$]*)(:[^{}$\n]*)?\}`)

// parseValues returns the text of each value: a string's own, or else its JSON.
func parseValues(annotation string) (map[string]string, error) {
	values := map[string]string{}
	if strings.TrimSpace(annotation) == "" {
		return values, nil
	}
	var raw map[string]json.RawMessage
	if json.Unmarshal([]byte(annotation), &raw) != nil {
		return nil, errorAt(Source{Key: "annotation " + graftv1alpha1.Values}, `it must be a JSON object, such as {"region": "eu"}`)
	}
	for key, value := range raw {
		text := string(value)
		if value[0] == '"' {
			text = yamlscan.ParseJSON(value).Value
		}
		values[key] = text
	}
	return values, nil
}

func hasPlaceholder(text string) bool {
	return strings.Contains(text, placeholderStart)
}

func wholeJSONPlaceholder(text string) (key string, whole bool) {
	match := placeholder.FindStringSubmatch(text)
	if match == nil || match[0] != text || match[2] != jsonModifier {
		return "", false
	}
	return match[1], true
}

// lookUp returns a placeholder's value, and counts it against the limit.
func (c *converter) lookUp(node *yaml.Node, key string) (string, error) {
	value, found := c.values[key]
	switch isSecret := strings.HasPrefix(key, secretPrefix); {
	case found:
	case isSecret && c.KeepSecretPlaceholders:
		return placeholderStart + key + "}", nil
	case isSecret:
		return "", errorAt(c.at(node), "${graft.%.64s} has no value; it needs a ManagedResourceSet, and a Target with spec.secretValuesRef", key)
	default:
		return "", errorAt(c.at(node), "${graft.%.64s} has no value; add it to the annotation %s, or to the values of the Target", key, graftv1alpha1.Values)
	}
	return value, c.count(node, yamlscan.Size{Bytes: len(value), Nodes: filledNodeCost})
}

func (c *converter) count(node *yaml.Node, filled yamlscan.Size) error {
	if err := c.total.Add(filled, c.at(node).Line); err != nil {
		return c.source.locate(err)
	}
	return c.reserve(0)
}

// fillText replaces the placeholders of text. What they bring in is not searched again.
func (c *converter) fillText(node *yaml.Node, text string) (string, error) {
	var pieces []string // Joined only once all are known to fit.
	var done, searched int
	for {
		i := strings.Index(text[searched:], placeholderStart)
		if i < 0 {
			return strings.Join(append(pieces, text[done:]), ""), nil
		}
		start := searched + i
		searched = start + len(placeholderStart)
		match := placeholder.FindStringSubmatch(text[start:])
		if match == nil {
			continue
		}
		if match[2] != "" {
			return "", errorAt(c.at(node), "a placeholder is either ${graft.KEY}, or ${graft.KEY:json} with no other text in the value")
		}
		value, err := c.lookUp(node, match[1])
		if err != nil {
			return "", err
		}
		pieces, done = append(pieces, text[done:start], value), start+len(match[0])
	}
}

// fillJSON converts a value's JSON as if it stood in the placeholder's place.
func (c *converter) fillJSON(node *yaml.Node, key string, p place, depth int) (any, error) {
	value, err := c.lookUp(node, key)
	if err != nil {
		return nil, err
	}
	if !json.Valid([]byte(value)) { // Nor is a secret's placeholder.
		return nil, errorAt(c.at(node), "the value of ${graft.%.64s:json} is not JSON; for text, leave out %s", key, jsonModifier)
	}
	tree := yamlscan.ParseJSON([]byte(value))
	if err := c.count(node, yamlscan.Size{Nodes: filledNodeCost * countNodes(tree)}); err != nil {
		return nil, err
	}
	filled := converter{decoder: c.decoder, source: c.source, document: c.document, filledLine: node.Line}
	return filled.value(tree, p, depth)
}

// filledNodeCost weighs the nodes that placeholders bring in. Unlike all others
// they are built before their total is known, so they must reach the limit sooner.
const filledNodeCost = 4

func countNodes(node *yaml.Node) int {
	count := 1
	for _, child := range node.Content {
		count += countNodes(child)
	}
	return count
}

package bundle

import "go.yaml.in/yaml/v3"

// extent is what a node comes to once its aliases are expanded.
type extent struct {
	size
	depth int
}

// expansion measures what aliases add to a parsed document, before they are
// expanded. The survey has estimated that already, but only the tree shows a cycle.
type expansion struct {
	document document
	total    *size
	anchors  map[*yaml.Node]extent
}

func checkAliases(d document, root *yaml.Node, total *size) error {
	if d.aliasLine == 0 {
		return nil
	}
	e := expansion{document: d, total: total, anchors: map[*yaml.Node]extent{}}
	_, err := e.measure(root)
	return err
}

func (e *expansion) measure(node *yaml.Node) (extent, error) {
	source := e.document.at(node.Line)
	if node.Kind == yaml.AliasNode {
		anchored, complete := e.anchors[node.Alias]
		if !complete {
			return extent{}, errorAt(source, "the alias stands inside its own anchor")
		}
		return anchored, e.total.spend(anchored.size, source)
	}
	result := extent{size: size{bytes: len(node.Value), nodes: 1}}
	for _, child := range node.Content {
		part, err := e.measure(child)
		if err != nil {
			return extent{}, err
		}
		result.bytes += part.bytes
		result.nodes += part.nodes
		result.depth = max(result.depth, part.depth)
	}
	if node.Kind != yaml.ScalarNode {
		result.depth++
	}
	if result.depth > maxDepth {
		return extent{}, errorAt(source, "%s", tooDeep)
	}
	if node.Anchor != "" {
		e.anchors[node] = result
	}
	return result, nil
}

func followAlias(node *yaml.Node) *yaml.Node {
	if node != nil && node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

package yamlscan

import "go.yaml.in/yaml/v3"

// extent is what a node comes to once its aliases are expanded.
type extent struct {
	Size
	depth int
}

// expansion measures what aliases add to a parsed Document, before they are
// expanded. The scan has estimated that already, but only the tree shows a cycle.
type expansion struct {
	document Document
	total    *Size
	anchors  map[*yaml.Node]extent
}

func checkAliases(d Document, root *yaml.Node, total *Size) error {
	if d.aliasLine == 0 {
		return nil
	}
	e := expansion{document: d, total: total, anchors: map[*yaml.Node]extent{}}
	_, err := e.measure(root)
	return err
}

func (e *expansion) measure(node *yaml.Node) (extent, error) {
	line := e.document.LineOf(node.Line)
	if node.Kind == yaml.AliasNode {
		anchored, complete := e.anchors[node.Alias]
		if !complete {
			return extent{}, errorAt(line, "the alias stands inside its own anchor")
		}
		return anchored, e.total.Add(anchored.Size, line)
	}
	result := extent{Size: Size{Bytes: len(node.Value), Nodes: 1}}
	for _, child := range node.Content {
		part, err := e.measure(child)
		if err != nil {
			return extent{}, err
		}
		result.Bytes += part.Bytes
		result.Nodes += part.Nodes
		result.depth = max(result.depth, part.depth)
	}
	if node.Kind != yaml.ScalarNode {
		result.depth++
	}
	if result.depth > MaxDepth {
		return extent{}, errorAt(line, TooDeep)
	}
	if node.Anchor != "" {
		e.anchors[node] = result
	}
	return result, nil
}

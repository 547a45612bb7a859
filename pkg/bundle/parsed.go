package bundle

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/graft/graft/internal/yamlscan"
)

// Parsed is a stored bundle as far as it can be read without values. It never
// changes, so any number of goroutines may decode it, each with its own.
type Parsed struct {
	inputs    []*input
	total     yamlscan.Size
	treeNodes int
	// size is 0 unless it has the trees.
	size int
}

// Parse reads the text in secrets. It also builds the documents' trees, if all of that
// takes no more than room bytes. reserve is as in DecodeOptions.
func Parse(secrets []*corev1.Secret, room int, reserve func(bytes int) error) (*Parsed, error) {
	inputs, err := inputsOf(secrets)
	if err != nil {
		return nil, err
	}
	d := &decoder{DecodeOptions: DecodeOptions{Reserve: reserve, IdentitiesOnly: true}} // No object is built yet.
	if err := d.scanAll(inputs); err != nil {
		return nil, err
	}
	p := &Parsed{inputs: inputs, total: d.total, treeNodes: d.treeNodes}
	size := textCopies*d.total.Bytes + nodeBytes*d.total.Nodes
	for _, in := range inputs {
		size += len(in.stored)
	}
	if size > room {
		return p, nil
	}
	d.treeNodes = d.total.Nodes
	if err := d.reserve(0); err != nil {
		return nil, err
	}
	if d.buildTrees(inputs) {
		p.treeNodes, p.size = d.treeNodes, size
	}
	return p, nil
}

// buildTrees leaves a fault for Decode to find, which reports the first of any kind.
func (d *decoder) buildTrees(inputs []*input) bool {
	for _, in := range inputs {
		for _, doc := range in.documents {
			tree, err := doc.Parse(&d.aliased)
			if err != nil {
				for _, in := range inputs {
					in.trees = nil
				}
				return false
			}
			in.trees = append(in.trees, tree)
		}
	}
	return true
}

// Size returns the memory that p takes, or 0 if it lacks the trees and so is not worth keeping.
func (p *Parsed) Size() int { return p.size }

// Decode builds objects that are the caller's own.
func (p *Parsed) Decode(options DecodeOptions) (*Editor, error) {
	d := &decoder{DecodeOptions: options, total: p.total, treeNodes: p.treeNodes}
	var err error
	if !options.Unfilled {
		if d.values, err = parseValues(options.Values); err != nil {
			return nil, err
		}
	}
	inputs := make([]*input, len(p.inputs))
	for i, in := range p.inputs {
		inputs[i] = new(*in)
	}
	bundle, err := d.convertAll(inputs)
	if err != nil {
		return nil, err
	}
	if sum := checksum(inputs); options.SumsLater {
		bundle.sum = sum
		go sum()
	} else {
		bundle.Checksum = sum()
	}
	return &Editor{Bundle: bundle, Values: d.values, decoder: d}, nil
}

package bundle

import (
	"encoding/json"

	"github.com/graft/graft/internal/yamlscan"
)

// Editor changes a decoded bundle. What it adds counts against the bundle's limits and its reserved memory.
type Editor struct {
	*Bundle
	// Values has the text of each value that the bundle was filled with.
	Values map[string]string

	decoder *decoder
}

// Grow makes room for text that is about to be added at a place.
func (e *Editor) Grow(at Source, bytes int) error {
	return e.grow(at, yamlscan.Size{Bytes: bytes})
}

func (e *Editor) grow(at Source, by yamlscan.Size) error {
	if err := e.decoder.total.Add(by, at.Line); err != nil {
		return at.locate(err)
	}
	return e.decoder.reserve(0)
}

// Warn adds to the bundle's warnings.
func (e *Editor) Warn(at Source, message string) {
	e.decoder.warn(at, message)
	e.Warnings = e.decoder.warnings
}

// Fill returns valid JSON with its placeholders filled as those of the bundle were.
func (e *Editor) Fill(at Source, text []byte) ([]byte, error) {
	c := converter{decoder: e.decoder, source: at, document: yamlscan.Document{Line: at.Line}}
	filled, err := c.value(yamlscan.ParseJSON(text), unknownPlace, 1)
	if err != nil {
		return nil, err
	}
	return json.Marshal(filled)
}

// Edit passes a manifest's JSON through change, and reads the result by the rules for any manifest.
func (e *Editor) Edit(m Manifest, change func(before []byte) ([]byte, error)) ([]Manifest, error) {
	before, err := json.Marshal(m.Object.Object)
	if err != nil {
		return nil, errorAt(m.Source, "%s cannot be written as JSON", m.describe())
	}
	var old, edited yamlscan.Size
	if _, err := yamlscan.Scan(before, &old); err != nil {
		return nil, m.Source.locate(err)
	}
	// For a while the object also exists as text and as a tree, both before and after.
	if err := e.decoder.reserve(2*len(before) + nodeBytes*old.Nodes); err != nil {
		return nil, err
	}
	after, err := change(before)
	if err != nil {
		return nil, err
	}
	if _, err := yamlscan.Scan(after, &edited); err != nil {
		return nil, m.Source.locate(err)
	}
	if err := e.grow(m.Source, yamlscan.Size{Bytes: len(after) - len(before), Nodes: edited.Nodes - old.Nodes}); err != nil {
		return nil, err
	}
	e.decoder.objectCount--
	c := converter{decoder: e.decoder, source: m.Source, document: yamlscan.Document{Line: m.Source.Line}, filledLine: 1}
	return c.objects(yamlscan.ParseJSON(after), header{})
}

package terminal

import (
	"bytes"
	"encoding/json"

	"sigs.k8s.io/yaml"
)

// JSON writes a value as indented JSON.
func (p *Printer) JSON(value any) error {
	encoded, err := encode(value)
	if err != nil {
		return err
	}
	return p.data(encoded)
}

// YAML writes a value as one YAML document.
func (p *Printer) YAML(value any) error {
	encoded, err := encode(value)
	if err != nil {
		return err
	}
	// YAML has escapes of its own for control characters. A second round would change plain scalars.
	document, err := yaml.JSONToYAML([]byte(encoded))
	if err != nil {
		return err
	}
	if text := string(document); Escape(text) == text {
		return p.data(text)
	}
	// The YAML encoder leaves a change of direction as it is. JSON is YAML too.
	return p.data(encoded)
}

func encode(value any) (string, error) {
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	err := encoder.Encode(value)
	return Escape(encoded.String()), err
}

func (p *Printer) data(text string) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.write(p.erase() + text)
	return p.err
}

package v1alpha1

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
)

// File is what a configuration file says.
type File struct {
	// Settings has at most one entry for each flag.
	Settings []Setting
	// Skipped holds the paths of the sections and fields that graft does not know.
	Skipped []string
}

// Setting is a value that the file gives to a field's flag. A list is joined by commas.
type Setting struct {
	Field
	Line  int
	Value string
}

// Errorf returns an error that says where in the file the setting is.
func (s Setting) Errorf(format string, args ...any) error {
	return fmt.Errorf("line %d: %s: %w", s.Line, s.Path, fmt.Errorf(format, args...))
}

// Parse reads a configuration file, in YAML or JSON.
func Parse(data []byte) (*File, error) {
	root, err := onlyDocument(data)
	if err != nil {
		return nil, err
	}
	top, err := entriesOf(root, "the file")
	if err != nil {
		return nil, err
	}
	if top["apiVersion"].Value != apiVersion || top["kind"].Value != kind {
		return nil, fmt.Errorf("the file must have 'apiVersion: %s' and 'kind: %s'", apiVersion, kind)
	}
	delete(top, "apiVersion")
	delete(top, "kind")

	file := &File{}
	if err := file.read("", top); err != nil {
		return nil, err
	}
	if err := file.joinPairs(); err != nil {
		return nil, err
	}
	return file, nil
}

func onlyDocument(data []byte) (*yaml.Node, error) {
	var found *yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF) && found == nil:
			return nil, errors.New("the file is empty")
		case errors.Is(err, io.EOF):
			return found, nil
		case err != nil:
			return nil, fmt.Errorf("the file is neither YAML nor JSON: %w", err)
		case isNull(document.Content[0]):
		case found != nil:
			return nil, fmt.Errorf("line %d: a second document starts here; the file must hold only one", document.Line)
		default:
			found = document.Content[0]
		}
	}
}

func (f *File) read(prefix string, entries map[string]yaml.Node) error {
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		node := entries[key]
		if err := f.readEntry(prefix+key, resolve(&node)); err != nil {
			return err
		}
	}
	return nil
}

func (f *File) readEntry(path string, node *yaml.Node) error {
	if isNull(node) {
		return nil
	}
	for _, field := range Fields() {
		switch {
		case field.Path == path:
			return f.readField(field, node)
		case strings.HasPrefix(field.Path, path+"."):
			entries, err := entriesOf(node, path)
			if err != nil {
				return err
			}
			return f.read(path+".", entries)
		}
	}
	f.Skipped = append(f.Skipped, path)
	return nil
}

func (f *File) readField(field Field, node *yaml.Node) error {
	setting := Setting{Field: field, Line: node.Line, Value: node.Value}
	switch {
	case field.isList:
		var items []string
		// A blank entry, as a template with a missing value leaves it, must not come to mean every namespace.
		if node.Decode(&items) != nil || len(items) != len(node.Content) || slices.Contains(items, "") {
			return setting.Errorf("must be a list of names")
		}
		setting.Value = strings.Join(items, ",")
	case node.Kind != yaml.ScalarNode:
		return setting.Errorf("must be a single value")
	case field.Min > 0:
		if period, err := time.ParseDuration(node.Value); err != nil || period < field.Min {
			return setting.Errorf("%q is not a duration of at least %s", node.Value, field.Min)
		}
	}
	f.Settings = append(f.Settings, setting)
	return nil
}

// Bool returns the value as YAML 1.1 reads it, where yes, no, on and off count too.
func (s Setting) Bool() (bool, error) {
	var value bool
	if s.Value == "" || (&yaml.Node{Kind: yaml.ScalarNode, Value: s.Value}).Decode(&value) != nil {
		return false, s.Errorf("%q is neither true nor false", s.Value)
	}
	return value, nil
}

func entriesOf(node *yaml.Node, name string) (map[string]yaml.Node, error) {
	if node.Kind != yaml.MappingNode {
		return nil, fmt.Errorf("line %d: %s must hold keys and values", node.Line, name)
	}
	var entries map[string]yaml.Node
	err := node.Decode(&entries)
	return entries, err
}

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isNull(node *yaml.Node) bool { return node.ShortTag() == "!!null" }

// Package bundle turns Secrets or files of manifests into objects, and objects
// back into Secrets.
//
// What kubectl accepts means the same here. A bundle is read whole or not at
// all, and no error or warning quotes a value, because any document may be a
// Secret: they give the line instead. All text is checked against the limits
// of package yamlscan before any of it is parsed.
package bundle

import (
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/graft/graft/internal/yamlscan"
)

// Source is a place in the input. A file has no Secret, and its path as Key.
type Source struct {
	Secret, Key string
	// Line counts from 1 in the decompressed text. It is 0 for the key as a whole.
	Line int
}

// String reads "Secret web, key app.yaml, line 3" or "deploy/app.yaml:3".
func (s Source) String() string {
	switch {
	case s.Secret == "" && s.Line == 0:
		return s.Key
	case s.Secret == "":
		return fmt.Sprintf("%s:%d", s.Key, s.Line)
	case s.Line == 0:
		return fmt.Sprintf("Secret %s, key %s", s.Secret, s.Key)
	default:
		return fmt.Sprintf("Secret %s, key %s, line %d", s.Secret, s.Key, s.Line)
	}
}

func (s Source) at(line int) Source {
	s.Line = line
	return s
}

// locate turns an error of package yamlscan into an *Error in this key or file.
func (s Source) locate(err error) error {
	if refused, ok := errors.AsType[*yamlscan.Error](err); ok {
		return &Error{Source: s.at(refused.Line), Cause: refused.Cause}
	}
	return err
}

// Manifest is an object and the place where it starts.
type Manifest struct {
	Object *unstructured.Unstructured
	Source Source
	// Salt is set where the object holds secret values. It has to go into every
	// hash of the object that is shown or stored, and is itself neither.
	Salt string
}

// Bundle is decoded input.
type Bundle struct {
	// Manifests are in the order of the input, each object once.
	Manifests []Manifest
	// Checksum is Gardener's secretsDataChecksum. It does not cover the values
	// of placeholders, and is empty for files.
	Checksum string
	// Warnings name input that was accepted but may not mean what was intended.
	Warnings []string

	sum func() string
}

// Error says where and why input was refused. It never holds a Secret value.
type Error struct {
	Source Source
	Cause  string
	// Incomplete marks a document without apiVersion, kind or name.
	Incomplete bool
}

func (e *Error) Error() string {
	return e.Source.String() + ": " + e.Cause
}

func errorAt(source Source, format string, args ...any) error {
	return &Error{Source: source, Cause: fmt.Sprintf(format, args...)}
}

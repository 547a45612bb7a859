package bundle

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/graft/graft/internal/yamlscan"
)

// Decode reads the manifests in secrets, and fills their placeholders from
// values, the graft.dev/values annotation. Namespaces stay as written, and
// manifests with mode Ignore stay in the list. Its errors are *Error.
func Decode(secrets []*corev1.Secret, values string) (*Bundle, error) {
	return DecodeWith(secrets, DecodeOptions{Values: values})
}

// DecodeOptions are for a process that has to bound its memory.
type DecodeOptions struct {
	// Values is the graft.dev/values annotation.
	Values string
	// IdentitiesOnly keeps of each object its type, name, namespace and mode, and of
	// a CustomResourceDefinition its group, kind and scope. Faults elsewhere may go unnoticed.
	IdentitiesOnly bool
	// KeepSecretPlaceholders leaves each ${graft.secret.KEY} that Values lacks for the caller to fill.
	KeepSecretPlaceholders bool
	// Unfilled leaves all placeholders as they are.
	Unfilled bool
	// SumsLater leaves the Checksum empty, and works it out in the background for AwaitChecksum.
	SumsLater bool
	// Reserve, if set, is told the bytes that decoding needs in all, before it takes more. Its error ends the decoding.
	Reserve func(bytes int) error
}

// DecodeWith is Decode with options.
func DecodeWith(secrets []*corev1.Secret, options DecodeOptions) (*Bundle, error) {
	parsed, err := Parse(secrets, 0, options.Reserve)
	if err != nil {
		return nil, err
	}
	editor, err := parsed.Decode(options)
	if err != nil {
		return nil, err
	}
	return editor.Bundle, nil
}

// DecodeUnfilled is Decode for a template: it leaves placeholders as they are.
func DecodeUnfilled(secrets []*corev1.Secret) (*Bundle, error) {
	return DecodeWith(secrets, DecodeOptions{Unfilled: true})
}

// input is a Secret's key or a file, on its way to manifests.
type input struct {
	source Source
	stored []byte
	// optional marks a file that was found in a folder, and need not be a manifest.
	optional bool

	documents []yamlscan.Document
	// trees, if set, has that of each document.
	trees     []*yaml.Node
	manifests []Manifest
}

// decoder holds what the inputs of one bundle share.
type decoder struct {
	DecodeOptions
	// fromFiles allows for checks that a stored bundle may not have passed.
	fromFiles   bool
	values      map[string]string // nil leaves placeholders unfilled
	total       yamlscan.Size
	aliased     yamlscan.Size // what aliases really add; total has the estimate
	objectCount int
	warnings    []string
	warned      int // leaves out the notes on skipped files, which have no cap
	// treeNodes is how many nodes of trees exist at a time: those of the largest document, unless all are kept.
	treeNodes int
}

// decode scans all inputs first, so that a limit is met before anything is built.
func (d *decoder) decode(inputs []*input) (*Bundle, error) {
	if err := d.scanAll(inputs); err != nil {
		return nil, err
	}
	return d.convertAll(inputs)
}

func (d *decoder) scanAll(inputs []*input) error {
	for _, in := range inputs {
		if err := d.scan(in); err != nil {
			return err
		}
	}
	return nil
}

func (d *decoder) convertAll(inputs []*input) (*Bundle, error) {
	if err := d.reserve(0); err != nil {
		return nil, err
	}
	var all []Manifest
	for _, in := range inputs {
		if err := d.convert(in); err != nil {
			return nil, err
		}
		all = append(all, in.manifests...)
	}
	manifests, err := withoutRepeats(all)
	if err != nil {
		return nil, err
	}
	return &Bundle{Manifests: manifests, Warnings: d.warnings}, nil
}

func (d *decoder) scan(in *input) error {
	text, err := d.readText(in.stored, in.source)
	if err != nil {
		return err
	}
	if in.optional && !looksLikeManifests(text) {
		d.warnings = append(d.warnings, skipped(in.source.Key, "it holds no manifest"))
		d.total.Bytes -= len(text)
		return nil
	}
	if in.documents, err = yamlscan.Scan(text, &d.total); err != nil {
		return in.source.locate(err)
	}
	for _, doc := range in.documents {
		d.treeNodes = max(d.treeNodes, doc.Nodes)
	}
	return nil
}

func (d *decoder) convert(in *input) error {
	for i, doc := range in.documents {
		c := converter{decoder: d, source: in.source, document: doc}
		if in.trees != nil {
			c.tree = in.trees[i]
		}
		manifests, err := c.parse()
		// YAML may read a comment of JSON as a key or a value, or fail on it somewhere else.
		if _, isRefused := errors.AsType[*Error](err); isRefused || d.fromFiles {
			err = cmp.Or(in.source.locate(doc.CheckJSONComments()), err)
		}
		if err != nil {
			return err
		}
		in.manifests = append(in.manifests, manifests...)
	}
	in.documents = nil
	return nil
}

const maxWarnings = 20

// warn records a warning once, however often an alias repeats its cause.
func (d *decoder) warn(source Source, message string) {
	if d.warned > maxWarnings {
		return
	}
	warning := fmt.Sprintf("%s: %s", source, message)
	if slices.Contains(d.warnings, warning) {
		return
	}
	if d.warned++; d.warned > maxWarnings {
		warning = "further warnings are left out"
	}
	d.warnings = append(d.warnings, warning)
}

type identity struct {
	kind            schema.GroupKind
	namespace, name string
	hooks           string
}

func identityOf(m Manifest) identity {
	return identity{kind: m.Object.GroupVersionKind().GroupKind(), namespace: m.Object.GetNamespace(), name: m.Object.GetName()}
}

// withoutRepeats keeps the first of identical copies, and refuses differing ones. Hooks for different times may share a name.
func withoutRepeats(manifests []Manifest) ([]Manifest, error) {
	seen := make(map[identity]Manifest, len(manifests))
	unique := make([]Manifest, 0, len(manifests))
	for _, m := range manifests {
		id := identityOf(m)
		id.hooks = strings.Join(hooksOf(m.Object), ",")
		first, repeated := seen[id]
		if !repeated || id.name == "" {
			seen[id] = m
			unique = append(unique, m)
		} else if !reflect.DeepEqual(first.Object.Object, m.Object.Object) {
			return nil, m.differsFrom(first)
		}
	}
	return unique, nil
}

func (m Manifest) differsFrom(first Manifest) error {
	return errorAt(m.Source, "%s differs from its copy at %s; remove one of the two", m.describe(), first.Source)
}

func (m Manifest) describe() string {
	name := cmp.Or(m.Object.GetName(), m.Object.GetGenerateName())
	if namespace := m.Object.GetNamespace(); namespace != "" {
		name = namespace + "/" + name
	}
	return fmt.Sprintf("%.63s %.317s", m.Object.GetKind(), name)
}

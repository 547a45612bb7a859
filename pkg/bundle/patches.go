package bundle

import (
	"cmp"
	"io"
	"os"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// ReadPatches reads the entries of a Set's spec.patches from a file, or "-" for stdin, by the rules for
// manifests. A document is a list of entries, that list under the key patches, or one entry. The
// entries are not checked. A file without any document is an error, as in ReadFiles.
func ReadPatches(path string, stdin io.Reader) (*Bundle, error) {
	name := stdinName
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, fileError(path, err)
		}
		defer func() { _ = file.Close() }()
		name, stdin = path, file
	}
	r, d := fileReader{}, &decoder{fromFiles: true}
	if err := r.read(name, stdin, false); err != nil {
		return nil, err
	}
	in := r.inputs[0]
	if err := d.scan(in); err != nil {
		return nil, err
	}
	read, hasDocument := &Bundle{}, false
	for _, doc := range in.documents {
		root, err := doc.Parse(&d.aliased)
		if err = cmp.Or(doc.CheckJSONComments(), err); err != nil {
			return nil, in.source.locate(err)
		} else if isNull(root) {
			continue
		}
		c := converter{decoder: d, source: in.source, document: doc, keepsNulls: true}
		entries, err := c.patches(root)
		if err != nil {
			return nil, err
		}
		read.Manifests, hasDocument = append(read.Manifests, entries...), true
	}
	if !hasDocument {
		return nil, errorAt(in.source, "no patch was found; to remove all patches, write []")
	}
	read.Warnings = d.warnings
	return read, nil
}

func (c *converter) patches(root *yaml.Node) (entries []Manifest, _ error) {
	if list := c.field(root, "patches"); list != nil && len(root.Content) == 2 {
		root = followAlias(list)
	}
	nodes := root.Content
	if root.Kind != yaml.SequenceNode {
		nodes = []*yaml.Node{root}
	}
	for _, node := range nodes {
		source := c.at(node)
		if node = followAlias(node); node.Kind != yaml.MappingNode {
			return nil, errorAt(source, "expected a patch, with object and one of merge, json and omit")
		}
		if value, kind := c.findCiphertext(node), c.field(c.field(node, "object"), "kind"); value != nil && (kind == nil || !decryptsItself(kind.Value)) {
			return nil, errorAt(c.at(value), "the patch is still encrypted by SOPS, and graft does not decrypt; pipe the output of sops --decrypt into --patches -")
		}
		entry, err := c.mapping(node, unknownPlace, 1)
		if merge := c.field(node, "merge"); err == nil && merge != nil {
			kind, _, _ := unstructured.NestedString(entry, "object", "kind")
			entry["merge"], err = c.value(merge, place{kind: kind}, 1) // It has the shape of its object.
		}
		if err != nil {
			return nil, err
		}
		entries = append(entries, Manifest{Object: &unstructured.Unstructured{Object: entry}, Source: source})
	}
	return entries, nil
}

package bundle

import (
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/sops"
)

// encryptedAsBinary matches a file of which SOPS has hidden even the keys.
var encryptedAsBinary = regexp.MustCompile(`^\{\s*"data":\s*"ENC\[AES256_GCM,`)

// checkDecrypted refuses an object in which SOPS ciphertext would replace a
// value. It accepts ciphertext that something in the cluster is to decrypt: a
// kind such as SopsSecret, and a whole SOPS document within an object.
func (c *converter) checkDecrypted(object *yaml.Node, h header) error {
	if decryptsItself(h.kind) {
		return nil
	}
	value := c.findCiphertext(object)
	if value == nil {
		return nil
	}
	if mode := c.field(c.field(c.field(object, "metadata"), "annotations"), resourcesv1alpha1.Mode); mode != nil && mode.Value == resourcesv1alpha1.ModeIgnore {
		return nil
	}
	wayOut := "put the output of sops --decrypt into the bundle instead"
	if c.source.Secret == "" && c.source.Key != stdinName {
		wayOut = "pipe it in: sops --decrypt " + shellPath(c.source.Key) + " | graft ... -f -"
	}
	return errorAt(c.at(value), "the manifest is still encrypted by SOPS, and graft does not decrypt; %s", wayOut)
}

// findCiphertext leaves out the key "sops", which SOPS adds also to documents in which it encrypts nothing.
func (c *converter) findCiphertext(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.ScalarNode && sops.IsCiphertext(node.Value) {
		return node
	}
	for i, child := range node.Content {
		if node.Kind == yaml.MappingNode && (i%2 == 0 || node.Content[i-1].Value == "sops" && child.Kind == yaml.MappingNode) {
			continue
		}
		if found := c.findCiphertext(child); found != nil && c.field(c.field(child, "sops"), "mac") == nil {
			return found
		}
	}
	return nil
}

// decryptsItself reports whether a kind, such as SopsSecret, is there to hold ciphertext.
func decryptsItself(kind string) bool {
	return !sops.IsCiphertext(kind) && strings.Contains(strings.ToLower(kind), "sops")
}

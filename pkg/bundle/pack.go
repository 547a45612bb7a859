package bundle

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/andybalholm/brotli"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

const (
	packedKey = "data.json" + compressedSuffix
	// maxPacked leaves room for metadata when kubectl apply copies the Secret, in
	// base64, into an annotation of at most 256 KiB.
	maxPacked = 180 << 10
	// Higher levels take several times as long to save a few percent.
	compressionLevel = 6
)

// PackOptions say how to name and prepare a bundle.
type PackOptions struct {
	// Name starts the name of each Secret, and a hash of its content ends it.
	Name string
	// Namespace is that of the Secrets.
	Namespace string
	// DefaultNamespace, if set, is given to namespaced objects that have none.
	DefaultNamespace string
}

// Packed is a bundle in Secrets.
type Packed struct {
	// Secrets must be referred to in this order.
	Secrets []*corev1.Secret
	// Manifests are what the Secrets hold, with their places in the input.
	Manifests []Manifest
	Warnings  []string
}

// Pack puts manifests into compressed, immutable Secrets, each small enough for
// kubectl apply. It leaves out Helm's test and delete hooks. The same objects in
// the same order always give the same Secrets.
func Pack(manifests []Manifest, opts PackOptions) (*Packed, error) {
	manifests, warnings := withoutHooks(manifests)
	manifests, err := withoutRepeats(withNamespace(manifests, opts.DefaultNamespace))
	if err != nil {
		return nil, err
	}
	p := packer{opts: opts, Packed: Packed{Manifests: manifests, Warnings: warnings}}
	lines, err := p.encode()
	if err != nil {
		return nil, err
	}
	if err := p.store(manifests, lines); err != nil {
		return nil, err
	}
	return &p.Packed, nil
}

type packer struct {
	Packed
	opts PackOptions
}

// encode writes each object as a line of JSON, which unlike YAML has no scalar
// that could be read as something else.
func (p *packer) encode() ([][]byte, error) {
	var total size
	var objects int
	lines := make([][]byte, len(p.Manifests))
	for i, m := range p.Manifests {
		var line bytes.Buffer
		encoder := json.NewEncoder(&line)
		encoder.SetEscapeHTML(false)
		if err := encoder.Encode(m.Object.Object); err != nil {
			return nil, errorAt(m.Source, "%s cannot be written as JSON", m.describe())
		}
		lines[i] = line.Bytes()
		// Escapes can take what was within the limits past them.
		if err := total.spend(size{bytes: line.Len()}, m.Source); err != nil {
			return nil, err
		}
		if _, err := survey(lines[i], m.Source, &total, &objects); err != nil {
			return nil, err
		}
		if isSecret(m.Object) {
			p.warn(m, "is packed without encryption; whoever can read the packed Secrets can read it")
		}
	}
	return lines, nil
}

func (p *packer) warn(m Manifest, message string) {
	p.Warnings = append(p.Warnings, fmt.Sprintf("%s: %s %s", m.Source, m.describe(), message))
}

// store halves the objects until each half fits a Secret.
func (p *packer) store(manifests []Manifest, lines [][]byte) error {
	if len(lines) == 0 {
		return nil
	}
	compressed, err := compress(lines, len(lines) > 1)
	switch half := len(lines) / 2; {
	case err != nil:
		return err
	case len(compressed) <= maxPacked:
		p.addSecret(packedKey, compressed)
		return nil
	case half == 0:
		p.storeInParts(manifests[0], compressed)
		return nil
	default:
		if err := p.store(manifests[:half], lines[:half]); err != nil {
			return err
		}
		return p.store(manifests[half:], lines[half:])
	}
}

func (p *packer) storeInParts(m Manifest, compressed []byte) {
	parts := slices.Collect(slices.Chunk(compressed, maxPacked))
	for i, part := range parts {
		p.addSecret(keyOfPart(packedKey, i+1, len(parts)), part)
	}
	p.warn(m, fmt.Sprintf("is spread over %d Secrets, which graft can read and Gardener cannot", len(parts)))
}

// compress may give up once the result is known to be larger than a Secret.
func compress(lines [][]byte, mayGiveUp bool) ([]byte, error) {
	var compressed bytes.Buffer
	writer := brotli.NewWriterLevel(&compressed, compressionLevel)
	for _, line := range lines {
		if _, err := writer.Write(line); err != nil {
			return nil, fmt.Errorf("compressing the manifests: %w", err)
		}
		if mayGiveUp && compressed.Len() > maxPacked {
			return compressed.Bytes(), nil
		}
	}
	if err := writer.Close(); err != nil {
		return nil, fmt.Errorf("compressing the manifests: %w", err)
	}
	return compressed.Bytes(), nil
}

func (p *packer) addSecret(key string, value []byte) {
	// The hash covers the name, so that names which are cut short stay apart.
	sum := sha256.Sum256(slices.Concat([]byte(p.opts.Name+"\x00"+key+"\x00"), value))
	suffix := fmt.Sprintf("-%x", sum[:6])
	prefix := p.opts.Name[:min(len(p.opts.Name), validation.DNS1123SubdomainMaxLength-len(suffix))]
	p.Secrets = append(p.Secrets, &corev1.Secret{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: secretKind},
		ObjectMeta: metav1.ObjectMeta{Name: strings.TrimRight(prefix, ".") + suffix, Namespace: p.opts.Namespace},
		Type:       corev1.SecretTypeOpaque,
		Immutable:  new(true),
		Data:       map[string][]byte{key: value},
	})
}

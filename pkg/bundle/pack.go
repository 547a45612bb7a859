package bundle

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/andybalholm/brotli"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/graft/graft/internal/yamlscan"
)

const (
	packedSuffix = ".json" + compressedSuffix
	// The checksum reads a key once for each of its objects, so keys stay small.
	maxObjectsPerKey = 32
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
	// RunHooks packs for the policy hooks=run, which needs the delete and rollback hooks too.
	RunHooks bool
	// CreateNamespaces adds the Namespaces that the objects are in and that the input lacks, marked to be kept.
	CreateNamespaces bool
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
// kubectl apply. It leaves out Helm's test hooks, and without RunHooks its delete and rollback hooks, and refuses
// input that has nothing but these. The same objects in the same order always give the same Secrets.
func Pack(manifests []Manifest, opts PackOptions) (*Packed, error) {
	kept, warnings := withoutHooks(manifests)
	if opts.RunHooks {
		kept, warnings = withHooks(manifests)
	}
	if len(manifests) > 0 && !slices.ContainsFunc(kept, func(m Manifest) bool { return !isHookOnly(m) }) {
		return nil, errorAt(manifests[0].Source, "the input has only Helm test, delete or rollback hooks, which are left out; an empty bundle would delete every object")
	}
	manifests, err := withoutRepeats(withNamespace(kept, opts.DefaultNamespace))
	if err == nil && !opts.RunHooks {
		err = CheckWithoutHooks(manifests)
	}
	if err != nil {
		return nil, err
	}
	if opts.CreateNamespaces {
		manifests = slices.Concat(impliedNamespaces(manifests), manifests)
	}
	p := packer{opts: opts, pending: map[string][]byte{}, Packed: Packed{Manifests: manifests, Warnings: warnings}}
	lines, err := p.encode()
	if err != nil {
		return nil, err
	}
	for start := 0; start < len(lines); start += maxObjectsPerKey {
		end := min(start+maxObjectsPerKey, len(lines))
		if err := p.store(manifests[start:end], lines[start:end]); err != nil {
			return nil, err
		}
	}
	p.finishSecret()
	return &p.Packed, nil
}

type packer struct {
	Packed
	opts PackOptions
	// pending is the data of the Secret that is being filled.
	pending      map[string][]byte
	pendingBytes int
}

// encode writes each object as a line of JSON, which unlike YAML has no scalar
// that could be read as something else.
func (p *packer) encode() ([][]byte, error) {
	var total yamlscan.Size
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
		total.Bytes += line.Len()
		if _, err := yamlscan.Scan(lines[i], &total); err != nil {
			refused, _ := errors.AsType[*yamlscan.Error](err)
			return nil, errorAt(m.Source, "%s", refused.Cause)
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

// store compresses the objects into one key, or halves them until each half fits.
func (p *packer) store(manifests []Manifest, lines [][]byte) error {
	compressed, err := compress(lines)
	switch half := len(lines) / 2; {
	case err != nil:
		return err
	case len(compressed) <= maxPacked:
		p.addKey(compressed)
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

func (p *packer) addKey(value []byte) {
	if p.pendingBytes+len(value) > maxPacked {
		p.finishSecret()
	}
	p.pending[fmt.Sprintf("data-%04d%s", len(p.pending)+1, packedSuffix)] = value
	p.pendingBytes += len(value)
}

func (p *packer) storeInParts(m Manifest, compressed []byte) {
	p.finishSecret()
	parts := slices.Collect(slices.Chunk(compressed, maxPacked))
	for i, part := range parts {
		p.pending[keyOfPart("data"+packedSuffix, i+1, len(parts))] = part
		p.finishSecret()
	}
	p.warn(m, fmt.Sprintf("is spread over %d Secrets, which only graft can join; Gardener's applier would fail on them and delete the object, so before "+
		"handing the bundle to it, store the object whole in a Secret of its own", len(parts)))
}

func compress(lines [][]byte) ([]byte, error) {
	var compressed bytes.Buffer
	writer := brotli.NewWriterLevel(&compressed, compressionLevel)
	_, err := writer.Write(slices.Concat(lines...))
	if err := errors.Join(err, writer.Close()); err != nil {
		return nil, fmt.Errorf("compressing the manifests: %w", err)
	}
	return compressed.Bytes(), nil
}

func (p *packer) finishSecret() {
	if len(p.pending) == 0 {
		return
	}
	// The hash covers the name, so that names which are cut short stay apart.
	content := []byte(p.opts.Name)
	for _, key := range slices.Sorted(maps.Keys(p.pending)) {
		content = fmt.Appendf(content, "\n%s %d %s", key, len(p.pending[key]), p.pending[key])
	}
	sum := sha256.Sum256(content)
	suffix := fmt.Sprintf("-%x", sum[:6])
	prefix := p.opts.Name[:min(len(p.opts.Name), validation.DNS1123SubdomainMaxLength-len(suffix))]
	p.Secrets = append(p.Secrets, &corev1.Secret{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: secretKind},
		ObjectMeta: metav1.ObjectMeta{Name: strings.TrimRight(prefix, ".") + suffix, Namespace: p.opts.Namespace},
		Type:       corev1.SecretTypeOpaque,
		Immutable:  new(true),
		Data:       p.pending,
	})
	p.pending, p.pendingBytes = map[string][]byte{}, 0
}

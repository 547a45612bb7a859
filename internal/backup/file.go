package backup

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"
	"unicode"

	xunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
)

// A file is a stream of YAML documents: a header, the objects, and an end with a checksum.
// That is of the documents' content, so line ends and the encoding do not count.
var (
	headerKind = graftv1alpha1.GroupVersion.WithKind("Backup")
	endKind    = graftv1alpha1.GroupVersion.WithKind("BackupEnd")
)

const notice = "# A backup of graft. It holds Secrets. Use it with 'graft restore -f FILE', and do not edit it.\n"

type headerDocument struct {
	metav1.TypeMeta
	Header
}

type endDocument struct {
	metav1.TypeMeta
	Checksum string `json:"checksum"`
}

var (
	errForeign  = errors.New("it is not a backup, or is cut short: it does not start with a document of kind Backup; make one with 'graft backup'")
	errCutShort = errors.New("it is cut short: the document of kind BackupEnd is missing; use a complete copy")
	errDamaged  = errors.New("it is cut short, damaged or edited: its checksum does not match; use an intact copy")
)

// Write writes the file.
func (b *Backup) Write(out io.Writer) error {
	header, end := headerDocument{Header: b.Header}, endDocument{}
	header.SetGroupVersionKind(headerKind)
	end.SetGroupVersionKind(endKind)
	// The buffer keeps the first error for Flush.
	buffer, sum := bufio.NewWriter(out), sha256.New()
	_, _ = buffer.WriteString(notice)
	err := writeDocument(buffer, sum, header)
	for _, object := range b.Objects {
		err = errors.Join(err, writeDocument(buffer, sum, object))
	}
	end.Checksum = checksum(sum)
	return errors.Join(err, writeDocument(buffer, sum, end), buffer.Flush())
}

// writeDocument keeps to ASCII, which every shell and code page passes on unchanged.
func writeDocument[T any](out *bufio.Writer, sum hash.Hash, document T) error {
	plain, err := json.Marshal(document)
	if err != nil {
		return err
	}
	quoted := escape(plain) // JSON is YAML too.
	content, err := yaml.YAMLToJSON(quoted)
	if err != nil {
		return err
	}
	sum.Write(content)
	text, _ := yaml.JSONToYAML(quoted) // What fails here fails the comparison.
	if again, _ := yaml.YAMLToJSON(text); !bytes.Equal(again, content) || bytes.ContainsFunc(text, isUnusual) {
		text = []byte(string(quoted) + "\n")
	}
	_, _ = out.WriteString("---\n")
	_, _ = out.Write(text)
	return nil
}

func isUnusual(r rune) bool { return r >= unicode.MaxASCII }

func escape(text []byte) (escaped []byte) {
	for _, r := range string(text) {
		if isUnusual(r) {
			escaped = fmt.Appendf(escaped, `\U%08x`, r)
		} else {
			escaped = append(escaped, byte(r))
		}
	}
	return escaped
}

func checksum(sum hash.Hash) string { return fmt.Sprintf("sha256:%x", sum.Sum(nil)) }

// Read returns a backup only if the file is complete and intact. Its errors quote nothing of the file but kinds.
func Read(in io.Reader) (*Backup, error) {
	documents := documentReader{YAMLReader: utilyaml.NewYAMLReader(bufio.NewReader(transform.NewReader(in, xunicode.BOMOverride(transform.Nop))))}
	b, sum := &Backup{}, sha256.New()
	kind, content, err := documents.next()
	switch {
	case errors.Is(err, io.EOF):
		return nil, errors.New("it is empty, or cut short before its first document; make a backup with 'graft backup'")
	case errors.Is(err, errNoObject), err == nil && (kind.Kind != headerKind.Kind || kind.GroupVersionKind().Group != headerKind.Group):
		return nil, errForeign
	case err != nil:
		return nil, err
	}
	var unknown error
	if kind.GroupVersionKind() != headerKind || json.Unmarshal(content, &b.Header) != nil {
		unknown = errUnknown(kind)
	}
	for kind.GroupVersionKind() != endKind {
		sum.Write(content)
		if kind, content, err = documents.next(); errors.Is(err, io.EOF) {
			return nil, errCutShort
		} else if errors.Is(err, errNoObject) {
			return nil, fmt.Errorf("it is cut short or damaged: document %d is no object; use an intact copy", documents.count)
		} else if err != nil {
			return nil, err
		}
		if object := newObject(kind.GroupVersionKind()); object != nil && decodeStrictly(content, object) == nil {
			b.Objects = append(b.Objects, object)
		} else if kind.GroupVersionKind() != endKind && unknown == nil {
			unknown = errUnknown(kind)
		}
	}
	if end := (endDocument{}); json.Unmarshal(content, &end) != nil || end.Checksum != checksum(sum) {
		return nil, errDamaged
	}
	if _, _, err := documents.next(); !errors.Is(err, io.EOF) {
		return nil, errors.New("it goes on after the end of the backup; restore each backup from a file of its own")
	}
	if unknown != nil {
		return nil, unknown
	}
	return b, nil
}

func errUnknown(kind metav1.TypeMeta) error {
	return fmt.Errorf("this graft cannot read all of a %.63s in it; use the graft that made it, or a later one", kind.Kind)
}

func decodeStrictly(content []byte, object client.Object) error {
	decoder := json.NewDecoder(bytes.NewReader(content))
	decoder.DisallowUnknownFields()
	return decoder.Decode(object)
}

var errNoObject = errors.New("the document is no object")

type documentReader struct {
	*utilyaml.YAMLReader
	count int
}

// next returns the next document that is more than comments, as JSON.
func (r *documentReader) next() (kind metav1.TypeMeta, content []byte, err error) {
	for {
		text, err := r.Read()
		if _, isSyntax := errors.AsType[utilyaml.YAMLSyntaxError](err); err != nil && !isSyntax {
			return kind, nil, err
		} else if err == nil {
			content, err = yaml.YAMLToJSON(text)
		}
		if err == nil && string(content) == "null" {
			continue
		}
		r.count++
		// The parser's own error may quote a Secret.
		if err != nil || json.Unmarshal(content, &kind) != nil {
			return kind, nil, errNoObject
		}
		return kind, content, nil
	}
}

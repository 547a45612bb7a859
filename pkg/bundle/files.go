package bundle

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/graft/graft/internal/yamlscan"
)

var (
	manifestExtensions = []string{".yaml", ".yml", ".json"}

	// headerKey matches a key that, at the top of a document, marks a manifest.
	headerKey = regexp.MustCompile(`(?i)^["']?(apiVersion|metadata)["']?[\s\pZ]*:`)
	// firstKey matches the other usual start of one, which is also a common Helm value.
	firstKey = regexp.MustCompile(`^(kind|- +(apiVersion|kind)) *:`)
	// keyInBraces matches the mark of one in JSON or flow style.
	keyInBraces = regexp.MustCompile(`["“]apiVersion["”]\s*:|[{,]\s*'?apiVersion'?\s*:`)
)

// ReadFiles reads the manifests at paths, each a file, a folder or "-" for stdin.
// Placeholders stay unfilled. What a folder holds besides manifests is skipped,
// with a warning. A path that gives no object is an error, since that is how a
// failed command in a pipe looks. So are a kustomization, a Helm chart, any of
// their files, and a misspelt kind.
func ReadFiles(paths []string, stdin io.Reader) (*Bundle, error) {
	r := fileReader{stdin: stdin, unrendered: unrenderedFolders{}}
	inputsOfPath := make([][]*input, len(paths))
	for i, path := range paths {
		start := len(r.inputs)
		if err := r.readPath(path); err != nil {
			return nil, err
		}
		inputsOfPath[i] = r.inputs[start:]
	}
	d := decoder{warnings: r.notes, fromFiles: true}
	bundle, err := d.decode(r.inputs)
	if err != nil {
		return nil, err
	}
	for i, path := range paths {
		if slices.ContainsFunc(inputsOfPath[i], func(in *input) bool { return len(in.manifests) > 0 }) {
			continue
		}
		if path == "-" {
			path = stdinName
		}
		return nil, errorAt(Source{Key: path}, "no manifest was found")
	}
	if err := checkKinds(bundle.Manifests); err != nil {
		return nil, err
	}
	d.warnOfWrongTypes(bundle.Manifests)
	bundle.Warnings = d.warnings
	return bundle, nil
}

const stdinName = "<stdin>"

type fileReader struct {
	stdin      io.Reader
	inputs     []*input
	notes      []string
	bytes      int
	unrendered unrenderedFolders
}

func (r *fileReader) readPath(path string) error {
	if path == "-" {
		return r.read(stdinName, r.stdin, false)
	}
	info, err := os.Stat(path)
	if err != nil {
		return fileError(path, err)
	}
	if info.IsDir() {
		return r.readFolder(path, []fs.FileInfo{info})
	}
	return r.readFile(path, false)
}

// readFolder follows links, except those back to a folder that it is in.
func (r *fileReader) readFolder(folder string, parents []fs.FileInfo) error {
	if err := r.unrendered.checkFolder(folder); err != nil {
		return err
	}
	entries, err := os.ReadDir(folder)
	if err != nil {
		return fileError(folder, err)
	}
	for _, entry := range entries {
		if err := r.readEntry(filepath.Join(folder, entry.Name()), parents); err != nil {
			return err
		}
	}
	return nil
}

func (r *fileReader) readEntry(path string, parents []fs.FileInfo) error {
	name := strings.ToLower(filepath.Base(path))
	info, err := os.Stat(path)
	var reason string
	switch {
	case strings.HasPrefix(name, "."):
		reason = "it is hidden"
	case err != nil: // Whatever its name, it may be a link to a folder of manifests.
		return fileError(path, err)
	case info.IsDir() && slices.ContainsFunc(parents, func(parent fs.FileInfo) bool { return os.SameFile(parent, info) }):
		reason = "it links to a folder above it"
	case info.IsDir():
		return r.readFolder(path, append(parents, info))
	case !slices.Contains(manifestExtensions, filepath.Ext(strings.TrimSuffix(name, compressedSuffix))):
		reason = "its name does not end in .yaml, .yml or .json"
	case !info.Mode().IsRegular():
		reason = "it is no regular file"
	default:
		return r.readFile(path, true)
	}
	r.notes = append(r.notes, skipped(path, reason))
	return nil
}

func (r *fileReader) readFile(path string, optional bool) error {
	if err := r.unrendered.checkFile(path); err != nil {
		return err
	}
	file, err := os.Open(path)
	if err != nil {
		return fileError(path, err)
	}
	defer func() { _ = file.Close() }()
	return r.read(path, file, optional)
}

func (r *fileReader) read(name string, from io.Reader, optional bool) error {
	stored, err := io.ReadAll(io.LimitReader(from, int64(yamlscan.MaxBytes-r.bytes)+1))
	if err != nil {
		return fileError(name, err)
	}
	if r.bytes += len(stored); r.bytes > yamlscan.MaxBytes {
		return errorAt(Source{Key: name}, "%s", yamlscan.TooManyBytes)
	}
	r.inputs = append(r.inputs, &input{source: Source{Key: name}, stored: stored, optional: optional})
	return nil
}

// looksLikeManifests does not parse, so that a broken manifest is reported
// rather than skipped, which would prune its objects.
func looksLikeManifests(text []byte) bool {
	top := -1 // the column of the document's first key
	for line := range bytes.FieldsFuncSeq(text, func(r rune) bool { return r == '\n' || r == '\r' || r == '\uFEFF' }) {
		content := bytes.TrimLeftFunc(line, unicode.IsSpace)
		column := len(line) - len(content)
		switch {
		case len(content) == 0 || content[0] == '#':
		case bytes.HasPrefix(line, []byte("---")):
			top = -1
		case top < 0 && firstKey.Match(content), (top < 0 || column <= top) && headerKey.Match(content):
			return true
		case top < 0:
			top = column
		}
	}
	return keyInBraces.Match(text) || encryptedAsBinary.Match(text)
}

func skipped(path, reason string) string {
	return fmt.Sprintf("%s: skipped, as %s", path, reason)
}

func fileError(path string, err error) error {
	if withPath, found := errors.AsType[*fs.PathError](err); found {
		err = withPath.Err
	}
	return errorAt(Source{Key: path}, "%v", err)
}

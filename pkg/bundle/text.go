package bundle

import (
	"bytes"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/andybalholm/brotli"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/graft/graft/internal/yamlscan"
)

const (
	compressedSuffix = ".br"
	// Longer text is measured before it is kept, so that a bomb takes no memory.
	smallText = 4 << 20
)

// readText turns a stored value into UTF-8, and counts it against the limit.
func readText(stored []byte, source Source, total *yamlscan.Size) (text []byte, err error) {
	if strings.HasSuffix(source.Key, compressedSuffix) {
		if stored, err = decompress(stored, yamlscan.MaxBytes-total.Bytes, source); err != nil {
			return nil, err
		}
	}
	text, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), stored)
	if err == nil {
		err = total.Add(yamlscan.Size{Bytes: len(text)}, 0)
	}
	if err != nil {
		return nil, source.locate(err)
	}
	// kubectl would silently read what is damaged as U+FFFD.
	bad := bytes.IndexByte(text, 0)
	if bad < 0 && !utf8.Valid(stored) {
		bad = bytes.IndexRune(text, utf8.RuneError)
	}
	if bad >= 0 {
		return nil, errorAt(source.at(1+bytes.Count(text[:bad], []byte("\n"))),
			"the text is damaged, or neither UTF-8 nor UTF-16 with a byte order mark; save it as UTF-8, or end its name in %s if it is Brotli", compressedSuffix)
	}
	return text, nil
}

func decompress(stored []byte, limit int, source Source) ([]byte, error) {
	reader := io.LimitReader(brotli.NewReader(bytes.NewReader(stored)), int64(limit)+1)
	text, err := io.ReadAll(io.LimitReader(reader, smallText))
	var rest int64
	if err == nil && len(text) == smallText {
		rest, err = io.Copy(io.Discard, reader)
	}
	switch length := len(text) + int(rest); {
	case length > limit:
		return nil, errorAt(source, "%s", yamlscan.TooManyBytes)
	case err != nil:
		return nil, errorAt(source, "the value is cut short, damaged or not Brotli, though its name ends in %s", compressedSuffix)
	case rest > 0:
		text = make([]byte, length)
		_, err = io.ReadFull(brotli.NewReader(bytes.NewReader(stored)), text)
	}
	return text, err
}

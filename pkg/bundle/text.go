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
func (d *decoder) readText(stored []byte, source Source) (text []byte, err error) {
	if strings.HasSuffix(source.Key, compressedSuffix) {
		if stored, err = d.decompress(stored, source); err != nil {
			return nil, err
		}
	}
	if err := d.reserve(len(stored)); err != nil {
		return nil, err
	}
	text, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), stored)
	if err == nil {
		err = d.total.Add(yamlscan.Size{Bytes: len(text)}, 0)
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

// decompress keeps long text only once it knows that it fits, and has reserved room for it.
func (d *decoder) decompress(stored []byte, source Source) ([]byte, error) {
	limit := yamlscan.MaxBytes - d.total.Bytes
	text, length, err := measureBrotli(stored, limit)
	switch {
	case length > limit:
		return nil, errorAt(source, "%s", yamlscan.TooManyBytes)
	case err != nil:
		return nil, errorAt(source, "the value is cut short, damaged or not Brotli, though its name ends in %s", compressedSuffix)
	case length == len(text):
		return text, nil
	}
	if err := d.reserve(length); err != nil {
		return nil, err
	}
	text = make([]byte, length)
	_, err = io.ReadFull(brotli.NewReader(bytes.NewReader(stored)), text)
	return text, err
}

// measuring bounds the Brotli readers that no room is reserved for. Each takes up to 16 MiB.
var measuring = make(chan struct{}, 4)

// measureBrotli returns the start of the text, and its length as far as just past limit.
func measureBrotli(stored []byte, limit int) (start []byte, length int, err error) {
	measuring <- struct{}{}
	defer func() { <-measuring }()
	reader := io.LimitReader(brotli.NewReader(bytes.NewReader(stored)), int64(limit)+1)
	start, err = io.ReadAll(io.LimitReader(reader, smallText))
	var rest int64
	if err == nil && len(start) == smallText {
		rest, err = io.Copy(io.Discard, reader)
	}
	return start, len(start) + int(rest), err
}

package bundle

import (
	"bytes"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/andybalholm/brotli"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	compressedSuffix = ".br"
	byteOrderMark    = "\uFEFF"
	noBreakSpace     = "\u00A0"

	// Longer text is measured before it is kept, so that a bomb takes no memory.
	smallText = 4 << 20
)

// readText turns a stored value into UTF-8, and counts it against the limit.
func readText(stored []byte, source Source, total *size) ([]byte, error) {
	text, room := stored, maxBytes-total.bytes
	var err error
	if strings.HasSuffix(source.Key, compressedSuffix) {
		if text, err = decompress(stored, room, source); err != nil {
			return nil, err
		}
	}
	if len(text) <= room && (bytes.HasPrefix(text, []byte{0xFF, 0xFE}) || bytes.HasPrefix(text, []byte{0xFE, 0xFF})) {
		if text, err = fromUTF16(text, room, source); err != nil {
			return nil, err
		}
	}
	if err := total.spend(size{bytes: len(text)}, source); err != nil {
		return nil, err
	}
	return text, checkEncoding(text, source)
}

func decompress(stored []byte, room int, source Source) ([]byte, error) {
	text, fits, err := readAtMost(room, func() io.Reader { return brotli.NewReader(bytes.NewReader(stored)) })
	switch {
	case !fits:
		return nil, errorAt(source, "%s", tooManyBytes)
	case err != nil:
		return nil, errorAt(source, "the value is cut short, damaged or not Brotli, though its name ends in %s", compressedSuffix)
	default:
		return text, nil
	}
}

func fromUTF16(encoded []byte, room int, source Source) ([]byte, error) {
	text, fits, err := readAtMost(room, func() io.Reader {
		return transform.NewReader(bytes.NewReader(encoded), unicode.UTF16(unicode.LittleEndian, unicode.ExpectBOM).NewDecoder())
	})
	if !fits {
		return nil, errorAt(source, "%s", tooManyBytes)
	}
	// The decoder puts U+FFFD in the place of what it cannot read.
	if i := bytes.IndexRune(text, utf8.RuneError); i >= 0 || err != nil {
		return nil, errorAt(source.at(lineOf(text, max(i, 0))), "the UTF-16 text is damaged; save it as UTF-8")
	}
	return text, nil
}

// readAtMost reads all that open gives, unless that is more than limit.
func readAtMost(limit int, open func() io.Reader) (text []byte, fits bool, err error) {
	reader := io.LimitReader(open(), int64(limit)+1)
	text, err = io.ReadAll(io.LimitReader(reader, smallText))
	if err != nil || len(text) < smallText {
		return text, len(text) <= limit, err
	}
	rest, err := io.Copy(io.Discard, reader)
	length := len(text) + int(rest)
	if err != nil || length > limit {
		return nil, length <= limit, err
	}
	text = make([]byte, length)
	_, err = io.ReadFull(open(), text)
	return text, true, err
}

// checkEncoding refuses what kubectl would silently turn into U+FFFD.
func checkEncoding(text []byte, source Source) error {
	i := bytes.IndexByte(text, 0)
	if i < 0 && utf8.Valid(text) {
		return nil
	}
	if i < 0 {
		i = firstInvalid(text)
	}
	return errorAt(source.at(lineOf(text, i)),
		"the text is neither UTF-8 nor UTF-16 with a byte order mark; save it as UTF-8, or end its name in %s if it is Brotli", compressedSuffix)
}

func firstInvalid(text []byte) int {
	for i := 0; ; {
		r, width := utf8.DecodeRune(text[i:])
		if r == utf8.RuneError && width <= 1 {
			return i
		}
		i += width
	}
}

func lineOf(text []byte, offset int) int {
	return 1 + bytes.Count(text[:offset], []byte{'\n'})
}

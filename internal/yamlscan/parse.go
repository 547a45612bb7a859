package yamlscan

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"regexp"
	"strconv"
	"strings"

	yamlv2 "go.yaml.in/yaml/v2"
	"go.yaml.in/yaml/v3"
)

var (
	joinedMarks = regexp.MustCompile(`([\r\n])` + byteOrderMark + `+`)
	// libraryError matches the YAML library's errors that quote no input.
	libraryError = regexp.MustCompile(`^yaml: (?:line (\d+): )?((?:did not|could not|found|mapping|block|exceeded) .*)$`)
	// grammarError matches those for which it gives the start of the collection.
	grammarError = regexp.MustCompile(`^did not find expected (key|node content|'-'|',' or|<document)`)
)

// Parse returns the document's tree, in which lines count from its start. It
// adds to aliased what the aliases expand to.
func (d Document) Parse(aliased *Size) (*yaml.Node, error) {
	if d.Text[0] == '{' && json.Valid(d.Text) {
		return ParseJSON(d.Text), nil
	}
	d.Text = d.withoutBareTags()
	if bytes.Contains(d.Text, []byte(byteOrderMark)) {
		d.Text = joinedMarks.ReplaceAll(d.Text, []byte("$1"))
	}
	var root yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(d.Text))
	if err := decoder.Decode(&root); err != nil {
		return nil, d.syntaxError(err)
	}
	// The library stops at the end of the first value, whatever follows it.
	if err := decoder.Decode(new(yaml.Node)); !errors.Is(err, io.EOF) {
		line, _ := splitError(err)
		return nil, errorAt(d.LineOf(line+1), `text follows the end of the document; check the indentation, or put "---" between two objects`)
	}
	return root.Content[0], checkAliases(d, root.Content[0], aliased)
}

// withoutBareTags spells "!" as "!!str". That is what it means to kubectl, but
// the library leaves no trace of it in the tree.
func (d Document) withoutBareTags() []byte {
	if len(d.bareTags) == 0 {
		return d.Text
	}
	var text []byte
	var done int
	for _, end := range d.bareTags {
		text, done = append(append(text, d.Text[done:end]...), "!str"...), end
	}
	return append(text, d.Text[done:]...)
}

// LineOf turns a line of the document into a line of the scanned text.
func (d Document) LineOf(line int) int {
	return d.Line + max(line, 1) - 1
}

func (d Document) syntaxError(err error) error {
	if strings.Contains(err.Error(), "unknown anchor") {
		return errorAt(d.aliasLine, "an alias here or below names no anchor of its document; quote a value that starts with *")
	}
	if i := bytes.IndexFunc(d.Text, isControl); i >= 0 {
		return errorAt(d.LineOf(1+bytes.Count(d.Text[:i], []byte("\n"))), "the text holds a control character; remove it, or escape it in double quotes")
	}
	line, cause := splitError(err)
	if grammarError.MatchString(cause) {
		// The library's previous version gives the line of the fault, from 0.
		line, _ = splitError(yamlv2.Unmarshal(d.Text, new(struct{})))
		line++
	}
	return errorAt(d.LineOf(line), "invalid YAML or JSON: "+cause+d.advice(line, cause))
}

// advice names the usual mistake behind a syntax error, which often shows a line late.
func (d Document) advice(line int, cause string) string {
	var number int
	for text := range bytes.Lines(d.Text) {
		if number++; number < line-1 {
			continue
		} else if number > max(line, 1) {
			break
		}
		switch text = bytes.TrimLeft(text, " \t"); {
		case bytes.HasPrefix(text, []byte("```")):
			return "; remove the Markdown fence"
		case bytes.HasPrefix(text, []byte("//")), bytes.HasPrefix(text, []byte("/*")):
			return "; JSON has no comments, and those of YAML start with #"
		case bytes.Contains(text, []byte("\u00A0")):
			return "; replace the no-break space in this line or the one above"
		}
	}
	if strings.Contains(cause, "cannot start any token") || strings.Contains(cause, "tab character") {
		return "; indent with spaces, not tabs, and quote a value that starts with @, % or `"
	}
	return ""
}

func splitError(err error) (line int, cause string) {
	if err != nil {
		if match := libraryError.FindStringSubmatch(err.Error()); match != nil {
			line, _ = strconv.Atoi(match[1]) // No line means the first.
			return line, match[2]
		}
	}
	return 0, "it cannot be parsed"
}

func isControl(r rune) bool {
	return r < ' ' && r != '\t' && r != '\n' && r != '\r' || 0x7F <= r && r < 0xA0 && r != 0x85 || r == 0xFFFE || r == 0xFFFF
}

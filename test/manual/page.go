// Package manual reads the README and the pages under docs, so that tests can hold them against the code.
//
// The tests here need no server; those that do are in test/e2e/manual. It knows only the
// Markdown that the manual uses: fenced blocks, code spans, inline links and tables.
package manual

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// Page is a Markdown file, or a section of one. Path starts at the repository's root.
type Page struct{ Path, Text string }

// Read returns every page of the repository at root.
func Read(root string) ([]Page, error) {
	paths := []string{"README.md", "CONTRIBUTING.md"}
	err := fs.WalkDir(os.DirFS(root), "docs", func(path string, _ fs.DirEntry, err error) error {
		if strings.HasSuffix(path, ".md") {
			paths = append(paths, path)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	pages := make([]Page, len(paths))
	for i, path := range paths {
		if pages[i], err = ReadPage(root, path); err != nil {
			return nil, err
		}
	}
	return pages, nil
}

// ReadPage returns one page of the repository at root.
func ReadPage(root, path string) (Page, error) {
	text, err := os.ReadFile(filepath.Join(root, path))
	return Page{Path: path, Text: string(text)}, err
}

var (
	fence   = regexp.MustCompile("(?ms)^( *)```(\\w*)\n(.*?)^ *```$")
	span    = regexp.MustCompile("`([^`]+)`")
	heredoc = regexp.MustCompile(`(?ms)<<EOF\n(.*?)^EOF$`)
)

// Blocks returns the fenced blocks of a language, without the indentation that they have in a list.
func (p Page) Blocks(language string) (blocks []string) {
	for _, match := range fence.FindAllStringSubmatch(p.Text, -1) {
		if match[2] == language {
			blocks = append(blocks, strings.ReplaceAll("\n"+match[3], "\n"+match[1], "\n")[1:])
		}
	}
	return blocks
}

// Prose returns the text outside fenced blocks.
func (p Page) Prose() string { return fence.ReplaceAllString(p.Text, "") }

// Spans returns what stands in backticks in the prose.
func (p Page) Spans() []string { return groups(span, p.Prose()) }

// YAML returns the blocks of YAML, and the here-documents of the shell blocks.
func (p Page) YAML() []string {
	return append(p.Blocks("yaml"), groups(heredoc, strings.Join(p.Blocks("sh"), ""))...)
}

// Section returns what stands under a heading of the second level, up to the next one.
func (p Page) Section(heading string) (Page, error) {
	_, rest, found := strings.Cut(p.Text, "\n## "+heading+"\n")
	if !found {
		return Page{}, fmt.Errorf("%s has no section %q", p.Path, heading)
	}
	text, _, _ := strings.Cut(rest, "\n## ")
	return Page{Path: p.Path, Text: text}, nil
}

// Column returns the code spans in every table's column of that title.
func (p Page) Column(title string) (spans []string) {
	column, inTable := -1, false
	for line := range strings.Lines(p.Prose()) {
		cells, isRow := strings.Split(line, "|"), strings.HasPrefix(line, "|")
		switch {
		case isRow && !inTable:
			column = slices.Index(cells, " "+title+" ")
		case isRow && column >= 0 && column < len(cells):
			spans = append(spans, groups(span, cells[column])...)
		}
		inTable = isRow
	}
	return spans
}

func groups(pattern *regexp.Regexp, text string) (found []string) {
	for _, match := range pattern.FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

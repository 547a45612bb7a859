package terminal

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"
)

func TestTerminal(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "terminal")
}

var _ = DescribeTable("Escape",
	func(text, want string) { Expect(Escape(text)).To(Equal(want)) },
	Entry("leaves text alone", "größe\t日本\n", "größe\t日本\n"),
	Entry("spells out a colour", "\x1b[31m", `\u001b[31m`),
	Entry("spells out a title", "\x1b]0;x\a", `\u001b]0;x\u0007`),
	Entry("spells out what overwrites a line", "a\r\b\x7f", `a\u000d\u0008\u007f`),
	Entry("spells out the one-character CSI", "\u009b2J", `\u009b2J`),
	Entry("spells out a change of direction", "\u202e", `\u202e`),
	Entry("replaces a raw CSI byte", "\x9b2J", "\ufffd2J"),
)

var _ = It("writes data that means the same and holds no control character", func() {
	rapid.Check(GinkgoT(), func(t *rapid.T) {
		g := NewWithT(t)
		value := map[string]string{"key": rapid.StringOf(rapid.RuneFrom([]rune("\x1b\r\n\t\x7f\u0085\u009b\u202e\\\" aé"))).Draw(t, "text")}
		var asJSON, asYAML strings.Builder
		g.Expect(NewPrinter(&asJSON).JSON(value)).To(Succeed())
		g.Expect(NewPrinter(&asYAML).YAML(value)).To(Succeed())
		var fromJSON, fromYAML map[string]string
		g.Expect(json.Unmarshal([]byte(asJSON.String()), &fromJSON)).To(Succeed())
		g.Expect(yaml.Unmarshal([]byte(asYAML.String()), &fromYAML)).To(Succeed())
		g.Expect(fromJSON).To(Equal(value))
		g.Expect(fromYAML).To(Equal(value))
		g.Expect(strings.ContainsFunc(oneLine(asJSON.String()+asYAML.String()), unicode.IsControl)).To(BeFalse())
		g.Expect(asJSON.String() + asYAML.String()).NotTo(ContainSubstring("\u202e"))
	})
})

var _ = Describe("progress", func() {
	It("adds only new lines to a pipe, without colour", func() {
		var out strings.Builder
		p := NewPrinter(&out)
		p.Progress(Line{Red, "a"}, Line{Plain, "b"})
		p.Progress(Line{Red, "a"}, Line{Plain, "c"})
		p.EndProgress()
		Expect(out.String()).To(Equal("a\nb\nc\n"))
	})

	It("redraws a terminal within its size", func() {
		var out strings.Builder
		p := &Printer{out: &out, colour: true, size: func() (int, int) { return 6, 3 }}
		p.Progress(Line{Red, "a\nb"}, Line{Plain, "too long"}, Line{Plain, "too many"})
		p.Printf(Plain, "done")
		Expect(out.String()).To(Equal("\x1b[?7l\x1b[31ma b\x1b[0m\ntoo …\n\x1b[?7h\r\x1b[2A\x1b[Jdone\n"))
	})
})

var _ = It("keeps a cell in its row and column", func() {
	var table Table
	table.Add(Bold, "NAME", "NOTE")
	table.Add(Red, "a\tb\nc", "")
	Expect(table.Lines()).To(Equal([]Line{{Bold, "NAME    NOTE"}, {Red, "a b c"}}))
})

var _ = It("draws a tree", func() {
	tree := Tree{Line{Text: "a"}, []Tree{{Line{Text: "b"}, []Tree{{Line: Line{Text: "c\nd"}}}}, {Line: Line{Text: "e"}}}}
	Expect(tree.Lines()).To(Equal([]Line{{Text: "a"}, {Text: "├─ b"}, {Text: "│  └─ c\n│       d"}, {Text: "└─ e"}}))
})

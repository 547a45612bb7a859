package manual

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/spf13/cobra"

	"github.com/graft/graft/internal/command"
)

// token is a comment, a redirection with its file, what ends a command, or a word with its quotes.
var token = regexp.MustCompile(`#.*|[<>]+ *[^\s()]+|[|;&()\n]|(?:'[^']*'|"[^"]*"|[^\s|;&()'"])+`)

// graftLines returns the arguments of each call of graft in a shell script.
func graftLines(script string) (lines [][]string) {
	var words []string
	script = strings.ReplaceAll(heredoc.ReplaceAllString(script, ""), "\\\n", " ")
	for _, word := range token.FindAllString(script+"\n", -1) {
		switch {
		case strings.ContainsAny(word[:1], "#<>"):
		case strings.ContainsAny(word[:1], "|;&()\n"):
			if i := slices.Index(words, "graft"); i == 0 || i > 0 && slices.Contains([]string{"do", "then", "if", "ssh"}, words[0]) {
				lines = append(lines, words[i+1:])
			}
			words = nil
		default:
			words = append(words, strings.NewReplacer("'", "", `"`, "").Replace(word))
		}
	}
	return lines
}

// parse does what the command does before it runs.
func parse(args []string) error {
	cmd, rest, err := command.Tree().Find(args)
	if err != nil {
		return err
	}
	if cmd.HasSubCommands() {
		return fmt.Errorf("it names no command of '%s'", cmd.CommandPath())
	}
	if err := cmd.ParseFlags(rest); err != nil {
		return err
	}
	if err := cmd.ValidateArgs(cmd.Flags().Args()); err != nil {
		return err
	}
	return cmd.ValidateFlagGroups()
}

// lookUp is parse for a command in a sentence, which may lack arguments and values.
func lookUp(args []string) error {
	cmd, rest, err := command.Tree().Find(args)
	if err != nil {
		return err
	}
	if cmd.HasSubCommands() && len(rest) > 0 {
		return fmt.Errorf("it names no command of '%s'", cmd.CommandPath())
	}
	for _, word := range rest {
		if strings.HasPrefix(word, "-") && word != "-" && !hasFlag(cmd, word) {
			return fmt.Errorf("unknown flag: %s", word)
		}
	}
	return nil
}

func hasFlag(cmd *cobra.Command, word string) bool {
	name, _, _ := strings.Cut(word, "=")
	if long, isLong := strings.CutPrefix(name, "--"); isLong {
		return long == "help" || cmd.Flag(long) != nil
	}
	return len(name) == 2 && cmd.Flags().ShorthandLookup(name[1:]) != nil
}

func badCommands(p Page) (problems []string) {
	check := func(script string, by func([]string) error) {
		for _, args := range graftLines(script) {
			if err := by(args); err != nil {
				problems = append(problems, fmt.Sprintf("graft %s: %v", strings.Join(args, " "), err))
			}
		}
	}
	for _, block := range p.Blocks("sh") {
		check(block, parse)
	}
	for _, text := range p.Spans() {
		check(strings.ReplaceAll(text, "\n", " "), lookUp)
	}
	return problems
}

var _ = Describe("graft's commands", func() {
	It("are accepted on every page", func() { Expect(problemsOf(badCommands)).To(BeEmpty()) })

	It("are found in pipes, loops and continued lines", func() {
		Expect(graftLines("helm install graft c | graft apply a \\\n  -l '' --stage 'x;y' > out # graft no\nfor n in $(ls); do graft delete $n; done")).
			To(Equal([][]string{{"apply", "a", "-l", "", "--stage", "x;y"}, {"delete", "$n"}}))
	})

	DescribeTable("are reported",
		func(text, problem string) {
			Expect(badCommands(Page{Text: text})).To(ConsistOf(ContainSubstring(problem)))
		},
		Entry("for an unknown command", "```sh\ngraft deploy web\n```", "unknown command"),
		Entry("for an unknown subcommand", "```sh\ngraft rollout redo web\n```", "names no command"),
		Entry("for another command's flag", "1. Run\n\n   ```sh\n   graft status --purge\n   ```", "unknown flag"),
		Entry("for a bad value", "```sh\ngraft suspend web --for long\n```", "invalid argument"),
		Entry("for a missing argument", "```sh\ngraft delete\n```", "NAME"),
		Entry("for a flag in a sentence", "Run `graft delete --force`.", "unknown flag"),
		Entry("for a subcommand in a sentence", "Run `graft target drop`.", "names no command"),
	)
})

package main

import (
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/graft/graft/internal/command"
)

const commandsIntroduction = "# Commands\n\n" +
	"A flag is described at the first command that has it. The flags of `graft run` are in [flags.md](flags.md),\n" +
	"and exit codes, states and JSON in [What the commands do and print](reference/output.md).\n"

func writeCommands() error {
	var page strings.Builder
	page.WriteString(commandsIntroduction)
	describeCommands(&page, command.Tree(), map[string]bool{})
	return writePage("commands.md", page.String())
}

// describeCommands adds a section for each command under parent. described holds the flags that have a row already.
func describeCommands(page *strings.Builder, parent *cobra.Command, described map[string]bool) {
	for _, cmd := range parent.Commands() {
		switch {
		case cmd.Hidden || cmd.Name() == "run" || cmd.Name() == "completion":
		case cmd.HasSubCommands():
			describeCommands(page, cmd, described)
		default:
			page.WriteString("\n## " + strings.TrimPrefix(cmd.CommandPath(), "graft ") + "\n\n")
			page.WriteString(code(parent.CommandPath()+" "+cmd.Use) + ": " + prose(cmd.Short) + ".\n")
			page.WriteString(describeFlags(cmd, described))
		}
	}
}

func describeFlags(cmd *cobra.Command, described map[string]bool) (text string) {
	var repeated []string
	cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) {
		name, value := code("--"+flag.Name), defaultOf(flag)
		if flag.Shorthand != "" {
			name += ", " + code("-"+flag.Shorthand)
		}
		if value == "false" {
			value = ""
		}
		_, usage := pflag.UnquoteUsage(flag)
		switch line := row(name, code(value), prose(usage)); {
		case flag.Hidden:
		case described[line]:
			repeated = append(repeated, code("--"+flag.Name))
		default:
			described[line] = true
			text += line
		}
	})
	if text != "" {
		text = header("flag", "default", "meaning") + text
	}
	if len(repeated) > 0 {
		text += "\nAs above: " + strings.Join(repeated, ", ") + ".\n"
	}
	return text
}

package compat

import (
	"os/exec"
	"regexp"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/client-go/tools/clientcmd"
)

// help returns what a command line prints with --help, and whether it was accepted.
// Asking the binary works for any commit, wherever its code keeps the commands.
type help func(args ...string) (string, bool)

func helpOf(binary string) help {
	return func(args ...string) (string, bool) {
		output, err := exec.Command(binary, slices.Concat(args, []string{"--help"})...).Output()
		return string(output), err == nil
	}
}

var (
	commandLine = regexp.MustCompile(`(?m)^  ([a-z][-a-z]*) +[A-Z]`)
	aliasLine   = regexp.MustCompile(`(?m)^Aliases:\n  (.*)$`)
	// flagLine matches the shorthand, the name, the type and the default.
	flagLine = regexp.MustCompile(`(?m)^  (?:(-\w),|   ) (--[-\w]+)( \S+)?  .*?( \(default [^()]*\))?$`)
)

// describeCommands returns one line for each command, alias, flag and shorthand.
func describeCommands(ask help, path ...string) []string {
	text, _ := ask(path...)
	_, text, _ = strings.Cut(text, "Usage:")
	name := strings.Join(append([]string{"graft"}, path...), " ")
	lines := []string{name}
	if aliases := aliasLine.FindStringSubmatch(text); aliases != nil {
		for alias := range strings.SplitSeq(aliases[1], ", ") {
			lines = append(lines, name+" is also "+alias)
		}
	}
	for _, flag := range flagLine.FindAllStringSubmatch(text, -1) {
		lines = append(lines, name+" "+flag[2]+flag[3]+flag[4])
		if flag[1] != "" {
			lines = append(lines, name+" "+flag[1]+" is "+flag[2])
		}
	}
	commands := commandLine.FindAllStringSubmatch(text, -1)
	if _, accepted := ask(slices.Concat(path, kubectlFlags())...); accepted && len(commands) == 0 {
		lines = append(lines, name+" takes kubectl's flags")
	}
	for _, command := range commands {
		if command[1] != "help" && command[1] != "completion" { // Cobra's own.
			lines = append(lines, describeCommands(ask, slices.Concat(path, command[1:])...)...)
		}
	}
	return lines
}

// kubectlFlags are hidden from the help.
func kubectlFlags() (args []string) {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	clientcmd.BindOverrideFlags(&clientcmd.ConfigOverrides{}, flags, clientcmd.RecommendedConfigOverrideFlags(""))
	flags.VisitAll(func(flag *pflag.Flag) { args = append(args, "--"+flag.Name+"=0") })
	return args
}

func commandBreaks(old, current []string) (breaks []string) {
	for _, line := range old {
		if !slices.Contains(current, line) {
			breaks = append(breaks, "removed or changed: "+line)
		}
	}
	return breaks
}

func describeSample(change func(get *cobra.Command)) []string {
	return describeCommands(func(args ...string) (string, bool) {
		get := &cobra.Command{Use: "get", Short: "Get it", Aliases: []string{"show"}, Run: func(*cobra.Command, []string) {}}
		change(get)
		root := &cobra.Command{Use: "graft"}
		root.AddCommand(get)
		var output strings.Builder
		root.SetOut(&output)
		root.SetErr(&output)
		root.SetArgs(slices.Concat(args, []string{"--help"}))
		err := root.Execute()
		return output.String(), err == nil
	})
}

var _ = DescribeTable("a change of the command line",
	func(change func(*cobra.Command), words string) {
		old := describeSample(func(c *cobra.Command) { c.Flags().IntP("limit", "l", 5, "how many") })
		expectBreak(commandBreaks(old, describeSample(change)), words)
	},
	Entry("may add a flag, and reword one", func(c *cobra.Command) {
		c.Flags().IntP("limit", "l", 5, "the most")
		c.Flags().Bool("all", false, "all")
	}, ""),
	Entry("may not rename a command", func(c *cobra.Command) { c.Use = "list" }, "graft get"),
	Entry("may not drop an alias", func(c *cobra.Command) { c.Aliases = nil }, "graft get is also show"),
	Entry("may not rename a flag", func(c *cobra.Command) { c.Flags().IntP("max", "l", 5, "how many") }, "--limit"),
	Entry("may not drop a shorthand", func(c *cobra.Command) { c.Flags().Int("limit", 5, "how many") }, "-l is --limit"),
	Entry("may not change a type", func(c *cobra.Command) { c.Flags().UintP("limit", "l", 5, "how many") }, "--limit int"),
	Entry("may not change a default", func(c *cobra.Command) { c.Flags().IntP("limit", "l", 6, "how many") }, "(default 5)"),
)

var _ = It("a command may not lose kubectl's hidden flags", func() {
	old := describeSample(func(c *cobra.Command) {
		clientcmd.BindOverrideFlags(&clientcmd.ConfigOverrides{}, c.Flags(), clientcmd.RecommendedConfigOverrideFlags(""))
		c.Flags().VisitAll(func(flag *pflag.Flag) { flag.Hidden = true })
	})
	expectBreak(commandBreaks(old, describeSample(func(*cobra.Command) {})), "graft get takes kubectl's flags")
})

package session

import (
	"errors"
	"fmt"
	"maps"
	"strings"

	"github.com/spf13/cobra"
)

// Arguments wants the named arguments. A name in brackets may be left out.
func Arguments(names ...string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) > len(names):
			return fmt.Errorf("%q is one argument too many; see '%s --help'", args[len(names)], cmd.CommandPath())
		case len(args) < len(names) && !strings.HasPrefix(names[len(args)], "["):
			return fmt.Errorf("%s is missing; see '%s --help'", names[len(args)], cmd.CommandPath())
		default:
			return nil
		}
	}
}

// Pairs is a repeatable flag of KEY=VALUE to set, or KEY- to remove. A value may hold commas.
type Pairs []string

func (p *Pairs) String() string { return strings.Join(*p, " ") }

func (*Pairs) Type() string { return "KEY=VALUE" }

func (p *Pairs) Set(pair string) error {
	if key, _, found := strings.Cut(pair, "="); key == "" || !found && !strings.HasSuffix(pair, "-") {
		return errors.New("use KEY=VALUE, or KEY- to remove one")
	}
	*p = append(*p, pair)
	return nil
}

func (p *Pairs) ApplyTo(current map[string]string) map[string]string {
	next := map[string]string{}
	maps.Copy(next, current)
	for _, pair := range *p {
		if key, value, found := strings.Cut(pair, "="); found {
			next[key] = value
		} else {
			delete(next, strings.TrimSuffix(pair, "-"))
		}
	}
	if len(next) == 0 {
		return nil
	}
	return next
}

// NewGroup returns a command that only holds others. Cobra's own would take a mistyped one for a success.
func NewGroup(name, short string, commands ...*cobra.Command) *cobra.Command {
	group := &cobra.Command{Use: name, Short: short, FParseErrWhitelist: cobra.FParseErrWhitelist{UnknownFlags: true}}
	group.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) > 0 {
			return fmt.Errorf("unknown command %q; see '%s --help'", args[0], cmd.CommandPath())
		}
		return cmd.Help()
	}
	group.AddCommand(commands...)
	return group
}

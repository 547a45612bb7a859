package session

import (
	"errors"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/graft/graft/internal/terminal"
	"github.com/graft/graft/internal/view"
)

// Format is the value of -o. It is empty for text.
type Format string

func (f *Format) String() string { return string(*f) }

func (*Format) Type() string { return "json|yaml" }

func (f *Format) Set(value string) error {
	if value != "json" && value != "yaml" {
		return errors.New("use json or yaml")
	}
	*f = Format(value)
	return nil
}

func (s *Session) AddFormatFlag(cmd *cobra.Command) {
	cmd.Flags().VarP(&s.Format, "output", "o", "print the result as json or yaml")
	CompleteFlag(cmd, "output", cobra.FixedCompletions([]string{"json", "yaml"}, cobra.ShellCompDirectiveNoFileComp))
}

// Markdown is for the commands that call AddMarkdownFlag.
const Markdown Format = "markdown"

// markdownFormat is Format for a command whose Result has a Markdown form.
type markdownFormat struct{ *Format }

func (f markdownFormat) Set(value string) error {
	if Format(value) == Markdown {
		*f.Format = Format(value)
	} else if f.Format.Set(value) != nil {
		return errors.New("use json, yaml or markdown")
	}
	return nil
}

// AddMarkdownFlag goes before Bind. The command prints that format itself.
func (s *Session) AddMarkdownFlag(cmd *cobra.Command) {
	cmd.Flags().VarP(markdownFormat{&s.Format}, "output", "o", "print the result as json or yaml, or as markdown for a pull request")
	CompleteFlag(cmd, "output", cobra.FixedCompletions([]string{"json", "yaml", "markdown"}, cobra.ShellCompDirectiveNoFileComp))
}

// Result is what a command found. Its JSON form is a promise to scripts.
type Result interface{ Lines() []terminal.Line }

func (s *Session) Print(r Result) error {
	s.Log.EndProgress()
	switch s.Format {
	case "json":
		return s.Out.JSON(r)
	case "yaml":
		return s.Out.YAML(r)
	default:
		s.Out.Print(r.Lines()...)
		return s.Out.Err()
	}
}

// PrintObjects writes a stream of YAML documents, or for -o json a List.
func (s *Session) PrintObjects(objects []map[string]any) error {
	if s.Format == "json" {
		return s.Out.JSON(map[string]any{"apiVersion": "v1", "kind": "List", "items": view.OrEmpty(objects)})
	}
	for i, object := range objects {
		if i > 0 {
			s.Out.Printf(terminal.Plain, "---")
		}
		if err := s.Out.YAML(object); err != nil {
			return err
		}
	}
	return nil
}

const Unchanged = "unchanged"

// Outcome is the result of a command that changes one object.
type Outcome struct {
	view.ObjectName
	Result string `json:"result"`
}

func (o Outcome) Lines() []terminal.Line {
	return []terminal.Line{terminal.Linef(terminal.Plain, "%s %s", o.ObjectName, o.Result)}
}

// Age words the time since an event, as kubectl does.
func Age(since metav1.Time) string { return duration.HumanDuration(time.Since(since.Time)) }

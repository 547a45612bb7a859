package cli

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/graft/graft/internal/terminal"
	"github.com/graft/graft/pkg/inventory"
)

// format is the value of -o. It is empty for text.
type format string

func (f *format) String() string { return string(*f) }
func (*format) Type() string     { return "json|yaml" }

func (f *format) Set(value string) error {
	if value != "json" && value != "yaml" {
		return errors.New("use json or yaml")
	}
	*f = format(value)
	return nil
}

func (s *session) addFormatFlag(cmd *cobra.Command) {
	cmd.Flags().VarP(&s.format, "output", "o", "print the result as json or yaml")
	completeFlag(cmd, "output", cobra.FixedCompletions([]string{"json", "yaml"}, cobra.ShellCompDirectiveNoFileComp))
}

// result is what a command found. Its JSON form is a promise to scripts.
type result interface{ lines() []terminal.Line }

func (s *session) print(r result) error {
	s.log.EndProgress()
	switch s.format {
	case "json":
		return s.out.JSON(r)
	case "yaml":
		return s.out.YAML(r)
	default:
		s.out.Print(r.lines()...)
		return s.out.Err()
	}
}

// printObjects writes a stream of YAML documents, or for -o json a List.
func (s *session) printObjects(objects []map[string]any) error {
	if s.format == "json" {
		return s.out.JSON(map[string]any{"apiVersion": "v1", "kind": "List", "items": orEmpty(objects)})
	}
	for i, object := range objects {
		if i > 0 {
			s.out.Printf(terminal.Plain, "---")
		}
		if err := s.out.YAML(object); err != nil {
			return err
		}
	}
	return nil
}

// objectName is an object's identity in results.
type objectName struct {
	Group     string `json:"group,omitempty"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

func (n objectName) String() string { return inventory.ID(n).String() }

const unchanged = "unchanged"

// outcome is the result of a command that changes one object.
type outcome struct {
	objectName
	Result string `json:"result"`
}

func (o outcome) lines() []terminal.Line {
	return []terminal.Line{terminal.Linef(terminal.Plain, "%s %s", o.objectName, o.Result)}
}

// orEmpty keeps null out of JSON, where a script expects a list.
func orEmpty[T any](list []T) []T {
	if list == nil {
		return []T{}
	}
	return list
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

func age(since metav1.Time) string { return duration.HumanDuration(time.Since(since.Time)) }

// because appends a cause, if there is one.
func because(text, cause string) string {
	if cause == "" {
		return text
	}
	return text + ": " + cause
}

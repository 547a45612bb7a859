package settings

import (
	"cmp"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strings"

	"github.com/spf13/pflag"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/options"
)

// Resolve returns the controller's options, once the flags are parsed. The log in them writes to logs.
func (s *Settings) Resolve(logs io.Writer) (options.Options, error) {
	for _, step := range []func() error{s.readEnvironment, s.readFile, s.validate, s.readProviders, s.loadClusters} {
		if err := step(); err != nil {
			return options.Options{}, err
		}
	}
	s.options.ResourceClass = cmp.Or(s.options.ResourceClass, resourcesv1alpha1.DefaultClass)
	s.options.Log = newLogger(logs, s.logLevel, s.logFormat)
	s.warnOfInertFlags()
	for _, w := range s.warnings {
		s.options.Log.Warn(w.message, w.detail)
	}
	return s.options, nil
}

func (s *Settings) readEnvironment() error {
	if path := os.Getenv("TARGET_KUBECONFIG"); path != "" && !s.flags.Changed("target-kubeconfig") {
		return s.flags.Set("target-kubeconfig", path)
	}
	return nil
}

// warning waits for the log, whose level and format may come from the file.
type warning struct {
	message string
	detail  slog.Attr
}

func (s *Settings) warn(message string, detail slog.Attr) {
	s.warnings = append(s.warnings, warning{message, detail})
}

func (s *Settings) warnOfInertFlags() {
	s.flags.Visit(func(flag *pflag.Flag) {
		if strings.HasPrefix(flag.Usage, inert) {
			s.warn("A setting is accepted, and has no effect", slog.String("setting", fmt.Sprintf("--%s %s", flag.Name, flag.Usage)))
		}
	})
}

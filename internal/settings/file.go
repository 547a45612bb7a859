package settings

import (
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strconv"

	"k8s.io/client-go/tools/clientcmd"

	configv1alpha1 "github.com/graft/graft/apis/config/v1alpha1"
)

// explained are the skipped fields that someone could well expect to work.
var explained = map[string]string{
	"controllers.managedResources": "A section of --config is skipped, as Gardener skips it too; rename it to controllers.managedResource to use it",
	"leaderElection.resourceName":  "The Lease in --config is not used, since it also guards controllers that graft lacks; name graft's own with --leader-election-id",
}

func (s *Settings) readFile() error {
	if s.configFile == "" {
		return nil
	}
	data, err := os.ReadFile(s.configFile)
	if err != nil {
		return fmt.Errorf("--config: %w", err)
	}
	if err := s.applyFile(data); err != nil {
		return fmt.Errorf("--config %s: %w", s.configFile, err)
	}
	return nil
}

func (s *Settings) applyFile(data []byte) error {
	file, err := configv1alpha1.Parse(data)
	if err != nil {
		return err
	}
	for _, setting := range file.Settings {
		if s.isOverridden(setting.Flag) {
			continue
		}
		if err := s.apply(setting); err != nil {
			return err
		}
	}
	s.warnOfSkipped(file.Skipped)
	return nil
}

func (s *Settings) isOverridden(flag string) bool {
	switch flag {
	case "extra-target-namespace":
		return false // The flag adds to the file's list.
	case "kubeconfig":
		return s.flags.Changed(flag) || os.Getenv(clientcmd.RecommendedConfigPathEnvVar) != ""
	default:
		return s.flags.Changed(flag)
	}
}

func (s *Settings) apply(setting configv1alpha1.Setting) error {
	value, valueType := setting.Value, s.flags.Lookup(setting.Flag).Value.Type()
	switch {
	case valueType == "bool":
		isOn, err := setting.Bool()
		if err != nil {
			return err
		}
		value = strconv.FormatBool(isOn)
	case isUnset(setting):
		return nil
	}
	if s.flags.Set(setting.Flag, value) != nil {
		return setting.Errorf("%q is not a valid %s", value, valueType)
	}
	if err := s.check(setting.Flag); err != nil {
		return setting.Errorf("%w", err)
	}
	return nil
}

// isUnset reports a zero value, which is how Gardener writes a field that is to have its default.
func isUnset(setting configv1alpha1.Setting) bool {
	return setting.Value == "0s" || setting.Value == "" && setting.Flag != "managed-by-label-value"
}

func (s *Settings) warnOfSkipped(paths []string) {
	paths = slices.DeleteFunc(paths, func(path string) bool {
		message, isExplained := explained[path]
		if isExplained {
			s.warn(message, slog.String("field", path))
		}
		return isExplained
	})
	if len(paths) > 0 {
		s.warn("Parts of --config are skipped: graft has no such controller or setting", slog.Any("fields", paths))
	}
}

// Package recovery has the commands for after an accident: backup, restore and history.
package recovery

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/graft/graft/internal/backup"
	"github.com/graft/graft/internal/command/session"
	"github.com/graft/graft/internal/terminal"
	"github.com/graft/graft/internal/version"
	"github.com/graft/graft/internal/view"
)

const ownerOnly = 0o600

// Backup returns the command backup.
func Backup(streams session.Streams) *cobra.Command {
	s := session.New(streams)
	cmd := &cobra.Command{
		Use:   "backup",
		Short: "Write out everything that graft keeps in the source cluster",
		Long: `Write out the ManagedResources, Sets and Targets with their inventories, histories and pinned
clusters, the TargetDiscoveries, the ChangeWindows, the journal, and the Secrets that they name. Those
hold manifests and credentials in the clear. Approvals are left out.`,
		Example: `  graft backup -A -f graft-backup.yaml
  graft backup -n fleet | gpg --encrypt --recipient ops > fleet.yaml.gpg`,
		Args: session.Arguments(),
	}
	all := cmd.Flags().BoolP("all-namespaces", "A", false, "back up every namespace")
	path := cmd.Flags().StringP("filename", "f", "-", "file to write, which only you can read; - is standard output")
	return s.Bind(cmd, func(ctx context.Context, _ []string) error {
		if *path == "-" && s.Format == "json" {
			return errors.New("a backup is YAML; -o json is for the summary that comes with -f FILE")
		}
		header := backup.Header{Time: metav1.Now(), Version: version.Get(), SourceUID: s.SourceUID(ctx)}
		if !*all {
			header.Namespace = s.Namespace
		}
		taken, warnings, err := backup.Take(ctx, s.Client, header)
		if err != nil {
			return view.ExplainMissingKind(err)
		}
		if len(taken.Objects) == 0 {
			// An empty backup must not replace last night's.
			return errors.New("there is nothing of graft's to back up; check the context and the namespace, or pass -A")
		}
		for _, warning := range warnings {
			s.Warn("%s", warning)
		}
		if taken.Counts()[view.SecretKind.Kind] > 0 {
			s.Warn("the backup holds Secrets in the clear, the credentials of your clusters among them; keep it as safe as those")
		}
		if *path == "-" {
			return writeStream(streams.Out, taken)
		}
		if err := writeFile(*path, taken); err != nil {
			return fmt.Errorf("cannot write %s: %w", *path, err)
		}
		return s.Print(backupResult{*path, taken.Counts()})
	})
}

// writeStream also closes to others a file that the shell has made.
func writeStream(out io.Writer, taken *backup.Backup) error {
	if file, isFile := out.(*os.File); isFile {
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			_ = file.Chmod(ownerOnly) // Not every file system has modes, and the user has been warned.
		}
	}
	return taken.Write(out)
}

// writeFile replaces an earlier backup only with a complete one.
func writeFile(path string, taken *backup.Backup) error {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return errors.New("it is not a regular file; name one, or leave -f out and redirect the output")
	}
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		path = resolved
	}
	file, err := os.CreateTemp(filepath.Dir(path), ".graft-backup-") // Its mode is ownerOnly.
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	if err := errors.Join(taken.Write(file), file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}

type backupResult struct {
	File string `json:"file"`
	// Objects is by kind.
	Objects map[string]int `json:"objects"`
}

func (r backupResult) Lines() []terminal.Line {
	return []terminal.Line{terminal.Linef(terminal.Plain, "wrote %s (%s)", r.File, listCounts(r.Objects))}
}

// listCounts reads: "Secret: 3, Target: 2".
func listCounts[K ~string](counts map[K]int) string {
	var parts []string
	for _, key := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprintf("%s: %d", key, counts[key]))
	}
	return strings.Join(parts, ", ")
}

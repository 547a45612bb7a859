package recovery

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/graft/graft/internal/backup"
	"github.com/graft/graft/internal/command/session"
	"github.com/graft/graft/internal/terminal"
	"github.com/graft/graft/internal/view"
)

// Restore returns the command restore.
func Restore(streams session.Streams) *cobra.Command {
	s := session.New(streams)
	cmd := &cobra.Command{
		Use:   "restore -f FILE",
		Short: "Put a backup into this source cluster, or into a new one",
		Long: `Create what a backup holds, each object in the namespace that it came from.

It overwrites and deletes nothing, and running it again is safe. graft may be running:
it takes nothing up until all is in place. Stop the graft of the old source first.`,
		Example: `  graft restore -f graft-backup.yaml --context new-source
  gpg --decrypt fleet.yaml.gpg | graft restore -f - --skip-existing`,
		Args: session.Arguments(),
	}
	path := cmd.Flags().StringP("filename", "f", "", "file that 'graft backup' wrote, or - for standard input")
	skip := cmd.Flags().Bool("skip-existing", false, "restore the rest where objects exist with other content, and leave those as they are")
	return s.Bind(cmd, func(ctx context.Context, _ []string) error {
		saved, err := readBackup(*path, s.In)
		if err != nil {
			return err
		}
		if given := s.GivenNamespace(); given != "" && given != saved.Namespace {
			return fmt.Errorf("the backup is not one of the namespace %s alone, and objects go back where they came from; leave -n out", given)
		}
		restore, err := backup.Prepare(ctx, s.Source, saved, backup.Options{SkipExisting: *skip, SourceUID: s.SourceUID(ctx)})
		if err != nil {
			return fmt.Errorf("nothing was restored: %w", err)
		}
		err = restore.Run(ctx)
		for _, warning := range restore.Warnings {
			s.Warn("%s", warning)
		}
		if err != nil {
			s.Warn("the restore is not finished; run it again to go on")
			return err
		}
		return s.Print(restoreResult{saved.Time, restore.Counts(), view.OrEmpty(restore.Differing())})
	})
}

func readBackup(path string, in io.Reader) (*backup.Backup, error) {
	switch path {
	case "":
		return nil, errors.New("-f FILE is missing; see 'graft restore --help'")
	case "-":
		path = "standard input"
	default:
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		in = file
	}
	saved, err := backup.Read(in)
	if err != nil {
		return nil, fmt.Errorf("nothing was restored from %s: %w", path, err)
	}
	return saved, nil
}

type restoreResult struct {
	// Time is when the backup was taken.
	Time    metav1.Time           `json:"time"`
	Objects map[backup.Action]int `json:"objects"`
	Skipped []string              `json:"skipped"`
}

func (r restoreResult) Lines() (lines []terminal.Line) {
	for _, name := range r.Skipped {
		lines = append(lines, terminal.Linef(terminal.Yellow, "%s differs, and was left as it is", name))
	}
	return append(lines, terminal.Linef(terminal.Plain, "restored the backup of %s ago (%s)", session.Age(r.Time), listCounts(r.Objects)))
}

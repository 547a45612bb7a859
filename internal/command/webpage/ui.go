// Package webpage has the command that serves the web page.
package webpage

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/graft/graft/internal/command/session"
	"github.com/graft/graft/internal/terminal"
	"github.com/graft/graft/internal/ui"
)

// Command returns the command ui.
func Command(streams session.Streams) *cobra.Command {
	s := session.New(streams)
	cmd := &cobra.Command{
		Use:   "ui",
		Short: "Show the fleet in a web page, and steer its rollouts there",
		Long: `Print a URL, and serve a page on loopback until interrupted. It shows every namespace that you may read, or the one given with -n.

The page acts with the rights of your kubeconfig. Its URL holds a random token: whoever has it on this machine acts as you.`,
		Example: `  graft ui
  graft ui -n fleet --address 127.0.0.1:8080`,
		Args:    session.Arguments(),
		PreRunE: func(*cobra.Command, []string) error { return noticeSilenceSooner() },
	}
	address := cmd.Flags().String("address", "127.0.0.1:0", "the loopback address to listen on; port 0 picks a free one")
	s.AddAuthorFlag(cmd)
	s.AddTargetFlags(cmd, session.BuiltInTarget)
	return s.Bind(cmd, func(ctx context.Context, _ []string) error {
		listener, err := ui.Listen(*address)
		if err != nil {
			return fmt.Errorf("--address: %w", err)
		}
		defer listener.Close()
		server, err := ui.New(ctx, ui.Options{Reader: s.Reader, Source: s.Source, OnlyNamespace: s.GivenNamespace() != "", Author: s.Author()})
		if err != nil {
			return err
		}
		if err := s.Print(started{server.URL(listener)}); err != nil {
			return err
		}
		s.Note("open that URL in a browser; Ctrl-C stops the page")
		return server.Serve(ctx, listener)
	})
}

// noticeSilenceSooner makes client-go ping a quiet connection. Its own 45 seconds would show old
// data as live for that long, and take a Lease whose renewals do not arrive for an expired one.
func noticeSilenceSooner() (err error) {
	for _, name := range []string{"HTTP2_READ_IDLE_TIMEOUT_SECONDS", "HTTP2_PING_TIMEOUT_SECONDS"} {
		if os.Getenv(name) == "" {
			err = errors.Join(err, os.Setenv(name, "5"))
		}
	}
	return err
}

type started struct {
	URL string `json:"url"`
}

func (s started) Lines() []terminal.Line { return []terminal.Line{{Text: s.URL}} }

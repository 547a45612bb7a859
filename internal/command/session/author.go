package session

import (
	"cmp"
	"os"
	"os/user"

	"github.com/spf13/cobra"
)

// AddAuthorFlag is for the commands whose changes show in the history.
func (s *Session) AddAuthorFlag(cmd *cobra.Command) {
	cmd.Flags().StringVar(&s.author, "author", "", "who makes the change, as 'graft history' shows it (default: $GRAFT_AUTHOR, then your login name)")
}

// Author is a claim that nothing verifies.
func (s *Session) Author() string {
	login, err := user.Current()
	if err != nil {
		login = &user.User{Username: "unknown"}
	}
	return cmp.Or(s.author, os.Getenv("GRAFT_AUTHOR"), login.Username)
}

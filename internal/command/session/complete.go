package session

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/graft/graft/internal/terminal"
	"github.com/graft/graft/internal/view"
)

// completionTimeout keeps a dead cluster from freezing the shell.
const completionTimeout = 3 * time.Second

// CompleteFlag says how a shell completes a flag's value.
func CompleteFlag(cmd *cobra.Command, name string, complete cobra.CompletionFunc) {
	_ = cmd.RegisterFlagCompletionFunc(name, complete) // It fails only for a flag that does not exist.
}

// CompleteNames offers the names of the objects of these kinds in the source.
func (s *Session) CompleteNames(kinds ...schema.GroupVersionKind) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, typed string) (names []cobra.Completion, _ cobra.ShellCompDirective) {
		if s.connect() != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
		defer cancel()
		for _, kind := range kinds {
			list := view.MetadataList(kind)
			_ = s.Source.List(ctx, list, client.InNamespace(s.Namespace)) // A shell has no place for an error.
			for _, item := range list.Items {
				if strings.HasPrefix(item.Name, typed) {
					names = append(names, terminal.Escape(item.Name))
				}
			}
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	}
}

func (*Session) completeContexts(path func() string) cobra.CompletionFunc {
	return func(*cobra.Command, []string, string) ([]cobra.Completion, cobra.ShellCompDirective) {
		config, _ := loadKubeconfig(path(), &clientcmd.ConfigOverrides{}).RawConfig()
		return slices.Sorted(maps.Keys(config.Contexts)), cobra.ShellCompDirectiveNoFileComp
	}
}

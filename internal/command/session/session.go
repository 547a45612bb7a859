// Package session is what commands share: kubectl's flags, the source's client, output and polling.
//
// A command makes a Session with New, and gives its cobra.Command to Bind.
package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/graft/graft/internal/apiserver"
	"github.com/graft/graft/internal/terminal"
	"github.com/graft/graft/internal/version"
	"github.com/graft/graft/internal/view"
)

// BuiltInTarget describes, in help, the cluster of the classes that have no Target.
const BuiltInTarget = "the target, if the controller runs with --target-kubeconfig"

// Streams are a command's standard input, output and error.
type Streams struct {
	In       io.Reader
	Out, Err io.Writer
}

// Session is what a command works with: its streams, kubectl's flags and the source cluster.
type Session struct {
	view.Reader
	// Source is the Client of Reader, with the right to write.
	Source client.Client

	In       io.Reader
	Out, Log *terminal.Printer
	Format   Format

	kubeconfig string
	overrides  clientcmd.ConfigOverrides
	// targetKubeconfig and targetContext lead to the cluster of the classes without a Target.
	targetKubeconfig, targetContext string

	author string
	said   sync.Map
}

// New returns a Session that connects when the command given to Bind runs.
func New(streams Streams) *Session {
	s := &Session{In: streams.In, Out: terminal.NewPrinter(streams.Out), Log: terminal.NewPrinter(streams.Err)}
	s.Notify = s.say
	return s
}

// Bind gives a command kubectl's flags, and makes it connect before it runs.
func (s *Session) Bind(cmd *cobra.Command, run func(ctx context.Context, args []string) error) *cobra.Command {
	kubectl := pflag.NewFlagSet("", pflag.ContinueOnError)
	clientcmd.BindOverrideFlags(&s.overrides, kubectl, clientcmd.RecommendedConfigOverrideFlags(""))
	kubectl.VisitAll(func(flag *pflag.Flag) { flag.Hidden = true }) // As in kubectl's help.
	flags := cmd.Flags()
	flags.StringVar(&s.kubeconfig, "kubeconfig", "", "kubeconfig of the source cluster (default: $KUBECONFIG, then ~/.kube/config)")
	flags.StringVar(&s.overrides.CurrentContext, "context", "", "context in that kubeconfig")
	flags.StringVarP(&s.overrides.Context.Namespace, "namespace", "n", "", "namespace (default: that of the context)")
	flags.AddFlagSet(kubectl)
	if flags.Lookup("output") == nil {
		s.AddFormatFlag(cmd)
	}
	CompleteFlag(cmd, "context", s.completeContexts(func() string { return s.kubeconfig }))
	CompleteFlag(cmd, "namespace", s.CompleteNames(corev1.SchemeGroupVersion.WithKind("Namespace")))

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := s.connect(); err != nil {
			return err
		}
		defer s.Log.EndProgress()
		return cmp.Or(run(cmd.Context(), args), s.Out.Err())
	}
	return cmd
}

func (s *Session) AddTargetFlags(cmd *cobra.Command, which string) {
	cmd.Flags().StringVar(&s.targetKubeconfig, "target-kubeconfig", "", "kubeconfig of "+which)
	cmd.Flags().StringVar(&s.targetContext, "target-context", "", "context of "+which)
	CompleteFlag(cmd, "target-context", s.completeContexts(func() string { return cmp.Or(s.targetKubeconfig, s.kubeconfig) }))
}

func loadKubeconfig(path string, overrides *clientcmd.ConfigOverrides) clientcmd.ClientConfig {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = path
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, overrides)
}

// connect builds the source's client. It sends no request.
func (s *Session) connect() (err error) {
	klog.SetLogger(logr.Discard()) // What client-go logs also comes back as an error.
	kubeconfig := loadKubeconfig(s.kubeconfig, &s.overrides)
	if s.Config, err = s.restConfig(kubeconfig); err != nil {
		return err
	}
	if s.Namespace, _, err = kubeconfig.Namespace(); err != nil {
		return err
	}
	if s.targetKubeconfig != "" || s.targetContext != "" {
		s.TargetConfig = func() (*rest.Config, error) {
			return s.restConfig(loadKubeconfig(cmp.Or(s.targetKubeconfig, s.kubeconfig), &clientcmd.ConfigOverrides{CurrentContext: s.targetContext}))
		}
	}
	s.ContextFor = s.contextFor
	s.Source, err = view.NewClient(s.Config)
	s.Client = s.Source
	return err
}

// contextFor prefers --target-context, then the current context, then the first by name.
func (s *Session) contextFor(server string) (*rest.Config, string, error) {
	path := cmp.Or(s.targetKubeconfig, s.kubeconfig)
	own, err := loadKubeconfig(path, &clientcmd.ConfigOverrides{}).RawConfig()
	if err != nil {
		return nil, s.targetContext, err
	}
	for _, name := range append([]string{s.targetContext, own.CurrentContext}, slices.Sorted(maps.Keys(own.Contexts))...) {
		entry := own.Contexts[name]
		if entry == nil || own.Clusters[entry.Cluster] == nil {
			continue
		}
		if strings.EqualFold(strings.TrimSuffix(own.Clusters[entry.Cluster].Server, "/"), strings.TrimSuffix(server, "/")) {
			config, err := s.restConfig(loadKubeconfig(path, &clientcmd.ConfigOverrides{CurrentContext: name}))
			return config, name, err
		}
	}
	return nil, "", nil
}

func (s *Session) restConfig(kubeconfig clientcmd.ClientConfig) (*rest.Config, error) {
	config, err := kubeconfig.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no cluster is configured; set KUBECONFIG, or pass --kubeconfig or --context")
	} else if err != nil {
		return nil, fmt.Errorf("cannot read the kubeconfig: %w", err)
	}
	config.UserAgent, config.QPS, config.WarningHandlerWithContext = version.UserAgent(), -1, serverWarnings{s}
	apiserver.RefuseForeign404(config)
	return config, nil
}

type serverWarnings struct{ session *Session }

func (w serverWarnings) HandleWarningHeaderWithContext(_ context.Context, _ int, _, text string) {
	w.session.Warn("%s", text)
}

// Hint returns a command line that works in the same namespace as this one.
func (s *Session) Hint(command string) string {
	if namespace := s.GivenNamespace(); namespace != "" {
		command += " -n " + namespace
	}
	return "'graft " + command + "'"
}

// GivenNamespace is the value of -n, which is empty without the flag.
func (s *Session) GivenNamespace() string { return s.overrides.Context.Namespace }

// say prints each note and warning once.
func (s *Session) say(level view.Level, text string) {
	line := terminal.Linef(terminal.Faint, "note: %s", text)
	switch level {
	case view.LevelProgress:
		s.Log.Progress(terminal.Line{Style: terminal.Faint, Text: text})
		return
	case view.LevelWarning:
		line = terminal.Linef(terminal.Yellow, "warning: %s", text)
	default:
	}
	if _, said := s.said.LoadOrStore(line, true); !said {
		s.Log.Print(line)
	}
}

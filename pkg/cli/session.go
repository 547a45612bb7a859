package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/terminal"
	"github.com/graft/graft/internal/version"
)

// session is what a command works with: its streams, kubectl's flags and the source cluster.
type session struct {
	in       io.Reader
	out, log *terminal.Printer
	format   format

	kubeconfig string
	overrides  clientcmd.ConfigOverrides
	// targetKubeconfig and targetContext lead to the cluster of the classes without a Target.
	targetKubeconfig, targetContext string

	source       client.Client
	sourceConfig *rest.Config
	namespace    string
	noted        sync.Map
}

func newSession(streams Streams) *session {
	return &session{in: streams.In, out: terminal.NewPrinter(streams.Out), log: terminal.NewPrinter(streams.Err)}
}

// bind gives a command kubectl's flags, and makes it connect before it runs.
func (s *session) bind(cmd *cobra.Command, run func(ctx context.Context, args []string) error) *cobra.Command {
	kubectl := pflag.NewFlagSet("", pflag.ContinueOnError)
	clientcmd.BindOverrideFlags(&s.overrides, kubectl, clientcmd.RecommendedConfigOverrideFlags(""))
	kubectl.VisitAll(func(flag *pflag.Flag) { flag.Hidden = true }) // As in kubectl's help.
	flags := cmd.Flags()
	flags.StringVar(&s.kubeconfig, "kubeconfig", "", "kubeconfig of the source cluster (default: $KUBECONFIG, then ~/.kube/config)")
	flags.StringVar(&s.overrides.CurrentContext, "context", "", "context in that kubeconfig")
	flags.StringVarP(&s.overrides.Context.Namespace, "namespace", "n", "", "namespace (default: that of the context)")
	flags.AddFlagSet(kubectl)
	s.addFormatFlag(cmd)
	completeFlag(cmd, "context", s.completeContexts(func() string { return s.kubeconfig }))
	completeFlag(cmd, "namespace", s.completeNames(corev1.SchemeGroupVersion.WithKind("Namespace")))

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := s.connect(); err != nil {
			return err
		}
		defer s.log.EndProgress()
		return cmp.Or(run(cmd.Context(), args), s.out.Err())
	}
	return cmd
}

func (s *session) addTargetFlags(cmd *cobra.Command, which string) {
	cmd.Flags().StringVar(&s.targetKubeconfig, "target-kubeconfig", "", "kubeconfig of "+which)
	cmd.Flags().StringVar(&s.targetContext, "target-context", "", "context of "+which)
	completeFlag(cmd, "target-context", s.completeContexts(func() string { return cmp.Or(s.targetKubeconfig, s.kubeconfig) }))
}

func loadKubeconfig(path string, overrides *clientcmd.ConfigOverrides) clientcmd.ClientConfig {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = path
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, overrides)
}

// connect builds the source's client. It sends no request.
func (s *session) connect() (err error) {
	klog.SetLogger(logr.Discard()) // What client-go logs also comes back as an error.
	kubeconfig := loadKubeconfig(s.kubeconfig, &s.overrides)
	if s.sourceConfig, err = s.restConfig(kubeconfig); err != nil {
		return err
	}
	if s.namespace, _, err = kubeconfig.Namespace(); err != nil {
		return err
	}
	s.source, err = newClient(s.sourceConfig)
	return err
}

func (s *session) restConfig(kubeconfig clientcmd.ClientConfig) (*rest.Config, error) {
	config, err := kubeconfig.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no cluster is configured; set KUBECONFIG, or pass --kubeconfig or --context")
	} else if err != nil {
		return nil, fmt.Errorf("cannot read the kubeconfig: %w", err)
	}
	config.UserAgent, config.QPS, config.WarningHandlerWithContext = version.UserAgent(), -1, serverWarnings{s}
	return config, nil
}

// newClient knows its few kinds in advance, which saves the requests of discovery.
func newClient(config *rest.Config) (client.Client, error) {
	scheme, mapper := runtime.NewScheme(), meta.NewDefaultRESTMapper(nil)
	groups := runtime.NewSchemeBuilder(corev1.AddToScheme, rbacv1.AddToScheme, resourcesv1alpha1.AddToScheme, graftv1alpha1.AddToScheme)
	if err := groups.AddToScheme(scheme); err != nil {
		return nil, err
	}
	for kind := range scheme.AllKnownTypes() {
		if kind.Kind == "Namespace" || kind.Kind == "ClusterRoleBinding" {
			mapper.Add(kind, meta.RESTScopeRoot)
		} else {
			mapper.Add(kind, meta.RESTScopeNamespace)
		}
	}
	c, err := client.New(config, client.Options{Scheme: scheme, Mapper: mapper})
	if err != nil {
		return nil, err
	}
	return client.WithFieldOwner(c, "graft-cli"), nil
}

type serverWarnings struct{ session *session }

func (w serverWarnings) HandleWarningHeaderWithContext(_ context.Context, _ int, _, text string) {
	w.session.warn("%s", text)
}

// warn and note each say a thing once.
func (s *session) warn(format string, args ...any) {
	s.say(terminal.Linef(terminal.Yellow, "warning: "+format, args...))
}

func (s *session) note(format string, args ...any) {
	s.say(terminal.Linef(terminal.Faint, "note: "+format, args...))
}

func (s *session) say(line terminal.Line) {
	if _, said := s.noted.LoadOrStore(line, true); !said {
		s.log.Print(line)
	}
}

func (s *session) key(name string) client.ObjectKey {
	return client.ObjectKey{Namespace: s.namespace, Name: name}
}

// hint returns a command line that works in the same namespace as this one.
func (s *session) hint(command string) string {
	if namespace := s.overrides.Context.Namespace; namespace != "" {
		command += " -n " + namespace
	}
	return "'graft " + command + "'"
}

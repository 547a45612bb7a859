package settings

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"os"
	"slices"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/flowcontrol"

	"github.com/graft/graft/internal/credentials"
	"github.com/graft/graft/internal/version"
)

// connection is how to reach one cluster.
type connection struct {
	kubeconfig string
	qps        float32
	burst      int
}

func (s *Settings) loadClusters() error {
	o := &s.options
	source, leaseNamespace, err := s.loadSource()
	if err != nil {
		return fmt.Errorf("cannot load the source cluster's kubeconfig (--kubeconfig or $KUBECONFIG): %w", err)
	}
	target := source
	if o.TargetIsSource = s.target.kubeconfig == ""; !o.TargetIsSource {
		if target, _, err = loadKubeconfig(s.target.kubeconfig); err != nil {
			return fmt.Errorf("cannot load the target cluster's kubeconfig %s: %w", s.target.kubeconfig, err)
		}
	} else if s.configFile != "" && s.source.kubeconfig != "" {
		s.warn("No target kubeconfig is given, so the target is the source; Gardener's applier would use the cluster that it runs in", slog.String("target", target.Host))
	}
	o.Source, o.Target = s.source.tune(source), s.target.tune(target)
	o.TargetQPS, o.TargetBurst = s.target.limit()
	o.Election.Namespace = cmp.Or(o.Election.Namespace, leaseNamespace)
	o.Namespaces = slices.Compact(slices.Sorted(slices.Values(o.Namespaces)))
	o.TargetNamespaces = slices.Compact(slices.Sorted(slices.Values(o.TargetNamespaces)))
	return nil
}

func (s *Settings) readProviders() error {
	if s.providersFile == "" {
		return nil
	}
	data, err := os.ReadFile(s.providersFile)
	if err != nil {
		return fmt.Errorf("--credential-providers: %w", err)
	}
	if s.options.CredentialProviders, err = credentials.ParseProviders(data); err != nil {
		return fmt.Errorf("--credential-providers %s: %w", s.providersFile, err)
	}
	return nil
}

// loadSource also returns the namespace in which graft most likely may hold a Lease.
func (s *Settings) loadSource() (*rest.Config, string, error) {
	if s.source.kubeconfig == "" && os.Getenv(clientcmd.RecommendedConfigPathEnvVar) == "" {
		if config, err := rest.InClusterConfig(); err == nil {
			noFiles := &clientcmd.ClientConfigLoadingRules{}
			podNamespace, _, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(noFiles, &clientcmd.ConfigOverrides{}).Namespace()
			return config, podNamespace, err
		}
	}
	config, namespace, err := loadKubeconfig(s.source.kubeconfig)
	if len(s.options.Namespaces) > 0 {
		namespace = s.options.Namespaces[0]
	}
	return config, namespace, err
}

// loadKubeconfig reads path, or without one kubectl's files. Unlike client-go's usual loader it never falls
// back to the cluster that graft runs in, where an empty file would send a target's objects to the source.
func loadKubeconfig(path string) (*rest.Config, string, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules = path, nil
	file, err := rules.Load()
	if err != nil {
		return nil, "", err
	}
	loader := clientcmd.NewNonInteractiveClientConfig(*file, "", &clientcmd.ConfigOverrides{}, rules)
	config, err := loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, "", errors.New("it is missing or empty, or has no current-context")
	}
	if err != nil {
		return nil, "", err
	}
	namespace, _, err := loader.Namespace()
	return config, namespace, err
}

func (c connection) tune(config *rest.Config) *rest.Config {
	config = rest.CopyConfig(config)
	config.UserAgent = version.UserAgent()
	config.QPS = -1
	if qps, burst := c.limit(); qps > 0 {
		// One limiter for the cluster: QPS alone would give each client a budget of its own.
		config.RateLimiter = flowcontrol.NewTokenBucketRateLimiter(qps, burst)
	}
	return config
}

// limit returns the rate limit, or zeros if there is none.
func (c connection) limit() (qps float32, burst int) {
	if c.qps <= 0 {
		return 0, 0
	}
	return c.qps, cmp.Or(c.burst, int(math.Ceil(float64(c.qps))))
}

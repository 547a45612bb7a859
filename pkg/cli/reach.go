package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/version"
	"github.com/graft/graft/pkg/target"
)

// builtInTarget describes, in help, the cluster of the classes that have no Target.
const builtInTarget = "the target, if the controller runs with --target-kubeconfig"

// connection is a target cluster that has answered. Its user closes it.
type connection struct {
	*target.Cluster
	config *rest.Config
	// name is the Target's, or empty for the built-in target.
	name string
	// assumed says that nothing named a target, so that this is the source.
	assumed bool
}

func (c *connection) String() string {
	switch {
	case c.name != "":
		return "Target " + c.name
	case c.assumed:
		return "the source cluster"
	default:
		return "the cluster at " + c.config.Host
	}
}

// inventoryClass is the class whose cluster holds a ManagedResource's objects.
// It differs from spec.class while the old cluster is being emptied.
func inventoryClass(mr *resourcesv1alpha1.ManagedResource) string {
	if class, found := resourcesv1alpha1.FinalizerClass(mr.Finalizers); found {
		return class
	}
	return mr.Class()
}

// targetOf returns the Target that serves a class in a namespace, or nil.
func targetOf(targets []graftv1alpha1.Target, namespace, class string) (serving *graftv1alpha1.Target) {
	for i := range targets {
		if t := &targets[i]; t.Namespace == namespace && t.Class() == class && (serving == nil || t.Outranks(serving)) {
			serving = t
		}
	}
	return serving
}

// reachObjects connects to the cluster that holds a ManagedResource's objects.
func (s *session) reachObjects(ctx context.Context, mr *resourcesv1alpha1.ManagedResource) (*connection, error) {
	targets, err := s.listTargets(ctx, mr.Namespace)
	if err != nil {
		return nil, err
	}
	return s.reach(ctx, targetOf(targets, mr.Namespace, inventoryClass(mr)))
}

// reach connects to a Target's cluster or, for nil, to the built-in target.
func (s *session) reach(ctx context.Context, t *graftv1alpha1.Target) (_ *connection, err error) {
	c, options := &connection{}, target.Options{}
	switch {
	case t != nil:
		c.name, options.PinnedUID = t.Name, t.Status.ClusterUID
		c.config, err = s.configOf(ctx, t)
	case s.namesTarget():
		c.config, err = s.restConfig(s.loadTargetKubeconfig())
	default:
		c.config, c.assumed = s.sourceConfig, true
	}
	if err != nil {
		return nil, err
	}
	if c.Cluster, err = target.Connect(c.config, options); err != nil {
		return nil, fmt.Errorf("%s: %w", c, err)
	}
	if err := c.AwaitProbe(ctx).Err; err != nil {
		c.Close()
		return nil, fmt.Errorf("%s: %w", c, err)
	}
	return c, nil
}

func (s *session) namesTarget() bool { return s.targetKubeconfig != "" || s.targetContext != "" }

func (s *session) loadTargetKubeconfig() clientcmd.ClientConfig {
	return loadKubeconfig(cmp.Or(s.targetKubeconfig, s.kubeconfig), &clientcmd.ConfigOverrides{CurrentContext: s.targetContext})
}

// configOf trusts a Target's kubeconfig no more than the controller does.
func (s *session) configOf(ctx context.Context, t *graftv1alpha1.Target) (*rest.Config, error) {
	var secret corev1.Secret
	if err := s.source.Get(ctx, client.ObjectKey{Namespace: t.Namespace, Name: t.Spec.KubeconfigSecretRef.Name}, &secret); err != nil {
		return nil, fmt.Errorf("cannot read the kubeconfig of Target %s: %w", t.Name, err)
	}
	kubeconfig, err := t.Kubeconfig(&secret)
	if err != nil {
		return nil, fmt.Errorf("cannot read the kubeconfig of Target %s: %w", t.Name, err)
	}
	config, err := target.ParseKubeconfig(kubeconfig)
	if err != nil {
		return nil, fmt.Errorf("cannot use the kubeconfig of Target %s: %w", t.Name, err)
	}
	config.UserAgent, config.WarningHandlerWithContext = version.UserAgent(), rest.NoWarnings{}
	return config, nil
}

// warnOfWrongCluster is for a ManagedResource that is applied, yet has no object where it was looked for.
func (s *session) warnOfWrongCluster(c *connection, mr *resourcesv1alpha1.ManagedResource) {
	if c.name == "" && isApplied(mr) {
		s.warn("%s has none of the objects of class %s; if the controller applies them to another, pass --target-kubeconfig or --target-context", c, mr.Class())
	}
}

// findTarget reads --target, which is NAME or NAMESPACE/NAME.
func findTarget(targets []graftv1alpha1.Target, argument string) (*graftv1alpha1.Target, error) {
	var matches []graftv1alpha1.Target
	for _, t := range targets {
		if t.Name == argument || t.Namespace+"/"+t.Name == argument {
			matches = append(matches, t)
		}
	}
	switch len(matches) {
	case 0:
		return nil, fmt.Errorf("there is no Target %s; 'kubectl get targets -A' lists them", argument)
	case 1:
		return &matches[0], nil
	default:
		return nil, fmt.Errorf("several Targets are named %s; pass --target with one of: %s", argument, targetNames(matches))
	}
}

func targetNames(targets []graftv1alpha1.Target) string {
	const shown = 10
	var names []string
	for _, t := range targets[:min(len(targets), shown)] {
		names = append(names, t.Namespace+"/"+t.Name)
	}
	if len(targets) > shown {
		names = append(names, fmt.Sprintf("and %d more", len(targets)-shown))
	}
	return strings.Join(names, ", ")
}

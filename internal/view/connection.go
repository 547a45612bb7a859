package view

import (
	"context"
	"fmt"
	"strings"

	"k8s.io/client-go/rest"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/credentials"
	"github.com/graft/graft/internal/discovery"
	"github.com/graft/graft/internal/protect"
	"github.com/graft/graft/internal/status"
	"github.com/graft/graft/internal/version"
	"github.com/graft/graft/pkg/target"
)

// Connection is a target cluster that has answered. Its user closes it.
type Connection struct {
	*target.Cluster
	Config *rest.Config
	// Name is the Target's, or empty for the built-in target.
	Name string
	// Assumed says that nothing named a target, so that this is the source.
	Assumed bool
	// beneath is the connection's own identity, while Cluster is a tenant's.
	beneath *target.Cluster
}

func (c *Connection) String() string {
	switch {
	case c.Name != "":
		return "Target " + c.Name
	case c.Assumed:
		return "the source cluster"
	default:
		return "the cluster at " + c.Config.Host
	}
}

// InventoryClass is the class whose cluster holds a ManagedResource's objects.
// It differs from spec.class while the old cluster is being emptied.
func InventoryClass(mr *resourcesv1alpha1.ManagedResource) string {
	if class, found := resourcesv1alpha1.FinalizerClass(mr.Finalizers); found {
		return class
	}
	return mr.Class()
}

// TargetOf returns the Target that serves a class in a namespace, or nil.
func TargetOf(targets []graftv1alpha1.Target, namespace, class string) (serving *graftv1alpha1.Target) {
	for i := range targets {
		if t := &targets[i]; t.Namespace == namespace && t.Class() == class && (serving == nil || t.Outranks(serving)) {
			serving = t
		}
	}
	return serving
}

// ReachObjects connects to the cluster that holds a ManagedResource's objects.
func (r *Reader) ReachObjects(ctx context.Context, mr *resourcesv1alpha1.ManagedResource) (*Connection, error) {
	targets, err := r.ListTargets(ctx, mr.Namespace)
	if err != nil {
		return nil, err
	}
	return r.Reach(ctx, TargetOf(targets, mr.Namespace, InventoryClass(mr)))
}

// Reach connects to a Target's cluster or, for nil, to the built-in target.
func (r *Reader) Reach(ctx context.Context, t *graftv1alpha1.Target) (_ *Connection, err error) {
	c, options := &Connection{}, target.Options{}
	var isLent bool
	switch {
	case t != nil:
		c.Name, options.PinnedUID = t.Name, t.Pin()
		c.Config, isLent, err = r.configFor(ctx, t)
	case r.NamesTarget():
		c.Config, err = r.TargetConfig()
	default:
		c.Config, c.Assumed = r.Config, true
	}
	if err != nil {
		return nil, err
	}
	if c.Cluster, err = target.Connect(c.Config, options); err != nil {
		return nil, fmt.Errorf("%s: %w", c, err)
	}
	if err := c.AwaitProbe(ctx).Err; err != nil {
		c.Close()
		return nil, fmt.Errorf("%s: %w", c, err)
	}
	if isLent {
		c.actAs(t.Namespace)
	}
	return c, nil
}

// configOf trusts a Target's kubeconfig no more than the controller does.
func (r *Reader) configOf(ctx context.Context, t *graftv1alpha1.Target) (*rest.Config, error) {
	holder, err := discovery.ReadHolder(ctx, r.Client, t)
	if err != nil {
		return nil, fmt.Errorf("cannot reach Target %s: %w", t.Name, err)
	}
	kubeconfig, err := discovery.Kubeconfig(t, holder, nil)
	if err != nil {
		return nil, fmt.Errorf("cannot read the kubeconfig of Target %s: %w", t.Name, err)
	}
	parsed, err := credentials.Parse(kubeconfig)
	if err != nil {
		return nil, fmt.Errorf("cannot use the kubeconfig of Target %s: %w", t.Name, err)
	}
	config := parsed.Config
	if parsed.UsesPlugin() {
		return r.ownConfigFor(t, config.Host)
	}
	config.UserAgent, config.WarningHandlerWithContext = version.UserAgent(), rest.NoWarnings{}
	return config, nil
}

// ownConfigFor stands in for a Target's plugin, which only the controller runs. The pin keeps it from leading elsewhere.
func (r *Reader) ownConfigFor(t *graftv1alpha1.Target, server string) (*rest.Config, error) {
	if config, name, err := r.ContextFor(server); err != nil {
		return nil, fmt.Errorf("cannot use your context %s for Target %s: %w", name, t.Name, err)
	} else if config != nil {
		r.Note("Target %s logs in with a plugin, so your context %s is used for it", t.Name, name)
		return config, nil
	}
	if r.NamesTarget() && t.Pin() != "" {
		return r.TargetConfig()
	}
	return nil, fmt.Errorf("Target %s logs in with a plugin, which only the controller runs; "+
		"add a context for %s to your kubeconfig, or pass --target-context or --target-kubeconfig once the Target has connected", t.Name, server)
}

// WarnOfWrongCluster is for a ManagedResource that has no object where it was looked for.
func (r *Reader) WarnOfWrongCluster(c *Connection, mr *resourcesv1alpha1.ManagedResource) {
	if _, placed := protect.PlacementOf(mr); c.Name == "" && (status.Of(mr).Applied() || placed != "" && placed != c.State().UID) {
		r.Warn("%s has none of the objects of class %s; if the controller applies them to another, pass --target-kubeconfig or --target-context", c, mr.Class())
	}
}

// FindTarget reads --target, which is NAME or NAMESPACE/NAME.
func FindTarget(targets []graftv1alpha1.Target, argument string) (*graftv1alpha1.Target, error) {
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
		return nil, fmt.Errorf("several Targets are named %s; pass --target with one of: %s", argument, TargetNames(matches))
	}
}

// TargetNames lists the first few, for a message.
func TargetNames(targets []graftv1alpha1.Target) string {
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

// CheckHolds refuses a cluster that is not the one that a ManagedResource's objects are in. Where the
// controller has not said which that is, a cluster that was only assumed needs an object with the stamp.
func (c *Connection) CheckHolds(ctx context.Context, mr *resourcesv1alpha1.ManagedResource) error {
	_, placed := protect.PlacementOf(mr)
	holds := !c.Assumed
	if here := c.State().UID; placed != "" && here != "" && c.Name == "" {
		holds = placed == here
	} else if !holds {
		_, holds = FirstStamp(ctx, c, mr)
	}
	if holds {
		return nil
	}
	return fmt.Errorf("class %s does not seem to be applied to %s; pass --target-kubeconfig or --target-context for the controller's target", InventoryClass(mr), c)
}

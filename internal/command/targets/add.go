package targets

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/command/await"
	"github.com/graft/graft/internal/command/session"
	"github.com/graft/graft/internal/credentials"
	"github.com/graft/graft/internal/terminal"
	"github.com/graft/graft/internal/view"
)

type targetAddCommand struct {
	*session.Session
	labels, values             session.Pairs
	class, server, clusterRole string
	timeout, tokenTTL          time.Duration
	flags                      *pflag.FlagSet
}

func newTargetAddCommand(streams session.Streams) *cobra.Command {
	c := &targetAddCommand{Session: session.New(streams)}
	cmd := &cobra.Command{
		Use:   "add NAME --target-context CONTEXT",
		Short: "Register a cluster from your own kubeconfig",
		Long: `Make a ServiceAccount in the cluster, store its kubeconfig in the source, and create the Target.

Your own credentials are used for that and are not stored. Running it again is
safe; without a cluster to register, it only changes the labels and values.`,
		Example: `  graft target add eu-1 --target-context eu-1 --label stage=canary --value region=eu-west-1
  graft target add us-1 --target-kubeconfig us-1.yaml --token-ttl 24h
  graft target add eu-1 --value region=eu-west-2`,
		Args:              session.Arguments("NAME"),
		ValidArgsFunction: c.CompleteNames(view.TargetKind),
	}
	c.AddTargetFlags(cmd, "the cluster to register")
	c.flags = cmd.Flags()
	c.flags.VarP(&c.labels, "label", "l", "label by which Sets select the Target; KEY- removes one; repeatable")
	c.flags.Var(&c.values, "value", "value for ${graft.KEY} in manifests; KEY- removes one; repeatable")
	c.flags.StringVar(&c.class, "class", "", "class of the ManagedResources that go to this cluster (default: NAME)")
	c.flags.StringVar(&c.server, "target-server", "", "the cluster's URL as the controller reaches it (default: that in your kubeconfig)")
	c.flags.StringVar(&c.clusterRole, "cluster-role", "cluster-admin", "ClusterRole that graft gets in the cluster")
	c.flags.DurationVar(&c.tokenTTL, "token-ttl", 0, "life of graft's token, at least 10m, which it renews at half-life; 0 is a token that never expires (default: as before, or 0)")
	c.flags.DurationVar(&c.timeout, "timeout", time.Minute, "how long to wait for the token, and for the controller to connect")
	return c.Bind(cmd, c.run)
}

func (c *targetAddCommand) run(ctx context.Context, args []string) error {
	if err := view.CheckName(args[0]); err != nil {
		return err
	}
	current, err := view.Fetch[graftv1alpha1.Target](ctx, c.Source, c.Key(args[0]))
	if err != nil {
		return err
	}
	next, err := c.describe(args[0], current)
	if err != nil {
		return err
	}
	// What the source would refuse must leave nothing behind in the cluster.
	if err := writeTarget(ctx, client.NewDryRunClient(c.Source), current, next.DeepCopy()); err != nil {
		return err
	}
	hasNewKubeconfig := false
	if c.NamesTarget() {
		if hasNewKubeconfig, err = c.register(ctx, next); err != nil {
			return err
		}
	}
	result := session.Outcome{ObjectName: view.NameOf(view.TargetKind, next), Result: "configured"}
	if current == nil {
		result.Result = "created"
	} else if !hasNewKubeconfig && equality.Semantic.DeepEqual(current, next) {
		result.Result = session.Unchanged
	}
	if err := writeTarget(ctx, c.Source, current, next); err != nil {
		return err
	}
	if c.NamesTarget() {
		err = c.awaitReady(ctx, next)
	}
	return cmp.Or(c.Print(result), err)
}

func (c *targetAddCommand) describe(name string, current *graftv1alpha1.Target) (*graftv1alpha1.Target, error) {
	next := current.DeepCopy()
	switch {
	case current == nil && !c.NamesTarget():
		return nil, errors.New("name the cluster with --target-context or --target-kubeconfig; 'kubectl config get-contexts' lists the contexts")
	case !c.NamesTarget() && (c.server != "" || c.flags.Changed("cluster-role")):
		return nil, errors.New("--target-server and --cluster-role need --target-context or --target-kubeconfig")
	case !c.NamesTarget() && c.flags.Changed("token-ttl"):
		return nil, errors.New("--token-ttl needs --target-context or --target-kubeconfig")
	case c.tokenTTL != 0 && c.tokenTTL < credentials.MinTokenTTL:
		return nil, errors.New("--token-ttl must be at least 10m, the shortest life that an API server grants")
	case current == nil:
		next = &graftv1alpha1.Target{ObjectMeta: metav1.ObjectMeta{Namespace: c.Namespace, Name: name}}
	case current.Discovery() != "":
		return nil, fmt.Errorf("%s belongs to TargetDiscovery %s, which would undo the change; edit that, or the cluster's entry",
			view.NameOf(view.TargetKind, current), current.Discovery())
	case current.DeletionTimestamp != nil:
		return nil, fmt.Errorf("%s is being removed; add it once it is gone", view.NameOf(view.TargetKind, current))
	}
	if ours := accessSecretName(name); c.NamesTarget() && next.Spec.KubeconfigSecretRef != (graftv1alpha1.SecretKeyReference{Name: ours, Key: kubeconfigKey}) {
		next.Spec.KubeconfigSecretRef = graftv1alpha1.SecretKeyReference{Name: ours}
	}
	next.Labels, next.Spec.Values = c.labels.ApplyTo(next.Labels), c.values.ApplyTo(next.Spec.Values)
	next.Spec.Class = cmp.Or(c.class, next.Spec.Class)
	return next, nil
}

func writeTarget(ctx context.Context, to client.Client, current, next *graftv1alpha1.Target) error {
	if current == nil {
		return view.ExplainMissingKind(to.Create(ctx, next))
	}
	return to.Patch(ctx, next, client.MergeFrom(current))
}

func (c *targetAddCommand) awaitReady(ctx context.Context, t *graftv1alpha1.Target) error {
	var ready *metav1.Condition
	started := time.Now()
	err := c.Poll(ctx, c.timeout, func(ctx context.Context) (bool, error) {
		version, err := c.SecretVersion(ctx, c.Key(t.Spec.KubeconfigSecretRef.Name))
		if err := cmp.Or(err, c.Source.Get(ctx, client.ObjectKeyFromObject(t), t)); err != nil {
			return false, err
		}
		switch ready = t.CurrentReady(version); {
		case ready == nil:
		case ready.Status == metav1.ConditionTrue:
			outage := c.Leases().OfTarget(ctx, t).Outage
			if outage == "" {
				return true, nil
			}
			ready = &metav1.Condition{Reason: string(view.StateNoController), Message: outage}
		case ready.Reason == graftv1alpha1.ReasonDuplicateClass || ready.Reason == graftv1alpha1.ReasonBuiltInClass:
			return false, session.ErrStuck
		}
		if time.Since(started) > await.QuietStart {
			c.Log.Progress(terminal.Linef(terminal.Yellow, "waiting for the controller to connect: %s", describeReady(ready)))
		}
		return false, nil
	})
	if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, session.ErrStuck) {
		return fmt.Errorf("%s is registered, but not ready: %s", view.NameOf(view.TargetKind, t), describeReady(ready))
	}
	return err
}

// describeReady says why a Target is not ready.
func describeReady(ready *metav1.Condition) string {
	if ready != nil {
		return view.Because(ready.Reason, ready.Message)
	}
	return "no controller has reported on this kubeconfig yet"
}

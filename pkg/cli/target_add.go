package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/terminal"
)

// reconnectTime is how long the controller may take to find that a new kubeconfig
// leads nowhere. Until then, a Target's Ready may be about the previous one.
const reconnectTime = 12 * time.Second

type targetAddCommand struct {
	*session
	labels, values             pairs
	class, server, clusterRole string
	timeout                    time.Duration
	flags                      *pflag.FlagSet
	// settle is how long Ready has to be distrusted.
	settle time.Duration
}

func newTargetAddCommand(streams Streams) *cobra.Command {
	c := &targetAddCommand{session: newSession(streams)}
	cmd := &cobra.Command{
		Use:   "add NAME --target-context CONTEXT",
		Short: "Register a cluster from your own kubeconfig",
		Long: `Make a ServiceAccount in the cluster, store its kubeconfig in the source, and create the Target.

Your own credentials are used for that and are not stored. Running it again is
safe; without a cluster to register, it only changes the labels and values.`,
		Example: `  graft target add eu-1 --target-context eu-1 --label stage=canary --value region=eu-west-1
  graft target add us-1 --target-kubeconfig us-1.yaml
  graft target add eu-1 --value region=eu-west-2`,
		Args:              arguments("NAME"),
		ValidArgsFunction: c.completeNames(targetKind),
	}
	c.addTargetFlags(cmd, "the cluster to register")
	c.flags = cmd.Flags()
	c.flags.VarP(&c.labels, "label", "l", "label by which Sets select the Target; KEY- removes one; repeatable")
	c.flags.Var(&c.values, "value", "value for ${graft.KEY} in manifests; KEY- removes one; repeatable")
	c.flags.StringVar(&c.class, "class", "", "class of the ManagedResources that go to this cluster (default: NAME)")
	c.flags.StringVar(&c.server, "target-server", "", "the cluster's URL as the controller reaches it (default: that in your kubeconfig)")
	c.flags.StringVar(&c.clusterRole, "cluster-role", "cluster-admin", "ClusterRole that graft gets in the cluster")
	c.flags.DurationVar(&c.timeout, "timeout", time.Minute, "how long to wait for the token, and for the controller to connect")
	return c.bind(cmd, c.run)
}

func (c *targetAddCommand) run(ctx context.Context, args []string) error {
	if err := checkName(args[0]); err != nil {
		return err
	}
	current, err := fetch[graftv1alpha1.Target](ctx, c.source, c.key(args[0]))
	if err != nil {
		return err
	}
	next, err := c.describe(args[0], current)
	if err != nil {
		return err
	}
	// What the source would refuse must leave nothing behind in the cluster.
	if err := writeTarget(ctx, client.NewDryRunClient(c.source), current, next.DeepCopy()); err != nil {
		return err
	}
	if c.namesTarget() {
		if err := c.register(ctx, next); err != nil {
			return err
		}
	}
	result := outcome{nameOf(targetKind, next), "configured"}
	if current == nil {
		result.Result = "created"
	} else if equality.Semantic.DeepEqual(current, next) {
		result.Result = unchanged
	}
	if err := writeTarget(ctx, c.source, current, next); err != nil {
		return err
	}
	if c.namesTarget() {
		err = c.awaitReady(ctx, next)
	}
	return cmp.Or(c.print(result), err)
}

func (c *targetAddCommand) describe(name string, current *graftv1alpha1.Target) (*graftv1alpha1.Target, error) {
	next := current.DeepCopy()
	switch {
	case current == nil && !c.namesTarget():
		return nil, errors.New("name the cluster with --target-context or --target-kubeconfig; 'kubectl config get-contexts' lists the contexts")
	case !c.namesTarget() && (c.server != "" || c.flags.Changed("cluster-role")):
		return nil, errors.New("--target-server and --cluster-role need --target-context or --target-kubeconfig")
	case current == nil:
		next = &graftv1alpha1.Target{ObjectMeta: metav1.ObjectMeta{Namespace: c.namespace, Name: name}}
	case current.DeletionTimestamp != nil:
		return nil, fmt.Errorf("%s is being removed; add it once it is gone", nameOf(targetKind, current))
	}
	if c.namesTarget() {
		next.Spec.KubeconfigSecretRef = graftv1alpha1.SecretKeyReference{Name: accessSecretName(name)}
	}
	next.Labels, next.Spec.Values = c.labels.applyTo(next.Labels), c.values.applyTo(next.Spec.Values)
	next.Spec.Class = cmp.Or(c.class, next.Spec.Class)
	return next, nil
}

func writeTarget(ctx context.Context, to client.Client, current, next *graftv1alpha1.Target) error {
	if current == nil {
		return explainMissingKind(to.Create(ctx, next))
	}
	return to.Patch(ctx, next, client.MergeFrom(current))
}

// register gives the Target a kubeconfig Secret with a ServiceAccount's token.
func (c *targetAddCommand) register(ctx context.Context, t *graftv1alpha1.Target) error {
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: t.Namespace, Name: t.Spec.KubeconfigSecretRef.Name}}
	if err := c.source.Get(ctx, client.ObjectKeyFromObject(secret), secret); client.IgnoreNotFound(err) != nil {
		return err
	} else if err == nil && !isAccessFor(secret, t.Name) {
		return fmt.Errorf("the Secret %s exists, and is not one of this command's; delete it, or choose another name", secret.Name)
	}
	config, err := c.restConfig(c.loadTargetKubeconfig())
	if err != nil {
		return err
	}
	cluster, err := c.clusterEntry(config)
	if err != nil {
		return err
	}
	access, err := c.newAccess(ctx, t, config, secret.Annotations[accountAnnotation])
	if err != nil {
		return err
	}
	token, err := c.grant(ctx, access)
	if err != nil {
		return fmt.Errorf("cannot make a ServiceAccount in the cluster at %s: %w", config.Host, err)
	}
	kubeconfig, err := clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{t.Name: cluster},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{t.Name: {Token: token}},
		Contexts:       map[string]*clientcmdapi.Context{t.Name: {Cluster: t.Name, AuthInfo: t.Name}},
		CurrentContext: t.Name,
	})
	if err != nil {
		return err
	}
	written, err := controllerutil.CreateOrPatch(ctx, c.source, secret, func() error {
		metav1.SetMetaDataLabel(&secret.ObjectMeta, accessLabel, graftv1alpha1.LabelValue(t.Name))
		metav1.SetMetaDataAnnotation(&secret.ObjectMeta, accountAnnotation, access.Name)
		secret.Data = map[string][]byte{"kubeconfig": kubeconfig}
		return nil
	})
	if written != controllerutil.OperationResultNone && meta.IsStatusConditionTrue(t.Status.Conditions, graftv1alpha1.Ready) {
		c.settle = reconnectTime
	}
	return err
}

// clusterEntry is the address and the trust of the user's kubeconfig, with no reference to a file.
func (c *targetAddCommand) clusterEntry(config *rest.Config) (*clientcmdapi.Cluster, error) {
	config = rest.CopyConfig(config)
	if err := rest.LoadTLSFiles(config); err != nil {
		return nil, fmt.Errorf("cannot read the kubeconfig's certificates: %w", err)
	}
	entry := &clientcmdapi.Cluster{Server: cmp.Or(c.server, config.Host), CertificateAuthorityData: config.CAData,
		TLSServerName: config.ServerName, InsecureSkipTLSVerify: config.Insecure}
	if server, err := url.Parse(entry.Server); err != nil || server.Scheme != "https" || server.Host == "" {
		return nil, errors.New("the cluster's address is no https URL, and a token is sent to no other; pass --target-server https://HOST:PORT")
	}
	if config.Insecure {
		c.warn("your kubeconfig does not verify the cluster's certificate, so graft will not either")
	}
	if config.Proxy != nil {
		c.warn("your kubeconfig's proxy-url is not passed on; graft connects to %s directly", entry.Server)
	}
	return entry, nil
}

func (c *targetAddCommand) awaitReady(ctx context.Context, t *graftv1alpha1.Target) error {
	started, timeout := time.Now(), c.timeout
	if timeout > 0 {
		timeout += c.settle
	}
	err := c.poll(ctx, timeout, func(ctx context.Context) (bool, error) {
		err := c.source.Get(ctx, client.ObjectKeyFromObject(t), t)
		ready := meta.FindStatusCondition(t.Status.Conditions, graftv1alpha1.Ready)
		switch {
		case err != nil || ready == nil:
		case ready.Status == metav1.ConditionTrue && time.Since(started) < c.settle:
			c.log.Progress(terminal.Linef(terminal.Yellow, "waiting %s to see that the Target stays ready with the new kubeconfig", c.settle))
			return false, nil
		case ready.Status == metav1.ConditionTrue:
			return true, nil
		case ready.Reason == graftv1alpha1.ReasonDuplicateClass || ready.Reason == graftv1alpha1.ReasonBuiltInClass:
			return false, errStuck
		}
		if time.Since(started) > quietStart {
			c.log.Progress(terminal.Linef(terminal.Yellow, "waiting for the controller to connect: %s", describeReady(t)))
		}
		return false, err
	})
	if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, errStuck) {
		return fmt.Errorf("%s is registered, but not ready: %s", nameOf(targetKind, t), describeReady(t))
	}
	return err
}

package targets

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/credentials"
	"github.com/graft/graft/pkg/target"
)

// kubeconfigKey is also the key that a Target reads when it names none.
const kubeconfigKey = "kubeconfig"

// register gives the Target a kubeconfig Secret with a ServiceAccount's token, and reports whether that changed it.
func (c *targetAddCommand) register(ctx context.Context, t *graftv1alpha1.Target) (changed bool, _ error) {
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: t.Namespace, Name: t.Spec.KubeconfigSecretRef.Name}}
	if err := c.Source.Get(ctx, client.ObjectKeyFromObject(secret), secret); client.IgnoreNotFound(err) != nil {
		return false, err
	} else if err == nil && !isAccessFor(secret, t.Name) {
		return false, fmt.Errorf("the Secret %s exists, and is not one of this command's; delete it, or choose another name", secret.Name)
	}
	config, err := c.TargetConfig()
	if err != nil {
		return false, err
	}
	cluster, err := c.clusterEntry(config)
	if err != nil {
		return false, err
	}
	access, err := c.newAccess(ctx, t, config, secret.Annotations[accountAnnotation])
	if err != nil {
		return false, err
	}
	if err := c.recordAccess(ctx, secret, access); err != nil {
		return false, err
	}
	if !c.flags.Changed("token-ttl") {
		c.tokenTTL, _ = credentials.ParseTokenTTL(secret.Annotations[graftv1alpha1.TokenTTL]) // Without one, it is 0.
	}
	token, err := c.tokenFor(ctx, access, secret)
	if err != nil {
		return false, fmt.Errorf("cannot make a ServiceAccount in the cluster at %s: %w; run the command again, or undo it with 'target remove'", config.Host, err)
	}
	kubeconfig, err := clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{t.Name: cluster},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{t.Name: {Token: token}},
		Contexts:       map[string]*clientcmdapi.Context{t.Name: {Cluster: t.Name, AuthInfo: t.Name}},
		CurrentContext: t.Name,
	})
	if err != nil {
		return false, err
	}
	written, err := controllerutil.CreateOrPatch(ctx, c.Source, secret, func() error {
		secret.Data = map[string][]byte{kubeconfigKey: kubeconfig}
		if delete(secret.Annotations, graftv1alpha1.TokenTTL); c.tokenTTL != 0 {
			metav1.SetMetaDataAnnotation(&secret.ObjectMeta, graftv1alpha1.TokenTTL, c.tokenTTL.String())
		}
		return nil
	})
	if err == nil && c.tokenTTL != 0 {
		err = access.revokeLastingToken(ctx)
	}
	return written != controllerutil.OperationResultNone, err
}

// recordAccess names the account in the Secret before it is made, so that 'target remove' finds it however this run ends.
func (c *targetAddCommand) recordAccess(ctx context.Context, secret *corev1.Secret, a *access) error {
	_, err := controllerutil.CreateOrPatch(ctx, c.Source, secret, func() error {
		metav1.SetMetaDataLabel(&secret.ObjectMeta, accessLabel, graftv1alpha1.LabelValue(a.target))
		metav1.SetMetaDataAnnotation(&secret.ObjectMeta, accountAnnotation, a.Name)
		return nil
	})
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
		c.Warn("your kubeconfig does not verify the cluster's certificate, so graft will not either")
	}
	if config.Proxy != nil {
		c.Warn("your kubeconfig's proxy-url is not passed on; graft connects to %s directly", entry.Server)
	}
	return entry, nil
}

func (c *targetRemoveCommand) removeAccess(ctx context.Context, name string, secret *corev1.Secret) error {
	targets, err := c.ListTargets(ctx, c.Namespace)
	if err != nil {
		return err
	}
	if i := slices.IndexFunc(targets, func(t graftv1alpha1.Target) bool { return t.Spec.KubeconfigSecretRef.Name == secret.Name }); i >= 0 {
		c.Note("the Secret %s and its ServiceAccount stay, as the Target %s uses them", secret.Name, targets[i].Name)
		return nil
	}
	account := secret.Annotations[accountAnnotation]
	config, err := target.ParseKubeconfig(secret.Data[kubeconfigKey])
	if c.NamesTarget() {
		config, err = c.TargetConfig()
	}
	if err == nil {
		config.Timeout, config.WarningHandlerWithContext = 10*time.Second, rest.NoWarnings{}
		err = revoke(ctx, config, name, account)
	}
	if ctx.Err() != nil {
		return ctx.Err()
	} else if err != nil {
		c.Warn("graft's ServiceAccount was not deleted (%v); in that cluster, run: kubectl delete clusterrolebinding %s", err, account)
	}
	return client.IgnoreNotFound(c.Source.Delete(ctx, secret, client.Preconditions{UID: &secret.UID}))
}

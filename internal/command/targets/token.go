package targets

import (
	"context"
	"errors"
	"fmt"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/credentials"
	"github.com/graft/graft/internal/view"
)

// tokenFor makes what is missing of an access, and returns its token. stored is the Target's Secret.
func (c *targetAddCommand) tokenFor(ctx context.Context, a *access, stored *corev1.Secret) (string, error) {
	owned, err := c.grant(ctx, a)
	if err != nil {
		return "", err
	}
	if c.tokenTTL == 0 {
		return c.lastingToken(ctx, a, owned)
	}
	if err := a.allowRenewal(ctx, owned); err != nil {
		return "", err
	}
	if token := c.freshToken(stored); token != "" && a.accepts(ctx, token) {
		return token, nil
	}
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(c.tokenTTL.Seconds()))}}
	if err := a.cluster.SubResource("token").Create(ctx, &corev1.ServiceAccount{ObjectMeta: *owned}, request); err != nil {
		return "", err
	}
	granted, err := credentials.New(request.Status.Token, nil, nil)
	if life := granted.Expires.Sub(granted.Issued); life < c.tokenTTL.Truncate(time.Second) {
		c.Warn("the cluster grants tokens for at most %s, so graft renews its own every %s", life, life/2)
	}
	return granted.Token, err
}

// freshToken returns the stored token, if it has the life that is asked for and half of that left.
func (c *targetAddCommand) freshToken(stored *corev1.Secret) string {
	kubeconfig, err := credentials.Parse(stored.Data[kubeconfigKey])
	if err != nil || stored.Annotations[graftv1alpha1.TokenTTL] != c.tokenTTL.String() {
		return ""
	}
	credential, err := credentials.New(kubeconfig.Config.BearerToken, nil, nil)
	if err != nil || credential.TokenIsDue(time.Now()) {
		return ""
	}
	return credential.Token
}

// accepts reports whether a token is a good one of this access. The account may have been made anew since.
func (a *access) accepts(ctx context.Context, token string) bool {
	review := &authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: token}}
	account := &corev1.ServiceAccount{}
	return a.cluster.Get(ctx, client.ObjectKey{Namespace: metav1.NamespaceSystem, Name: a.Name}, account) == nil &&
		a.cluster.Create(ctx, review) == nil && review.Status.Authenticated && review.Status.User.UID == string(account.UID)
}

// allowRenewal lets the account ask for its own tokens, whatever its ClusterRole.
func (a *access) allowRenewal(ctx context.Context, owned *metav1.ObjectMeta) error {
	role := &rbacv1.Role{ObjectMeta: *owned.DeepCopy(), Rules: []rbacv1.PolicyRule{
		{APIGroups: []string{""}, Resources: []string{"serviceaccounts/token"}, ResourceNames: []string{a.Name}, Verbs: []string{"create"}},
	}}
	if err := a.ensure(ctx, role); err != nil {
		return err
	}
	return a.ensure(ctx, &rbacv1.RoleBinding{
		ObjectMeta: *owned.DeepCopy(),
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: a.Name},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: owned.Namespace, Name: a.Name}},
	})
}

// lastingToken returns a token that is good for as long as its Secret in the cluster exists.
func (c *targetAddCommand) lastingToken(ctx context.Context, a *access, owned *metav1.ObjectMeta) (string, error) {
	var token []byte
	err := c.Poll(ctx, c.timeout, func(ctx context.Context) (bool, error) {
		// The token controller deletes a Secret whose account it has not heard of yet.
		secret := &corev1.Secret{ObjectMeta: *owned.DeepCopy(), Type: corev1.SecretTypeServiceAccountToken}
		secret.Annotations = map[string]string{corev1.ServiceAccountNameKey: a.Name}
		err := a.ensure(ctx, secret)
		token = secret.Data[corev1.ServiceAccountTokenKey]
		return len(token) > 0, err
	})
	if errors.Is(err, context.DeadlineExceeded) {
		return "", fmt.Errorf("kube-controller-manager put no token into the Secret %s/%s within %s", owned.Namespace, a.Name, c.timeout)
	}
	return string(token), err
}

// revokeLastingToken ends the token that an earlier run without --token-ttl made.
func (a *access) revokeLastingToken(ctx context.Context) error {
	secret, err := view.Fetch[corev1.Secret](ctx, a.cluster, client.ObjectKey{Namespace: metav1.NamespaceSystem, Name: a.Name})
	if err == nil && secret != nil && isAccessFor(secret, a.target) {
		err = client.IgnoreNotFound(a.cluster.Delete(ctx, secret, client.Preconditions{UID: &secret.UID}))
	}
	if err != nil {
		return fmt.Errorf("cannot delete the Secret %s/%s, whose token never expires: %w; run the command again", metav1.NamespaceSystem, a.Name, err)
	}
	return nil
}

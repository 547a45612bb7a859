package target

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/credentials"
	"github.com/graft/graft/internal/source"
	"github.com/graft/graft/pkg/target"
)

// logIn gives a session's connection its credentials, and the means to renew them.
func (r *reconciler) logIn(s *session, t *graftv1alpha1.Target, access credentials.Access, tokenTTL string) {
	switch {
	case access.Plugin != nil:
		s.login.UsePlugin(access.Plugin)
	case tokenTTL == "" || t.Spec.KubeconfigSecretRef.From != "": // Another tool's format is that tool's to renew.
		s.login.Use(access.Credential, nil)
	default:
		renewer := tokenRenewer{client: r.client, live: r.live, cluster: s.cluster, secret: secretKey(t)}
		var err error
		if renewer.ttl, err = credentials.ParseTokenTTL(tokenTTL); err == nil {
			renewer.account, err = access.Credential.ServiceAccount()
		}
		if err != nil {
			// The credentials still work, so this is no reason to stop.
			s.login.Use(access.Credential, nil)
			r.events.Eventf(t, nil, corev1.EventTypeWarning, "RenewalFailed", "Renew",
				"The annotation %s on Secret %s has no effect: %v", graftv1alpha1.TokenTTL, renewer.secret.Name, err)
			return
		}
		s.login.Use(access.Credential, renewer.renew)
	}
}

// tokenRenewer uses a ServiceAccount's token to get the next one.
type tokenRenewer struct {
	client          client.Client
	live            client.Reader
	cluster         *target.Cluster
	secret, account client.ObjectKey
	ttl             time.Duration
}

// renew stores a token before it is used, so that the status never promises more than a restart would find.
func (r tokenRenewer) renew(ctx context.Context, old credentials.Credential) (next credentials.Credential, err error) {
	r.cluster.AwaitProbe(ctx)
	token, err := r.cluster.RequestToken(ctx, r.account, r.ttl)
	if err != nil {
		return next, fmt.Errorf("cannot get a new token for the ServiceAccount %s: %w", r.account, err)
	}
	if next, err = old.WithToken(token); err != nil {
		return next, err
	}
	if next.TokenIsDue(time.Now()) {
		return next, errors.New("the new token is past its half-life already; check the clocks of graft and of the cluster")
	}
	if err := retry.RetryOnConflict(retry.DefaultRetry, func() error { return r.store(ctx, old.Token, token) }); err != nil {
		return next, fmt.Errorf("cannot store the new token in Secret %s: %w", r.secret.Name, err)
	}
	return next, nil
}

// store changes nothing if the old token is gone: someone has put in newer credentials, which a pass is about to use.
func (r tokenRenewer) store(ctx context.Context, old, next string) error {
	secret := &corev1.Secret{}
	if err := r.live.Get(ctx, r.secret, secret); err != nil {
		return err
	}
	before := secret.DeepCopy()
	for key, value := range secret.Data {
		secret.Data[key] = credentials.ReplaceToken(value, old, next)
	}
	return r.client.Patch(ctx, secret, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
}

// announceRenewalFailure warns while the credentials still work. An outage is left to the Ready condition.
func (r *reconciler) announceRenewalFailure(ctx context.Context, s *session, t *graftv1alpha1.Target) {
	var failure string
	if s.login != nil {
		if err := s.login.Failure(); err != nil && !target.IsOutage(err) {
			failure = source.Shorten(err.Error())
		}
	}
	if failure != "" && failure != s.renewalFailure {
		log.FromContext(ctx).Info("Cannot renew the credentials of a Target", "target", t.Name, "cause", failure)
		r.events.Eventf(t, nil, corev1.EventTypeWarning, "RenewalFailed", "Renew", "%s", failure)
	}
	s.renewalFailure = failure
}

func (s *session) validity() credentials.Validity {
	if s.login == nil {
		return credentials.Validity{}
	}
	return s.login.Validity()
}

// expiryOf is in whole seconds, as the status stores it.
func expiryOf(validity credentials.Validity) *metav1.Time {
	if validity.Expires.IsZero() {
		return nil
	}
	return new(metav1.NewTime(validity.Expires).Rfc3339Copy())
}

// explainExpiry adds to a 401 what the server leaves unsaid.
func explainExpiry(state target.State, validity credentials.Validity, now time.Time) target.State {
	if apierrors.IsUnauthorized(state.Err) && validity.StateAt(now) == credentials.Expired {
		state.Err = fmt.Errorf("%w; the credentials expired at %s", state.Err, validity.Expires.UTC().Format(time.RFC3339))
	}
	return state
}

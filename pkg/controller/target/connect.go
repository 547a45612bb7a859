package target

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/flowcontrol"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/credentials"
	"github.com/graft/graft/internal/discovery"
	"github.com/graft/graft/internal/source"
	"github.com/graft/graft/pkg/target"
)

// connect makes a session's connection match its Target's kubeconfig and pin, or notes
// why there is none. It returns an error only if trying again may help.
func (r *reconciler) connect(ctx context.Context, s *session, t *graftv1alpha1.Target) error {
	if t.Spec.Paused {
		s.fail(graftv1alpha1.ReasonPaused, errPaused)
		return nil
	}
	samePin := s.pin == t.Pin()
	if samePin && s.secret == t.Spec.KubeconfigSecretRef && r.credentialsUnchanged(ctx, s, t) {
		return nil
	}
	holder, err := discovery.ReadHolder(ctx, r.live, t)
	if apierrors.IsNotFound(err) {
		if !r.keepsConnection(s, t) {
			s.fail(graftv1alpha1.ReasonCannotReadSecret, err)
		}
		return nil // Its creation starts a pass.
	} else if err != nil {
		if s.cluster == nil || !samePin {
			s.fail(graftv1alpha1.ReasonCannotReadSecret, err)
		}
		return err // A working connection outlasts a hiccup of the source.
	}
	kubeconfig, err := discovery.Kubeconfig(t, holder, r.Providers.Names())
	if err != nil {
		s.fail(graftv1alpha1.ReasonCannotReadSecret, err)
	} else if err := r.useKubeconfig(s, t, kubeconfig, holder.GetAnnotations()[graftv1alpha1.TokenTTL]); err != nil {
		s.fail(graftv1alpha1.ReasonInvalidKubeconfig, fmt.Errorf("in %s: %w", discovery.HolderName(t), err))
	}
	s.pin, s.secret, s.secretVersion = t.Pin(), t.Spec.KubeconfigSecretRef, holder.GetResourceVersion()
	s.access, s.missingSince = t.Annotations[graftv1alpha1.DiscoveredAccess], time.Time{}
	return nil
}

var errPaused = errors.New("it is paused, so graft leaves the cluster alone; see its spec.paused, which follows the entry of a discovered one")

// credentialsUnchanged may go by caches. No watch is kept on a ClusterProfile here: discovery notes its changes on the Target.
func (r *reconciler) credentialsUnchanged(ctx context.Context, s *session, t *graftv1alpha1.Target) bool {
	if t.CredentialsSecret() == "" {
		return s.secretVersion != "" && s.access != "" && s.access == t.Annotations[graftv1alpha1.DiscoveredAccess]
	}
	return source.SecretUnchanged(ctx, r.cache, secretKey(t), s.secretVersion)
}

// useKubeconfig keeps a connection, with its watches, if nothing but the credentials has changed.
func (r *reconciler) useKubeconfig(s *session, t *graftv1alpha1.Target, data []byte, tokenTTL string) error {
	// The Secret counts too: a renewal has to be stored in the one that the Target names.
	sum, samePin := sha256.Sum256(fmt.Appendf(nil, "%q %q %s", t.CredentialsSecret(), tokenTTL, data)), s.pin == t.Pin()
	if samePin && sum == s.kubeconfig {
		return nil
	}
	kubeconfig, err := credentials.Parse(data)
	if err != nil {
		return err
	}
	access, err := kubeconfig.Access(t.Namespace, r.Providers)
	if err != nil {
		return err
	}
	if s.cluster != nil && samePin && access.Digest == s.connection {
		r.logIn(s, t, access, tokenTTL)
		s.cluster.Recheck()
	} else if err := r.dial(s, t, access, tokenTTL); err != nil {
		return err
	}
	s.kubeconfig, s.connection = sum, access.Digest
	return nil
}

func (r *reconciler) dial(s *session, t *graftv1alpha1.Target, access credentials.Access, tokenTTL string) (err error) {
	s.pause()
	config := access.Config
	config.Wrap(r.WrapTransport)
	if r.QPS > 0 {
		// One limiter for the cluster: config.QPS would give each of its clients a budget of its own.
		config.RateLimiter = flowcontrol.NewTokenBucketRateLimiter(r.QPS, max(r.Burst, 1))
	}
	s.login = credentials.NewLogin(func() { r.wake(s.class) })
	s.cluster, err = target.Connect(config, target.Options{
		ManagedBy:  r.ManagedBy,
		PinnedUID:  t.Pin(),
		RequireUID: true,
		Login:      s.login,
		OnChange: func() {
			s.changed.Store(true)
			r.wake(s.class)
		},
	})
	if err == nil {
		r.logIn(s, t, access, tokenTTL) // The first probe waits for this.
	}
	return err
}

// pause takes the connection away, and leaves the rest of the route as it is.
func (s *session) pause() {
	route := s.route
	if route.Cluster != nil {
		route.Cluster, route.Err = nil, target.ErrConnecting
	}
	s.disconnect(route)
}

func (s *session) fail(reason string, cause error) {
	s.pause()
	s.failure = &source.Problem{Reason: reason, Err: cause}
}

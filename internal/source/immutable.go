package source

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/lru"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// So many immutable Secrets are kept, each for so long.
const (
	maxImmutable = 16
	immutableFor = 15 * time.Second
)

// ImmutableSecrets saves the thousand children of a Set a read each of the same Secrets.
type ImmutableSecrets struct {
	live, cache client.Reader
	recent      *lru.Cache
}

// NewImmutableSecrets takes a cache with the metadata of Secrets, which tells that one is still there.
func NewImmutableSecrets(live, cache client.Reader) *ImmutableSecrets {
	return &ImmutableSecrets{live: live, cache: cache, recent: lru.New(maxImmutable)}
}

// Of returns a live reader that shares the named Secrets, if they are immutable. Callers must not edit those.
func (s *ImmutableSecrets) Of(shared []corev1.LocalObjectReference) client.Reader {
	return sharingReader{s.live, s, shared}
}

type sharingReader struct {
	client.Reader
	secrets *ImmutableSecrets
	shared  []corev1.LocalObjectReference
}

func (r sharingReader) Get(ctx context.Context, key client.ObjectKey, into client.Object, options ...client.GetOption) error {
	secret, isSecret := into.(*corev1.Secret)
	if !isSecret || !slices.Contains(r.shared, corev1.LocalObjectReference{Name: key.Name}) {
		return r.Reader.Get(ctx, key, into, options...)
	}
	recent := r.secrets.recent
	if stored, found := recent.Get(key); found && SecretUnchanged(ctx, r.secrets.cache, key, stored.(corev1.Secret).ResourceVersion) {
		*secret = stored.(corev1.Secret)
		return nil
	}
	err := r.Reader.Get(ctx, key, secret, options...)
	if err == nil && ptr.Deref(secret.Immutable, false) {
		recent.Add(key, *secret)
		time.AfterFunc(immutableFor, func() { recent.Remove(key) })
	}
	return err
}

// Package view reads the source and the targets with a user's rights, for the reports in its folders.
//
// A report is data: no view parses a flag, prints or writes, so a command and a web page
// can show the same. What a view had to assume goes to Reader.Notify. The price is that
// every report reads anew; a caller that repeats one brings a Client with a cache.
package view

import (
	"context"
	"fmt"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/discovery"
)

// Reader reads the source cluster, and through it the targets, with one user's rights.
type Reader struct {
	Client client.Reader
	Config *rest.Config
	// Namespace is where a name is looked up.
	Namespace string
	// TargetConfig leads to the cluster of the classes without a Target. Where it is nil, that is the source.
	TargetConfig func() (*rest.Config, error)
	// ContextFor returns the user's own context for a server, with its name, or nil if there is none.
	ContextFor func(server string) (*rest.Config, string, error)
	// ReadLease returns a Lease and the API server's time. Where it is nil, the source is asked each time.
	ReadLease func(ctx context.Context, key client.ObjectKey) (*coordinationv1.Lease, time.Time, error)
	// Notify receives what is said beside a report. It may be called concurrently, and twice with one text.
	Notify func(level Level, text string)
}

// Level says how much a notice matters.
type Level int

// The levels of a notice.
const (
	LevelProgress Level = iota
	levelNote
	LevelWarning
)

// Warn says that a result may be wrong, or not what was meant.
func (r *Reader) Warn(format string, args ...any) {
	r.Notify(LevelWarning, fmt.Sprintf(format, args...))
}

// Note says what was assumed or left out.
func (r *Reader) Note(format string, args ...any) { r.Notify(levelNote, fmt.Sprintf(format, args...)) }

// NamesTarget reports whether the user named the cluster of the classes without a Target.
func (r *Reader) NamesTarget() bool { return r.TargetConfig != nil }

// Key places a name in the reader's namespace.
func (r *Reader) Key(name string) client.ObjectKey {
	return client.ObjectKey{Namespace: r.Namespace, Name: name}
}

// NewClient knows its few kinds in advance, which saves the requests of discovery.
func NewClient(config *rest.Config) (client.Client, error) {
	c, err := NewWatchClient(config)
	if err != nil {
		return nil, err
	}
	return client.WithFieldOwner(c, "graft-cli"), nil
}

// NewWatchClient is NewClient for one who watches, and does not write.
func NewWatchClient(config *rest.Config) (client.WithWatch, error) {
	scheme, mapper := runtime.NewScheme(), meta.NewDefaultRESTMapper(nil)
	groups := runtime.NewSchemeBuilder(corev1.AddToScheme, rbacv1.AddToScheme, authenticationv1.AddToScheme, coordinationv1.AddToScheme,
		resourcesv1alpha1.AddToScheme, graftv1alpha1.AddToScheme)
	if err := groups.AddToScheme(scheme); err != nil {
		return nil, err
	}
	for kind := range scheme.AllKnownTypes() {
		if kind.Kind == "Namespace" || kind.Kind == "ClusterRoleBinding" || kind.Kind == "TokenReview" {
			mapper.Add(kind, meta.RESTScopeRoot)
		} else {
			mapper.Add(kind, meta.RESTScopeNamespace)
		}
	}
	for _, kind := range discovery.ProfileKinds {
		mapper.Add(kind, meta.RESTScopeNamespace)
	}
	return client.NewWithWatch(config, client.Options{Scheme: scheme, Mapper: mapper})
}

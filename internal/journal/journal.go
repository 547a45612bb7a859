// Package journal stores what graft is about to delete, recreate, release or adopt, and finds it again.
//
// An entry is stored before the act, so it records an intent. Storing never fails a pass and
// delays it by seconds at most: what neither the ManagedResource's namespace nor graft's own
// takes goes to the log. The price is that a source in trouble leaves gaps in `graft history`.
package journal

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
)

// DefaultRetention is that of --journal-retention.
const DefaultRetention = 720 * time.Hour

// storeTimeout bounds what one intent costs its pass, over all entries and namespaces.
const storeTimeout = 5 * time.Second

// Options describe a process's journal.
type Options struct {
	// Retention is how long an entry is kept. With 0, none is stored, and none is removed.
	Retention time.Duration
	// Namespaces are those that the process serves, or none for all.
	Namespaces []string
	// OwnNamespace takes the entries that have no namespace, or that theirs refuses.
	OwnNamespace string
	Log          *slog.Logger
}

// Journal writes the entries of one process. A nil one stores nothing.
type Journal struct {
	opts    Options
	client  client.Client
	limits  limits
	timeout time.Duration
	off     atomic.Bool

	mu sync.Mutex
	// added is what each namespace has been given since it was last trimmed.
	added map[string]size
	// grown is signalled when that is worth a trim.
	grown chan struct{}
}

// New sends no request. The journal has to be started, or its entries are never removed.
func New(source *rest.Config, opts Options) (*Journal, error) {
	scheme := runtime.NewScheme()
	if err := errors.Join(graftv1alpha1.AddToScheme(scheme), authorizationv1.AddToScheme(scheme)); err != nil {
		return nil, err
	}
	// Discovery knows no deadline, so the two kinds are given.
	mapper := meta.NewDefaultRESTMapper(nil)
	mapper.Add(entryKind, meta.RESTScopeNamespace)
	mapper.Add(authorizationv1.SchemeGroupVersion.WithKind("SelfSubjectAccessReview"), meta.RESTScopeRoot)
	c, err := client.New(source, client.Options{Scheme: scheme, Mapper: mapper})
	if err != nil {
		return nil, err
	}
	j := &Journal{opts: opts, client: c, limits: limits{opts.Retention, namespaceCap}, timeout: storeTimeout,
		added: map[string]size{}, grown: make(chan struct{}, 1)}
	j.off.Store(opts.Retention <= 0)
	return j, nil
}

var entryKind = graftv1alpha1.GroupVersion.WithKind(graftv1alpha1.JournalEntryKind)

// Store returns once an intent is stored or logged. It sets the time, if that is zero.
// It reports false if some of it is only in the log, so that another try may help.
func (j *Journal) Store(ctx context.Context, intent graftv1alpha1.JournalEntrySpec) bool {
	if j == nil || j.off.Load() {
		return true
	}
	stored := true
	if intent.Time.IsZero() {
		intent.Time = metav1.NowMicro()
	}
	ctx, cancel := context.WithTimeout(ctx, j.timeout)
	defer cancel()
	namespaces := slices.DeleteFunc(slices.Compact([]string{intent.ManagedResource.Namespace, j.opts.OwnNamespace}), func(name string) bool { return name == "" })
	for _, entry := range split(intent, j.opts.OwnNamespace) {
		err := j.create(ctx, entry, namespaces)
		if apierrors.IsForbidden(err) && j.lacksRight(ctx, namespaces[0]) {
			j.switchOff(err)
		}
		if err != nil && !j.off.Load() {
			content, _ := json.Marshal(entry.Spec) // API types always have a JSON form.
			j.opts.Log.Warn("A journal entry could not be stored, so it is only in this log", "cause", err.Error(), "entry", string(content))
			stored = false
		}
	}
	return stored
}

// create stores an entry in the first of the namespaces that takes it.
func (j *Journal) create(ctx context.Context, entry *graftv1alpha1.JournalEntry, namespaces []string) error {
	err := errors.New("graft has no namespace of its own; set --leader-election-namespace")
	for _, entry.Namespace = range namespaces {
		// The name comes from the content, so an entry that exists is this one.
		if err = client.IgnoreAlreadyExists(j.client.Create(ctx, entry)); err == nil {
			j.noteAdded(entry.Namespace, size{1, len(entry.Spec.Objects)})
			break
		}
	}
	return err
}

// lacksRight tells missing RBAC from a quota or a terminating namespace, which are Forbidden too.
func (j *Journal) lacksRight(ctx context.Context, namespace string) bool {
	review := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{
		ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: "create", Group: entryKind.Group, Resource: "journalentries", Namespace: namespace},
	}}
	// Roles in a terminating namespace go with it, so only a process without --namespace can tell.
	return len(j.opts.Namespaces) == 0 && j.client.Create(ctx, review) == nil && !review.Status.Allowed
}

func (j *Journal) switchOff(cause error) {
	if !j.off.Swap(true) {
		j.opts.Log.Info("Running without the journal", "reason", cause.Error(),
			"remedy", "to use it, install the CRD of JournalEntry, grant create, list and delete, and restart graft")
	}
}

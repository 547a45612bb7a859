package claims

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/protect"
	"github.com/graft/graft/internal/source"
)

// maxSecretGets is the number of Secrets in a namespace above which one list is cheaper.
const maxSecretGets = 4

// Sets reads what the ManagedResourceSets of a source want. One serves all passes of a process.
type Sets struct {
	// Live reads from the API server.
	Live client.Reader

	views source.Shared[string, *view]

	mu sync.Mutex
	// decoded is by the namespace that was listed, and then by Set.
	decoded map[string]map[types.UID]*bundles
}

// gathering lets the prunes of a rollout share one look at the Sets by the dozen.
const gathering = 100 * time.Millisecond

// NewSets returns Sets for a process with many passes at once.
func NewSets(live client.Reader) *Sets {
	return &Sets{Live: live, views: source.Shared[string, *view]{Gather: gathering}}
}

// view is the Sets of one or all namespaces, but for those whose deletion goes ahead.
type view struct {
	live client.Reader
	sets []*setView

	mu       sync.Mutex
	targets  map[string][]graftv1alpha1.Target
	selected map[*setView][]*graftv1alpha1.Target
}

func (s *Sets) read(ctx context.Context, namespace string) (*view, error) {
	return s.views.Get(ctx, namespace, func(ctx context.Context) (*view, error) {
		var list graftv1alpha1.ManagedResourceSetList
		if err := s.Live.List(ctx, &list, client.InNamespace(namespace)); err != nil && !isUnavailable(err) {
			return nil, err
		}
		v := &view{live: s.Live, targets: map[string][]graftv1alpha1.Target{}, selected: map[*setView][]*graftv1alpha1.Target{}}
		names := map[string][]string{}
		for i := range list.Items {
			if set := &list.Items[i]; set.DeletionTimestamp == nil || keepsOrHolds(set) {
				v.sets, names[set.Namespace] = append(v.sets, &setView{ManagedResourceSet: set}), append(names[set.Namespace], secretNames(set.Spec.Template)...)
			}
		}
		secrets := map[client.ObjectKey]metav1.Object{}
		for namespace, names := range names {
			if err := s.readSecrets(ctx, namespace, names, secrets); err != nil {
				return nil, err
			}
		}
		s.attach(namespace, v.sets, secrets)
		return v, nil
	})
}

// keepsOrHolds reports whether a deleted Set still stands for its objects.
func keepsOrHolds(set *graftv1alpha1.ManagedResourceSet) bool {
	keeps := set.Spec.Template.Spec.KeepObjects
	ready := meta.FindStatusCondition(set.Status.Conditions, graftv1alpha1.Ready)
	return keeps != nil && *keeps || ready != nil && ready.Reason == graftv1alpha1.ReasonOutsideWindow || slices.ContainsFunc(set.Status.Holds, func(hold graftv1alpha1.Hold) bool {
		return hold.Cause == graftv1alpha1.HoldDeletion && !protect.Confirms(set, hold.Token)
	})
}

// readSecrets adds the metadata of those that exist and may be read.
func (s *Sets) readSecrets(ctx context.Context, namespace string, names []string, into map[client.ObjectKey]metav1.Object) error {
	if list := source.SecretMetadataList(); len(names) > maxSecretGets && s.Live.List(ctx, list, client.InNamespace(namespace)) == nil {
		for i := range list.Items {
			into[client.ObjectKeyFromObject(&list.Items[i])] = &list.Items[i]
		}
		return nil
	}
	for _, name := range names {
		key, secret := client.ObjectKey{Namespace: namespace, Name: name}, source.SecretMetadata()
		if err := source.GetMetadata(ctx, s.Live, key, secret); err == nil {
			into[key] = secret
		} else if !isUnavailable(err) {
			return err
		}
	}
	return nil
}

// attach gives each Set what has been decoded of its Secrets at these versions, and forgets the rest.
func (s *Sets) attach(namespace string, sets []*setView, secrets map[client.ObjectKey]metav1.Object) {
	s.mu.Lock()
	defer s.mu.Unlock()
	kept := map[types.UID]*bundles{}
	for _, set := range sets {
		var versions string
		if len(set.Spec.Patches) > 0 {
			versions = fmt.Sprintln(set.Generation) // What earlier patches gave is of no more use.
		}
		set.edited = lastEdit(set, set.edited)
		for _, name := range secretNames(set.Spec.Template) {
			if secret := secrets[client.ObjectKey{Namespace: set.Namespace, Name: name}]; secret != nil {
				set.secrets, set.edited = append(set.secrets, name), lastEdit(secret, set.edited)
				versions += fmt.Sprintln(secret.GetUID(), secret.GetResourceVersion())
			}
		}
		if set.bundles = s.decoded[namespace][set.UID]; set.bundles == nil || set.bundles.versions != versions {
			set.bundles = &bundles{live: s.Live, namespace: set.Namespace, versions: versions, known: map[[sha256.Size]byte]identities{}}
		}
		kept[set.UID] = set.bundles
	}
	if s.decoded == nil {
		s.decoded = map[string]map[types.UID]*bundles{}
	}
	s.decoded[namespace] = kept
}

// targetsOf returns the Targets that a Set selects. They are listed when a pass first needs them.
func (v *view) targetsOf(ctx context.Context, set *setView) ([]*graftv1alpha1.Target, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if _, listed := v.targets[set.Namespace]; !listed {
		var list graftv1alpha1.TargetList
		if err := v.live.List(ctx, &list, client.InNamespace(set.Namespace)); err != nil && !isUnavailable(err) {
			return nil, err
		}
		v.targets[set.Namespace] = list.Items
	}
	if _, known := v.selected[set]; !known {
		v.selected[set], _ = set.Select(v.targets[set.Namespace]) // An invalid selector rolls out to nowhere.
	}
	return v.selected[set], nil
}

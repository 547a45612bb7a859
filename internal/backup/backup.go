// Package backup copies what graft keeps in a source cluster to a file, and from there into a source.
//
// A restore checks everything before its first write. It creates ManagedResources, Sets and TargetDiscoveries with
// gardener.cloud/operation=wait-for-state, and takes that off only when every object and status is
// in place, so no pass sees half a state, and an interrupted restore can be run again. It never
// overwrites and never deletes: the price is that it cannot take a source back to an earlier day.
package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/hooks"
	"github.com/graft/graft/internal/journal"
	"github.com/graft/graft/internal/source"
)

// Backup is the state of graft in one namespace, or in all.
type Backup struct {
	Header
	// Objects are ManagedResources, Sets, Targets, their Secrets, TargetDiscoveries, ChangeWindows and JournalEntries, as they were read.
	// Approvals are left out: each is bound to the UID of its Set, which a restore changes.
	Objects []client.Object
}

// Header says where a backup is from.
type Header struct {
	Time metav1.Time `json:"time"`
	// Version is that of the graft that took it.
	Version string `json:"version"`
	// SourceUID is that of the source's kube-system Namespace, if the user could read it.
	SourceUID types.UID `json:"sourceUID,omitempty"`
	// Namespace is empty for all.
	Namespace string `json:"namespace,omitempty"`
}

var (
	resourceKind  = resourcesv1alpha1.GroupVersion.WithKind(resourcesv1alpha1.Kind)
	setKind       = graftv1alpha1.GroupVersion.WithKind(graftv1alpha1.SetKind)
	targetKind    = graftv1alpha1.GroupVersion.WithKind(graftv1alpha1.TargetKind)
	discoveryKind = graftv1alpha1.GroupVersion.WithKind(graftv1alpha1.DiscoveryKind)
	windowKind    = graftv1alpha1.GroupVersion.WithKind(graftv1alpha1.WindowKind)
	entryKind     = graftv1alpha1.GroupVersion.WithKind(graftv1alpha1.JournalEntryKind)
	secretKind    = corev1.SchemeGroupVersion.WithKind("Secret")
)

// newObject returns nil for a kind that has no place in a backup.
func newObject(kind schema.GroupVersionKind) client.Object {
	switch kind {
	case resourceKind:
		return &resourcesv1alpha1.ManagedResource{}
	case setKind:
		return &graftv1alpha1.ManagedResourceSet{}
	case targetKind:
		return &graftv1alpha1.Target{}
	case discoveryKind:
		return &graftv1alpha1.TargetDiscovery{}
	case windowKind:
		return &graftv1alpha1.ChangeWindow{}
	case entryKind:
		return &graftv1alpha1.JournalEntry{}
	case secretKind:
		return &corev1.Secret{}
	default:
		return nil
	}
}

func kindOf(object client.Object) schema.GroupVersionKind {
	return object.GetObjectKind().GroupVersionKind()
}

// nameOf reads: "Target fleet/eu-1".
func nameOf(object client.Object) string {
	return kindOf(object).Kind + " " + client.ObjectKeyFromObject(object).String()
}

// attempts is how often a backup starts over for a Secret that is missing. An apply may have just replaced it.
const attempts = 3

const parallelRequests = 16

// Take reads a backup of the header's namespace. Its warnings name what it lacks.
func Take(ctx context.Context, reader client.Reader, header Header) (b *Backup, warnings []string, err error) {
	var missing []client.ObjectKey
	for range attempts {
		b = &Backup{Header: header}
		if err := b.readResources(ctx, reader); err != nil {
			return nil, nil, err
		}
		if missing, err = b.readSecrets(ctx, reader); err != nil {
			return nil, nil, err
		} else if len(missing) == 0 {
			break
		}
	}
	for _, key := range missing {
		warnings = append(warnings, fmt.Sprintf("Secret %s is in use and does not exist, so the backup lacks it", key))
	}
	if err := b.readOptional(ctx, reader, windowKind, &graftv1alpha1.ChangeWindowList{}); apierrors.IsForbidden(err) {
		warnings = append(warnings, fmt.Sprintf("the backup lacks any ChangeWindow, so Sets that are restored from it keep to none: %v", err))
	} else if err != nil {
		return nil, nil, fmt.Errorf("cannot list ChangeWindows: %w", err)
	}
	if err := b.readOptional(ctx, reader, discoveryKind, &graftv1alpha1.TargetDiscoveryList{}); apierrors.IsForbidden(err) {
		warnings = append(warnings, fmt.Sprintf("the backup lacks any TargetDiscovery: %v", err))
	} else if err != nil {
		return nil, nil, fmt.Errorf("cannot list TargetDiscoveries: %w", err)
	}
	if i := slices.IndexFunc(b.Objects, isRestoring); i >= 0 {
		return nil, nil, fmt.Errorf("%s is part of a restore that has not finished; run 'graft restore' again first", nameOf(b.Objects[i]))
	}
	return b, warnings, b.readJournal(ctx, reader)
}

// readResources reads the Sets after their children, so that every child's revision is in its Set's history.
func (b *Backup) readResources(ctx context.Context, reader client.Reader) error {
	for _, step := range []struct {
		kind schema.GroupVersionKind
		list client.ObjectList
	}{
		{resourceKind, &resourcesv1alpha1.ManagedResourceList{}},
		{setKind, &graftv1alpha1.ManagedResourceSetList{}},
		{targetKind, &graftv1alpha1.TargetList{}},
	} {
		err := source.EachItem(ctx, reader, step.list, func(object client.Object) { b.add(step.kind, object) }, client.InNamespace(b.Namespace))
		if isOptional := step.kind != resourceKind; err != nil && (!isOptional || !apierrors.IsNotFound(err)) {
			return fmt.Errorf("cannot list %ss: %w", step.kind.Kind, err)
		}
	}
	return nil
}

// readOptional finds none where the source lacks the CRD.
func (b *Backup) readOptional(ctx context.Context, reader client.Reader, kind schema.GroupVersionKind, list client.ObjectList) error {
	add := func(object client.Object) { b.add(kind, object) }
	return client.IgnoreNotFound(source.EachItem(ctx, reader, list, add, client.InNamespace(b.Namespace)))
}

func (b *Backup) readSecrets(ctx context.Context, reader client.Reader) (missing []client.ObjectKey, err error) {
	var keys []client.ObjectKey
	seen := sets.New[client.ObjectKey]()
	for _, object := range b.Objects {
		for _, name := range secretsOf(object) {
			if key := (client.ObjectKey{Namespace: object.GetNamespace(), Name: name}); name != "" && !seen.Has(key) {
				seen.Insert(key)
				keys = append(keys, key)
			}
		}
	}
	secrets := make([]corev1.Secret, len(keys))
	reads, ctx := errgroup.WithContext(ctx)
	reads.SetLimit(parallelRequests)
	for i, key := range keys {
		reads.Go(func() error {
			if err := reader.Get(ctx, key, &secrets[i]); client.IgnoreNotFound(err) != nil {
				return fmt.Errorf("cannot read Secret %s: %w", key, err)
			}
			return nil
		})
	}
	err = reads.Wait()
	for i := range secrets {
		if secrets[i].UID == "" {
			missing = append(missing, keys[i])
		} else {
			b.add(secretKind, &secrets[i])
		}
	}
	return missing, err
}

// secretsOf includes the copies that a Set needs for an undo, and those that objects are repaired from while a change waits.
func secretsOf(object client.Object) (names []string) {
	var refs []corev1.LocalObjectReference
	switch object := object.(type) {
	case *graftv1alpha1.Target:
		names = append(names, object.CredentialsSecret())
		if ref := object.Spec.SecretValuesRef; ref != nil {
			names = append(names, ref.Name)
		}
	case *resourcesv1alpha1.ManagedResource:
		names, refs = append(hooks.SecretsServing(object), object.Annotations[graftv1alpha1.SecretValues]), object.Spec.SecretRefs
	case *graftv1alpha1.ManagedResourceSet:
		refs = slices.Clone(object.Spec.Template.Spec.SecretRefs)
		for _, record := range object.Status.Revisions {
			refs = append(refs, record.Template.Spec.SecretRefs...)
		}
	}
	for _, ref := range refs {
		names = append(names, ref.Name)
	}
	return names
}

func (b *Backup) readJournal(ctx context.Context, reader client.Reader) error {
	entries, err := journal.Find(ctx, reader, journal.Query{Namespace: b.Namespace})
	if errors.Is(err, journal.ErrNotInstalled) {
		return nil
	}
	for i := range entries {
		// One that had to be stored in graft's own namespace joins the others.
		entries[i].Namespace = cmp.Or(b.Namespace, entries[i].Namespace)
		b.add(entryKind, &entries[i])
	}
	return err
}

func (b *Backup) add(kind schema.GroupVersionKind, object client.Object) {
	object.GetObjectKind().SetGroupVersionKind(kind)
	object.SetManagedFields(nil)
	object.SetResourceVersion("")
	b.Objects = append(b.Objects, object)
}

// Counts returns the number of objects of each kind.
func (b *Backup) Counts() map[string]int {
	counts := map[string]int{}
	for _, object := range b.Objects {
		counts[kindOf(object).Kind]++
	}
	return counts
}

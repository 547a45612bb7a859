package deletion

import (
	"context"
	"maps"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
)

// Intent is what graft is about to do to one object, and why.
type Intent = graftv1alpha1.JournalObject

// IntentOf returns the intent to act on an object as it was read.
func IntentOf(object *unstructured.Unstructured, action graftv1alpha1.JournalAction, cause graftv1alpha1.JournalCause) Intent {
	return Intent{
		APIVersion: object.GetAPIVersion(), Kind: object.GetKind(), Namespace: object.GetNamespace(), Name: object.GetName(),
		UID: object.GetUID(), Action: action, Cause: cause,
	}
}

// Journal passes on each intent once, however many passes it takes to carry it out.
// Keep one for each ManagedResource. A nil Journal records nothing.
type Journal struct {
	// Store reports whether it has stored the intents. Set it between passes only.
	Store func(context.Context, []Intent) bool

	mu sync.Mutex
	// open are the intents that are not yet carried out, and whether each was stored.
	// One that was not is announced again by the next pass: this one must not wait for the source each time.
	open map[Intent]bool
}

// Lacks reports whether announcing an intent would store it.
func (j *Journal) Lacks(intent Intent) bool {
	if j == nil || j.Store == nil {
		return false
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	_, announced := j.open[intent]
	return !announced
}

// Announce stores the intents that are new, in one call.
func (j *Journal) Announce(ctx context.Context, intents ...Intent) {
	if j == nil || j.Store == nil {
		return
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	var news []Intent
	for _, intent := range intents {
		if _, announced := j.open[intent]; !announced {
			news = append(news, intent)
		}
	}
	if len(news) == 0 {
		return
	}
	if j.open == nil {
		j.open = map[Intent]bool{}
	}
	stored := j.Store(ctx, news)
	for _, intent := range news {
		j.open[intent] = stored
	}
}

// Retain forgets the intents that are no longer open, so that the same act on a later day is stored again.
func (j *Journal) Retain(isOpen func(Intent) bool) {
	if j == nil {
		return
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	maps.DeleteFunc(j.open, func(intent Intent, stored bool) bool { return !stored || !isOpen(intent) })
}

package managedresourceset

import (
	"sync/atomic"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	minBatchDelay       = 25 * time.Millisecond
	batchDelayPerTarget = time.Millisecond
)

// memory saves a Set's passes some requests. No decision rests on it.
type memory struct {
	// targets is how many Targets the last pass looked at. Event handlers read it.
	targets atomic.Int64
	// secrets holds the template's Secrets as they were last read, by name.
	secrets map[string]secretDigest
	// statusWritten is when the status was last written.
	statusWritten time.Time
}

type secretDigest struct{ resourceVersion, digest string }

func (r *reconciler) memoryOf(set client.ObjectKey) *memory {
	stored, _ := r.memories.LoadOrStore(set, &memory{})
	return stored.(*memory)
}

func (r *reconciler) batchDelay(set client.ObjectKey) time.Duration {
	stored, found := r.memories.Load(set)
	if !found {
		return minBatchDelay
	}
	return minBatchDelay + time.Duration(stored.(*memory).targets.Load())*batchDelayPerTarget
}

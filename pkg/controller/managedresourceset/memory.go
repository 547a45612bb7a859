package managedresourceset

import (
	"sync/atomic"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/graft/graft/internal/fleet"
	"github.com/graft/graft/internal/render"
)

const (
	minBatchDelay       = 25 * time.Millisecond
	batchDelayPerTarget = time.Millisecond
	copyRetry           = 5 * time.Second
)

// memory saves a Set's passes some requests. No decision rests on it.
type memory struct {
	// targets is how many Targets the last pass looked at. Event handlers read it.
	targets atomic.Int64
	// secrets holds the template's Secrets as they were last read, by name.
	secrets map[string]secretDigest
	// newest and stable have the verdicts on those revisions.
	newest, stable checked
	// harms are those of the ways back from the revision with the hash inspected.
	harms     map[string]string
	inspected string
	// copies are those of secret values, by the Target's name.
	copies map[string]knownCopy
	// trouble is the last reason for a Warning while a rollback stands, until every Target is done again.
	trouble string
	// statusWritten is when the status was last written.
	statusWritten time.Time
}

type checked struct {
	render.Checker

	hash string
}

func (m *memory) harmsOf(hash string) map[string]string {
	if m.harms == nil || m.inspected != hash {
		m.harms, m.inspected = map[string]string{}, hash
	}
	return m.harms
}

type secretDigest struct{ resourceVersion, digest string }

// knownCopy is what came of reading a Target's Secret, original, at a version, while its child had the copy held.
type knownCopy struct {
	fleet.SecretValues
	original, version, held string
	// retry says that the Problem may end without any event.
	retry bool
}

// nextRetry returns when to try again for a copy that failed, or zero.
func (m *memory) nextRetry(now time.Time) time.Time {
	for _, known := range m.copies {
		if known.retry {
			return now.Add(copyRetry)
		}
	}
	return time.Time{}
}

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

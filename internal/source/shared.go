package source

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// Shared lets the passes that ask at the same time share one live read. Each still gets
// an answer that was asked for after its own call, so it is as fresh as one of its own.
type Shared[K comparable, V any] struct {
	// Gather is how long a read waits for further callers, if it follows close on another that several shared.
	Gather time.Duration

	mu sync.Mutex
	// crowded is when a caller last got the answer of another.
	crowded time.Time
	// latest is kept only while callers are queued up.
	latest  map[K]answer[V]
	callers atomic.Int64
}

type answer[V any] struct {
	asked time.Time
	value V
}

// Get returns what read returns for a key. Callers must not edit it.
func (s *Shared[K, V]) Get(ctx context.Context, key K, read func(context.Context) (V, error)) (V, error) {
	called := time.Now()
	s.callers.Add(1)
	s.mu.Lock()
	defer func() {
		if s.callers.Add(-1) == 0 {
			s.latest = nil
		}
		s.mu.Unlock()
	}()
	if latest := s.latest[key]; latest.asked.After(called) {
		s.crowded = time.Now()
		return latest.value, nil
	}
	if time.Since(s.crowded) < 2*s.Gather {
		time.Sleep(s.Gather)
	}
	asked := time.Now()
	ctx, cancel := context.WithTimeout(ctx, time.Minute) // Others wait behind this one.
	defer cancel()
	value, err := read(ctx)
	if err != nil {
		return value, err
	}
	if s.latest == nil {
		s.latest = map[K]answer[V]{}
	}
	s.latest[key] = answer[V]{asked, value}
	return value, nil
}

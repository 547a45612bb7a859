package source

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// Shared lets the passes that ask at the same time share one live read. Each still gets
// an answer that was asked for after its own call, so it is as fresh as one of its own.
// Reads of one key take turns; those of different keys may overlap.
type Shared[K comparable, V any] struct {
	// Gather is how long a read waits for further callers, if it follows close on another that several shared.
	Gather time.Duration

	// crowded is when a caller last got the answer of another.
	crowded atomic.Pointer[time.Time]
	mu      sync.Mutex
	// lines has only the keys that callers are queued up for.
	lines map[K]*line[V]
}

type line[V any] struct {
	callers int
	// turn is held while the latest answer is used or replaced.
	turn  chan struct{}
	asked time.Time
	value V
	err   error
}

// Get returns what read returns for a key. Callers must not edit it.
func (s *Shared[K, V]) Get(ctx context.Context, key K, read func(context.Context) (V, error)) (none V, _ error) {
	called, l := time.Now(), s.join(key)
	defer s.leave(key, l)
	select {
	case l.turn <- struct{}{}:
		defer func() { <-l.turn }()
	case <-ctx.Done():
		return none, ctx.Err()
	}
	if l.asked.After(called) {
		s.crowded.Store(new(time.Now()))
		return l.value, l.err
	}
	if crowded := s.crowded.Load(); crowded != nil && time.Since(*crowded) < 2*s.Gather {
		time.Sleep(s.Gather)
	}
	asked := time.Now()
	bounded, cancel := context.WithTimeout(ctx, time.Minute) // Others wait behind this one.
	defer cancel()
	value, err := read(bounded)
	if ctx.Err() == nil { // That one caller gives up is no answer for the others.
		l.asked, l.value, l.err = asked, value, err
	}
	return value, err
}

func (s *Shared[K, V]) join(key K) *line[V] {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lines == nil {
		s.lines = map[K]*line[V]{}
	}
	if s.lines[key] == nil {
		s.lines[key] = &line[V]{turn: make(chan struct{}, 1)}
	}
	s.lines[key].callers++
	return s.lines[key]
}

func (s *Shared[K, V]) leave(key K, l *line[V]) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if l.callers--; l.callers == 0 {
		delete(s.lines, key)
	}
}

package budget

import (
	"crypto/sha256"
	"slices"
	"time"

	"github.com/graft/graft/pkg/bundle"
)

// cacheIdle is how long a bundle stays cached without use. The children of a stage come well within it.
const cacheIdle = time.Minute

// Digest identifies the content of a bundle.
type Digest = [sha256.Size]byte

type cached struct {
	digest Digest
	parsed *bundle.Parsed
	size   int
	expiry *time.Timer
}

// CacheSize returns the most that cached bundles take.
func CacheSize() int { return process().cacheSize() }

// Cached returns a bundle that Cache was given, or nil.
func Cached(digest Digest) *bundle.Parsed { return process().lookUp(digest) }

// Cache keeps a bundle until it is idle, or until a lease or a newer bundle needs its room.
func Cache(digest Digest, parsed *bundle.Parsed) { process().store(digest, parsed, parsed.Size()) }

func (m *memory) largestPool() *pool { return m.pools[len(m.pools)-1] }

func (m *memory) cacheSize() int { return m.largestPool().size / 3 }

func (m *memory) lookUp(digest Digest) *bundle.Parsed {
	m.mu.Lock()
	defer m.mu.Unlock()
	i := slices.IndexFunc(m.cache, func(c *cached) bool { return c.digest == digest })
	if i < 0 {
		return nil
	}
	found := m.cache[i]
	m.cache = append(slices.Delete(m.cache, i, i+1), found)
	found.expiry.Reset(cacheIdle)
	return found.parsed
}

func (m *memory) store(digest Digest, parsed *bundle.Parsed, size int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	expiry := time.AfterFunc(cacheIdle, func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.cache = slices.DeleteFunc(m.cache, func(c *cached) bool { return c.digest == digest })
	})
	m.cache = append(m.cache, &cached{digest, parsed, size, expiry})
	m.trimCache()
}

// trimCache drops the least recently used. A pass that is using one has reserved room for it.
func (m *memory) trimCache() {
	room := min(m.cacheSize(), m.largestPool().size-m.largestPool().used)
	for i, c := range slices.Backward(m.cache) {
		if room -= c.size; room < 0 {
			c.expiry.Stop()
			m.cache = slices.Delete(m.cache, i, i+1)
		}
	}
}

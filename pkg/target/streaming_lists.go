package target

import (
	"k8s.io/client-go/tools/cache"

	"github.com/graft/graft/pkg/plan"
)

// listWatch can tell a reflector not to ask for a streaming list.
type listWatch struct {
	*cache.ListWatch
	plainLists bool
}

func (l listWatch) IsWatchListSemanticsUnSupported() bool { return l.plainLists }

// needsPlainLists lets one stream of a cluster try a streaming list, and the
// others learn from it. Otherwise a server without them refuses one for every watch.
func (s *stream) needsPlainLists() bool {
	w := s.feed.watches
	w.mu.Lock()
	// Another kind may be an aggregated server's, which can hang or differ.
	if (w.firstStream == nil || w.firstStream.failedToList()) && plan.IsBuiltIn(s.feed.topic.kind.Group) {
		w.firstStream = s
	}
	first := w.firstStream
	w.mu.Unlock()
	if first == nil || first == s {
		return false
	}
	await(s.ctx, []*stream{first}, probeTimeout)

	w.mu.Lock()
	defer w.mu.Unlock()
	return first.listedPlainly
}

func (s *stream) failedToList() bool { return !s.listed && (s.failing || s.ended()) }

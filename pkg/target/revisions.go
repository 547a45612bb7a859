package target

import "time"

// longestStall is well above the ten seconds in which every API server renews its Lease, and so moves the revision.
const longestStall = 45 * time.Second

// revisions notices an etcd that was restored under a running API server. That
// server's watches stay open, but wait for a revision that is now in the future.
type revisions struct {
	// highest is the highest revision that a probe or a watch has seen since the count of reconnects last changed.
	highest    uint64
	reconnects int64
	// last is the revision of the last probe, which was first seen at lastSince.
	last      uint64
	lastSince time.Time
}

// expect notes what the watches have seen, before the revision is asked for. After a
// reconnect the server may be a new process, whose watches agree with a restored etcd.
func (r *revisions) expect(watched uint64, reconnects int64) {
	if reconnects != r.reconnects {
		*r = revisions{reconnects: reconnects}
	}
	r.highest = max(r.highest, watched)
}

// wentBack reports whether the server's caches are ahead of its storage. Where
// lists come from such a cache, that shows as a revision that stands still.
func (r *revisions) wentBack(revision uint64, now time.Time) bool {
	if revision == 0 {
		return false
	}
	if revision != r.last {
		r.last, r.lastSince = revision, now
	}
	r.highest = max(r.highest, revision)
	return revision < r.highest || now.Sub(r.lastSince) > longestStall
}

package apply

import "github.com/graft/graft/internal/claims"

// Peers reads what the other bundles of the source cluster want, always live.
type Peers = claims.Peers

// Place says whether another ManagedResource's objects are in the same cluster.
type Place = claims.Place

// The places.
const (
	Unknown      = claims.Unknown
	SameCluster  = claims.SameCluster
	OtherCluster = claims.OtherCluster
)

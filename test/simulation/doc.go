// Package simulation runs seeded histories of a fleet in memory, over the real pure plans.
//
// The decisions are graft's: internal/fleet, the ownership and record rules of pkg/plan,
// internal/claims, internal/protect and internal/status. The API server, its garbage collector, the clusters and
// the reconcilers' wiring are stand-ins, which test/model checks on real servers. Between any two
// requests of a pass, people act, other passes run, caches catch up or graft crashes.
// The odd seeds also have approvals, change windows and rollbacks (the files gates_*).
//
//	go test ./test/simulation -histories=100000
//	go test ./test/simulation -run TestHistories -first=4711 -histories=1 -v
package simulation

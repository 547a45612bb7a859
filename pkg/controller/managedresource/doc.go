// Package managedresource keeps the objects of each ManagedResource applied.
//
// A full pass reads the ManagedResource and its Secrets live, records what it
// is about to do, and only then touches the target. It either converges
// (converge.go) or leaves the cluster (leave.go), and returns a report, which
// is the status and the time of the next pass. Between changes, a wake-up
// compares the watches with what the last pass left and sends no request. What
// is remembered for that may be lost at any time: it costs a full pass.
package managedresource

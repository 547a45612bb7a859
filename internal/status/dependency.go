package status

import resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"

// Readiness is a dependency as those who wait for it see it.
type Readiness struct {
	// Obstacle reads on from the dependency's name. It is empty for one that is ready.
	Obstacle string
	pruning  bool
}

var obstacles = map[Phase]string{
	Pending: "has not applied its current Secrets", Applying: "is not applied", Failed: "is not applied", Held: "is not applied",
	Checking: "is not healthy", Unhealthy: "is not healthy", RollingOut: "is still rolling out",
	Ignored: "is ignored", Suspended: "is suspended", Deleting: "is being deleted",
}

// AsDependency returns what a status means to the ManagedResources that depend on it.
func (s Status) AsDependency() Readiness {
	if s.Phase != Deleting && s.Reason == resourcesv1alpha1.ReasonDeletionPending {
		return Readiness{Obstacle: "is still pruning", pruning: true}
	}
	return Readiness{Obstacle: obstacles[s.Phase]}
}

// HoldsUp reports whether a change has to wait. One that only drops objects does not wait for a prune:
// the dependency's delete of a definition or a Namespace may be held for those very objects.
func (r Readiness) HoldsUp(onlyDrops bool) bool {
	return r.Obstacle != "" && (!r.pruning || !onlyDrops)
}

// DependencyGraph returns the names that a ManagedResource depends on.
type DependencyGraph func(name string) []string

// Path returns a chain of one or more dependencies that leads from one name to another, or nil.
func (g DependencyGraph) Path(from, to string) []string {
	visited := map[string]bool{}
	var walk func(name string) []string
	walk = func(name string) []string {
		visited[name] = true
		for _, next := range g(name) {
			if next == to {
				return []string{name, to}
			}
			if !visited[next] {
				if rest := walk(next); rest != nil {
					return append([]string{name}, rest...)
				}
			}
		}
		return nil
	}
	return walk(from)
}

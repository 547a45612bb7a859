package target

import (
	"maps"
	"sync"
	"weak"

	"k8s.io/apimachinery/pkg/types"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
)

// Route says which cluster serves a class, and on what terms.
type Route struct {
	// Cluster is nil when there is no connection. Err then says why.
	Cluster *Cluster
	Err     error
	// Target is the name of the Target, or "" for the built-in one.
	Target string
	// UID is the cluster's pinned identity, if it is known.
	UID types.UID
	// Tenant says that the class has a tenant's rights at most.
	Tenant bool
	// Elsewhere says that another shard serves the class.
	Elsewhere bool
	// Closing says that the cluster takes no new ManagedResource.
	Closing bool
	// Abandoned lets ManagedResources go without a connection.
	Abandoned bool
	// Releasing has the ManagedResources that no Set controls release their objects, and wait for the next Target of their class.
	Releasing bool
}

// Usable returns nil if the route's cluster can be used now, and else the outage.
func (r Route) Usable() error {
	switch {
	case r.Err != nil:
		return outage(r.Err)
	case r.Cluster == nil:
		return ErrConnecting
	default:
		return r.Cluster.State().Err
	}
}

// Identity returns the UID of the cluster's kube-system, or "" if it is not known.
func (r Route) Identity() types.UID {
	if r.UID == "" && r.Cluster != nil {
		return r.Cluster.State().UID
	}
	return r.UID
}

type routeKey struct{ namespace, class string }

// Pool maps classes to clusters: the built-in class in every namespace, and
// each Target's class in its own.
type Pool struct {
	builtInClass string
	builtIn      *Cluster

	mu       sync.RWMutex
	routes   map[routeKey]Route
	listener func(namespace, class string)

	isTenant func(namespace string) bool
	// tenants are the built-in target as each tenant sees it, for as long as someone uses that.
	tenants   map[string]weak.Pointer[Cluster]
	tenantsMu sync.Mutex
}

// NewPool returns a pool that serves one class on the built-in target, unless that is nil.
// For all classes it serves the default one, whose finalizer they share.
func NewPool(builtInClass string, builtIn *Cluster) *Pool {
	if builtInClass == "" || builtInClass == resourcesv1alpha1.AllClasses {
		builtInClass = resourcesv1alpha1.DefaultClass
	}
	return &Pool{builtInClass: builtInClass, builtIn: builtIn, routes: map[routeKey]Route{}, listener: func(string, string) {}}
}

// Listen sets who is told when a route changes. The namespace is "" for the built-in target.
func (p *Pool) Listen(listener func(namespace, class string)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.listener = listener
}

// Get returns the route of a class in a namespace, or false if no one here serves it.
func (p *Pool) Get(namespace, class string) (Route, bool) {
	p.mu.RLock()
	defer p.mu.RUnlock()
	if route, found := p.routes[routeKey{namespace, class}]; found {
		return route, true
	}
	served := p.builtIn != nil && class == p.builtInClass
	switch {
	case namespace == "" || p.isTenant == nil || !p.isTenant(namespace):
		return Route{Cluster: p.builtIn}, served
	case served:
		return Route{Cluster: p.builtInAs(namespace), Tenant: true}, true
	default:
		return Route{Tenant: true}, false
	}
}

// ServeTenants keeps graft's own identity in the built-in target from the namespaces that are tenants. It comes before any Get.
func (p *Pool) ServeTenants(isTenant func(namespace string) bool) {
	p.isTenant, p.tenants = isTenant, map[string]weak.Pointer[Cluster]{}
}

func (p *Pool) builtInAs(namespace string) *Cluster {
	p.tenantsMu.Lock()
	defer p.tenantsMu.Unlock()
	view := p.tenants[namespace].Value()
	if view == nil {
		maps.DeleteFunc(p.tenants, func(_ string, known weak.Pointer[Cluster]) bool { return known.Value() == nil })
		view = p.builtIn.As(namespace, nil) // WakeBuiltIn covers every namespace.
		p.tenants[namespace] = weak.Make(view)
	}
	return view
}

// IsBuiltIn reports whether a cluster is the built-in target, whoever acts in it.
func (p *Pool) IsBuiltIn(cluster *Cluster) bool { return cluster.SharesConnection(p.builtIn) }

// Set gives a class a route in one namespace, which wins over the built-in target.
func (p *Pool) Set(namespace, class string, route Route) {
	p.mu.Lock()
	p.routes[routeKey{namespace, class}] = route
	listener := p.listener
	p.mu.Unlock()
	listener(namespace, class)
}

// Remove undoes Set.
func (p *Pool) Remove(namespace, class string) {
	p.mu.Lock()
	delete(p.routes, routeKey{namespace, class})
	listener := p.listener
	p.mu.Unlock()
	listener(namespace, class)
}

// WakeBuiltIn tells the listener that the state of the built-in target has changed.
func (p *Pool) WakeBuiltIn() {
	p.mu.RLock()
	listener := p.listener
	p.mu.RUnlock()
	listener("", p.builtInClass)
}

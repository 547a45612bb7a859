package target

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"strings"
	"sync"
	"weak"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/transport"

	"github.com/graft/graft/internal/content"
	"github.com/graft/graft/internal/tenancy"
	"github.com/graft/graft/pkg/inventory"
)

// tenant is what a Cluster has that acts under a tenant's name.
type tenant struct {
	user     string
	onChange func()

	// The connection's mutex guards these. session ends with parent, the connection's, or when the tenant is closed.
	parent, session context.Context
	endSession      context.CancelCauseFunc
	closed          bool

	// confirmedIn is the session in which the cluster was seen to take the tenant's name, and confirmedAt the count of dials then.
	confirming  sync.Mutex
	confirmedIn context.Context
	confirmedAt int64
}

// As returns the cluster as a namespace's tenant sees it. It shares the connection and its probe, but no
// client, watch or cache, so whatever it tells was read with the tenant's rights. Closing it leaves the
// connection open. onChange, if set, is called when its State changes, and must not block.
func (c *Cluster) As(namespace string, onChange func()) *Cluster {
	view := &Cluster{connection: c.connection, tenant: &tenant{user: tenancy.User(namespace), onChange: onChange}}
	client := *c.client
	client.Transport = transport.NewImpersonatingRoundTripper(
		transport.ImpersonationConfig{UserName: view.tenant.user, Groups: []string{tenancy.Group}}, client.Transport)
	utilruntime.Must(view.useClient(&client)) // The same config has made the connection's own clients.

	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.tenants, func(known weak.Pointer[Cluster], _ bool) bool { return known.Value() == nil })
	c.tenants[weak.Make(view)] = true
	return view
}

// Tenant returns the user that the cluster's requests act as, or "" for the connection's own.
func (c *Cluster) Tenant() string {
	if c.tenant == nil {
		return ""
	}
	return c.tenant.user
}

// SharesConnection reports whether two clusters differ at most in who acts. Either may be nil.
func (c *Cluster) SharesConnection(other *Cluster) bool {
	return c != nil && other != nil && c.connection == other.connection
}

// users returns every Cluster that is on the connection.
func (c *connection) users() []*Cluster {
	c.mu.Lock()
	defer c.mu.Unlock()
	all := []*Cluster{c.own}
	for known := range c.tenants {
		if view := known.Value(); view != nil {
			all = append(all, view)
		}
	}
	return all
}

func (t *tenant) sessionWithin(parent context.Context) context.Context {
	if t.parent != parent {
		t.parent = parent
		t.session, t.endSession = context.WithCancelCause(parent)
	}
	if t.closed {
		t.endSession(errClosed)
	}
	return t.session
}

// closeTenant ends a tenant's requests and watches.
func (c *Cluster) closeTenant() {
	c.mu.Lock()
	c.tenant.closed = true
	c.tenant.sessionWithin(c.session)
	delete(c.tenants, weak.Make(c))
	c.mu.Unlock()
	c.Watches.reset()
	c.awaitRequests()
}

// concealedError stands for a fault of the connection, whose text may name its address, its user or a plugin's output.
type concealedError struct{ opaqueError }

func (concealedError) Error() string {
	return "the target cluster cannot be used now; the cause is shown to those who run it"
}

// conceal leaves an error as it is unless it would tell a tenant about the connection.
func (t *tenant) conceal(err error) error {
	switch {
	case t == nil:
		return err
	case apierrors.IsForbidden(err) && strings.Contains(err.Error(), "cannot impersonate"):
		return t.notImpersonable() // The server names the connection's user.
	case !IsOutage(err) || errors.Is(err, ErrConnecting) || apierrors.IsServiceUnavailable(err):
		return err
	default:
		return outage(concealedError{opaqueError{err}})
	}
}

func (t *tenant) notImpersonable() error {
	return forbidden("graft may not act as the tenant; in the target cluster, grant graft's credentials impersonate on the user %s "+
		"and the group %s, and every user create on selfsubjectreviews", t.user, tenancy.Group)
}

// CheckTenant returns a 403 if the cluster does not let this one act as its tenant.
func (c *Cluster) CheckTenant(ctx context.Context) error {
	return c.request(ctx, func(context.Context) error { return nil })
}

// confirmTenant asks who the cluster takes a tenant for, once per session and after each
// dial. Behind a proxy that drops the request for impersonation, it would have the connection's rights.
func (c *Cluster) confirmTenant(ctx, session context.Context) error {
	t := c.tenant
	if t == nil {
		return nil
	}
	t.confirming.Lock()
	defer t.confirming.Unlock()
	dials := c.identity.dials.Load()
	if t.confirmedIn == session && t.confirmedAt == dials {
		return nil
	}
	answer, err := c.review(ctx, authenticationv1.SchemeGroupVersion.WithResource("selfsubjectreviews"), &authenticationv1.SelfSubjectReview{})
	switch {
	case apierrors.IsForbidden(err):
		return t.notImpersonable()
	case apierrors.IsNotFound(err):
		return forbidden("the target cluster has no SelfSubjectReview, so it cannot show that graft acts as %s; tenants need Kubernetes 1.28 or later", t.user)
	case err != nil:
		return err
	case content.String(answer.Object, "status", "userInfo", "username") != t.user:
		return forbidden("the target cluster does not take graft for %s; let the Impersonate headers through the proxy in front of it", t.user)
	}
	t.confirmedIn, t.confirmedAt = session, dials
	return nil
}

func forbidden(format string, args ...any) error {
	return &apierrors.StatusError{ErrStatus: metav1.Status{
		Status: metav1.StatusFailure, Code: http.StatusForbidden, Reason: metav1.StatusReasonForbidden, Message: fmt.Sprintf(format, args...),
	}}
}

// MayPatch reports whether the cluster lets this one's user change an object.
func (c *Cluster) MayPatch(ctx context.Context, id inventory.ID) (allowed bool, err error) {
	resource, err := c.ResolveAnyVersion(ctx, id.GroupKind().WithVersion("v1"))
	if err != nil {
		return false, err
	}
	question := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{
		ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: "patch", Group: id.Group, Resource: resource.Resource, Namespace: id.Namespace, Name: id.Name},
	}}
	if resource.GroupResource() == namespaces.GroupResource() {
		question.Spec.ResourceAttributes.Namespace = id.Name // A Role in a Namespace can give rights to it.
	}
	err = c.request(ctx, func(ctx context.Context) error {
		answer, err := c.review(ctx, authorizationv1.SchemeGroupVersion.WithResource("selfsubjectaccessreviews"), question)
		allowed = err == nil && content.Get(answer.Object, "status", "allowed") == true
		return err
	})
	return allowed, err
}

// review sends a question that the server answers and does not store.
func (c *Cluster) review(ctx context.Context, resource schema.GroupVersionResource, question runtime.Object) (*unstructured.Unstructured, error) {
	body, err := runtime.DefaultUnstructuredConverter.ToUnstructured(question)
	if err != nil {
		return nil, err
	}
	return c.objects.Resource(resource).Create(ctx, &unstructured.Unstructured{Object: body}, metav1.CreateOptions{})
}

// Package tenancy says who is a tenant, under which name it acts, and which Targets it may use.
//
// It decides nothing about objects: RBAC in the target does, since every request of a
// tenant goes out under that name. What is left here are the few things that graft does
// with its own rights, and that a tenant must not be able to steer.
package tenancy

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/pkg/origin"
)

// Group is the one group of every tenant.
const Group = "graft:tenants"

// User returns the name under which a namespace's bundles act.
func User(namespace string) string { return "graft:tenant:" + namespace }

// Policy is --tenants and --trusted-namespace. The zero value trusts every namespace.
type Policy struct {
	Enabled bool
	Trusted []string
}

// IsTenant reports whether a namespace of the source is denied graft's own rights.
func (p Policy) IsTenant(namespace string) bool {
	return p.Enabled && !slices.Contains(p.Trusted, namespace)
}

// Collects reports whether the garbage collector may delete an object, which it does with graft's own
// rights. It goes by the namespace in the stamp, or else the object's: a tenant can label one and release it.
func (p Policy) Collects(object metav1.Object) bool {
	if stamp, stamped := origin.Parse(origin.StampOf(object)); stamped {
		return !p.IsTenant(stamp.Namespace)
	}
	return !p.IsTenant(object.GetNamespace())
}

// Standing is on what terms a Target is served. The zero value is that of one with credentials of its own.
type Standing struct {
	// Lender is the Target whose connection it uses.
	Lender *graftv1alpha1.Target
	// Refusal says why it gets no connection at all, and Reason is the word for that in its Ready condition.
	Refusal error
	Reason  string
}

// Judge returns a Target's standing. lender is the Target that it names, or nil if there is none.
func (p Policy) Judge(t, lender *graftv1alpha1.Target) Standing {
	switch from, borrows := t.Lender(); {
	case !borrows && p.IsTenant(t.Namespace):
		return refuse(graftv1alpha1.ReasonNotTrusted, fmt.Errorf("namespace %s is a tenant's, so its Targets cannot have credentials of their own; "+
			"borrow a cluster with a TargetDiscovery from: Targets, or have graft run with --trusted-namespace=%[1]s", t.Namespace))
	case !borrows:
		return Standing{}
	case lender == nil || !p.Lends(lender, t.Namespace):
		// One message for all causes, so that it does not tell which Targets exist.
		return refuse(graftv1alpha1.ReasonNotLent, fmt.Errorf("no Target %s lends its cluster to this namespace; "+
			"ask its owners to add %s to its spec.tenants", from, t.Namespace))
	default:
		return Standing{Lender: lender}
	}
}

// Lends reports whether a Target lends its cluster to a namespace.
func (p Policy) Lends(lender *graftv1alpha1.Target, namespace string) bool {
	_, borrows := lender.Lender()
	return slices.Contains(lender.Spec.Tenants, namespace) && lender.DeletionTimestamp == nil && !borrows && !p.IsTenant(lender.Namespace)
}

func refuse(reason string, cause error) Standing {
	return Standing{Refusal: cause, Reason: reason}
}

// IsTenant reports whether the Target's bundles have a tenant's rights at most.
func (s Standing) IsTenant() bool { return s.Lender != nil || s.Refusal != nil }

// Shard returns the shard that serves a Target: the one that has its connection.
func (s Standing) Shard(t *graftv1alpha1.Target) string {
	if s.Lender != nil {
		t = s.Lender
	}
	return t.Labels[graftv1alpha1.ShardLabel]
}

// Vouched returns a Target's pin if others may go by it, and else "". A tenant can write any pin into its Target.
func (s Standing) Vouched(pin types.UID) types.UID {
	if s.Refusal != nil || s.Lender != nil && s.Lender.Pin() != pin {
		return ""
	}
	return pin
}

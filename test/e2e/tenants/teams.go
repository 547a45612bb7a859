package tenants

import (
	"encoding/json"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	authorizationv1 "k8s.io/api/authorization/v1"

	"github.com/graft/graft/internal/status"
	"github.com/graft/graft/test/controlplane"
	. "github.com/graft/graft/test/harness"
)

const (
	// The platform's bundle and the value in its ConfigMap, which no tenant is to learn.
	privateBundle, privateValue = "unannounced", "classified"
	everyVerb                   = "get, list, watch, create, update, patch, delete"
)

func userOf(namespace string) string { return "graft:tenant:" + namespace }

// newTenant makes a namespace whose tenant may do anything to some kinds in the target's namespace of that name.
func newTenant() string {
	GinkgoHelper()
	ns := NewNamespace()
	Target.CreateObjects(ns, "{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: tenant, namespace: $NS}}",
		`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: tenant, namespace: $NS},
		  roleRef: {kind: Role, name: tenant}, subjects: [{kind: User, name: "`+userOf(ns)+`"}]}`)
	allow(ns, everyVerb)
	return ns
}

// allow replaces a tenant's verbs, and waits until the authorizer knows.
func allow(namespace, verbs string) {
	GinkgoHelper()
	Target.Object("rbac.authorization.k8s.io/v1/Role", namespace, "tenant").Patch(`{rules: [{apiGroups: ["", apps, autoscaling],
		resources: [configmaps, services, pods, events, namespaces, deployments, horizontalpodautoscalers], verbs: [` + verbs + `]}]}`)
	Eventually(func() bool {
		review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User: userOf(namespace), ResourceAttributes: &authorizationv1.ResourceAttributes{Namespace: namespace, Verb: "delete", Resource: "configmaps"},
		}}
		Expect(Target.Create(Ctx, review)).To(Succeed())
		return review.Status.Allowed
	}).Should(Equal(strings.Contains(verbs, "delete")))
}

// in puts a manifest into a namespace other than its bundle's.
func in(namespace, manifest string) string { return JoinManifests(namespace, manifest) }

// shown is all that a tenant is told about an object of its own.
func shown(o *Object) string {
	return string(Must(json.Marshal(o.Field("status")))) + strings.Join(o.Events(), "\n")
}

func waitForbidden(b *Bundle, words ...string) {
	GinkgoHelper()
	Eventually(func() status.Status { return status.Of(b.MR()) }).Should(And(
		HaveField("Cause", status.Forbidden), HaveField("Message", ContainAll(append(words, userOf(b.Key.Namespace))...))))
}

// underOwnName returns a user's requests for objects that went out without a tenant's name, but for the probe's.
func underOwnName(user string) []controlplane.Request {
	return slices.DeleteFunc(Target.RequestsBy(user, ""), func(r controlplane.Request) bool {
		return r.As != "" || r.Resource == "" || r.Resource == "namespaces" && r.Name == "kube-system"
	})
}

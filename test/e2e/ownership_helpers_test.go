package e2e

import (
	"fmt"
	"slices"
	"sync"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/graft/graft/test/controlplane"
)

const (
	// strangerStamp is that of a ManagedResource in another source cluster.
	strangerStamp = "elsewhere:shop/db"
	holdFinalizer = `{metadata: {finalizers: [example.com/hold]}}`
	noFinalizers  = `{metadata: {finalizers: null}}`
)

func portServiceYAML(name string, port int) string {
	return fmt.Sprintf("{apiVersion: v1, kind: Service, metadata: {name: %s, namespace: $NS}, spec: {ports: [{port: %d}]}}", name, port)
}

func bareNamespaceYAML(name string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: Namespace\nmetadata: {name: %s}\n", name)
}

func bareClaimYAML(name, accessMode string) string {
	return fmt.Sprintf(`apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: %s, namespace: $NS}
spec: {accessModes: [%s], resources: {requests: {storage: 1Gi}}}
`, name, accessMode)
}

// deletesBy lists what a user has deleted in a namespace of the target, in order, as "resource/name".
func deletesBy(user, namespace string) (deleted []string) {
	for _, r := range target.writes(user, namespace) {
		if r.Verb == "delete" && r.Code < 300 {
			deleted = append(deleted, r.Resource+"/"+r.Name)
		}
	}
	return deleted
}

// expectIntact returns a check that objects are still the ones they are now, and not on their way out.
func expectIntact(objects ...*object) func() {
	GinkgoHelper()
	identities := func() (all []string) {
		GinkgoHelper()
		for _, o := range objects {
			all = append(all, fmt.Sprintf("%s %s terminating=%t", o, o.uid(), o.terminating()))
		}
		return all
	}
	before := identities()
	return func() {
		GinkgoHelper()
		Expect(identities()).To(Equal(before))
	}
}

// graftBehindRelay starts a controller whose requests to the target pass a hook.
func graftBehindRelay(namespace string, flags ...string) (*ownGraft, *controlplane.Relay) {
	GinkgoHelper()
	relay, kubeconfig := target.newRelay(uniqueName("relayed"))
	return startGraft(namespace, append(slices.Clone(flags), "--target-kubeconfig="+kubeconfig)...), relay
}

// raceFirstDelete holds the first delete that start leads to, until race has run.
func raceFirstDelete(relay *controlplane.Relay, start, race func()) {
	GinkgoHelper()
	raceFirst(relay, func(e *controlplane.Exchange) bool { return e.Verb == "delete" }, start, race)
}

// raceFirst is raceFirstDelete for any request.
func raceFirst(relay *controlplane.Relay, matches func(*controlplane.Exchange) bool, start, race func()) {
	GinkgoHelper()
	arrived, raced := make(chan struct{}), make(chan struct{})
	announce := sync.OnceFunc(func() { close(arrived) })
	relay.SetHook(func(e *controlplane.Exchange) {
		if matches(e) {
			announce()
			select {
			case <-raced:
			case <-e.Done():
			}
		}
	})
	start()
	Eventually(arrived).Should(BeClosed())
	race()
	close(raced)
}

// policyCase is a way to set a policy.
type policyCase string

const (
	policyByFlag     policyCase = "flag"
	policyOnResource policyCase = "annotation on the ManagedResource"
	// policyOverFlag gives the flag another value, which the annotation has to override.
	policyOverFlag policyCase = "annotation, against the flag"
)

// draft returns a bundle that is under the policy, and the audit user of its controller.
func (how policyCase) draft(namespace, policy, value, otherValue string, manifests ...string) (*testBundle, string) {
	GinkgoHelper()
	b := draftBundle(namespace, "app", manifests...)
	if how != policyByFlag {
		b.withAnnotation("graft.dev/"+policy, value)
	}
	if how == policyOnResource {
		return b, sharedUser
	}
	if how == policyOverFlag {
		value = otherValue
	}
	g := startGraft(namespace, "--"+policy+"="+value)
	return b.withClass(g.class), g.class
}

func policyEntries(cases ...policyCase) (entries []TableEntry) {
	for _, how := range cases {
		entries = append(entries, Entry("set by "+string(how), how))
	}
	return entries
}

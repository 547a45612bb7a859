package ownership

import (
	. "github.com/onsi/ginkgo/v2"

	. "github.com/graft/graft/test/harness"
)

// policyCase is a way to set a policy.
type policyCase string

const (
	policyByFlag     policyCase = "flag"
	policyOnResource policyCase = "annotation on the ManagedResource"
	// policyOverFlag gives the flag another value, which the annotation has to override.
	policyOverFlag policyCase = "annotation, against the flag"
)

// draft returns a bundle that is under the policy, and the audit user of its controller.
func (how policyCase) draft(namespace, policy, value, otherValue string, manifests ...string) (*Bundle, string) {
	GinkgoHelper()
	b := DraftBundle(namespace, "app", manifests...)
	if how != policyByFlag {
		b.WithAnnotation("graft.dev/"+policy, value)
	}
	if how == policyOnResource {
		return b, SharedUser
	}
	if how == policyOverFlag {
		value = otherValue
	}
	g := StartGraft(namespace, "--"+policy+"="+value)
	return b.WithClass(g.Class), g.Class
}

func policyEntries(cases ...policyCase) (entries []TableEntry) {
	for _, how := range cases {
		entries = append(entries, Entry("set by "+string(how), how))
	}
	return entries
}

package install

import (
	"os"
	"path/filepath"
	"slices"

	. "github.com/onsi/gomega"

	"github.com/graft/graft/test/controlplane"
	. "github.com/graft/graft/test/harness"
)

// checkGateRights asks RBAC what graft, and the holder of each role, may do to what the gates rest on.
func (r chartRelease) checkGateRights(ns string) {
	r.install("--reset-values", "--set=shards={eu},rbac.targetClusterRole=")
	authorRole := ParseManifests(string(Must(os.ReadFile(filepath.Join(Must(controlplane.RepositoryRoot()), "example", "tenants", "hub.yaml")))))[1]
	authorRole.SetName(ns)
	Expect(r.Create(Ctx, authorRole)).To(Succeed())
	prefix := "graft:" + r.namespace + ":"
	for account, role := range map[string]string{"approver": prefix + "approver", "window-editor": prefix + "window-editor", "author": authorRole.GetName()} {
		r.Kubectl("-n="+r.namespace, "create", "rolebinding", account, "--clusterrole="+role, "--serviceaccount="+r.namespace+":"+account).OK()
	}

	const approvals, windows, sets, status = "approvals.graft.dev", "changewindows.graft.dev", "managedresourcesets.graft.dev", "managedresourcesets/status.graft.dev"
	reads, writes := []string{"get", "list", "watch"}, []string{"create", "update", "patch", "delete"}
	all := slices.Concat(reads, writes)
	for account, rights := range map[string]map[string][]string{
		"graft":          {approvals: reads, windows: reads, status: {"update", "patch"}},
		"graft-shard-eu": {approvals: nil, windows: nil, status: nil},
		"author":         {approvals: reads, windows: reads, sets: all, status: nil},
		"window-editor":  {approvals: reads, windows: all, sets: reads, status: nil, "targets.graft.dev": reads, "secrets": nil},
		"approver": {
			approvals: {"get", "list", "watch", "create", "delete"}, windows: reads, sets: reads, status: nil,
			"targets.graft.dev": reads, "managedresources.resources.gardener.cloud": reads, "secrets": nil,
		},
	} {
		for resource, verbs := range rights {
			Eventually(func() []string {
				return slices.DeleteFunc(slices.Clone(all), func(verb string) bool { return !r.may(account, verb+" "+resource) })
			}).Should(ConsistOf(verbs), "%s on %s", account, resource)
		}
	}
	Expect(r.Kubectl("get", "clusterroles", "--selector=app.kubernetes.io/name=graft", "-o=yaml").OK()).To(
		And(ContainSubstring(prefix+"approver"), Not(ContainSubstring("aggregate-to"))))
}

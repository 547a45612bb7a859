package install

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/graft/graft/test/controlplane"
	. "github.com/graft/graft/test/harness"
)

var _ = Describe("the chart's values", func() {
	render := func(args ...string) Outcome {
		return Source.Helm(append([]string{"template", "one", chartPath(), "--namespace=ops"}, args...)...)
	}

	It("add monitoring that is narrowed to the release", func() {
		objects := ParseManifests(render("--show-only=templates/monitoring.yaml",
			"--set=monitoring.serviceMonitor=true,monitoring.alerts=true,monitoring.dashboard=true,monitoring.labels.team=a").OK())
		Expect(objects).To(HaveEach(HaveField("GetLabels()", HaveKeyWithValue("team", "a"))))
		Expect(objects).To(ConsistOf(
			HaveField("GetKind()", "ServiceMonitor"),
			HaveField("Object", WithTransform(func(rules any) string { return fmt.Sprint(rules) }, ContainSubstring(`graft_sets{job="one-graft", namespace="ops"`))),
			HaveField("Object", HaveKeyWithValue("data", HaveKeyWithValue("graft.json", MatchJSON(Must(os.ReadFile(chartPath("files", "dashboard.json"))))))),
		))
	})

	It("grant the read that clusterID <cluster> needs", func() {
		Expect(render("--set=clusterID=<cluster>").OK()).To(ContainAll("--cluster-id=<cluster>", "resourceNames: [cluster-identity]"))
	})

	It("leave the shards on the one ServiceAccount that the user binds", func() {
		rendered := render("--set=shards={eu},rbac.create=false,crds.install=false").OK()
		Expect(strings.Count(rendered, "serviceAccountName: one-graft\n")).To(Equal(2))
		Expect(strings.Count(rendered, "kind: ServiceAccount\n")).To(Equal(1))
	})

	DescribeTable("make the role for approving only where Sets are served",
		func(values string, want ...string) {
			var roles []string
			for _, object := range ParseManifests(render("--show-only=templates/rbac.yaml", "--set="+values).OK()) {
				if object.GetName() == "one-graft:ops:approver" {
					roles = append(roles, object.GetKind()+"/"+object.GetNamespace())
				}
			}
			Expect(roles).To(ConsistOf(want))
		},
		Entry(nil, "shards={eu}", "ClusterRole/"),
		Entry(nil, "namespaces={a,b}", "Role/a", "Role/b"),
		Entry(nil, "rbac.fleet=false"),
		Entry(nil, "resourceClass=*"),
	)

	It("grant the Lease that extraArgs names, and keep --install-crds from the shards", func() {
		rendered := render("--set=shards={eu},crds.install=false", "--set=extraArgs={--install-crds,--leader-election-id,mine,--leader-election-namespace=locks}").OK()
		Expect(rendered).To(ContainAll(`resourceNames: ["mine"]`, `resourceNames: ["mine-shard-eu"]`, "namespace: locks"))
		Expect(strings.Count(rendered, `- "--install-crds"`)).To(Equal(1))
	})

	// The rules are evaluated in a module of their own, which keeps Prometheus out of graft's dependencies.
	It("add alerts that fire when they should, and a dashboard whose queries answer", func() {
		rules := ParseManifests(render("--show-only=templates/monitoring.yaml", "--set=monitoring.alerts=true,shards={eu}").OK())[0]
		elsewhereRun(filepath.Join(Must(controlplane.RepositoryRoot()), "test", "monitoring"), "env", "GOWORK=off", "go", "test", "-count=1", "-vet=off", ".",
			"-rules="+TempFile("rules.json", string(Must(json.Marshal(rules.Object["spec"])))))
	})

	DescribeTable("are refused with the cause",
		func(values, cause string) {
			Expect(render("--set=" + values)).To(And(HaveField("Code", 1), HaveField("Stderr", ContainSubstring(cause))))
		},
		Entry(nil, "replicaCount=2", "replicaCount"),
		Entry(nil, "tenants.trustedNamespaces={platform}", "without tenants.enabled"),
		Entry(nil, "credentials.providers[0].name=aws", "servers"),
		Entry(nil, "credentials.env[0].name=A", "without credentials.providers"),
		Entry(nil, "policies.cascade=yes", "cascade"),
		Entry(nil, "shards={eu},rbac.fleet=false", "shards need the rights"),
	)
})

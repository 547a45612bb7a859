package install

import (
	"encoding/base64"
	"fmt"

	. "github.com/onsi/gomega"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	. "github.com/graft/graft/test/harness"
)

// checkDiscovery has no role for the built-in target, which would cover up a missing right.
func (r chartRelease) checkDiscovery(ns string) {
	const least = "--set=rbac.targetClusterRole="
	r.ServeInventory("cluster.x-k8s.io", "Cluster", "v1beta2")
	r.ServeInventory("multicluster.x-k8s.io", "ClusterProfile", "v1alpha2")
	r.install(least, "--set=rbac.discovery={ClusterAPI,ClusterProfile}")
	g, refusedBefore := r.start("graft"), len(r.refused())
	r.PutSecret(ns, "eu-1-kubeconfig", map[string][]byte{"value": KubeconfigFor(Target, ns)})
	cluster := r.CreateObjects(ns, FlowYAML("cluster.x-k8s.io/v1beta2", "Cluster", "eu-1", "spec: {}"))
	cluster.PatchStatus("{initialization: {controlPlaneInitialized: true}}")
	profile := r.CreateObjects(ns, FlowYAML("multicluster.x-k8s.io/v1alpha2", "ClusterProfile", "eu-2", "spec: {}"))
	profile.PatchStatus(fmt.Sprintf("{accessProviders: [{name: login, cluster: {server: %q, certificate-authority-data: %s}}]}",
		Target.URL, base64.StdEncoding.EncodeToString(Target.Config.CAData)))

	capi, profiles := r.AddDiscovery(ns, "capi", "from: ClusterAPI"), r.AddDiscovery(ns, "profiles", "from: ClusterProfile")
	joined, read := capi.WaitConnected("eu-1", Target), profiles.Target("eu-2", Target)
	cluster.Patch("metadata: {labels: {size: large}}")
	Eventually(joined.Labels).Should(HaveKey("size"))
	read.WaitExists()
	read.WaitReason(graftv1alpha1.ReasonInvalidKubeconfig, "one with the name login")
	profile.Delete()
	read.WaitGone()
	Expect(r.refused()[refusedBefore:]).NotTo(ContainElement(MatchRegexp(`^(targets|targetdiscoveries|clusters|clusterprofiles|events)/`)))

	r.install(least)
	for _, action := range []string{"create targets.graft.dev", "delete targets.graft.dev", "list clusters.cluster.x-k8s.io"} {
		Eventually(r.may).WithArguments("graft", action).Should(BeFalse(), action)
	}
	cluster.Delete()
	capi.WaitReason(graftv1alpha1.ReasonCannotList, "rbac.discovery={ClusterAPI}")
	Expect(joined.Typed().DeletionTimestamp).To(BeNil())
	Expect(g.Terminate()).To(BeZero())
}

package rollback

import (
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/graft/graft/pkg/bundle"
)

func TestRollback(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "rollback")
}

func manifests(text string) (all []bundle.Manifest) {
	for line := range strings.Lines(text) {
		object := &unstructured.Unstructured{}
		Expect(yaml.Unmarshal([]byte(line), object)).To(Succeed())
		all = append(all, bundle.Manifest{Object: object})
	}
	return all
}

func object(apiVersion, kind, metadata, spec string) string {
	return "{apiVersion: " + apiVersion + ", kind: " + kind + ", metadata: {name: x, " + metadata + "}, spec: {" + spec + "}}\n"
}

func definition(metadata, spec string) string {
	return object("apiextensions.k8s.io/v1", "CustomResourceDefinition", metadata, spec)
}
func claim(spec string) string       { return object("v1", "PersistentVolumeClaim", "", spec) }
func statefulSet(spec string) string { return object("apps/v1", "StatefulSet", "", spec) }
func job(annotation string) string {
	return object("batch/v1", "Job", "annotations: {"+annotation+"}", "")
}

const scaledAway = "persistentVolumeClaimRetentionPolicy: {whenScaled: Delete}, "

var _ = DescribeTable("the harm of going back", func(stable, tried, harm string) {
	Expect(Harm(manifests(stable), manifests(tried), Policies{RunsHooks: true})).To(MatchRegexp("^" + harm))
},
	Entry("is none for a changed workload", statefulSet("replicas: 1"), statefulSet("replicas: 3"), "$"),
	Entry("is none for what was added", "", definition("", "")+claim("")+object("v1", "Namespace", "", ""), "$"),
	Entry("is none for a definition's labels", definition("labels: {chart: a}", "group: g"), definition("labels: {chart: b}", "group: g"), "$"),
	Entry("is none for other hooks", job("helm.sh/hook: pre-upgrade"), job("helm.sh/hook: 'pre-install,post-upgrade'"), "$"),
	Entry("is a changed definition", definition("", "versions: [v1]"), definition("", "versions: [v1, v2]"), "changed CustomResourceDefinition x"),
	Entry("is a dropped definition", definition("", ""), "", "dropped CustomResourceDefinition x"),
	Entry("is a grown claim", claim("size: 1Gi"), claim("size: 2Gi"), "changed PersistentVolumeClaim"),
	Entry("is a dropped Namespace", object("v1", "Namespace", "", ""), "", "dropped Namespace x"),
	Entry("is claims that go with replicas", statefulSet(scaledAway), statefulSet("replicas: 2"), "scaled up StatefulSet"),
	Entry("is none for a dropped StatefulSet whose claims stay", statefulSet("volumeClaimTemplates: [{}]"), "", "$"),
	Entry("is one whose claims went with it", statefulSet("volumeClaimTemplates: [{}], persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}"), "", "dropped StatefulSet"),
	Entry("is Helm's pre-upgrade hook", "", job("helm.sh/hook: pre-upgrade"), "has the pre-upgrade hook Job"),
	Entry("is Argo CD's", "", job("argocd.argoproj.io/hook: PreSync"), "has the pre-upgrade hook Job"),
)

var _ = It("takes a hook that is not run for an ordinary object", func() {
	Expect(Harm(nil, manifests(job("helm.sh/hook: pre-upgrade")), Policies{})).To(BeEmpty())
})

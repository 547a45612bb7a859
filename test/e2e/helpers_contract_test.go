package e2e

import (
	"fmt"
	"slices"

	jsonpatch "github.com/evanphx/json-patch/v5"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/test/controlplane"
)

// mergedYAML applies merge patches, written as YAML, to a manifest.
func mergedYAML(manifest string, patches ...string) string {
	GinkgoHelper()
	merged := must(yaml.YAMLToJSON([]byte(manifest)))
	for _, patch := range patches {
		merged = must(jsonpatch.MergePatch(merged, must(yaml.YAMLToJSON([]byte(patch)))))
	}
	return string(must(yaml.JSONToYAML(merged)))
}

// flowYAML is a namespaced manifest from its further top-level fields.
func flowYAML(apiVersion, kind, name, fields string) string {
	return fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata: {name: %q, namespace: $NS}\n%s\n", apiVersion, kind, name, fields)
}

// withContainer replaces a workload's containers by one named "main" with these fields.
func withContainer(workload, fields string) string {
	GinkgoHelper()
	return mergedYAML(workload, `spec: {template: {spec: {containers: [{name: main, `+fields+`}]}}}`)
}

// workloadOfKind is deploymentYAML, without a replica count, for the other kinds of the group apps.
func workloadOfKind(kind, name string) string {
	GinkgoHelper()
	return mergedYAML(deploymentYAML(name, 0), `{kind: `+kind+`, spec: {replicas: null}}`)
}

func oneShotJobYAML(name string) string {
	return flowYAML("batch/v1", "Job", name, `spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: "app:1"}]}}}`)
}

// equalYAML matches content, such as what field returns, against YAML.
func equalYAML(want string) OmegaMatcher {
	return WithTransform(yaml.Marshal, MatchYAML(want))
}

func haveCondition(status resourcesv1alpha1.ConditionStatus, reason string) OmegaMatcher {
	return And(HaveField("Status", status), HaveField("Reason", reason))
}

// fieldAt is field for Eventually and Consistently.
func (o *object) fieldAt(path string) func() any {
	return func() any { return o.field(path) }
}

// completePass returns once a whole pass has run that began after the call. It adds
// a comment to the manifests, which changes the checksum and nothing else.
func (b *testBundle) completePass() *testBundle {
	GinkgoHelper()
	secret := &corev1.Secret{}
	Expect(b.cluster.Get(ctx, b.key, secret)).To(Succeed())
	secret.Data["objects.yaml"] = append(secret.Data["objects.yaml"], "\n# once more\n"...)
	return b.updateData(secret.Data).waitApplied()
}

// completeForcedPass is completePass for one that sends every object, whatever the watches show.
func (b *testBundle) completeForcedPass() *testBundle {
	GinkgoHelper()
	return b.reconcile().completePass()
}

// expectAtRest shows that the shared graft stops writing to the objects, and that sending them again changes nothing.
func (b *testBundle) expectAtRest(objects ...*object) {
	GinkgoHelper()
	versions := func() (all []string) {
		for _, o := range objects {
			all = append(all, o.get().GetResourceVersion())
		}
		return all
	}
	writes := func() []controlplane.Request {
		return slices.DeleteFunc(target.writes(sharedUser, objects[0].key.Namespace), func(r controlplane.Request) bool {
			return !slices.ContainsFunc(objects, func(o *object) bool { return o.key.Name == r.Name })
		})
	}
	b.completeForcedPass() // The first update may still move fields between managers.
	versionsBefore, writesBefore := versions(), len(writes())
	b.completePass()
	Expect(writes()[writesBefore:]).To(BeEmpty())
	b.completeForcedPass()
	Expect(versions()).To(Equal(versionsBefore))
}

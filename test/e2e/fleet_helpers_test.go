package e2e

import (
	"fmt"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
)

// fleetTarget is a Target whose Secret has the same name.
type fleetTarget struct {
	*object
	// remote is the cluster that it leads to.
	remote *cluster
}

// fleetAddTarget leads a Target to remote, as a user named like the namespace. labels is YAML, such as "stage: canary".
func (c *cluster) fleetAddTarget(namespace, name string, remote *cluster, labels string) *fleetTarget {
	GinkgoHelper()
	return c.fleetAddTargetVia(namespace, name, remote, labels, fleetKubeconfig(remote, namespace))
}

func (c *cluster) fleetAddTargetVia(namespace, name string, remote *cluster, labels string, kubeconfig []byte) *fleetTarget {
	GinkgoHelper()
	c.putSecret(namespace, name, map[string][]byte{"kubeconfig": kubeconfig})
	return &fleetTarget{c.create(namespace, fleetTargetYAML(name, labels, "kubeconfigSecretRef: {name: "+name+"}")), remote}
}

func fleetKubeconfig(remote *cluster, user string) []byte {
	GinkgoHelper()
	return must(remote.NewUser(user, "system:masters")).KubeconfigData
}

func fleetTargetYAML(name, labels, spec string) string {
	return fmt.Sprintf("{apiVersion: graft.dev/v1alpha1, kind: Target, metadata: {name: %s, namespace: $NS, labels: {%s}}, spec: {%s}}", name, labels, spec)
}

func (t *fleetTarget) typed() *graftv1alpha1.Target {
	GinkgoHelper()
	typed := &graftv1alpha1.Target{}
	Expect(t.cluster.Get(ctx, t.key, typed)).To(Succeed())
	return typed
}

func (t *fleetTarget) waitReason(reason string, words ...string) *fleetTarget {
	GinkgoHelper()
	Eventually(func() []metav1.Condition { return t.typed().Status.Conditions }).
		Should(ContainElement(And(HaveField("Reason", reason), HaveField("Message", containAll(words...)))))
	return t
}

func (t *fleetTarget) setKubeconfig(kubeconfig []byte) {
	GinkgoHelper()
	t.secret().patch(string(must(yaml.Marshal(map[string]map[string][]byte{"data": {"kubeconfig": kubeconfig}}))))
}

func (t *fleetTarget) secret() *object {
	return t.cluster.object("Secret", t.key.Namespace, t.key.Name)
}

// newBundle creates a bundle of the Target's class, with one ConfigMap of the bundle's name.
func (t *fleetTarget) newBundle(name, value string) (*testBundle, *object) {
	GinkgoHelper()
	b := draftBundle(t.key.Namespace, name, configMapYAML(name, value)).withClass(t.key.Name).in(t.cluster).create()
	return b, t.remote.configMap(t.key.Namespace, name)
}

// fleetSet is a Set whose Secret holds one ConfigMap, <set>-<target>, which is unhealthy while its value is "bad".
type fleetSet struct{ *object }

func fleetSetYAML(name, spec string) string {
	return fmt.Sprintf("{apiVersion: graft.dev/v1alpha1, kind: ManagedResourceSet, metadata: {name: %s, namespace: $NS}, spec: {%s}}", name, spec)
}

// fleetAddSet selects the Targets without the label "out". spec is further YAML, such as "whenDeselected: Delete".
func (c *cluster) fleetAddSet(namespace, name, value, spec string) *fleetSet {
	GinkgoHelper()
	set := &fleetSet{c.object("ManagedResourceSet", namespace, name)}
	set.ship(value)
	c.create(namespace, fleetSetYAML(name,
		"targetSelector: {matchExpressions: [{key: out, operator: DoesNotExist}]}, template: {spec: {secretRefs: [{name: "+name+"}]}}, "+spec))
	return set
}

func (s *fleetSet) ship(value string) *fleetSet {
	GinkgoHelper()
	manifest := annotatedYAML(configMapYAML(s.configMapName("${graft.target}"), value), graftv1alpha1.HealthyWhen, "self.data.key != 'bad'")
	s.cluster.putSecret(s.key.Namespace, s.key.Name, manifestData(s.key.Namespace, []string{manifest}))
	return s
}

func (s *fleetSet) configMapName(targetName string) string {
	return fmt.Sprintf("%.20s-%s", s.key.Name, targetName)
}

// on returns the Set's ConfigMap on a Target.
func (s *fleetSet) on(t *fleetTarget) *object {
	return t.remote.configMap(s.key.Namespace, s.configMapName(t.key.Name))
}

func (s *fleetSet) child(t *fleetTarget) *testBundle {
	GinkgoHelper()
	return s.cluster.bundle(s.key.Namespace, graftv1alpha1.ChildName(s.key.Name, t.typed()))
}

func (s *fleetSet) typed() *graftv1alpha1.ManagedResourceSet {
	GinkgoHelper()
	typed := &graftv1alpha1.ManagedResourceSet{}
	Expect(s.cluster.Get(ctx, s.key, typed)).To(Succeed())
	return typed
}

// owned lists the names of the Set's children or copies.
func (s *fleetSet) owned(kind string) func() []string {
	return func() (names []string) {
		list := &metav1.PartialObjectMetadataList{}
		list.SetGroupVersionKind(resolveKind(kind))
		Expect(s.cluster.List(ctx, list, client.InNamespace(s.key.Namespace),
			client.MatchingLabels{graftv1alpha1.SetLabel: graftv1alpha1.LabelValue(s.key.Name)})).To(Succeed())
		for _, item := range list.Items {
			names = append(names, item.Name)
		}
		return names
	}
}

// waitReason waits for a status that describes the present spec, Secrets and Targets, and returns it.
func (s *fleetSet) waitReason(reason string, words ...string) (status graftv1alpha1.ManagedResourceSetStatus) {
	GinkgoHelper()
	Eventually(func(g Gomega) {
		set := s.typed()
		status = set.Status
		g.Expect(meta.FindStatusCondition(status.Conditions, graftv1alpha1.Ready)).
			To(And(Not(BeNil()), HaveField("Reason", reason), HaveField("Message", containAll(words...))), "%+v %+v", status.Conditions, status.Stages)
		g.Expect(status.ObservedInputs).To(Equal(s.inputs(set)))
	}).Should(Succeed())
	return status
}

func (s *fleetSet) inputs(set *graftv1alpha1.ManagedResourceSet) string {
	var targets graftv1alpha1.TargetList
	Expect(s.cluster.List(ctx, &targets, client.InNamespace(set.Namespace))).To(Succeed())
	var versions []string
	for _, ref := range set.Spec.Template.Spec.SecretRefs {
		versions = append(versions, s.cluster.object("Secret", set.Namespace, ref.Name).read().GetResourceVersion())
	}
	selected, _ := set.Select(targets.Items) // A broken selector picks none.
	return set.Inputs(versions, selected)
}

func fleetFinalizers(o *object) func() string {
	return func() string { return strings.Join(o.read().GetFinalizers(), ",") }
}

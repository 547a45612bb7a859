package harness

import (
	"fmt"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
)

// FleetTarget is a Target whose Secret has the same name.
type FleetTarget struct {
	*Object
	// Remote is the cluster that it leads to.
	Remote *Cluster
}

// AddTarget leads a Target to remote, as a user named like the namespace. labels is YAML, such as "stage: canary".
func (c *Cluster) AddTarget(namespace, name string, remote *Cluster, labels string) *FleetTarget {
	GinkgoHelper()
	return c.AddTargetVia(namespace, name, remote, labels, KubeconfigFor(remote, namespace))
}

func (c *Cluster) AddTargetVia(namespace, name string, remote *Cluster, labels string, kubeconfig []byte) *FleetTarget {
	GinkgoHelper()
	c.PutSecret(namespace, name, map[string][]byte{"kubeconfig": kubeconfig})
	return &FleetTarget{c.CreateObjects(namespace, TargetYAML(name, labels, "kubeconfigSecretRef: {name: "+name+"}")), remote}
}

// KubeconfigFor returns the kubeconfig of a new all-powerful user of remote.
func KubeconfigFor(remote *Cluster, user string) []byte {
	GinkgoHelper()
	return Must(remote.NewUser(user, "system:masters")).KubeconfigData
}

// TargetYAML takes the fields of its labels and its spec as YAML.
func TargetYAML(name, labels, spec string) string {
	return graftManifest(graftv1alpha1.TargetKind, name, labels, spec)
}

func (t *FleetTarget) Typed() *graftv1alpha1.Target {
	GinkgoHelper()
	typed := &graftv1alpha1.Target{}
	Expect(t.Cluster.Get(Ctx, t.Key, typed)).To(Succeed())
	return typed
}

func (t *FleetTarget) WaitReason(reason string, words ...string) *FleetTarget {
	GinkgoHelper()
	Eventually(func() []metav1.Condition { return t.Typed().Status.Conditions }).
		Should(ContainElement(And(HaveField("Reason", reason), HaveField("Message", ContainAll(words...)))))
	return t
}

func (t *FleetTarget) SetKubeconfig(kubeconfig []byte) {
	GinkgoHelper()
	t.Secret().Patch(string(Must(yaml.Marshal(map[string]map[string][]byte{"data": {"kubeconfig": kubeconfig}}))))
}

func (t *FleetTarget) Secret() *Object {
	return t.Cluster.Object("Secret", t.Key.Namespace, t.Key.Name)
}

// NewBundle creates a bundle of the Target's class, with one ConfigMap of the bundle's name.
func (t *FleetTarget) NewBundle(name, value string) (*Bundle, *Object) {
	GinkgoHelper()
	b := DraftBundle(t.Key.Namespace, name, ConfigMapYAML(name, value)).WithClass(t.Key.Name).In(t.Cluster).Create()
	return b, t.Remote.ConfigMap(t.Key.Namespace, name)
}

// FleetSet is a Set whose Secret holds one ConfigMap, <set>-<target>, which is unhealthy while its value is "bad".
type FleetSet struct{ *Object }

// SetYAML takes the fields of its spec as YAML.
func SetYAML(name, spec string) string {
	return graftManifest(graftv1alpha1.SetKind, name, "", spec)
}

// graftManifest leaves the spec untyped, because specs also show what the API server refuses.
func graftManifest(kind, name, labels, spec string) string {
	fieldsOf := func(text string) (fields map[string]any) {
		utilruntime.Must(yaml.Unmarshal([]byte("{"+text+"}"), &fields))
		return fields
	}
	manifest := &unstructured.Unstructured{Object: map[string]any{"metadata": map[string]any{"labels": fieldsOf(labels)}, "spec": fieldsOf(spec)}}
	manifest.SetGroupVersionKind(graftv1alpha1.GroupVersion.WithKind(kind))
	manifest.SetNamespace(AnyNamespace)
	manifest.SetName(name)
	return YAMLOf(manifest.Object)
}

// AddSet selects the Targets without the label "out". spec is further YAML, such as "whenDeselected: Delete".
func (c *Cluster) AddSet(namespace, name, value, spec string) *FleetSet {
	GinkgoHelper()
	set := &FleetSet{c.Object("ManagedResourceSet", namespace, name)}
	set.Ship(value)
	c.CreateObjects(namespace, SetYAML(name,
		"targetSelector: {matchExpressions: [{key: out, operator: DoesNotExist}]}, template: {spec: {secretRefs: [{name: "+name+"}]}}, "+spec))
	return set
}

// Ship puts the ConfigMap with a value into the Set's Secret, and further manifests beside it.
func (s *FleetSet) Ship(value string, further ...string) *FleetSet {
	GinkgoHelper()
	manifest := AnnotatedYAML(ConfigMapYAML(s.ConfigMapName("${graft.target}"), value), graftv1alpha1.HealthyWhen, "self.data.key != 'bad'")
	s.Cluster.PutSecret(s.Key.Namespace, s.Key.Name, ManifestData(s.Key.Namespace, append(further, manifest)))
	return s
}

func (s *FleetSet) ConfigMapName(targetName string) string {
	return fmt.Sprintf("%.20s-%s", s.Key.Name, targetName)
}

// On returns the Set's ConfigMap on a Target.
func (s *FleetSet) On(t *FleetTarget) *Object {
	return t.Remote.ConfigMap(s.Key.Namespace, s.ConfigMapName(t.Key.Name))
}

func (s *FleetSet) Child(t *FleetTarget) *Bundle {
	GinkgoHelper()
	return s.Cluster.Bundle(s.Key.Namespace, graftv1alpha1.ChildName(s.Key.Name, t.Typed()))
}

func (s *FleetSet) Typed() *graftv1alpha1.ManagedResourceSet {
	GinkgoHelper()
	typed := &graftv1alpha1.ManagedResourceSet{}
	Expect(s.Cluster.Get(Ctx, s.Key, typed)).To(Succeed())
	return typed
}

// Owned lists the names of the Set's children or copies.
func (s *FleetSet) Owned(kind string) func() []string {
	return func() (names []string) {
		list := &metav1.PartialObjectMetadataList{}
		list.SetGroupVersionKind(ResolveKind(kind))
		Expect(s.Cluster.List(Ctx, list, client.InNamespace(s.Key.Namespace),
			client.MatchingLabels{graftv1alpha1.SetLabel: graftv1alpha1.LabelValue(s.Key.Name)})).To(Succeed())
		for _, item := range list.Items {
			names = append(names, item.Name)
		}
		return names
	}
}

// WaitReason waits for a status that describes the present spec, Secrets and Targets, and returns it.
func (s *FleetSet) WaitReason(reason string, words ...string) (status graftv1alpha1.ManagedResourceSetStatus) {
	GinkgoHelper()
	Eventually(func(g Gomega) {
		set := s.Typed()
		status = set.Status
		g.Expect(meta.FindStatusCondition(status.Conditions, graftv1alpha1.Ready)).
			To(And(Not(BeNil()), HaveField("Reason", reason), HaveField("Message", ContainAll(words...))), "%+v %+v", status.Conditions, status.Stages)
		g.Expect(status.ObservedInputs).To(Equal(s.inputs(set)))
	}).Should(Succeed())
	return status
}

func (s *FleetSet) inputs(set *graftv1alpha1.ManagedResourceSet) string {
	var targets graftv1alpha1.TargetList
	Expect(s.Cluster.List(Ctx, &targets, client.InNamespace(set.Namespace))).To(Succeed())
	var versions []string
	selected, _ := set.Select(targets.Items) // A broken selector picks none.
	for _, name := range set.InputSecrets(selected) {
		versions = append(versions, s.Cluster.Object("Secret", set.Namespace, name).Read().GetResourceVersion())
	}
	return set.Inputs(versions, selected)
}

// FinalizersOf reads an object's finalizers, joined by commas, for Eventually.
func FinalizersOf(o *Object) func() string {
	return func() string { return strings.Join(o.Read().GetFinalizers(), ",") }
}

// WindowYAML takes the fields of its spec as YAML.
func WindowYAML(name, spec string) string {
	return graftManifest(graftv1alpha1.WindowKind, name, "", spec)
}

// ApprovalYAML takes the fields of its spec as YAML.
func ApprovalYAML(name, spec string) string {
	return graftManifest(graftv1alpha1.ApprovalKind, name, "", spec)
}

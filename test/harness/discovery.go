package harness

import (
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apiextensionsac "k8s.io/apiextensions-apiserver/pkg/client/applyconfiguration/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
)

// Discovery is a TargetDiscovery.
type Discovery struct{ *Object }

// AddDiscovery takes the fields of its spec as YAML.
func (c *Cluster) AddDiscovery(namespace, name, spec string) *Discovery {
	GinkgoHelper()
	return &Discovery{c.CreateObjects(namespace, DiscoveryYAML(name, spec))}
}

// DiscoveryYAML takes the fields of its spec as YAML.
func DiscoveryYAML(name, spec string) string {
	return graftManifest(graftv1alpha1.DiscoveryKind, name, "", spec)
}

func (d *Discovery) Typed() *graftv1alpha1.TargetDiscovery {
	GinkgoHelper()
	typed := &graftv1alpha1.TargetDiscovery{}
	Expect(d.Cluster.Get(Ctx, d.Key, typed)).To(Succeed())
	return typed
}

// WaitReason waits for a status that describes the present spec.
func (d *Discovery) WaitReason(reason string, words ...string) *Discovery {
	GinkgoHelper()
	generation := d.Typed().Generation
	Eventually(func() []metav1.Condition { return d.Typed().Status.Conditions }).Should(ContainElement(
		And(HaveField("Reason", reason), HaveField("Message", ContainAll(words...)), HaveField("ObservedGeneration", generation))))
	return d
}

// Target names one that may not exist yet.
func (d *Discovery) Target(name string, remote *Cluster) *FleetTarget {
	return &FleetTarget{d.Cluster.Object(graftv1alpha1.TargetKind, d.Key.Namespace, name), remote}
}

// WaitConnected waits for the Target of an entry.
func (d *Discovery) WaitConnected(name string, remote *Cluster) *FleetTarget {
	GinkgoHelper()
	t := d.Target(name, remote)
	t.WaitExists()
	return t.WaitReason(graftv1alpha1.ReasonConnected)
}

// ServeInventory defines another project's namespaced kind, with a status subresource and any
// field, at these versions alone. It stores the first of those that it was first given.
func (c *Cluster) ServeInventory(group, kind string, versions ...string) {
	GinkgoHelper()
	plural := strings.ToLower(kind) + "s"
	crd := c.Object("CustomResourceDefinition", "", plural+"."+group)
	stored, _ := crd.Field("status.storedVersions.0").(string)
	if stored == "" {
		stored = versions[0]
	}
	spec := apiextensionsac.CustomResourceDefinitionSpec().WithGroup(group).WithScope(apiextensionsv1.NamespaceScoped).
		WithNames(apiextensionsac.CustomResourceDefinitionNames().WithKind(kind).WithPlural(plural))
	served := map[string]bool{stored: false}
	for _, version := range versions {
		served[version] = true
	}
	for version, isServed := range served {
		spec.WithVersions(&WidgetCRDManifest(group).Spec.Versions[0])
		spec.Versions[len(spec.Versions)-1].WithName(version).WithServed(isServed).WithStorage(version == stored)
	}
	manifest := ParseManifests(YAMLOf(apiextensionsac.CustomResourceDefinition(crd.Key.Name).WithSpec(spec)))[0]
	Expect(c.Apply(Ctx, client.ApplyConfigurationFromUnstructured(manifest), client.ForceOwnership)).To(Succeed())
	for _, version := range versions {
		list := &metav1.PartialObjectMetadataList{}
		list.SetGroupVersionKind(ResolveKind(group + "/" + version + "/" + kind + "List"))
		Eventually(c.List).WithArguments(Ctx, list).Should(Succeed())
	}
}

package harness

import (
	"fmt"
	"strconv"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	eventsv1 "k8s.io/api/events/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
)

// Object names something in a cluster, which may not exist. Each method reads it afresh,
// so Eventually(o.stamp).Should(...) works. Readers give the zero value while it is absent.
type Object struct {
	Cluster *Cluster
	Kind    schema.GroupVersionKind
	Key     client.ObjectKey
}

// Object takes a built-in or graft kind, such as "Deployment", or "example.com/v1/Widget".
func (c *Cluster) Object(kind, namespace, name string) *Object {
	GinkgoHelper()
	return &Object{Cluster: c, Kind: ResolveKind(kind), Key: client.ObjectKey{Namespace: namespace, Name: name}}
}

func (c *Cluster) ConfigMap(namespace, name string) *Object {
	return c.Object("ConfigMap", namespace, name)
}

// ResolveKind takes a kind as Cluster.Object does.
func ResolveKind(kind string) schema.GroupVersionKind {
	GinkgoHelper()
	if i := strings.LastIndex(kind, "/"); i >= 0 {
		return schema.FromAPIVersionAndKind(kind[:i], kind[i+1:])
	}
	if apiVersion, ok := map[string]string{
		"APIService":               "apiregistration.k8s.io/v1",
		"CustomResourceDefinition": "apiextensions.k8s.io/v1",
		"Event":                    "events.k8s.io/v1",
		"ManagedResource":          "resources.gardener.cloud/v1alpha1",
		"ManagedResourceSet":       "graft.dev/v1alpha1",
		"TargetDiscovery":          "graft.dev/v1alpha1",
		"Target":                   "graft.dev/v1alpha1",
	}[kind]; ok {
		return schema.FromAPIVersionAndKind(apiVersion, kind)
	}
	for known := range Scheme.AllKnownTypes() {
		if known.Kind == kind && known.Version == "v1" {
			return known
		}
	}
	Fail("write the kind " + kind + " as <apiVersion>/<kind>")
	return schema.GroupVersionKind{}
}

func (o *Object) String() string { return fmt.Sprintf("%s %s", o.Kind.Kind, o.Key) }

func (o *Object) Stub() *unstructured.Unstructured {
	u := &unstructured.Unstructured{}
	u.SetGroupVersionKind(o.Kind)
	u.SetNamespace(o.Key.Namespace)
	u.SetName(o.Key.Name)
	return u
}

// Read returns an empty object if there is none.
func (o *Object) Read() *unstructured.Unstructured {
	GinkgoHelper()
	u := o.Stub()
	err := o.Cluster.Get(Ctx, o.Key, u)
	if apierrors.IsNotFound(err) || meta.IsNoMatchError(err) {
		return &unstructured.Unstructured{}
	}
	Expect(err).NotTo(HaveOccurred())
	return u
}

// Get fails the spec if the object is absent.
func (o *Object) Get() *unstructured.Unstructured {
	GinkgoHelper()
	u := o.Read()
	Expect(u.Object).NotTo(BeEmpty(), "%s does not exist", o)
	return u
}

// UID fails the spec if the object is absent, so that two absences never compare equal.
func (o *Object) UID() types.UID {
	GinkgoHelper()
	return o.Get().GetUID()
}

func (o *Object) Exists() bool                   { return o.Read().Object != nil }
func (o *Object) Terminating() bool              { return o.Read().GetDeletionTimestamp() != nil }
func (o *Object) Labels() map[string]string      { return o.Read().GetLabels() }
func (o *Object) Annotations() map[string]string { return o.Read().GetAnnotations() }
func (o *Object) Stamp() string                  { return o.Annotations()[resourcesv1alpha1.Origin] }

// Value is that of a ConfigMap made by ConfigMapYAML.
func (o *Object) Value() any { return o.Field("data.key") }

// Field follows a path such as "spec.containers.0.image", and gives nil where it ends early. Numbers are int64.
func (o *Object) Field(path string) any {
	var current any = o.Read().Object
	for step := range strings.SplitSeq(path, ".") {
		switch parent := current.(type) {
		case map[string]any:
			current = parent[step]
		case []any:
			i, err := strconv.Atoi(step)
			if err != nil || i >= len(parent) {
				return nil
			}
			current = parent[i]
		default:
			return nil
		}
	}
	return current
}

func (o *Object) WaitExists() *Object {
	GinkgoHelper()
	Eventually(o.Exists).Should(BeTrue(), "%s never appeared", o)
	return o
}

func (o *Object) WaitGone() {
	GinkgoHelper()
	Eventually(o.Exists).Should(BeFalse(), "%s never went", o)
}

// Patch sends a merge patch, written as YAML or JSON, as a controller named "e2e" would.
func (o *Object) Patch(patch string) {
	GinkgoHelper()
	o.PatchAs("e2e", patch)
}

// PatchAs is patch with another field manager: "kubectl-edit" is a person.
func (o *Object) PatchAs(manager, patch string) {
	GinkgoHelper()
	Expect(o.Cluster.Patch(Ctx, o.Stub(), MergePatch(patch), client.FieldOwner(manager))).To(Succeed())
}

// PatchStatus takes the content of status, in which $GEN stands for the object's generation.
func (o *Object) PatchStatus(status string) {
	GinkgoHelper()
	status = strings.ReplaceAll(status, "$GEN", strconv.FormatInt(o.Get().GetGeneration(), 10))
	patch := MergePatch(`{"status":` + string(Must(yaml.YAMLToJSON([]byte(status)))) + `}`)
	Expect(o.Cluster.Status().Patch(Ctx, o.Stub(), patch)).To(Succeed())
}

// MakeAvailable gives a Deployment the status of a finished rollout. It makes no pods.
func (o *Object) MakeAvailable() {
	GinkgoHelper()
	o.PatchStatus(fmt.Sprintf(`{observedGeneration: $GEN, replicas: %[1]d, updatedReplicas: %[1]d, readyReplicas: %[1]d, availableReplicas: %[1]d,
  conditions: [{type: Available, status: "True"}, {type: Progressing, status: "True", reason: NewReplicaSetAvailable}]}`, o.Field("spec.replicas")))
}

// Annotate removes the annotation if value is empty.
func (o *Object) Annotate(key, value string) {
	GinkgoHelper()
	quoted := strconv.Quote(value)
	if value == "" {
		quoted = "null"
	}
	o.Patch(fmt.Sprintf(`{metadata: {annotations: {%q: %s}}}`, key, quoted))
}

// Delete does not wait.
func (o *Object) Delete() {
	GinkgoHelper()
	Expect(o.Cluster.Delete(Ctx, o.Stub(), client.PropagationPolicy("Background"))).To(Succeed())
}

// Events returns the Events regarding the object, each as "Reason: note".
func (o *Object) Events() []string {
	GinkgoHelper()
	var list eventsv1.EventList
	Expect(o.Cluster.List(Ctx, &list, client.InNamespace(o.Key.Namespace))).To(Succeed())
	var events []string
	for _, event := range list.Items {
		if event.Regarding.Kind == o.Kind.Kind && event.Regarding.Name == o.Key.Name {
			events = append(events, event.Reason+": "+event.Note)
		}
	}
	return events
}

// WaitEvent waits for an Event with that reason whose note holds every one of words.
func (o *Object) WaitEvent(reason string, words ...string) {
	GinkgoHelper()
	Eventually(o.Events).Should(ContainElement(And(HavePrefix(reason+": "), ContainAll(words...))))
}

// MergePatch takes YAML or JSON.
func MergePatch(text string) client.Patch {
	GinkgoHelper()
	return client.RawPatch(types.MergePatchType, Must(yaml.YAMLToJSON([]byte(text))))
}

// FieldAt is field for Eventually and Consistently.
func (o *Object) FieldAt(path string) func() any {
	return func() any { return o.Field(path) }
}

// ScaleAs sets the replicas through the scale subresource, as an autoscaler and kubectl scale do.
func (o *Object) ScaleAs(manager string, replicas int) {
	GinkgoHelper()
	o.Cluster.Kubectl("patch", o.Kind.Kind, o.Key.Name, "-n", o.Key.Namespace, "--subresource=scale", "--type=merge",
		"--field-manager="+manager, fmt.Sprintf(`--patch={"spec": {"replicas": %d}}`, replicas)).OK()
}

// ObjectOf names a manifest's object. The client ignores the namespace of what is cluster-scoped.
func (c *Cluster) ObjectOf(manifest *unstructured.Unstructured) *Object {
	namespace := manifest.GetNamespace()
	if namespace == "" {
		namespace = metav1.NamespaceDefault
	}
	return c.Object(manifest.GetAPIVersion()+"/"+manifest.GetKind(), namespace, manifest.GetName())
}

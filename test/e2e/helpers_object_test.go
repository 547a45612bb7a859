package e2e

import (
	"fmt"
	"strconv"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	eventsv1 "k8s.io/api/events/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
)

// object names something in a cluster, which may not exist. Each method reads it afresh,
// so Eventually(o.stamp).Should(...) works. Readers give the zero value while it is absent.
type object struct {
	cluster *cluster
	kind    schema.GroupVersionKind
	key     client.ObjectKey
}

// object takes a built-in or graft kind, such as "Deployment", or "example.com/v1/Widget".
func (c *cluster) object(kind, namespace, name string) *object {
	GinkgoHelper()
	return &object{cluster: c, kind: resolveKind(kind), key: client.ObjectKey{Namespace: namespace, Name: name}}
}

func (c *cluster) configMap(namespace, name string) *object {
	return c.object("ConfigMap", namespace, name)
}

func resolveKind(kind string) schema.GroupVersionKind {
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
		"Target":                   "graft.dev/v1alpha1",
	}[kind]; ok {
		return schema.FromAPIVersionAndKind(apiVersion, kind)
	}
	for known := range testScheme.AllKnownTypes() {
		if known.Kind == kind && known.Version == "v1" {
			return known
		}
	}
	Fail("write the kind " + kind + " as <apiVersion>/<kind>")
	return schema.GroupVersionKind{}
}

func (o *object) String() string { return fmt.Sprintf("%s %s", o.kind.Kind, o.key) }

func (o *object) stub() *unstructured.Unstructured {
	u := &unstructured.Unstructured{}
	u.SetGroupVersionKind(o.kind)
	u.SetNamespace(o.key.Namespace)
	u.SetName(o.key.Name)
	return u
}

// read returns an empty object if there is none.
func (o *object) read() *unstructured.Unstructured {
	GinkgoHelper()
	u := o.stub()
	err := o.cluster.Get(ctx, o.key, u)
	if apierrors.IsNotFound(err) || meta.IsNoMatchError(err) {
		return &unstructured.Unstructured{}
	}
	Expect(err).NotTo(HaveOccurred())
	return u
}

// get fails the spec if the object is absent.
func (o *object) get() *unstructured.Unstructured {
	GinkgoHelper()
	u := o.read()
	Expect(u.Object).NotTo(BeEmpty(), "%s does not exist", o)
	return u
}

// uid fails the spec if the object is absent, so that two absences never compare equal.
func (o *object) uid() types.UID {
	GinkgoHelper()
	return o.get().GetUID()
}

func (o *object) exists() bool                   { return o.read().Object != nil }
func (o *object) terminating() bool              { return o.read().GetDeletionTimestamp() != nil }
func (o *object) labels() map[string]string      { return o.read().GetLabels() }
func (o *object) annotations() map[string]string { return o.read().GetAnnotations() }
func (o *object) stamp() string                  { return o.annotations()[resourcesv1alpha1.Origin] }

// value is that of a ConfigMap made by configMapYAML.
func (o *object) value() any { return o.field("data.key") }

// field follows a path such as "spec.containers.0.image", and gives nil where it ends early. Numbers are int64.
func (o *object) field(path string) any {
	var current any = o.read().Object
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

func (o *object) waitExists() *object {
	GinkgoHelper()
	Eventually(o.exists).Should(BeTrue(), "%s never appeared", o)
	return o
}

func (o *object) waitGone() {
	GinkgoHelper()
	Eventually(o.exists).Should(BeFalse(), "%s never went", o)
}

// patch sends a merge patch, written as YAML or JSON, as a controller named "e2e" would.
func (o *object) patch(patch string) {
	GinkgoHelper()
	o.patchAs("e2e", patch)
}

// patchAs is patch with another field manager: "kubectl-edit" is a person.
func (o *object) patchAs(manager, patch string) {
	GinkgoHelper()
	Expect(o.cluster.Patch(ctx, o.stub(), mergePatch(patch), client.FieldOwner(manager))).To(Succeed())
}

// patchStatus takes the content of status, in which $GEN stands for the object's generation.
func (o *object) patchStatus(status string) {
	GinkgoHelper()
	status = strings.ReplaceAll(status, "$GEN", strconv.FormatInt(o.get().GetGeneration(), 10))
	patch := mergePatch(`{"status":` + string(must(yaml.YAMLToJSON([]byte(status)))) + `}`)
	Expect(o.cluster.Status().Patch(ctx, o.stub(), patch)).To(Succeed())
}

// makeAvailable gives a Deployment the status of a finished rollout. It makes no pods.
func (o *object) makeAvailable() {
	GinkgoHelper()
	o.patchStatus(fmt.Sprintf(`{observedGeneration: $GEN, replicas: %[1]d, updatedReplicas: %[1]d, readyReplicas: %[1]d, availableReplicas: %[1]d,
  conditions: [{type: Available, status: "True"}, {type: Progressing, status: "True", reason: NewReplicaSetAvailable}]}`, o.field("spec.replicas")))
}

// annotate removes the annotation if value is empty.
func (o *object) annotate(key, value string) {
	GinkgoHelper()
	quoted := strconv.Quote(value)
	if value == "" {
		quoted = "null"
	}
	o.patch(fmt.Sprintf(`{metadata: {annotations: {%q: %s}}}`, key, quoted))
}

// delete does not wait.
func (o *object) delete() {
	GinkgoHelper()
	Expect(o.cluster.Delete(ctx, o.stub(), client.PropagationPolicy("Background"))).To(Succeed())
}

// events returns the Events regarding the object, each as "Reason: note".
func (o *object) events() []string {
	GinkgoHelper()
	var list eventsv1.EventList
	Expect(o.cluster.List(ctx, &list, client.InNamespace(o.key.Namespace))).To(Succeed())
	var events []string
	for _, event := range list.Items {
		if event.Regarding.Kind == o.kind.Kind && event.Regarding.Name == o.key.Name {
			events = append(events, event.Reason+": "+event.Note)
		}
	}
	return events
}

// waitEvent waits for an Event with that reason whose note holds every one of words.
func (o *object) waitEvent(reason string, words ...string) {
	GinkgoHelper()
	Eventually(o.events).Should(ContainElement(And(HavePrefix(reason+": "), containAll(words...))))
}

func mergePatch(text string) client.Patch {
	GinkgoHelper()
	return client.RawPatch(types.MergePatchType, must(yaml.YAMLToJSON([]byte(text))))
}

func containAll(words ...string) OmegaMatcher {
	var each []OmegaMatcher
	for _, word := range words {
		each = append(each, ContainSubstring("%s", word))
	}
	return And(each...)
}

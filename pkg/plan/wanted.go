package plan

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/content"
	"github.com/graft/graft/pkg/bundle"
	"github.com/graft/graft/pkg/health"
	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/pkg/policy"
)

// description is Gardener's to the letter: another text would rewrite every
// object on a takeover, and again on the way back.
const description = "DO NOT EDIT - This resource is managed by gardener-resource-manager.\n" +
	"Any modifications are discarded and the resource is returned to the original state."

// Wanted is one object that is to exist.
type Wanted struct {
	inventory.Ref
	Source bundle.Source
	// Policies are the ManagedResource's, as overridden by the manifest.
	Policies policy.Policies
	// Err says why the manifest cannot be applied as it is.
	Err error

	// object has its labels, but nothing that names the owner, so that two
	// ManagedResources with one manifest come to one hash.
	object *unstructured.Unstructured
	hash   string
	// sensitive says that it holds secret values, which no hash may cover without their salt.
	sensitive bool
	// labels and annotations are copied into the inventory, so they hold no Secret value.
	labels, annotations map[string]string
	ignoredFields       [][]string
	// labelFields are the fields that a custom object has only for the labels in its templates.
	labelFields []string
	added       bool
}

// CreateOnly reports whether the object is left as it is once it exists.
func (w *Wanted) CreateOnly() bool { return isCreateOnly(w.annotations) }

// OwnerReferences returns the references that the manifest declares.
func (w *Wanted) OwnerReferences() []metav1.OwnerReference { return w.object.GetOwnerReferences() }

// Defines returns the kind that the object defines, if it is a CustomResourceDefinition.
func (w *Wanted) Defines() (schema.GroupKind, bool) { return DefinedKind(w.object), IsDefinition(w.ID) }

// Expires reports whether the object is a Job that Kubernetes deletes once it has ended.
func (w *Wanted) Expires() bool {
	return w.GroupKind() == jobKind && content.Get(w.object.Object, "spec", "ttlSecondsAfterFinished") != nil
}

// LabelFieldsIn returns the fields that graft added to a custom object's templates, and that
// a text of the API server names. Its schema may have no place for them.
func (w *Wanted) LabelFieldsIn(text string) []string {
	return slices.DeleteFunc(slices.Clone(w.labelFields), func(field string) bool { return !strings.Contains(text, field) })
}

// ignores reports whether a field is, or lies within, one of graft.dev/ignore-fields.
func (w *Wanted) ignores(field ...string) bool {
	return slices.ContainsFunc(w.ignoredFields, func(ignored []string) bool {
		return len(ignored) <= len(field) && slices.Equal(ignored, field[:len(ignored)])
	})
}

func isCreateOnly(annotations map[string]string) bool {
	return resourcesv1alpha1.IsTruthy(annotations[resourcesv1alpha1.Ignore])
}

func (o *Owner) want(id inventory.ID, manifest bundle.Manifest) *Wanted {
	object := manifest.Object
	object.SetNamespace(id.Namespace)
	dropWhatApplyMisreads(id, object)
	if id.GroupKind() == jobKind {
		dropExportedSelector(object.Object)
	}

	wanted := &Wanted{
		Ref:         inventory.Ref{ID: id, Version: object.GroupVersionKind().Version},
		Source:      manifest.Source,
		object:      object,
		annotations: object.GetAnnotations(),
	}
	maps.DeleteFunc(wanted.annotations, func(key, value string) bool { return RevealsSecret(object, key, value) })
	wanted.Err = errors.Join(wanted.readAnnotations(o.Policies), o.injectLabels(wanted))
	wanted.labels = object.GetLabels()
	encoded, err := json.Marshal(object.Object)
	wanted.hash, wanted.Err = shortHash(append(encoded, manifest.Salt...)), errors.Join(wanted.Err, err)
	wanted.sensitive = manifest.Salt != ""
	return wanted
}

// RevealsSecret reports whether an object is a Secret, and an annotation would give one of its values away.
func RevealsSecret(object *unstructured.Unstructured, key, value string) bool {
	return IsSecret(inventory.IDOf(object)) && !isInstruction(key) && quotesData(value, object)
}

func isInstruction(annotation string) bool {
	return strings.HasPrefix(annotation, graftv1alpha1.Prefix) || strings.HasPrefix(annotation, resourcesv1alpha1.GroupVersion.Group+"/")
}

// quotesData reports whether a text holds one of a Secret's values. Some tools
// keep a copy of the whole manifest in an annotation.
func quotesData(text string, secret *unstructured.Unstructured) bool {
	var forms []string
	add := func(raw string) {
		quoted, _ := json.Marshal(raw) // A string always encodes.
		forms = append(forms, raw, string(quoted[1:len(quoted)-1]))
	}
	data, _ := secret.Object["data"].(map[string]any)
	for key := range data {
		encoded := content.String(data, key)
		raw, _ := base64.StdEncoding.DecodeString(encoded) // The server refuses what is not base64.
		add(string(raw))
		forms = append(forms, encoded)
	}
	plain, _ := secret.Object["stringData"].(map[string]any) // It is still there while it has placeholders.
	for key := range plain {
		add(content.String(plain, key))
	}
	return slices.ContainsFunc(forms, func(form string) bool { return form != "" && strings.Contains(text, form) })
}

func (w *Wanted) readAnnotations(policies policy.Policies) (err error) {
	w.Policies = policies
	// On graft's own kinds, its annotations are meant for whoever serves that object.
	if w.Group != resourcesv1alpha1.GroupVersion.Group && w.Group+"/" != graftv1alpha1.Prefix {
		if w.Policies, err = policies.ForManifest(w.annotations); err != nil {
			return err
		}
	}
	if w.ignoredFields, err = content.ParsePointers(w.annotations[graftv1alpha1.IgnoreFields]); err != nil {
		return fmt.Errorf("annotation %s: %w", graftv1alpha1.IgnoreFields, err)
	}
	for _, field := range w.ignoredFields {
		if IsSecret(w.ID) && field[0] == "stringData" {
			field[0] = "data" // The decoder has folded the one into the other.
		}
	}
	if expression, found := w.annotations[graftv1alpha1.HealthyWhen]; found {
		if err := health.ValidateExpression(expression); err != nil {
			return fmt.Errorf("annotation %s: %w", graftv1alpha1.HealthyWhen, err)
		}
	}
	return nil
}

// dropWhatApplyMisreads removes what means nothing to a create, but something to server-side apply.
func dropWhatApplyMisreads(id inventory.ID, object *unstructured.Unstructured) {
	// In a custom object a null can be a value, and so it can in a schema.
	if IsBuiltIn(id.Group) && !IsDefinition(id) {
		content.DropNulls(object.Object)
	} else {
		content.DropNulls(object.Object["metadata"])
	}
	if isAggregatedRole(object) {
		delete(object.Object, "rules") // They are the aggregation controller's.
	}
}

func isAggregatedRole(object *unstructured.Unstructured) bool {
	return object.GroupVersionKind().GroupKind() == clusterRoleKind && object.Object["aggregationRule"] != nil
}

// dropExportedSelector removes the labels by which an exported Job names its
// old UID. The server makes them, and refuses a Job that brings its own.
func dropExportedSelector(job map[string]any) {
	if content.Get(job, "spec", "manualSelector") == true {
		return
	}
	for _, label := range []string{batchv1.ControllerUidLabel, "controller-uid"} {
		content.Remove(job, "metadata", "labels", label)
		content.Remove(job, "spec", "template", "metadata", "labels", label)
		if content.Get(job, "spec", "selector", "matchLabels", label) != nil {
			content.Remove(job, "spec", "selector")
		}
	}
}

// injectLabels goes by shape and not by kind, as Gardener does.
func (o *Owner) injectLabels(wanted *Wanted) error {
	labels, root := map[string]string{}, wanted.object.Object
	if !wanted.CreateOnly() {
		maps.Copy(labels, o.spec.InjectLabels)
	}
	labels[resourcesv1alpha1.ManagedBy] = o.settings.ManagedBy

	holders := map[string]any{"": root}
	if spec, ok := root["spec"].(map[string]any); ok && !wanted.CreateOnly() {
		if template := spec["template"]; template != nil {
			holders["spec.template"] = template
		}
		for i, claim := range content.List(spec, "volumeClaimTemplates") {
			holders[fmt.Sprintf("spec.volumeClaimTemplates[%d]", i)] = claim
		}
	}
	for at, holder := range holders {
		for key, value := range labels {
			if at != "" && !IsBuiltIn(wanted.Group) {
				wanted.noteLabelField(at, holder, "metadata", "labels", key)
			}
			if !content.Set(holder, value, "metadata", "labels", key) {
				return errors.New("its labels cannot be set: spec.template, each of spec.volumeClaimTemplates, and their metadata and labels must be maps")
			}
		}
	}
	return nil
}

// noteLabelField notes the first step of a path that the manifest lacks.
func (w *Wanted) noteLabelField(at string, holder any, field ...string) {
	for i := range field {
		if content.Get(holder, field[:i+1]...) == nil {
			w.labelFields = append(w.labelFields, at+"."+strings.Join(field[:i+1], "."))
			return
		}
	}
}

// shortHash keeps 64 bits: thousands of hashes have to fit in one inventory.
func shortHash(data []byte) string {
	sum := sha256.Sum256(data)
	return base64.RawURLEncoding.EncodeToString(sum[:8])
}

package model

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"sigs.k8s.io/yaml"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
)

// valueLabel holds a part's value, since every kind can have a label.
const valueLabel = "example.com/value"

// member is one of the objects of a part. No two of a fleet have the same name.
type member struct {
	resource              schema.GroupVersionResource
	kind, namespace, name string
}

// targetObject is a member in a cluster.
type targetObject struct {
	placement
	member
}

func (o targetObject) String() string { return fmt.Sprintf("%s %s in the %s", o.kind, o.name, o.route) }

func (f *fleet) definitionName() string { return "widgets." + f.namespace + ".example.com" }

func (f *fleet) membersOf(p part) []member {
	switch p {
	case volume, retained:
		return []member{{volumeClaims, "PersistentVolumeClaim", f.workloads, string(p)}}
	case space:
		return []member{{namespaces, "Namespace", "", f.namespace + "-space"}, {configMaps, "ConfigMap", f.namespace + "-space", "inner"}}
	case custom:
		instances := schema.GroupVersionResource{Group: f.namespace + ".example.com", Version: "v1", Resource: "widgets"}
		return []member{{definitions, "CustomResourceDefinition", "", f.definitionName()}, {instances, "Widget", f.workloads, "instance"}}
	default:
		return []member{{configMaps, "ConfigMap", f.workloads, string(p)}}
	}
}

func (f *fleet) manifest(p part, m member, value string) *unstructured.Unstructured {
	manifest := &unstructured.Unstructured{Object: map[string]any{}}
	switch m.resource {
	case volumeClaims:
		manifest.Object["spec"] = map[string]any{"accessModes": []any{"ReadWriteOnce"}, "resources": map[string]any{"requests": map[string]any{"storage": "1Gi"}}}
	case definitions:
		utilruntime.Must(yaml.Unmarshal([]byte(widgetDefinition), &manifest.Object))
		utilruntime.Must(unstructured.SetNestedField(manifest.Object, f.namespace+".example.com", "spec", "group"))
	}
	manifest.SetGroupVersionKind(m.resource.GroupVersion().WithKind(m.kind))
	manifest.SetNamespace(m.namespace)
	manifest.SetName(m.name)
	manifest.SetLabels(map[string]string{valueLabel: value})
	if p == retained {
		manifest.SetAnnotations(map[string]string{f.history.keepMark[0]: f.history.keepMark[1]})
	}
	if value == unhealthy {
		manifest.SetAnnotations(map[string]string{"graft.dev/healthy-when": "has(self.data)"})
	}
	return manifest
}

// submitContent writes a bundle's Secret.
func (f *fleet) submitContent(ctx context.Context, b *bundleIntent) error {
	f.changed()
	text := []byte("# A bundle, which may be empty.\n")
	for _, p := range slices.Sorted(maps.Keys(b.content)) {
		f.used[p] = true
		for _, m := range f.membersOf(p) {
			manifest, _ := f.manifest(p, m, b.content[p]).MarshalJSON() // It holds only what came from JSON.
			text = slices.Concat(text, []byte("---\n"), manifest, []byte("\n"))
		}
	}
	if !b.isSet() { // A Set tells edits apart by itself, and may so come back to an earlier revision.
		text = fmt.Appendf(text, "# Edit %d\n", f.edits)
		f.plainSecret = text
	}
	return f.putSecret(ctx, b.name, bundleKey, text)
}

const bundleKey = "all.yaml"

func (f *fleet) putSecret(ctx context.Context, name, key string, value []byte) error {
	secret := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": "Secret", "metadata": map[string]any{"name": name}, "data": map[string][]byte{key: value}}}
	_, err := f.inSource(secrets).Apply(ctx, name, secret, metav1.ApplyOptions{FieldManager: person, Force: true})
	return err
}

func (b *bundleIntent) resource() schema.GroupVersionResource {
	if b.isSet() {
		return sets
	}
	return managedResources
}

// object returns the ManagedResource or the Set.
func (b *bundleIntent) object() *unstructured.Unstructured {
	policies := map[string]string{"graft.dev/protect": strconv.FormatBool(b.protect)}
	if !b.protect {
		policies = nil
	}
	spec := resourcesv1alpha1.ManagedResourceSpec{SecretRefs: []corev1.LocalObjectReference{{Name: b.name}}}
	if b.keepObjects {
		spec.KeepObjects = new(true)
	}
	if !b.isSet() {
		spec.Class = &b.class
		return untyped(resourcesv1alpha1.GroupVersion.WithKind(resourcesv1alpha1.Kind),
			&resourcesv1alpha1.ManagedResource{ObjectMeta: metav1.ObjectMeta{Name: b.name, Annotations: policies}, Spec: spec})
	}
	set := &graftv1alpha1.ManagedResourceSet{ObjectMeta: metav1.ObjectMeta{Name: b.name}, Spec: graftv1alpha1.ManagedResourceSetSpec{
		TargetSelector: metav1.LabelSelector{MatchLabels: map[string]string{"selected": "true"}},
		Template:       graftv1alpha1.Template{Metadata: graftv1alpha1.TemplateMetadata{Annotations: policies}, Spec: spec},
		WhenDeselected: graftv1alpha1.Keep,
		Rollout:        &graftv1alpha1.Rollout{Paused: b.paused},
	}}
	if b.deletesDeselected {
		set.Spec.WhenDeselected = graftv1alpha1.Delete
	}
	if b.staged {
		first := graftv1alpha1.Stage{Name: "first", Selector: metav1.LabelSelector{MatchLabels: map[string]string{"first": "true"}}}
		if b.soaking {
			first.Soak = &metav1.Duration{Duration: time.Hour}
		}
		set.Spec.Rollout.Stages = []graftv1alpha1.Stage{first}
	}
	if b.needsApproval {
		set.Spec.Rollout.Stages = append(set.Spec.Rollout.Stages, graftv1alpha1.Stage{Name: gatedStage, Approval: true})
	}
	if b.rollsBack {
		set.Spec.Rollout.OnFailure, set.Spec.Rollout.ProgressDeadline = graftv1alpha1.OnFailureRollback, &metav1.Duration{Duration: 2 * time.Second}
	}
	return untyped(graftv1alpha1.GroupVersion.WithKind(graftv1alpha1.SetKind), set)
}

func (f *fleet) createBundle(ctx context.Context, b *bundleIntent) error {
	if err := f.submitContent(ctx, b); err != nil {
		return err
	}
	_, err := f.inSource(b.resource()).Create(ctx, b.object(), metav1.CreateOptions{})
	return err
}

func (f *fleet) submitSpec(ctx context.Context, b *bundleIntent) error {
	f.changed()
	return f.patch(ctx, b.resource(), b.name, types.JSONPatchType, []any{map[string]any{"op": "replace", "path": "/spec", "value": b.object().Object["spec"]}})
}

func (f *fleet) labelsOf(target string) map[string]string {
	t := f.targets[target]
	return map[string]string{"selected": strconv.FormatBool(t.selected), "first": strconv.FormatBool(t.inFirstStage), "edit": strconv.Itoa(f.edits)}
}

func (f *fleet) createTarget(ctx context.Context, name string) error {
	f.targets[name].exists = true
	f.changed()
	if err := f.putSecret(ctx, name, "kubeconfig", f.kubeconfigs[routeOf(name)]); err != nil {
		return err
	}
	_, err := f.inSource(targets).Create(ctx, untyped(graftv1alpha1.GroupVersion.WithKind(graftv1alpha1.TargetKind), &graftv1alpha1.Target{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: f.labelsOf(name)},
		Spec:       graftv1alpha1.TargetSpec{KubeconfigSecretRef: graftv1alpha1.SecretKeyReference{Name: name}},
	}), metav1.CreateOptions{})
	return err
}

func (f *fleet) submitLabels(ctx context.Context, target string) error {
	f.changed()
	return f.patchMetadata(ctx, targets, target, "labels", f.labelsOf(target))
}

func (f *fleet) patchMetadata(ctx context.Context, resource schema.GroupVersionResource, name, field string, value any) error {
	return f.patch(ctx, resource, name, types.MergePatchType, map[string]any{"metadata": map[string]any{field: value}})
}

func (f *fleet) patch(ctx context.Context, resource schema.GroupVersionResource, name string, how types.PatchType, patch any) error {
	body, err := json.Marshal(patch)
	if err == nil {
		_, err = f.inSource(resource).Patch(ctx, name, how, body, metav1.PatchOptions{FieldManager: person})
	}
	return err
}

func untyped(kind schema.GroupVersionKind, object runtime.Object) *unstructured.Unstructured {
	object.GetObjectKind().SetGroupVersionKind(kind)
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	utilruntime.Must(err)
	return &unstructured.Unstructured{Object: content}
}

func typed[T any](v version) *T {
	var object T
	utilruntime.Must(runtime.DefaultUnstructuredConverter.FromUnstructured(v.Object, &object))
	return &object
}

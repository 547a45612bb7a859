package plan

import (
	"maps"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/content"
)

// comparison collects the fields in which an applied object is not as its manifest says.
type comparison struct {
	wanted *Wanted
	live   *unstructured.Unstructured
	fields []string
}

// KeptFields names the fields in which preserve has kept a live value against the manifest.
// It leaves out what the manifest's own annotations ask to keep, and values that the cluster allocates.
func (o *Owner) KeptFields(wanted *Wanted, live *unstructured.Unstructured) []string {
	if wanted.CreateOnly() {
		return nil
	}
	c, kind := &comparison{wanted: wanted, live: live}, wanted.GroupKind()
	c.add(finalizersDiffer(wanted.object, live), "metadata", "finalizers")
	if at, ok := podTemplatePaths[kind]; ok {
		c.ifSet(slices.Concat(at, []string{"metadata", "annotations", restartedAt})...)
	}
	if isScalable(kind) && !wanted.leavesReplicas() {
		c.ifSet("spec", "replicas")
	}
	switch kind {
	case statefulSetKind:
		c.add(!claimTemplatesMatch(wanted.object, live, o.sameClaimTemplate), "spec", "volumeClaimTemplates")
	case jobKind:
		c.ifSet("spec", "selector")
		c.add(keepsJobLabel(wanted.object, live), "spec", "template", "metadata", "labels")
	case serviceKind:
		c.add(stopsBeingHeadless(wanted.object, live), "spec", "clusterIP")
		c.ifSet("spec", "clusterIP")
		c.ifSet("spec", "clusterIPs", "0")
		c.ifRemoved("spec", "loadBalancerIP")
	case serviceAccountKind:
		c.references("secrets")
		c.references("imagePullSecrets")
	case apiServiceKind:
		c.ifSet("spec", "caBundle")
	case crdKind:
		c.ifSet("spec", "conversion", "webhook", "clientConfig", "caBundle")
	case mutatingHookKind, validatingHookKind:
		for _, hook := range content.List(wanted.object.Object, "webhooks") {
			liveHook, bundle := withSame(content.List(live.Object, "webhooks"), hook, "name"), content.String(hook, "clientConfig", "caBundle")
			c.add(bundle != "" && bundle != content.String(liveHook, "clientConfig", "caBundle"), "webhooks[]", "clientConfig", "caBundle")
		}
	}
	return slices.Compact(c.fields)
}

func (c *comparison) add(differs bool, field ...string) {
	if differs && !c.wanted.ignores(field...) {
		c.fields = append(c.fields, strings.Join(field, "."))
	}
}

func (c *comparison) ifSet(field ...string) {
	value := content.Get(c.wanted.object.Object, field...)
	c.add(value != nil && value != "" && !content.Contains(content.Get(c.live.Object, field...), value), field...)
}

func (c *comparison) ifRemoved(field ...string) {
	c.add(content.String(c.wanted.object.Object, field...) == "" && content.String(c.live.Object, field...) != "" && c.onlyOurs(field...), field...)
}

// references compares a ServiceAccount's list. Items that the manifest lacks may be a controller's.
func (c *comparison) references(field string) {
	wanted, live := content.List(c.wanted.object.Object, field), content.List(c.live.Object, field)
	lacks := func(items []any) func(any) bool {
		return func(item any) bool { return withSame(items, item, "name") == nil }
	}
	c.add(slices.ContainsFunc(wanted, lacks(live)) || slices.ContainsFunc(live, lacks(wanted)) && c.onlyOurs(field), field)
}

func (c *comparison) onlyOurs(field ...string) bool {
	theirs, at := fieldsOf(c.live, func(manager string) bool { return manager != FieldManager }), path(field...)
	held := theirs.Has(at)
	for _, element := range at {
		theirs = theirs.WithPrefix(element)
	}
	return !held && theirs.Empty()
}

func finalizersDiffer(manifest, live *unstructured.Unstructured) bool {
	if len(manifest.GetFinalizers())+len(live.GetFinalizers()) == 0 {
		return false
	}
	ours := &unstructured.Unstructured{}
	preserveFinalizers(ours, live)
	within := func(part, whole []string) bool {
		return !slices.ContainsFunc(part, func(finalizer string) bool { return !slices.Contains(whole, finalizer) })
	}
	return !within(manifest.GetFinalizers(), live.GetFinalizers()) || !within(ours.GetFinalizers(), manifest.GetFinalizers())
}

func keepsJobLabel(manifest, live *unstructured.Unstructured) bool {
	generated := []string{batchv1.ControllerUidLabel, batchv1.JobNameLabel, "controller-uid", "job-name"}
	labels, _ := content.Get(live.Object, "spec", "template", "metadata", "labels").(map[string]any)
	for key := range labels {
		if !slices.Contains(generated, key) && content.Get(manifest.Object, "spec", "template", "metadata", "labels", key) == nil {
			return true
		}
	}
	return false
}

func stopsBeingHeadless(manifest, live *unstructured.Unstructured) bool {
	spec := manifest.Object["spec"]
	return content.String(live.Object, "spec", "clusterIP") == corev1.ClusterIPNone && content.String(spec, "type") != "ExternalName" &&
		content.String(spec, "clusterIP") != corev1.ClusterIPNone && content.String(spec, "clusterIPs", "0") != corev1.ClusterIPNone
}

// NeedsNewObject reports whether a manifest has an edit that an update leaves out, and that a recreate would apply.
// It can lead to a delete, so it disregards whatever a default or a webhook may have added.
func (w *Wanted) NeedsNewObject(live *unstructured.Unstructured) bool {
	switch w.GroupKind() {
	case serviceKind:
		return stopsBeingHeadless(w.object, live) && !w.ignores("spec", "clusterIP")
	case statefulSetKind:
		ignoresAny := slices.ContainsFunc(w.ignoredFields, func(field []string) bool { return slices.Contains(field, "volumeClaimTemplates") })
		return !ignoresAny && !w.ignores("spec") && !claimTemplatesMatch(w.object, live, func(wanted, live corev1.PersistentVolumeClaim) bool {
			return equality.Semantic.DeepDerivative(wanted.Spec, live.Spec)
		})
	default:
		return false
	}
}

// claimTemplatesMatch compares typed values, since the server rewrites quantities. Their order means nothing.
func claimTemplatesMatch(manifest, live *unstructured.Unstructured, same func(wanted, live corev1.PersistentVolumeClaim) bool) bool {
	byName := func(object *unstructured.Unstructured) map[string]corev1.PersistentVolumeClaim {
		templates := map[string]corev1.PersistentVolumeClaim{}
		for _, template := range content.List(object.Object, "spec", "volumeClaimTemplates") {
			var claim corev1.PersistentVolumeClaim
			fields, _ := template.(map[string]any)
			_ = runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &claim) // The server refuses a new object with such a template.
			if claim.Spec.VolumeMode == nil {
				claim.Spec.VolumeMode = new(corev1.PersistentVolumeFilesystem)
			}
			templates[claim.Name] = claim
		}
		return templates
	}
	return maps.EqualFunc(byName(manifest), byName(live), same)
}

func (o *Owner) sameClaimTemplate(wanted, live corev1.PersistentVolumeClaim) bool {
	maps.DeleteFunc(wanted.Labels, func(key, _ string) bool {
		_, injected := o.spec.InjectLabels[key]
		return injected || key == resourcesv1alpha1.ManagedBy
	})
	return equality.Semantic.DeepEqual(wanted.Spec, live.Spec) &&
		equality.Semantic.DeepDerivative(wanted.Labels, live.Labels) && equality.Semantic.DeepEqual(wanted.Annotations, live.Annotations)
}

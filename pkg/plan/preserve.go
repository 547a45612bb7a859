package plan

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/value"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/content"
)

const (
	restartedAt = "kubectl.kubernetes.io/restartedAt"
	// helmRelease is on each object that Helm has installed, and on no manifest that it renders.
	helmRelease = "meta.helm.sh/release-name"
)

var podTemplatePaths = map[schema.GroupKind][]string{
	deploymentKind:  {"spec", "template"},
	statefulSetKind: {"spec", "template"},
	daemonSetKind:   {"spec", "template"},
	jobKind:         {"spec", "template"},
	cronJobKind:     {"spec", "jobTemplate", "spec", "template"},
}

// preserve puts into object the live values that an update leaves alone. They
// are carried and not left out, because apply removes a field that we own and
// no longer send.
func (o *Owner) preserve(wanted *Wanted, object *unstructured.Unstructured, around Surroundings) {
	to, from, kind := object.Object, around.Live.Object, wanted.GroupKind()
	preserveFinalizers(object, around.Live)
	spareHelmPods(object, around.Live)
	if at, ok := podTemplatePaths[kind]; ok {
		preservePodTemplate(wanted, content.Get(to, at...), content.Get(from, at...))
		alignAccountAlias(content.Get(content.Get(to, at...), "spec"), content.Get(content.Get(from, at...), "spec"))
	}
	if isScalable(kind) && (around.Autoscaled || wanted.leavesReplicas()) {
		carry(to, from, "spec", "replicas")
	}
	switch kind {
	case statefulSetKind:
		carry(to, from, "spec", "volumeClaimTemplates")
	case jobKind:
		preserveJob(to, from)
	case serviceKind:
		preserveService(to, from)
	case serviceAccountKind:
		carry(to, from, "secrets")
		carry(to, from, "imagePullSecrets")
	case claimKind:
		fill(to, from, "spec", "volumeName")
		fill(to, from, "spec", "storageClassName")
	case volumeKind:
		preserveClaimRef(to, from)
	case mutatingHookKind, validatingHookKind, apiServiceKind, crdKind:
		o.preserveCABundles(kind, object, around.Live)
	}
	for _, field := range wanted.ignoredFields {
		carryIgnored(to, from, field)
	}
}

// carryIgnored is carry for a path that a user wrote. Its indexes are those of
// the manifest, so a named item is found by its name, wherever it is live.
func carryIgnored(to, from any, field []string) {
	for i, step := range field {
		wantedItems, liveItems := content.List(to, field[:i]...), content.List(from, field[:i]...)
		if wantedItems == nil && liveItems == nil {
			continue
		}
		item, live := content.Get(wantedItems, step), content.Get(liveItems, step)
		if content.Get(item, "name") != nil {
			live = withSame(liveItems, item, "name")
		}
		switch rest := field[i+1:]; {
		case item == nil || live == nil: // The item is not wanted, or is only now created.
		case len(rest) == 0:
			content.Set(wantedItems, runtime.DeepCopyJSONValue(live), step)
		default:
			carryIgnored(item, live, rest)
		}
		return
	}
	carry(to, from, field...)
}

// NeedsAutoscalers reports whether an update's result depends on there being
// a HorizontalPodAutoscaler for the object.
func (w *Wanted) NeedsAutoscalers(live *unstructured.Unstructured) bool {
	return isScalable(w.GroupKind()) && !w.leavesReplicas() &&
		!content.Contains(content.Get(live.Object, "spec", "replicas"), content.Get(w.object.Object, "spec", "replicas"))
}

// Autoscales reports whether a HorizontalPodAutoscaler of its namespace targets an object.
func (o *Owner) Autoscales(autoscaler *unstructured.Unstructured, wanted *Wanted) bool {
	scaled := content.Get(autoscaler.Object, "spec", "scaleTargetRef")
	kind := schema.FromAPIVersionAndKind(content.String(scaled, "apiVersion"), content.String(scaled, "kind"))
	return content.String(scaled, "name") == wanted.Name && o.equivalents(wanted.GroupKind()).Has(kind.GroupKind())
}

func isScalable(kind schema.GroupKind) bool { return kind == deploymentKind || kind == statefulSetKind }

func (w *Wanted) leavesReplicas() bool {
	return w.annotations[resourcesv1alpha1.PreserveReplicas] == "true" || content.Get(w.object.Object, "spec", "replicas") == nil
}

// preserveFinalizers sends those that we set on creation and that are still there.
func preserveFinalizers(object, live *unstructured.Unstructured) {
	finalizers := live.GetFinalizers()
	if len(finalizers) > 0 {
		ours := ownFields(live)
		finalizers = slices.DeleteFunc(finalizers, func(finalizer string) bool {
			return !ours.Has(fieldpath.MakePathOrDie("metadata", "finalizers", value.NewValueInterface(finalizer)))
		})
	}
	if len(finalizers) == 0 {
		finalizers = nil
	}
	object.SetFinalizers(finalizers)
}

// spareHelmPods keeps our label out of the template of a workload that Helm installed without it, as it would restart the pods.
func spareHelmPods(object, live *unstructured.Unstructured) {
	label := []string{"spec", "template", "metadata", "labels", resourcesv1alpha1.ManagedBy}
	if content.Get(live.Object, "metadata", "annotations", helmRelease) == nil || content.Get(live.Object, label...) != nil {
		return
	}
	content.Remove(object.Object, label...)
	for depth := len(label) - 1; depth > 2; depth-- { // The maps that were made for it go too.
		if holder, isMap := content.Get(object.Object, label[:depth]...).(map[string]any); isMap && len(holder) == 0 && content.Get(live.Object, label[:depth]...) == nil {
			content.Remove(object.Object, label[:depth]...)
		}
	}
}

func preservePodTemplate(wanted *Wanted, to, from any) {
	prefer(to, from, "metadata", "annotations", restartedAt)
	if wanted.annotations[resourcesv1alpha1.PreserveResources] != "true" {
		return
	}
	for _, container := range content.List(to, "spec", "containers") {
		live := withSame(content.List(from, "spec", "containers"), container, "name")
		for _, bound := range []string{"requests", "limits"} {
			prefer(container, live, "resources", bound, "cpu")
			prefer(container, live, "resources", bound, "memory")
		}
	}
}

// alignAccountAlias sends both names of a pod's service account. The server
// fills each from the other, so the one that nobody owns would undo a change.
func alignAccountAlias(to, from any) {
	const name, alias = "serviceAccountName", "serviceAccount"
	switch {
	case content.String(to, name) != "" || content.String(from, name) == "":
	case content.String(to, alias) != "":
		content.Set(to, content.Get(to, alias), name)
	default:
		content.Set(to, "", alias)
	}
}

func preserveJob(to, from any) {
	carry(to, from, "spec", "selector")
	generated, _ := content.Get(from, "spec", "template", "metadata", "labels").(map[string]any)
	if generated[resourcesv1alpha1.ManagedBy] == nil {
		// The template cannot change, and our label is no reason to run an adopted Job again.
		content.Remove(to, "spec", "template", "metadata", "labels", resourcesv1alpha1.ManagedBy)
	}
	for key := range generated {
		fill(to, from, "spec", "template", "metadata", "labels", key)
	}
}

// preserveClaimRef keeps a volume bound: the reference is one atomic field, so
// a manifest that reserves the volume by name would erase the claim's UID.
func preserveClaimRef(to, from any) {
	if content.Contains(content.Get(from, "spec", "claimRef"), content.Get(to, "spec", "claimRef")) {
		prefer(to, from, "spec", "claimRef")
	}
	fill(to, from, "spec", "claimRef")
}

func preserveService(to, from any) {
	wantedType, liveType := content.String(to, "spec", "type"), content.String(from, "spec", "type")
	if content.String(to, "spec", "clusterIP") != "None" && wantedType != "ExternalName" && liveType != "ExternalName" {
		prefer(to, from, "spec", "clusterIP")
		if content.Get(to, "spec", "clusterIPs") != nil {
			prefer(to, from, "spec", "clusterIPs")
		}
	}
	if wantedType != "NodePort" && wantedType != "LoadBalancer" {
		return
	}
	fill(to, from, "spec", "loadBalancerIP")
	preserveNodePorts(content.List(to, "spec", "ports"), content.List(from, "spec", "ports"))
	if wantedType == "LoadBalancer" && liveType == wantedType &&
		content.String(to, "spec", "externalTrafficPolicy") == "Local" && content.String(from, "spec", "externalTrafficPolicy") == "Local" {
		fill(to, from, "spec", "healthCheckNodePort")
	}
}

// preserveNodePorts gives each live node port to one wanted port at most, the closest match first.
func preserveNodePorts(wanted, live []any) {
	protocol := func(port any) string {
		if name := content.String(port, "protocol"); name != "" {
			return name
		}
		return "TCP"
	}
	for _, keys := range [][]string{{"name", "port"}, {"name"}, {"port"}} {
		for _, port := range wanted {
			match := withSame(live, port, keys...)
			taken := slices.ContainsFunc(wanted, func(other any) bool {
				return protocol(other) == protocol(port) && withSame([]any{other}, match, "nodePort") != nil
			})
			if !taken {
				fill(port, match, "nodePort")
			}
		}
	}
}

// preserveCABundles lets a certificate that a controller injected win over the manifest's.
func (o *Owner) preserveCABundles(kind schema.GroupKind, object, live *unstructured.Unstructured) {
	injected := fieldsOf(live, func(manager string) bool {
		return isController(manager) && (!o.reverts(manager) || o.revertsAll())
	})
	keep := func(to, from any, holder fieldpath.Path, field ...string) {
		if content.Get(to, field[:len(field)-1]...) == nil {
			return
		}
		if injected.Has(slices.Concat(holder, path(field...))) {
			prefer(to, from, field...)
		} else if content.Get(to, field...) == "" {
			content.Remove(to, field...)
		}
	}
	switch kind {
	case apiServiceKind:
		keep(object.Object, live.Object, nil, "spec", "caBundle")
	case crdKind:
		keep(object.Object, live.Object, nil, "spec", "conversion", "webhook", "clientConfig", "caBundle")
	default:
		for _, hook := range content.List(object.Object, "webhooks") {
			holder := fieldpath.MakePathOrDie("webhooks", fieldpath.KeyByFields("name", content.String(hook, "name")))
			keep(hook, withSame(content.List(live.Object, "webhooks"), hook, "name"), holder, "clientConfig", "caBundle")
		}
	}
}

// withSame returns the first item that agrees with like on all the keys, or nil.
func withSame(items []any, like any, keys ...string) any {
	for _, item := range items {
		if !slices.ContainsFunc(keys, func(key string) bool { return !content.Contains(content.Get(item, key), content.Get(like, key)) }) {
			return item
		}
	}
	return nil
}

// carry makes a field as it is live, absent included.
func carry(to, from any, field ...string) {
	content.Remove(to, field...)
	prefer(to, from, field...)
}

// prefer takes the live value where there is one.
func prefer(to, from any, field ...string) {
	if live := content.Get(from, field...); live != nil {
		content.Set(to, runtime.DeepCopyJSONValue(live), field...)
	}
}

// fill takes the live value where the manifest has none.
func fill(to, from any, field ...string) {
	if wanted := content.Get(to, field...); wanted == nil || wanted == int64(0) || wanted == "" && field[len(field)-1] != "storageClassName" {
		prefer(to, from, field...)
	}
}

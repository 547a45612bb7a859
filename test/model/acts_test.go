package model

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/andybalholm/brotli"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
)

const (
	valueKey = "value"
	// person is a field manager whose additions graft removes.
	person = "kubectl-edit"
)

type act interface {
	do(ctx context.Context, w *world) error
}

// intent is the model of one ManagedResource: what its author last asked for.
type intent struct {
	exists, broken bool
	values         map[object]string
	// firstDropped is when an object first left the bundle. Broken input drops nothing.
	firstDropped map[object]time.Time
}

func (i *intent) wants(name object) (string, bool) {
	value, found := i.values[name]
	return value, found && i.exists
}

func (i *intent) nth(n int) (object, bool) {
	names := slices.Sorted(maps.Keys(i.values))
	if len(names) == 0 {
		return "", false
	}
	return names[n%len(names)], true
}

func (i *intent) set(values map[object]string) {
	for name := range i.values {
		if _, stays := values[name]; !stays && i.firstDropped[name].IsZero() {
			i.firstDropped[name] = time.Now()
		}
	}
	i.values = values
}

func (i *intent) remove(name object) {
	values := maps.Clone(i.values)
	delete(values, name)
	i.set(values)
}

func (a put) do(ctx context.Context, w *world) error {
	for _, name := range a.objects {
		w.intents[a.by].values[name] = a.value
	}
	return w.submit(ctx, a.by)
}

func (a drop) do(ctx context.Context, w *world) error {
	name, _ := w.intents[a.by].nth(a.nth)
	w.intents[a.by].remove(name)
	return w.submit(ctx, a.by)
}

func (a move) do(ctx context.Context, w *world) error {
	giver := w.intents[a.from]
	name, found := giver.nth(a.nth)
	if !found {
		return nil
	}
	w.intents[a.to].values[name] = giver.values[name]
	giver.remove(name)
	if a.receiverFirst {
		return errors.Join(w.submit(ctx, a.to), w.submit(ctx, a.from))
	}
	return errors.Join(w.submit(ctx, a.from), w.submit(ctx, a.to))
}

func (a stalledMove) do(ctx context.Context, w *world) error {
	c := w.controllers[a.to.site]
	c.arm(fault{kind: refuseApply, route: toTarget, code: http.StatusInternalServerError})
	defer c.disarm()
	err := errors.Join(c.revive(ctx), a.move.do(ctx, w))
	if err == nil && pass(ctx, grace+time.Second) {
		awaitIdle(ctx, c.controller)
	}
	return err
}

func (a swap) do(ctx context.Context, w *world) error {
	one, other := w.intents[a.one].values, w.intents[a.other].values
	w.intents[a.one].set(other)
	w.intents[a.other].set(one)
	return errors.Join(w.submit(ctx, a.one), w.submit(ctx, a.other))
}

func (a breakInput) do(ctx context.Context, w *world) error {
	w.intents[a.by].broken = true
	switch a.how {
	case badYAML:
		return w.putSecret(ctx, a.by, map[string][]byte{"a.yaml": nil, "b.yaml": []byte("kind: ConfigMap\nmetadata: {name: [x\n")})
	case cutShort:
		var packed bytes.Buffer
		writer := brotli.NewWriterLevel(&packed, brotli.BestSpeed)
		_, err := writer.Write(w.bundle(a.by))
		err = errors.Join(err, writer.Close())
		return errors.Join(err, w.putSecret(ctx, a.by, map[string][]byte{"all.yaml.br": packed.Bytes()[:packed.Len()/2]}))
	default:
		return w.deleteSecret(ctx, a.by)
	}
}

func (a deleteResource) do(ctx context.Context, w *world) error {
	if a.secretFirst {
		if err := w.deleteSecret(ctx, a.by); err != nil {
			return err
		}
	}
	w.intents[a.by].exists = false
	w.intents[a.by].set(map[object]string{})
	return client.IgnoreNotFound(w.in(w.source[a.by.site], managedResources).Delete(ctx, a.by.name, metav1.DeleteOptions{}))
}

// submit writes the Secret, and creates the ManagedResource unless the last one is still being deleted.
func (w *world) submit(ctx context.Context, by owner) error {
	intent := w.intents[by]
	intent.broken = false
	if err := w.putSecret(ctx, by, map[string][]byte{"all.yaml": w.bundle(by)}); err != nil || intent.exists {
		return err
	}
	mr := &unstructured.Unstructured{Object: map[string]any{"spec": map[string]any{"secretRefs": []any{map[string]any{"name": by.name}}}}}
	mr.SetGroupVersionKind(resourcesv1alpha1.GroupVersion.WithKind(resourcesv1alpha1.Kind))
	mr.SetName(by.name)
	mr.SetAnnotations(w.history.policies[by])
	_, err := w.in(w.source[by.site], managedResources).Create(ctx, mr, metav1.CreateOptions{})
	intent.exists = err == nil
	return client.IgnoreAlreadyExists(err)
}

func (w *world) putSecret(ctx context.Context, by owner, data map[string][]byte) error {
	secret := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": "Secret", "metadata": map[string]any{"name": by.name}, "data": data}}
	_, err := w.in(w.source[by.site], secrets).Apply(ctx, by.name, secret, metav1.ApplyOptions{FieldManager: person, Force: true})
	return err
}

func (w *world) deleteSecret(ctx context.Context, by owner) error {
	return client.IgnoreNotFound(w.in(w.source[by.site], secrets).Delete(ctx, by.name, metav1.DeleteOptions{}))
}

func (w *world) bundle(by owner) []byte {
	text, values := []byte("# A bundle, which may be empty.\n"), w.intents[by].values
	for _, name := range slices.Sorted(maps.Keys(values)) {
		manifest, _ := w.manifest(name, values[name]).MarshalJSON() // It holds only maps, text and a bool.
		text = slices.Concat(text, []byte("---\n"), manifest, []byte("\n"))
	}
	return text
}

func (w *world) manifest(name object, value string) *unstructured.Unstructured {
	manifest := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": "ConfigMap", "data": map[string]any{valueKey: value}}}
	manifest.SetNamespace(w.namespace)
	manifest.SetName(string(name))
	switch name {
	case widget:
		manifest.SetGroupVersionKind(widgets.GroupVersion().WithKind("Widget"))
	case frozen:
		manifest.Object["immutable"] = true
	case kept:
		manifest.SetAnnotations(map[string]string{resourcesv1alpha1.KeepObject: "true"})
	default:
	}
	return manifest
}

func (name object) resource() schema.GroupVersionResource {
	if name == widget {
		return widgets
	}
	return configMaps
}

func (a makeByHand) do(ctx context.Context, w *world) error {
	if err := (deleteByHand{a.object}).do(ctx, w); err != nil {
		return err
	}
	made := w.manifest(a.object, "by hand")
	if a.stampOf != nil {
		made.SetAnnotations(map[string]string{resourcesv1alpha1.Origin: w.stamp(*a.stampOf)})
		made.SetLabels(map[string]string{resourcesv1alpha1.ManagedBy: resourcesv1alpha1.DefaultManagedBy})
	}
	w.hands.Lock()
	defer w.hands.Unlock()
	made, err := w.in(w.target, a.object.resource()).Create(ctx, made, metav1.CreateOptions{FieldManager: person})
	if err == nil {
		w.handMade[made.GetUID()] = map[string]string{valueKey: "by hand"}
	}
	return client.IgnoreAlreadyExists(err) // graft was quicker.
}

func (a restampByHand) do(ctx context.Context, w *world) error {
	var stamp *string
	if a.stampOf != nil {
		stamp = new(w.stamp(*a.stampOf))
	}
	_, err := w.patchByHand(ctx, a.object, map[string]any{"metadata": map[string]any{"annotations": map[string]*string{resourcesv1alpha1.Origin: stamp}}})
	return client.IgnoreNotFound(err)
}

func (a editByHand) do(ctx context.Context, w *world) error {
	if a.object == frozen {
		return nil
	}
	w.hands.Lock()
	defer w.hands.Unlock()
	edited, err := w.patchByHand(ctx, a.object, map[string]any{"data": map[string]string{a.key: "edited"}})
	if err == nil && w.handMade[edited.GetUID()] != nil {
		w.handMade[edited.GetUID()][a.key] = "edited"
	}
	return client.IgnoreNotFound(err)
}

func (w *world) patchByHand(ctx context.Context, name object, patch map[string]any) (*unstructured.Unstructured, error) {
	body, err := json.Marshal(patch)
	if err != nil {
		return nil, err
	}
	return w.in(w.target, name.resource()).Patch(ctx, string(name), types.MergePatchType, body, metav1.PatchOptions{FieldManager: person})
}

// do names the UID, so that the deletes of one name reach the server in the order in which they take effect.
func (a deleteByHand) do(ctx context.Context, w *world) error {
	objects := w.in(w.target, a.object.resource())
	live, err := objects.Get(ctx, string(a.object), metav1.GetOptions{})
	if err == nil {
		err = objects.Delete(ctx, string(a.object), *metav1.NewPreconditionDeleteOptions(string(live.GetUID())))
	}
	if apierrors.IsConflict(err) {
		return nil // graft has replaced it.
	}
	return client.IgnoreNotFound(err)
}

package render

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	jsonpatch "github.com/evanphx/json-patch/v5"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/kubernetes/scheme"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/content"
	"github.com/graft/graft/internal/hooks"
	"github.com/graft/graft/pkg/bundle"
	"github.com/graft/graft/pkg/inventory"
)

// maxCopied stops a JSON patch that doubles an object again and again.
const maxCopied = 1 << 20

// applyPatches takes the annotation graft.dev/patches. Entries pick their objects before any is changed.
// With checksHooks, it refuses one that spoils the annotations of a hook or a wave.
func applyPatches(editor *bundle.Editor, annotation string, checksHooks bool) error {
	if annotation == "" {
		return nil
	}
	entries, err := parseEntries(editor, annotation)
	if err != nil {
		return err
	}
	patchesOf, isUsed := make([][]entry, len(editor.Manifests)), make([]bool, len(entries))
	for i, m := range editor.Manifests {
		for j, e := range entries {
			if e.picks(m.Object) {
				patchesOf[i], isUsed[j] = append(patchesOf[i], e), true
			}
		}
	}
	if unused := slices.Index(isUsed, false); unused >= 0 {
		return entries[unused].matchesNothing()
	}
	for i, patches := range patchesOf {
		if slices.ContainsFunc(patches, func(e entry) bool { return e.Omit }) {
			editor.Manifests[i].Object = nil
			continue
		}
		if editor.Manifests[i], err = applyAll(editor, editor.Manifests[i], patches, checksHooks); err != nil {
			return err
		}
	}
	editor.Manifests = slices.DeleteFunc(editor.Manifests, func(m bundle.Manifest) bool { return m.Object == nil })
	return nil
}

func applyAll(editor *bundle.Editor, m bundle.Manifest, patches []entry, checksHooks bool) (_ bundle.Manifest, err error) {
	checksHooks = checksHooks && len(patches) > 0 && hooks.Validate([]bundle.Manifest{m}) == nil
	for _, e := range patches {
		if m, err = e.applyTo(editor, m); err != nil {
			return m, err
		}
		if !checksHooks {
			continue
		}
		if refused, isRefused := errors.AsType[*bundle.Error](hooks.Validate([]bundle.Manifest{m})); isRefused {
			return m, e.errorf("%s", refused.Cause)
		}
	}
	return m, nil
}

// parseEntries also fills their placeholders.
func parseEntries(editor *bundle.Editor, annotation string) ([]entry, error) {
	malformed := &bundle.Error{Source: bundle.Source{Key: "annotation " + graftv1alpha1.Patches}, Cause: "it is not as a ManagedResourceSet writes it; use the Set's spec.patches"}
	var entries []entry
	if json.Unmarshal([]byte(annotation), &entries) != nil {
		return nil, malformed
	}
	for i, e := range entries {
		text, _ := json.Marshal(e) // API types always have a JSON form.
		filled, err := editor.Fill(bundle.Source{Key: entryName(e.Index)}, text)
		if err != nil {
			return nil, err
		}
		if entries[i] = (entry{}); json.Unmarshal(filled, &entries[i]) != nil {
			return nil, e.errorf("${graft.KEY:json} can only stand within merge, or in a value of json")
		}
		if err := entries[i].validate(); err != nil {
			return nil, err
		}
	}
	return entries, nil
}

// identityOf lets a hook go by its generateName.
func identityOf(object *unstructured.Unstructured) inventory.ID {
	id := inventory.IDOf(object)
	id.Name = cmp.Or(id.Name, object.GetGenerateName())
	return id
}

func (e entry) picks(object *unstructured.Unstructured) bool {
	is := func(wanted, actual string) bool { return wanted == "" || wanted == actual }
	id, o := identityOf(object), e.Object
	return is(o.Group, id.Group) && is(o.Kind, id.Kind) && is(o.Name, id.Name) && is(o.Namespace, cmp.Or(id.Namespace, metav1.NamespaceDefault)) &&
		(o.LabelSelector == nil || selects(o.LabelSelector, object.GetLabels()))
}

func (e entry) matchesNothing() error {
	selector, _ := json.Marshal(e.Object) // API types always have a JSON form.
	return e.errorf("no object of the bundle matches %.300s; correct the entry, or remove it", selector)
}

func (e entry) applyTo(editor *bundle.Editor, m bundle.Manifest) (bundle.Manifest, error) {
	id := identityOf(m.Object)
	if isSecret(m.Object) {
		e.unfoldStringData(m.Object.Object)
	}
	patched, err := editor.Edit(m, func(before []byte) ([]byte, error) {
		after, err := e.patch(m.Object.GroupVersionKind(), before)
		if err != nil {
			return nil, e.errorf("it does not fit %s: %v", id, err)
		}
		return after, nil
	})
	refused, isRefused := errors.AsType[*bundle.Error](err)
	switch {
	case isRefused && !refused.Incomplete:
		return m, e.errorf("it leaves %s invalid: %s", id, refused.Cause)
	case err != nil && !isRefused:
		return m, err
	case len(patched) != 1 || identityOf(patched[0].Object) != id:
		return m, e.changesIdentity(id, patched)
	default:
		return patched[0], nil
	}
}

func (e entry) changesIdentity(id inventory.ID, patched []bundle.Manifest) error {
	identities := id.String()
	if len(patched) == 1 {
		identities += inventory.IDOf(patched[0].Object).String()
	}
	return &SpecError{Patch: e.Index, isOfIdentity: !strings.Contains(identities, placeholderStart), Cause: fmt.Sprintf(
		"it changes the identity of %s; a patch must leave group, kind, namespace and name as they are, and only omit takes an object away", id)}
}

// patch gives errors of its own making, since those of the libraries quote the object.
func (e entry) patch(kind schema.GroupVersionKind, object []byte) (_ []byte, err error) {
	if e.Merge != nil {
		return merge(kind, object, e.Merge.Raw)
	}
	text, _ := json.Marshal(e.JSON) // API types always have a JSON form.
	operations, err := jsonpatch.DecodePatch(text)
	if err != nil {
		return nil, errors.New("json is no JSON patch")
	}
	limit := len(object) + maxCopied + len(text)
	for i, o := range e.JSON {
		switch object, err = operations[i:i+1].ApplyWithOptions(object, &jsonpatch.ApplyOptions{}); {
		case errors.Is(err, jsonpatch.ErrTestFailed):
			return nil, fmt.Errorf("json[%d]: the test of %.200s failed", i, o.Path)
		case err != nil:
			return nil, fmt.Errorf("json[%d]: cannot %s %.200s, as the object lacks that place or one above it", i, o.Op, strings.TrimPrefix(o.From+" to "+o.Path, " to "))
		case len(object) > limit:
			return nil, fmt.Errorf("json[%d]: more than %d MiB are copied", i, maxCopied>>20)
		}
	}
	return object, nil
}

func merge(kind schema.GroupVersionKind, object, patch []byte) (merged []byte, err error) {
	typed, err := scheme.Scheme.New(kind)
	if err != nil {
		// A directive would be sent as a field, and the list that it was meant for replaced.
		if strings.Contains(string(patch), `"$patch":`) {
			return nil, errors.New("$patch is for built-in kinds; use null or json instead")
		}
		return jsonpatch.MergePatch(object, patch)
	}
	failed := errors.New("merge has a field that the kind lacks, a value of the wrong type or a bad directive; correct it, or use json")
	defer func() {
		if recover() != nil { // The library compares merge keys that may be maps.
			merged, err = nil, failed
		}
	}()
	if merged, err = strategicpatch.StrategicMergePatch(object, patch, typed); err == nil {
		return merged, nil
	}
	const lacksKey = "does not contain declared merge key: "
	if i := strings.LastIndex(err.Error(), lacksKey); i >= 0 {
		return nil, fmt.Errorf("an item of a list lacks %.40s, by which that list is merged", err.Error()[i+len(lacksKey):])
	}
	return nil, failed
}

// unfoldStringData gives a Secret the keys of stringData that the patch names. The decoder has moved them into data.
func (e entry) unfoldStringData(secret map[string]any) {
	var merge struct{ StringData map[string]json.RawMessage }
	if e.Merge != nil {
		_ = json.Unmarshal(e.Merge.Raw, &merge) // The merge itself reports a wrong type.
	}
	named := func(key string) bool {
		_, isMerged := merge.StringData[key]
		return isMerged || slices.ContainsFunc(e.JSON, func(o graftv1alpha1.PatchOperation) bool {
			return o.Path == "/stringData/"+key || o.From == "/stringData/"+key
		})
	}
	plain := map[string]any{}
	data, _ := secret["data"].(map[string]any)
	for key := range data {
		if text, err := base64.StdEncoding.DecodeString(content.String(data, key)); err == nil && named(key) && utf8.Valid(text) {
			plain[key] = string(text)
			delete(data, key)
		}
	}
	if secret["stringData"] == nil {
		secret["stringData"] = plain
	}
}

package render

import (
	"encoding/base64"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/graft/graft/internal/content"
	"github.com/graft/graft/internal/sops"
	"github.com/graft/graft/pkg/bundle"
	"github.com/graft/graft/pkg/inventory"
)

const (
	placeholderStart = "${graft."
	secretPrefix     = "secret."
)

// placeholder matches ${graft.KEY}, and a modifier if it has one.
var placeholder = regexp.MustCompile(`\$\{graft\.([^\s{}:$]*)(:[^{}$\n]*)?\}`)

func isSecret(object *unstructured.Unstructured) bool {
	return object.GetKind() == "Secret" && object.GetAPIVersion() == "v1"
}

// keysIn returns the keys of a text's placeholders.
func keysIn(text string) (keys []string) {
	if strings.Contains(text, placeholderStart) {
		for _, match := range placeholder.FindAllStringSubmatch(text, -1) {
			keys = append(keys, match[1])
		}
	}
	return keys
}

// isSecretKey is false for a plain value whose key happens to start alike.
func isSecretKey(editor *bundle.Editor, key string) bool {
	_, isPlain := editor.Values[key]
	return !isPlain && strings.HasPrefix(key, secretPrefix)
}

// found is a placeholder in a manifest.
type found struct {
	key  string
	path []string
	// encoded says that it is inside base64, and whole that it is all of its text.
	encoded, whole bool
}

// isFillable reports whether a placeholder is in a place for secret values. The decoder has moved stringData into data.
func (f found) isFillable(object *unstructured.Unstructured) bool {
	return isSecret(object) && len(f.path) == 2 && f.path[0] == "data" && (f.encoded || f.whole)
}

// placeholdersIn returns those in an object's keys and values, ordered by their place.
func placeholdersIn(object *unstructured.Unstructured) (all []found) {
	binary := map[string]string{"Secret": "data", "ConfigMap": "binaryData"}[object.GetKind()]
	note := func(text string, path []string, encoded bool) {
		for _, key := range keysIn(text) {
			all = append(all, found{key, slices.Clone(path), encoded, text == placeholderStart+key+"}"})
		}
	}
	var walk func(value any, path []string)
	walk = func(value any, path []string) {
		switch value := value.(type) {
		case map[string]any:
			for key, child := range value {
				note(key, path, false)
				walk(child, append(path, key))
			}
		case []any:
			for _, item := range value {
				walk(item, append(path, "[]"))
			}
		case string:
			if note(value, path, false); len(path) == 2 && path[0] == binary && object.GetAPIVersion() == "v1" {
				decoded, _ := base64.StdEncoding.DecodeString(value) // The decoder has let through only that, and placeholders.
				note(string(decoded), path, true)
			}
		}
	}
	walk(object.Object, make([]string, 0, 16))
	slices.SortStableFunc(all, func(a, b found) int { return slices.Compare(a.path, b.path) })
	return all
}

// usesSecretValues reports whether a Secret has a placeholder for one.
func usesSecretValues(editor *bundle.Editor) bool {
	return slices.ContainsFunc(editor.Manifests, func(m bundle.Manifest) bool {
		return isSecret(m.Object) && slices.ContainsFunc(placeholdersIn(m.Object), func(f found) bool { return isSecretKey(editor, f.key) })
	})
}

// warnOfEncoded names the placeholders inside base64 that are applied as they are, although they seem meant to be filled.
func warnOfEncoded(editor *bundle.Editor) {
	for _, m := range editor.Manifests {
		if !isSecret(m.Object) {
			continue
		}
		for _, f := range placeholdersIn(m.Object) {
			advice := "only a ManagedResourceSet whose Target has spec.secretValuesRef fills it"
			if _, hasValue := editor.Values[f.key]; hasValue {
				advice = "to have it filled, put it under stringData"
			} else if !isSecretKey(editor, f.key) {
				continue
			}
			editor.Warn(m.Source, fmt.Sprintf("%s has ${graft.%.64s} inside base64, where it stays as it is; %s", inventory.IDOf(m.Object), f.key, advice))
		}
	}
}

// checkPlaces refuses a secret value's placeholder anywhere but in the data of a Secret.
func checkPlaces(editor *bundle.Editor) error {
	for _, m := range editor.Manifests {
		for _, f := range placeholdersIn(m.Object) {
			if isSecretKey(editor, f.key) && !f.isFillable(m.Object) {
				field := strings.ReplaceAll(strings.Join(f.path, "."), ".[]", "[]")
				return &SpecError{Patch: -1, Source: m.Source, Cause: fmt.Sprintf("%s has ${graft.%.64s} at %.200s; a secret value can only be in the stringData "+
					"of a Secret, inside its base64 data, or the whole of a value of that", inventory.IDOf(m.Object), f.key, field)}
			}
		}
	}
	return nil
}

// fillSecrets takes the values from a Set's copy, which may be nil. In a bundle that uses
// any, plain values are filled inside base64 too: a URL may well need both.
func fillSecrets(editor *bundle.Editor, values *corev1.Secret) error {
	if err := checkPlaces(editor); err != nil {
		return err
	}
	if !usesSecretValues(editor) {
		warnOfEncoded(editor)
		return nil
	}
	for i := range editor.Manifests {
		m := &editor.Manifests[i]
		data, _ := m.Object.Object["data"].(map[string]any)
		if !isSecret(m.Object) {
			continue
		}
		for _, key := range slices.Sorted(maps.Keys(data)) {
			text := content.String(data, key)
			if decoded, err := base64.StdEncoding.DecodeString(text); err == nil {
				text = string(decoded)
			}
			if !strings.Contains(text, placeholderStart) {
				continue
			}
			filled, err := fillText(editor, m, text, values)
			if err != nil {
				return err
			}
			data[key] = base64.StdEncoding.EncodeToString(filled)
		}
	}
	return nil
}

// fillText does not search what it has put in.
func fillText(editor *bundle.Editor, m *bundle.Manifest, text string, values *corev1.Secret) (filled []byte, _ error) {
	var done int
	for _, at := range placeholder.FindAllStringSubmatchIndex(text, -1) {
		key := text[at[2]:at[3]]
		value, whyNot := lookUp(editor, key, values)
		if at[4] >= 0 {
			whyNot = "takes no modifier inside base64"
		}
		if whyNot != "" {
			return nil, &bundle.Error{Source: m.Source, Cause: fmt.Sprintf("${graft.%.64s} in %s %s", key, inventory.IDOf(m.Object), whyNot)}
		}
		if err := editor.Grow(m.Source, base64.StdEncoding.EncodedLen(len(value))); err != nil {
			return nil, err
		}
		if isSecretKey(editor, key) {
			m.Salt = string(values.Data[saltKey])
		}
		filled, done = append(append(filled, text[done:at[0]]...), value...), at[1]
	}
	return append(filled, text[done:]...), nil
}

func lookUp(editor *bundle.Editor, key string, values *corev1.Secret) (_ []byte, whyNot string) {
	if value, found := editor.Values[key]; found {
		return []byte(value), ""
	}
	name, isSecret := strings.CutPrefix(key, secretPrefix)
	switch {
	case !isSecret:
		return nil, "has no value; add it to the values of the Target"
	case values == nil:
		return nil, "has no value; give the Target a spec.secretValuesRef"
	}
	switch value, found := values.Data[name]; {
	case !found || name == saltKey:
		return nil, "has no value; add the key to the Secret that the Target's spec.secretValuesRef names"
	case sops.IsCiphertext(string(value)):
		return nil, "is still encrypted by SOPS, and graft does not decrypt; make the Secret that the Target's spec.secretValuesRef names from the output of sops --decrypt"
	default:
		return value, ""
	}
}

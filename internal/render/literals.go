package render

import (
	"encoding/base64"
	"maps"
	"strings"

	"github.com/graft/graft/internal/content"
	"github.com/graft/graft/pkg/bundle"
)

// A value is how one writes a literal ${graft.KEY}, so what it brings in must not be
// filled by a later step. Until the last, a Unicode noncharacter breaks such text up.
const hiddenStart = "$\uFDD0{graft."

func hideLiterals(values string) string {
	return strings.ReplaceAll(values, placeholderStart, hiddenStart)
}

func revealLiterals(manifests []bundle.Manifest) {
	for _, m := range manifests {
		reveal(m.Object.Object)
		if data, isMap := m.Object.Object["data"].(map[string]any); isMap && isSecret(m.Object) {
			for key := range data {
				if text, err := base64.StdEncoding.DecodeString(content.String(data, key)); err == nil && strings.Contains(string(text), hiddenStart) {
					data[key] = base64.StdEncoding.EncodeToString([]byte(revealText(string(text))))
				}
			}
		}
	}
}

func revealText(text string) string { return strings.ReplaceAll(text, hiddenStart, placeholderStart) }

func reveal(value any) any {
	switch value := value.(type) {
	case string:
		return revealText(value)
	case []any:
		for i, item := range value {
			value[i] = reveal(item)
		}
	case map[string]any:
		for key, child := range maps.Clone(value) {
			delete(value, key)
			value[revealText(key)] = reveal(child)
		}
	}
	return value
}

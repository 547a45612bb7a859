package bundle

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
)

// maxTypos is how many letters may differ from a known kind, apart from case.
const maxTypos = 2

// knownKinds is in order, so that a message does not change between runs.
type knownKinds []schema.GroupKind

// checkKinds refuses a type that is a known one misspelt. Any other is left to
// the cluster, which may be newer than graft. It is for files only: in a stored
// bundle, such an object fails by itself and the others are applied.
func checkKinds(manifests []Manifest) error {
	builtIn := builtInKinds()
	defined := knownKinds(slices.SortedFunc(maps.Keys(clusterScopedDefinitions(manifests)), compareKinds))
	checked := map[schema.GroupVersionKind]bool{}
	for _, m := range manifests {
		kind := m.Object.GroupVersionKind()
		if checked[kind] || hasPlaceholder(kind.String()) {
			continue
		}
		checked[kind] = true
		if cause := whyMisspelt(kind, builtIn, defined); cause != "" {
			return errorAt(m.Source, "%s", cause)
		}
	}
	return nil
}

func whyMisspelt(kind schema.GroupVersionKind, builtIn, defined knownKinds) string {
	apiVersion := kind.GroupVersion().String()
	switch {
	case strings.ContainsFunc(apiVersion, func(r rune) bool { return unicode.IsUpper(r) || unicode.IsSpace(r) }):
		return "apiVersion must be in lower case and without spaces, such as v1 or apps/v1"
	case strings.ContainsFunc(apiVersion+kind.Kind, func(r rune) bool { return r > unicode.MaxASCII }):
		return "apiVersion or kind has a character that is not ASCII, such as a full-width letter; type it again"
	case kind.Group == kustomizeGroup:
		return "the object configures kustomize, and no cluster serves it; pipe in the output of kubectl kustomize instead"
	case slices.Contains(builtIn, kind.GroupKind()), slices.Contains(defined, kind.GroupKind()):
		return ""
	}
	// Another bundle may define a similar kind in a custom group, so there only the case counts.
	if meant := cmp.Or(defined.nearest(kind.GroupKind(), 0), builtIn.nearest(kind.GroupKind(), maxTypos)); meant != "" {
		return fmt.Sprintf("%.100s has no kind %.63q; write kind: %s", apiVersion, kind.Kind, meant)
	}
	if strings.Contains(kind.Group, ".") { // Every custom group has a dot.
		return ""
	}
	if i := slices.IndexFunc(builtIn, func(known schema.GroupKind) bool { return strings.EqualFold(known.Kind, kind.Kind) }); i >= 0 {
		return fmt.Sprintf("%.100s has no kind %q; %s has an apiVersion such as %s", apiVersion, kind.Kind, builtIn[i].Kind, builtIn[i].WithVersion("v1").GroupVersion())
	}
	if !unicode.IsUpper(rune(kind.Kind[0])) {
		return fmt.Sprintf("%.100s has no kind %.63q; write the KIND that kubectl api-resources lists", apiVersion, kind.Kind)
	}
	return ""
}

// nearest returns the kind of the same group that is meant, or "".
func (known knownKinds) nearest(kind schema.GroupKind, typos int) (meant string) {
	written := strings.ToLower(strings.TrimSpace(kind.Kind))
	for _, candidate := range known {
		if candidate.Group != kind.Group {
			continue
		}
		name := strings.ToLower(candidate.Kind)
		if written == strings.TrimSuffix(name, "y")+"ies" {
			return candidate.Kind
		}
		// A short name, such as Pod, is near too many others.
		if distance := editDistance(written, name); distance <= min(typos, len(name)/3) {
			meant, typos = candidate.Kind, distance-1
		}
	}
	return meant
}

func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}

func builtInKinds() knownKinds {
	kinds := knownKinds{
		{Group: "apiextensions.k8s.io", Kind: definitionKind},
		{Group: "apiregistration.k8s.io", Kind: "APIService"},
	}
	for kind := range scheme.Scheme.AllKnownTypes() {
		// What has no list is an option, an event of a watch or the like.
		if scheme.Scheme.Recognizes(kind.GroupVersion().WithKind(kind.Kind + "List")) {
			kinds = append(kinds, kind.GroupKind())
		}
	}
	slices.SortFunc(kinds, compareKinds)
	return slices.Compact(kinds)
}

// compareKinds puts the group "extensions" last, as no cluster serves it any more.
func compareKinds(a, b schema.GroupKind) int {
	rank := func(kind schema.GroupKind) string { return strings.Replace(kind.Group, "extensions", "~", 1) }
	return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a.Kind, b.Kind))
}

// warnOfWrongTypes names the first field in each built-in object that has, say, text for a
// number. It refuses nothing, as the cluster's version may differ from graft's.
func (d *decoder) warnOfWrongTypes(manifests []Manifest) {
	for _, m := range manifests {
		typed, err := scheme.Scheme.New(m.Object.GroupVersionKind())
		if err != nil {
			continue
		}
		encoded, err := json.Marshal(m.Object.Object)
		if err != nil || bytes.Contains(encoded, []byte(jsonModifier+"}")) {
			continue
		}
		if wrong, ok := errors.AsType[*json.UnmarshalTypeError](json.Unmarshal(encoded, typed)); ok {
			found, _, _ := strings.Cut(wrong.Value, " ") // The value itself may follow.
			d.warn(m.Source, fmt.Sprintf("%s has a %s at %s, where the API server wants %s; add or remove quotes, or correct the indentation",
				m.describe(), strings.NewReplacer("array", "list", "object", "mapping").Replace(found), wrong.Field, wrong.Type))
		}
	}
}

package render

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	kjson "sigs.k8s.io/json"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/pkg/bundle"
)

// maxPatchBytes leaves room: each child has its patches in an annotation, and the Set's status those of every revision.
const maxPatchBytes = 64 << 10

// SpecError is a fault in a Set that no value of a Target can mend.
type SpecError struct {
	// Patch is an index into spec.patches, or -1 for a fault in the manifest at Source.
	Patch int
	// Source is, for a patch, its place in a file if that is known.
	Source bundle.Source
	Cause  string
	// isOfIdentity says that a patch changes an identity, whatever the values.
	isOfIdentity bool
}

func (e *SpecError) Error() string {
	place := e.Source.String()
	switch {
	case e.Patch < 0:
	case place == "":
		place = entryName(e.Patch)
	default:
		place += ": " + entryName(e.Patch)
	}
	return place + ": " + e.Cause
}

func entryName(index int) string { return fmt.Sprintf("spec.patches[%d]", index) }

// entry is a patch as a child has it.
type entry struct {
	Index int `json:"index"`
	graftv1alpha1.Patch
}

func (e entry) errorf(format string, args ...any) error {
	return &SpecError{Patch: e.Index, Cause: fmt.Sprintf(format, args...)}
}

// PatchesFor returns a child's graft.dev/patches, or "" if none of the valid patches picks its Target.
func PatchesFor(patches []graftv1alpha1.Patch, target *graftv1alpha1.Target) string {
	var entries []entry
	for i, patch := range patches {
		if selects(patch.TargetSelector, target.Labels) {
			patch.TargetSelector = nil
			entries = append(entries, entry{i, patch})
		}
	}
	if len(entries) == 0 {
		return ""
	}
	text, _ := json.Marshal(entries) // API types always have a JSON form.
	return string(text)
}

func selects(selector *metav1.LabelSelector, these map[string]string) bool {
	if selector == nil {
		return true
	}
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	return err == nil && parsed.Matches(labels.Set(these))
}

// ValidatePatches returns a *SpecError for the first patch that is wrong whatever the bundle.
func ValidatePatches(patches []graftv1alpha1.Patch) error {
	var size int
	for i, patch := range patches {
		e := entry{i, patch}
		text, _ := json.Marshal(patch) // API types always have a JSON form.
		if size += len(text); size > maxPatchBytes {
			return e.errorf("the patches are larger than %d KiB in all; put what most Targets share into the bundle", maxPatchBytes>>10)
		}
		if err := e.validate(); err != nil {
			return err
		}
	}
	return nil
}

func (e entry) validate() error {
	actions := slices.DeleteFunc([]bool{e.Merge != nil, len(e.JSON) > 0, e.Omit}, func(isSet bool) bool { return !isSet })
	object := e.Object
	if object.LabelSelector != nil && len(object.LabelSelector.MatchLabels)+len(object.LabelSelector.MatchExpressions) == 0 {
		object.LabelSelector = nil
	}
	switch {
	case len(actions) != 1:
		return e.errorf("it needs exactly one of merge, json and omit: true")
	case object == graftv1alpha1.ObjectSelector{}:
		return e.errorf("object needs at least one of group, kind, namespace, name and labelSelector")
	case e.Merge != nil && !strings.HasPrefix(string(e.Merge.Raw), "{"):
		return e.errorf("merge must be a mapping in the shape of the object; a list of operations goes under json")
	}
	if _, err := metav1.LabelSelectorAsSelector(e.TargetSelector); err != nil {
		return e.errorf("targetSelector: %v", err)
	}
	if _, err := metav1.LabelSelectorAsSelector(object.LabelSelector); err != nil {
		return e.errorf("object.labelSelector: %v", err)
	}
	for i, operation := range e.JSON {
		if cause := whyInvalid(operation); cause != "" {
			return e.errorf("json[%d]: %s", i, cause)
		}
	}
	return nil
}

func whyInvalid(o graftv1alpha1.PatchOperation) string {
	needsValue, needsFrom := slices.Contains([]string{"add", "replace", "test"}, o.Op), o.Op == "move" || o.Op == "copy"
	switch {
	case !needsValue && !needsFrom && o.Op != "remove":
		return "op must be add, remove, replace, move, copy or test"
	case !strings.HasPrefix(o.Path, "/"):
		return "path must be a JSON pointer, such as /spec/replicas"
	case needsFrom && !strings.HasPrefix(o.From, "/"):
		return o.Op + " needs from, a JSON pointer"
	case needsValue && o.Value == nil:
		return o.Op + " needs a value other than null; to take a field away, use op: remove"
	default:
		return ""
	}
}

// PatchFile is a Set's spec.patches as a file has them.
type PatchFile struct {
	Patches []graftv1alpha1.Patch
	// Sources has the place of each patch.
	Sources  []bundle.Source
	Warnings []string
}

// ReadPatchFile reads and validates a file, or "-" for stdin.
func ReadPatchFile(path string, stdin io.Reader) (PatchFile, error) {
	read, err := bundle.ReadPatches(path, stdin)
	if err != nil {
		return PatchFile{}, err
	}
	file := PatchFile{Warnings: read.Warnings}
	for i, m := range read.Manifests {
		var patch graftv1alpha1.Patch
		text, _ := json.Marshal(m.Object.Object) // The reader makes nothing but JSON.
		unknown, err := kjson.UnmarshalStrict(text, &patch)
		if err = cmp.Or(err, cmp.Or(unknown...)); err != nil {
			return PatchFile{}, &SpecError{Patch: i, Source: m.Source, Cause: describeMisfit(err)}
		}
		file.Patches, file.Sources = append(file.Patches, patch), append(file.Sources, m.Source)
	}
	if err := ValidatePatches(file.Patches); err != nil {
		return PatchFile{}, Locate(err, file.Sources)
	}
	return file, nil
}

func describeMisfit(err error) string {
	if wrong, found := errors.AsType[*json.UnmarshalTypeError](err); found {
		return wrong.Field + " has a value of the wrong type; check its quotes and its indentation"
	}
	return strings.TrimPrefix(err.Error(), "json: ") + "; a patch has targetSelector, object, and one of merge, json and omit"
}

// Locate gives an error in a patch its place among sources, if those are known.
func Locate(err error, sources []bundle.Source) error {
	if fault, found := errors.AsType[*SpecError](err); found && fault.Patch >= 0 && fault.Patch < len(sources) {
		fault.Source = sources[fault.Patch]
	}
	return err
}

package render

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/status"
	"github.com/graft/graft/pkg/bundle"
	"github.com/graft/graft/pkg/policy"
)

// Checker finds what is wrong with one revision of a Set before any cluster gets it. It
// remembers its verdicts, and loads the bundle only for a Target unlike all before.
type Checker struct {
	// Policies are the controller's.
	Policies policy.Policies

	// keys are those of all placeholders. It is nil before the first check.
	keys sets.Set[string]
	// fault is one that does not depend on a Target.
	fault *SpecError
	// unreadable says that the bundle cannot be decoded, which every child will report.
	unreadable bool
	verdicts   map[string]*SpecError
}

// UsesSecretValues reports whether the revision may need them. It is for after Check.
func (c *Checker) UsesSecretValues() bool {
	return c.unreadable || slices.ContainsFunc(c.keys.UnsortedList(), func(key string) bool { return strings.HasPrefix(key, secretPrefix) })
}

// Check returns a *SpecError, or an error of load or of the budget. It passes
// over a missing value: that fails one child, and is no reason to stop the others.
func (c *Checker) Check(set *graftv1alpha1.ManagedResourceSet, selected []*graftv1alpha1.Target, load func() (*Loaded, error)) error {
	if c.keys == nil {
		if err := c.survey(set.Spec.Patches, load); err != nil {
			return err
		}
	}
	if c.fault != nil {
		return new(*c.fault)
	}
	verdicts, usesSecrets := map[string]*SpecError{}, c.UsesSecretValues()
	policies, _ := c.Policies.ForResource(set.Spec.Template.Metadata.Annotations) // The Set has been validated.
	var first *SpecError
	for _, target := range selected {
		d := DifferencesFor(set.Spec.Template, set.Spec.Patches, target)
		if c.unreadable || d.Patches == "" && !usesSecrets {
			continue
		}
		key := c.keyOf(d)
		if _, known := c.verdicts[key]; !known {
			if err := c.try(key, d, policies.RunHooks, load); err != nil {
				return err
			}
		}
		if verdicts[key] = c.verdicts[key]; first == nil && verdicts[key] != nil {
			first = new(*verdicts[key])
			first.Cause += fmt.Sprintf(" (as rendered for Target %s)", target.Name)
		}
	}
	if c.verdicts = verdicts; first != nil {
		return first
	}
	return nil
}

// keyOf is the same for Targets that differ only in values which no placeholder asks for.
func (c *Checker) keyOf(d Differences) string {
	var values map[string]json.RawMessage
	_ = json.Unmarshal([]byte(d.Values), &values) // rollout.Values wrote it.
	maps.DeleteFunc(values, func(key string, _ json.RawMessage) bool { return !c.keys.Has(key) })
	used, _ := json.Marshal(values)
	return status.Digest(d.Patches, string(used))
}

func (c *Checker) try(key string, d Differences, runsHooks bool, load func() (*Loaded, error)) error {
	loaded, err := load()
	if err != nil {
		return err
	}
	editor, err := loaded.filled(d.Values, bundle.DecodeOptions{KeepSecretPlaceholders: true})
	if err == nil {
		err = applyPatches(editor, d.Patches, runsHooks)
	}
	if err == nil {
		err = checkPlaces(editor)
	}
	fault, isFault := errors.AsType[*SpecError](err)
	if err != nil && !isFault && !errors.As(err, new(*bundle.Error)) {
		return err
	}
	c.verdicts[key] = fault
	return nil
}

// survey looks at the bundle without values, so that it also covers the patches that no Target has yet.
func (c *Checker) survey(patches []graftv1alpha1.Patch, load func() (*Loaded, error)) error {
	var editor *bundle.Editor
	loaded, err := load()
	if err == nil {
		editor, err = loaded.filled("", bundle.DecodeOptions{Unfilled: true})
	}
	if c.unreadable = errors.As(err, new(*bundle.Error)); c.unreadable {
		c.keys = sets.New[string]()
		return nil
	} else if err != nil {
		return err
	}
	keys := keysInPatches(patches)
	for _, m := range editor.Manifests {
		for _, f := range placeholdersIn(m.Object) {
			keys.Insert(f.key)
		}
	}
	for i, patch := range patches {
		if err := (entry{i, patch}).checkAlone(editor); errors.As(err, &c.fault) {
			break
		} else if err != nil {
			return err
		}
	}
	c.keys, c.verdicts = keys, map[string]*SpecError{}
	return nil
}

var maybeBase64 = regexp.MustCompile(`"[A-Za-z0-9+/]{12,}={0,2}"`)

// keysInPatches takes every string for base64 that could be.
func keysInPatches(patches []graftv1alpha1.Patch) sets.Set[string] {
	text, _ := json.Marshal(patches) // API types always have a JSON form.
	keys := sets.New(keysIn(string(text))...)
	for _, quoted := range maybeBase64.FindAllString(strings.ReplaceAll(string(text), `\n`, ""), -1) {
		decoded, _ := base64.StdEncoding.DecodeString(strings.Trim(quoted, `"`))
		keys.Insert(keysIn(string(decoded))...)
	}
	return keys
}

// checkAlone refuses only what no values and no earlier patch could make right.
func (e entry) checkAlone(editor *bundle.Editor) error {
	var matches bool
	for _, m := range editor.Manifests {
		if !e.picks(m.Object) {
			matches = matches || e.mayPick(m.Object)
			continue
		}
		if matches = true; e.Omit {
			continue
		}
		m.Object = m.Object.DeepCopy()
		_, err := e.applyTo(editor, m)
		if fault, isFault := errors.AsType[*SpecError](err); err != nil && (!isFault || fault.isOfIdentity) {
			return err
		}
	}
	if !matches {
		return e.matchesNothing()
	}
	return nil
}

// mayPick is picks where a placeholder, on either side, matches anything.
func (e entry) mayPick(object *unstructured.Unstructured) bool {
	for wanted, actual := range map[*string]string{
		&e.Object.Group: object.GetAPIVersion(), &e.Object.Kind: object.GetKind(), &e.Object.Namespace: object.GetNamespace(), &e.Object.Name: object.GetName(),
	} {
		if strings.Contains(*wanted+actual, placeholderStart) {
			*wanted = ""
		}
	}
	if e.Object.LabelSelector != nil && strings.Contains(fmt.Sprint(object.Object["metadata"]), placeholderStart) {
		e.Object.LabelSelector = nil
	}
	return e.picks(object)
}

package hooks

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/graft/graft/internal/content"
	"github.com/graft/graft/pkg/bundle"
	"github.com/graft/graft/pkg/inventory"
)

// Object is a manifest, as far as its place in a sequence depends on it.
type Object struct {
	// ID has the generateName as its name, if Generated is set.
	inventory.ID
	Spec
	Generated bool
	// Owed is set on a post-install hook that a later operation makes up for.
	Owed bool
	// Index is the manifest's among those that were read.
	Index int

	defines schema.GroupKind
}

// Used reports whether any manifest is a hook that can run, or has a wave. One with a faulty annotation counts.
func Used(manifests []bundle.Manifest) bool {
	return slices.ContainsFunc(manifests, func(m bundle.Manifest) bool {
		spec, err := Parse(m.Object)
		return err != nil || spec.IsHook && (spec.Argo || !spec.LeftOut()) || !spec.IsHook && spec.hasWave
	})
}

// Validate returns the first reason why manifests cannot be applied under the policy hooks=run. It is a *bundle.Error.
func Validate(manifests []bundle.Manifest) error {
	_, err := Read(manifests)
	return err
}

// Read returns an Object for each manifest. Its error is that of Validate.
func Read(manifests []bundle.Manifest) ([]Object, error) {
	objects, namesakes := make([]Object, len(manifests)), map[inventory.ID][]Object{}
	for i, m := range manifests {
		object, err := readObject(m, i)
		if err != nil {
			return nil, &bundle.Error{Source: m.Source, Cause: fmt.Sprintf("%s: %v", object.ID, err)}
		}
		if objects[i] = object; object.Generated || object.LeftOut() {
			continue
		}
		if at := slices.IndexFunc(namesakes[object.ID], object.clashesWith); at >= 0 {
			return nil, &bundle.Error{Source: m.Source, Cause: fmt.Sprintf("%s is also defined at %s, and two of one name must be hooks that run at different times; "+
				"remove or rename one of them", object.ID, manifests[namesakes[object.ID][at].Index].Source)}
		}
		namesakes[object.ID] = append(namesakes[object.ID], object)
	}
	return objects, nil
}

func readObject(m bundle.Manifest, index int) (object Object, err error) {
	object = Object{ID: inventory.IDOf(m.Object), Index: index, Generated: m.Object.GetName() == ""}
	object.Name = cmp.Or(object.Name, m.Object.GetGenerateName())
	if object.IsDefinition() {
		object.defines = schema.GroupKind{Group: content.String(m.Object.Object, "spec", "group"), Kind: content.String(m.Object.Object, "spec", "names", "kind")}
	}
	if object.Spec, err = Parse(m.Object); err == nil && object.Generated && !object.IsHook {
		err = errors.New("metadata.generateName works only on a hook; give it a name")
	}
	return object, err
}

func (o Object) clashesWith(other Object) bool {
	return o.IsHook != other.IsHook || slices.ContainsFunc(o.events, other.RunsAt)
}

// IsDefinition reports whether the object is a CustomResourceDefinition.
func (o Object) IsDefinition() bool {
	return o.Group == "apiextensions.k8s.io" && o.Kind == "CustomResourceDefinition"
}

// IsContainer reports whether other objects exist only within this one: it is a Namespace or a definition.
func (o Object) IsContainer() bool { return o.IsDefinition() || o.Group == "" && o.Kind == "Namespace" }

// Contains reports whether another object cannot exist without this one.
func (o Object) Contains(other Object) bool {
	if o.IsDefinition() {
		return o.defines == other.GroupKind()
	}
	return o.IsContainer() && o.Name == other.Namespace
}

// Runs reports whether an object comes to an end: it is a Job or a Pod.
func Runs(id inventory.ID) bool {
	return id.Group == "batch" && id.Kind == "Job" || id.Group == "" && id.Kind == "Pod"
}

package plan

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/pkg/bundle"
	"github.com/graft/graft/pkg/inventory"
)

// Scopes says, for each kind that the target is known to serve, whether it is namespaced.
type Scopes map[schema.GroupKind]bool

// Desired is a bundle as it is to be applied to one cluster.
type Desired struct {
	Objects []*Wanted

	byID     map[inventory.ID]*Wanted
	byName   map[string][]*Wanted
	released sets.Set[inventory.ID]
	scopes   Scopes
	// sequence is nil without hooks or waves to run. The gate is set by At.
	sequence *sequence
	gate
}

// Desire gives each manifest its identity in the target, its stamp and its
// labels. It takes over the manifests' objects. A fault in one manifest is in
// its Wanted; the error is for differing manifests that turn out to be one object,
// and for any fault in a bundle with hooks or waves to run.
func (o *Owner) Desire(manifests []bundle.Manifest, served Scopes, recorded inventory.Inventory) (*Desired, error) {
	manifests, sequence, err := o.sortOut(manifests)
	if err != nil {
		return nil, err
	}
	desired := &Desired{
		sequence: sequence,
		byID:     map[inventory.ID]*Wanted{}, byName: map[string][]*Wanted{}, released: sets.New[inventory.ID](), scopes: served.with(manifests),
	}
	for i, manifest := range manifests {
		id := desired.identify(inventory.IDOf(manifest.Object), recorded)
		if manifest.Object.GetAnnotations()[resourcesv1alpha1.Mode] == resourcesv1alpha1.ModeIgnore {
			desired.released.Insert(id)
			continue
		}
		if sequence.place(o, i, id, manifest) {
			if sequence.objects[i].Skipped() {
				desired.released.Insert(id)
			}
			continue
		}
		wanted := o.want(id, manifest)
		if first, found := desired.byID[id]; found {
			if first.hash != wanted.hash {
				return nil, fmt.Errorf("%s is defined twice, differently (%s; %s); keep one of them", id, first.Source, wanted.Source)
			}
			continue
		}
		desired.byID[id], desired.byName[id.Name] = wanted, append(desired.byName[id.Name], wanted)
		desired.Objects = append(desired.Objects, wanted)
	}
	return desired, sequence.close(desired)
}

// Get returns the wanted object of that identity, or nil.
func (d *Desired) Get(id inventory.ID) *Wanted { return d.byID[id] }

// Owner returns the object of the bundle that an owner reference names, or nil.
func (d *Desired) Owner(dependent *Wanted, reference metav1.OwnerReference) *Wanted {
	kind := schema.FromAPIVersionAndKind(reference.APIVersion, reference.Kind)
	return d.byID[d.scopes.normalise(inventory.ID{Group: kind.Group, Kind: kind.Kind, Namespace: dependent.Namespace, Name: reference.Name})]
}

// identify settles a manifest's namespace. Where the scope is not known, an
// earlier entry is the best evidence of it.
func (d *Desired) identify(id inventory.ID, recorded inventory.Inventory) inventory.ID {
	if _, known := d.scopes[id.GroupKind()]; known {
		return d.scopes.normalise(id)
	}
	clusterScoped := id
	clusterScoped.Namespace = ""
	if _, found := recorded[clusterScoped]; found || IsNamespace(id) {
		return clusterScoped
	}
	if id.Namespace == "" {
		id.Namespace = metav1.NamespaceDefault
	}
	return id
}

func (s Scopes) normalise(id inventory.ID) inventory.ID {
	switch namespaced, known := s[id.GroupKind()]; {
	case known && !namespaced:
		id.Namespace = ""
	case known && id.Namespace == "":
		id.Namespace = metav1.NamespaceDefault
	}
	return id
}

// with adds the kinds that the bundle's own definitions are about to bring.
func (s Scopes) with(manifests []bundle.Manifest) Scopes {
	all := Scopes{}
	for _, manifest := range manifests {
		if IsDefinition(inventory.IDOf(manifest.Object)) {
			scope, _, _ := unstructured.NestedString(manifest.Object.Object, "spec", "scope")
			all[DefinedKind(manifest.Object)] = scope != "Cluster"
		}
	}
	for kind, namespaced := range s {
		all[kind] = namespaced
	}
	return all
}

// DefinedKind returns the kind that a CustomResourceDefinition defines.
func DefinedKind(definition *unstructured.Unstructured) schema.GroupKind {
	group, _, _ := unstructured.NestedString(definition.Object, "spec", "group")
	kind, _, _ := unstructured.NestedString(definition.Object, "spec", "names", "kind")
	return schema.GroupKind{Group: group, Kind: kind}
}

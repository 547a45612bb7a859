package policy

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
)

// The graft.dev/ annotations that are no policies.
var (
	resourceKeys = []string{
		graftv1alpha1.DependsOn, graftv1alpha1.Values, graftv1alpha1.Origin, graftv1alpha1.ControllerFlags, graftv1alpha1.Revision,
		graftv1alpha1.ConfirmDeletion, graftv1alpha1.Suspend, graftv1alpha1.Patches, graftv1alpha1.SecretValues, graftv1alpha1.Irreversible,
	}
	manifestKeys = []string{graftv1alpha1.IgnoreFields, graftv1alpha1.HealthyWhen}
)

// ForResource returns p as overridden by the annotations of a ManagedResource.
func (p Policies) ForResource(annotations map[string]string) (Policies, error) {
	err := override(p.definitions(), resourceKeys, annotations)
	return p, err
}

// ForManifest returns p as overridden by the annotations of a manifest.
func (p Policies) ForManifest(annotations map[string]string) (Policies, error) {
	definitions := slices.DeleteFunc(p.definitions(), func(d definition) bool { return !d.onManifest })
	err := override(definitions, manifestKeys, annotations)
	return p, err
}

func override(definitions []definition, otherKeys []string, annotations map[string]string) error {
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		name, isOurs := strings.CutPrefix(key, graftv1alpha1.Prefix)
		if !isOurs || slices.Contains(otherKeys, key) {
			continue
		}
		i := slices.IndexFunc(definitions, func(d definition) bool { return d.name == name })
		if i < 0 {
			return unknownKey(key, definitions, otherKeys)
		}
		if err := definitions[i].value.Set(annotations[key]); err != nil {
			return fmt.Errorf("annotation %s: %w", key, err)
		}
	}
	return nil
}

func unknownKey(key string, definitions []definition, otherKeys []string) error {
	known := slices.Clone(otherKeys)
	for _, d := range definitions {
		known = append(known, graftv1alpha1.Prefix+d.name)
	}
	slices.Sort(known)
	return fmt.Errorf("annotation %s is not known here; use one of: %s", key, strings.Join(known, ", "))
}

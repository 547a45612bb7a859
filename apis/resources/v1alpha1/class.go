package v1alpha1

import "strings"

const (
	// DefaultClass is the class of a ManagedResource that names none.
	DefaultClass = "resources"
	// AllClasses is the setting with which one controller serves every class.
	AllClasses = "*"

	finalizerPrefix = prefix + "gardener-resource-manager"
)

// Class returns spec.class, or DefaultClass.
func (mr *ManagedResource) Class() string {
	if mr.Spec.Class == nil || *mr.Spec.Class == "" {
		return DefaultClass
	}
	return *mr.Spec.Class
}

// Finalizer returns the finalizer that the controller of a class adds.
func Finalizer(class string) string {
	if class == DefaultClass || class == AllClasses {
		return finalizerPrefix
	}
	return finalizerPrefix + "-" + class
}

// FinalizerClass returns the class in the first controller's finalizer, which
// says what cluster the inventory is in. It reports false if there is none.
func FinalizerClass(finalizers []string) (string, bool) {
	for _, finalizer := range finalizers {
		if finalizer == finalizerPrefix {
			return DefaultClass, true
		}
		if class, found := strings.CutPrefix(finalizer, finalizerPrefix+"-"); found {
			return class, true
		}
	}
	return "", false
}

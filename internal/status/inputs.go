package status

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/utils/ptr"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
)

// Inputs is a digest of everything that a verdict depends on in the source.
type Inputs struct {
	// Resource covers the ManagedResource itself, and Secrets the versions of its Secrets.
	Resource, Secrets string
}

// isInput reports whether an annotation bears on a verdict.
func isInput(key string) bool {
	switch key {
	case resourcesv1alpha1.Ignore, graftv1alpha1.CheckRequested, graftv1alpha1.Removal:
		return true
	case graftv1alpha1.Origin, graftv1alpha1.ControllerFlags:
		return false
	default:
		return strings.HasPrefix(key, graftv1alpha1.Prefix)
	}
}

// InputsOf takes the resourceVersion of each Secret in the order of secretRefs, "" for one that is missing.
func InputsOf(mr *resourcesv1alpha1.ManagedResource, secretVersions []string) Inputs {
	return Inputs{Resource: resourceDigest(mr), Secrets: Digest(secretVersions...)}
}

func resourceDigest(mr *resourcesv1alpha1.ManagedResource) string {
	parts := []string{fmt.Sprint(mr.UID, " ", mr.Generation)}
	for _, key := range slices.Sorted(maps.Keys(mr.Annotations)) {
		if isInput(key) {
			parts = append(parts, key, mr.Annotations[key])
		}
	}
	return Digest(parts...)
}

// Digest returns a short hash of a list of texts.
func Digest(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return hex.EncodeToString(sum[:6])
}

// Echoed returns the inputs that a ManagedResource's status describes. They are zero unless it Echoes.
func Echoed(mr *resourcesv1alpha1.ManagedResource) (inputs Inputs) {
	echo, beside, isBound := strings.Cut(mr.Status.Condition(graftv1alpha1.InputsCondition).Reason, "-")
	if !isBound || beside == progressDigest(&mr.Status) {
		inputs.Resource, inputs.Secrets, _ = strings.Cut(echo, ".")
	}
	return inputs
}

// ConditionsIn is Conditions, bound to the status that they go into. Another applier keeps
// conditions that it does not know, so its first success has to make them void.
func ConditionsIn(stored *resourcesv1alpha1.ManagedResourceStatus, inputs Inputs, cause Cause, remarks string) []resourcesv1alpha1.Condition {
	conditions := Conditions(inputs, cause, remarks)
	conditions[1].Reason += "-" + progressDigest(stored)
	return conditions
}

func progressDigest(stored *resourcesv1alpha1.ManagedResourceStatus) string {
	return Digest(fmt.Sprint(stored.ObservedGeneration), ptr.Deref(stored.SecretsDataChecksum, ""))[:6]
}

// Echoes reports whether a status says which inputs it describes. One by
// Gardener's applier or an earlier graft tells only the generation.
func Echoes(mr *resourcesv1alpha1.ManagedResource) bool { return Echoed(mr) != Inputs{} }

// Conditions returns what the controller stores beside Gardener's three conditions.
func Conditions(inputs Inputs, cause Cause, remarks string) []resourcesv1alpha1.Condition {
	return []resourcesv1alpha1.Condition{
		{Type: graftv1alpha1.CauseCondition, Status: resourcesv1alpha1.ConditionTrue, Reason: string(cause), Message: remarks},
		{Type: graftv1alpha1.InputsCondition, Status: resourcesv1alpha1.ConditionTrue, Reason: inputs.Resource + "." + inputs.Secrets},
	}
}

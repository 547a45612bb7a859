package v1alpha1

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
)

// LastStage is the name of the stage of the Targets that no stage picks.
const LastStage = "rest"

// AwaitedLabel on a child is since when its Set has waited for a new status, as <Unix seconds>.<the outdated one>.
const AwaitedLabel = Prefix + "awaited"

// AuthoredRevision on a Set is the hash of the revision that its annotation Author is about.
const AuthoredRevision = "meta." + Prefix + "authored-revision"

// Retry on a Set asks for its rejected revision again. Its value is status.rollback.time, so it is good for one rollback.
const Retry = Prefix + "retry"

// Irreversible set to "true" in a Set's template keeps that revision from being rolled back without a person.
const Irreversible = Prefix + "irreversible"

// ReasonTargetMissing is a reason of a Set's Ready condition, and of one of its failures.
// A Set also has ReasonUnreachable and ReasonDeletionPending.
const ReasonTargetMissing = "TargetMissing"

// Select returns the Targets that the Set picks among those of its namespace, sorted by name.
func (s *ManagedResourceSet) Select(targets []Target) ([]*Target, error) {
	selector, err := metav1.LabelSelectorAsSelector(&s.Spec.TargetSelector)
	if err != nil {
		return nil, fmt.Errorf("spec.targetSelector: %w", err)
	}
	var selected []*Target
	for i := range targets {
		if t := &targets[i]; t.DeletionTimestamp == nil && selector.Matches(labels.Set(t.Labels)) {
			selected = append(selected, t)
		}
	}
	slices.SortFunc(selected, func(a, b *Target) int { return strings.Compare(a.Name, b.Name) })
	return selected, nil
}

// InputSecrets names the Secrets of the template, and then those with the selected Targets' secret values.
func (s *ManagedResourceSet) InputSecrets(selected []*Target) (names []string) {
	for _, ref := range s.Spec.Template.Spec.SecretRefs {
		names = append(names, ref.Name)
	}
	for _, t := range selected {
		if t.Spec.SecretValuesRef != nil {
			names = append(names, t.Spec.SecretValuesRef.Name)
		}
	}
	return names
}

// Inputs returns the status.observedInputs of a status that is up to date. It takes
// the resourceVersion of each of InputSecrets ("" for one that is missing), and the result of Select.
func (s *ManagedResourceSet) Inputs(secretVersions []string, selected []*Target) string {
	inputs := append([]string{fmt.Sprint(s.Generation)}, secretVersions...)
	for _, t := range selected {
		inputs = append(inputs, fmt.Sprintf("%s %d %s", t.UID, t.Generation, labels.Set(t.Labels)))
	}
	return shortHash(inputs...)
}

// ChildName returns the name of the ManagedResource that a Set makes for a Target.
// The hash tells Set "a-b" on Target "c" from Set "a" on Target "b-c".
func ChildName(set string, target *Target) string {
	return withSuffix(set+"-"+target.Name, shortHash(set, target.Name, target.Class()), validation.DNS1123SubdomainMaxLength)
}

// CopyName returns the name of a Set's copy of the Secret at an index of a revision's secretRefs.
func CopyName(set, revision string, index int) string {
	return withSuffix(set, fmt.Sprintf("%s-%d", revision, index), validation.DNS1123SubdomainMaxLength)
}

// LabelValue returns an object's name as a label's value: unchanged, unless it is too long.
func LabelValue(name string) string {
	if len(name) <= validation.LabelValueMaxLength {
		return name
	}
	return withSuffix(name, shortHash(name), validation.LabelValueMaxLength)
}

func withSuffix(name, suffix string, limit int) string {
	name = name[:min(len(name), limit-len(suffix)-1)]
	return strings.TrimRight(name, "-.") + "-" + suffix
}

func shortHash(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return hex.EncodeToString(sum[:5])
}

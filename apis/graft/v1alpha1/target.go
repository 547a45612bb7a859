package v1alpha1

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Class returns spec.class, or the name.
func (t *Target) Class() string {
	return cmp.Or(t.Spec.Class, t.Name)
}

// Outranks reports whether t serves a class that other has too. The one that
// graft has taken on keeps the class; among equals, the older gets it.
func (t *Target) Outranks(other *Target) bool {
	if takenOn := slices.Contains(t.Finalizers, Finalizer); takenOn != slices.Contains(other.Finalizers, Finalizer) {
		return takenOn
	}
	return cmp.Or(t.CreationTimestamp.Compare(other.CreationTimestamp.Time), cmp.Compare(t.Name, other.Name)) < 0
}

// Pin returns the UID of the one cluster that the Target may lead to, or "" before the first contact.
func (t *Target) Pin() types.UID {
	return cmp.Or(t.Status.ClusterUID, types.UID(t.Annotations[PinnedCluster]))
}

// Inputs returns the status.observedInputs of a status that is about this generation,
// and about that resourceVersion of the kubeconfig's Secret, which is "" if it is missing.
func (t *Target) Inputs(secretVersion string) string {
	return fmt.Sprintf("%d/%s", t.Generation, secretVersion)
}

// CurrentReady returns the Ready condition, or nil while it is about other inputs.
// A status without observedInputs is judged by its generation alone.
func (t *Target) CurrentReady(secretVersion string) *metav1.Condition {
	ready, observed := meta.FindStatusCondition(t.Status.Conditions, Ready), t.Status.ObservedInputs
	if ready == nil || ready.ObservedGeneration != t.Generation || observed != "" && observed != t.Inputs(secretVersion) {
		return nil
	}
	return ready
}

// CredentialsSecret returns the name of the Secret that holds the Target's credentials, or "" if none does.
func (t *Target) CredentialsSecret() string {
	if reference := t.Spec.KubeconfigSecretRef; reference.From == "" || reference.From == FromArgoCD {
		return reference.Name
	}
	return ""
}

// Lender returns the Target whose cluster this one borrows, or false if it has credentials of its own.
func (t *Target) Lender() (types.NamespacedName, bool) {
	reference := t.Spec.KubeconfigSecretRef
	return types.NamespacedName{Namespace: cmp.Or(reference.Namespace, t.Namespace), Name: reference.Name}, reference.From == FromTargets
}

// Kubeconfig returns the kubeconfig in the Secret that the Target names.
func (t *Target) Kubeconfig(secret *corev1.Secret) ([]byte, error) {
	keys := []string{"kubeconfig", "value"}
	if key := t.Spec.KubeconfigSecretRef.Key; key != "" {
		keys = []string{key}
	}
	for _, key := range keys {
		if kubeconfig, found := secret.Data[key]; found {
			return kubeconfig, nil
		}
	}
	return nil, fmt.Errorf("the Secret %s has no key %s; add it, or set spec.kubeconfigSecretRef.key",
		secret.Name, strings.Join(keys, " or "))
}

package rollout

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
)

const (
	historyLength = 5
	// maxHistory is the schema's limit on status.revisions.
	maxHistory = 200
)

// Digest identifies the content of a Secret.
func Digest(secret *corev1.Secret) string {
	if len(secret.Data) == 0 {
		return ""
	}
	content, _ := json.Marshal(secret.Data) // Bytes always have a JSON form.
	sum := sha256.Sum256(content)
	return hex.EncodeToString(sum[:])
}

// Revise returns the revision that a Set's template and patches stand for, given the Digest of each of
// its Secrets. Their names do not count, so a template that names a revision's copies is that
// revision again. Nor do keepObjects and protect, which must never wait for a rollout.
func Revise(set *graftv1alpha1.ManagedResourceSet, digests []string) graftv1alpha1.RevisionRecord {
	template := *set.Spec.Template.DeepCopy()
	template.Spec.SecretRefs, template.Spec.KeepObjects = []corev1.LocalObjectReference{}, nil
	if annotations := template.Metadata.Annotations; annotations[graftv1alpha1.Prefix+"protect"] != "" {
		if delete(annotations, graftv1alpha1.Prefix+"protect"); len(annotations) == 0 {
			template.Metadata.Annotations = nil // An empty map would be part of the hash.
		}
	}
	content, _ := json.Marshal(struct { // API types always have a JSON form.
		Set      string
		Template graftv1alpha1.Template
		Digests  []string              `json:",omitempty"`
		Patches  []graftv1alpha1.Patch `json:",omitempty"`
	}{set.Name, template, digests, set.Spec.Patches})
	sum := sha256.Sum256(content)
	hash := hex.EncodeToString(sum[:8])

	for i := range digests {
		template.Spec.SecretRefs = append(template.Spec.SecretRefs, corev1.LocalObjectReference{Name: graftv1alpha1.CopyName(set.Name, hash, i)})
	}
	return graftv1alpha1.RevisionRecord{Hash: hash, Template: template, Patches: set.Spec.DeepCopy().Patches}
}

// Record returns a Set's history with the current revision at its end. Beyond the last
// five it keeps those whose hash is in use. Every template in it gets the Set's
// keepObjects, so that going back to one cannot take that protection away.
func Record(set *graftv1alpha1.ManagedResourceSet, current graftv1alpha1.RevisionRecord, inUse sets.Set[string], now time.Time) []graftv1alpha1.RevisionRecord {
	history := slices.Clone(set.Status.Revisions)
	var last graftv1alpha1.RevisionRecord
	if len(history) > 0 {
		last = history[len(history)-1]
	}
	if last.Hash != current.Hash {
		current.Number, current.Time = last.Number+1, metav1.NewTime(now.Truncate(precision))
		history = append(slices.DeleteFunc(history, func(r graftv1alpha1.RevisionRecord) bool { return r.Hash == current.Hash }), current)
	}
	var kept []graftv1alpha1.RevisionRecord
	for i, record := range history {
		if i >= len(history)-historyLength || inUse.Has(record.Hash) {
			record.Template.Spec.KeepObjects = set.Spec.Template.Spec.KeepObjects
			kept = append(kept, record)
		}
	}
	return kept[max(len(kept)-maxHistory, 0):]
}

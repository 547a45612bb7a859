package fleet

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/pkg/rollout"
)

const changeCauseKey = "kubernetes.io/change-cause"

// RevisionOf looks a revision up in a Set's history.
func RevisionOf(set *graftv1alpha1.ManagedResourceSet, hash string) (graftv1alpha1.RevisionRecord, bool) {
	return find(set.Status.Revisions, hash)
}

func find(history []graftv1alpha1.RevisionRecord, hash string) (graftv1alpha1.RevisionRecord, bool) {
	i := slices.IndexFunc(history, func(r graftv1alpha1.RevisionRecord) bool { return r.Hash == hash })
	if i < 0 {
		return graftv1alpha1.RevisionRecord{}, false
	}
	return history[i], true
}

// TemplateOf returns the template that takes a Set back to a revision. It has the
// Set's present keepObjects and protect, so that an undo cannot take them away.
func TemplateOf(set *graftv1alpha1.ManagedResourceSet, record graftv1alpha1.RevisionRecord) graftv1alpha1.Template {
	template := *record.Template.DeepCopy()
	template.Spec.KeepObjects = set.Spec.Template.Spec.KeepObjects
	metadata := metav1.ObjectMeta{Annotations: template.Metadata.Annotations}
	switch value, found := set.Spec.Template.Metadata.Annotations[protectKey]; {
	case value == "false":
		metav1.SetMetaDataAnnotation(&metadata, protectKey, value)
	case found:
		metav1.SetMetaDataAnnotation(&metadata, protectKey, "true") // Also for a misspelt value, which would stop the children.
	case metav1.HasAnnotation(metadata, protectKey):
		if delete(metadata.Annotations, protectKey); len(metadata.Annotations) == 0 {
			metadata.Annotations = nil // An empty map would be part of the hash.
		}
	}
	template.Metadata.Annotations = metadata.Annotations
	return template
}

// safeguarded gives every revision the Set's keepObjects and protect. That is how they reach all children at once.
func safeguarded(set *graftv1alpha1.ManagedResourceSet, history []graftv1alpha1.RevisionRecord) []graftv1alpha1.RevisionRecord {
	history = slices.Clone(history)
	for i := range history {
		history[i].Template = TemplateOf(set, history[i])
	}
	return history
}

// ClaimAuthor names the author of the revision that a Set's template stands for, with its Secrets in their order.
func ClaimAuthor(set *graftv1alpha1.ManagedResourceSet, author string, secrets []*corev1.Secret) {
	var digests []string
	for _, secret := range secrets {
		digests = append(digests, rollout.Digest(secret))
	}
	ClaimAuthorOf(set, author, rollout.Revise(set, digests).Hash)
}

// ClaimAuthorOf names the author of one revision, so that a later edit by another is not put down to them.
func ClaimAuthorOf(set *graftv1alpha1.ManagedResourceSet, author, hash string) {
	metav1.SetMetaDataAnnotation(&set.ObjectMeta, graftv1alpha1.Author, author)
	metav1.SetMetaDataAnnotation(&set.ObjectMeta, graftv1alpha1.AuthoredRevision, hash)
}

// RollbackMark returns the value of the annotation RolledBack with which a Set goes back to a revision. It has
// the number that the revision is about to get, so that applying the same content on a later day is an upgrade.
func RollbackMark(set *graftv1alpha1.ManagedResourceSet, hash string) string {
	var last graftv1alpha1.RevisionRecord
	if history := set.Status.Revisions; len(history) > 0 {
		last = history[len(history)-1]
	}
	if last.Hash == hash {
		return set.Annotations[graftv1alpha1.RolledBack] // It does not move, so it is what it was.
	}
	return fmt.Sprint(hash, "@", last.Number+1)
}

func isRollback(set *graftv1alpha1.ManagedResourceSet, revision graftv1alpha1.RevisionRecord) bool {
	return set.Annotations[graftv1alpha1.RolledBack] == fmt.Sprint(revision.Hash, "@", revision.Number)
}

// ChangeCause returns a revision's own change-cause. One that the revision before it had too was only left in the template.
func ChangeCause(set *graftv1alpha1.ManagedResourceSet, record graftv1alpha1.RevisionRecord) string {
	if record.ChangeCause != nil {
		return *record.ChangeCause
	}
	history, cause := set.Status.Revisions, record.Template.Metadata.Annotations[changeCauseKey]
	if i := slices.IndexFunc(history, func(r graftv1alpha1.RevisionRecord) bool { return r.Hash == record.Hash }); i >= 0 {
		history = history[:i]
	}
	if len(history) > 0 && history[len(history)-1].Template.Metadata.Annotations[changeCauseKey] == cause {
		return ""
	}
	return cause
}

// attributed gives a revision its cause and its author. One that comes back has the cause that it had.
func attributed(set *graftv1alpha1.ManagedResourceSet, revision graftv1alpha1.RevisionRecord) graftv1alpha1.RevisionRecord {
	known, _ := RevisionOf(set, revision.Hash)
	revision.ChangeCause = known.ChangeCause
	if revision.Template.Metadata.Annotations[changeCauseKey] != "" {
		revision.ChangeCause = new(ChangeCause(set, revision))
	}
	if set.Annotations[graftv1alpha1.AuthoredRevision] == revision.Hash {
		revision.Author = set.Annotations[graftv1alpha1.Author]
	}
	return revision
}

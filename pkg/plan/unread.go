package plan

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/graft/graft/pkg/inventory"
)

// isPlain reports whether an object's metadata has nothing that an update would tidy or carry over.
func isPlain(object metav1.Object, entries []fieldEntry) bool {
	isAnothers := func(entry fieldEntry) bool {
		return entry.subresource != "" || entry.manager != FieldManager || entry.operation != string(metav1.ManagedFieldsOperationApply)
	}
	return len(entries) == 1 && !slices.ContainsFunc(entries, isAnothers) && len(object.GetFinalizers())+len(object.GetOwnerReferences()) == 0 &&
		object.GetAnnotations()[helmRelease] == ""
}

// unreadKinds are those of which an update carries no field over from the live object.
var unreadKinds = []schema.GroupKind{
	configMapKind, secretKind, clusterRoleKind,
	{Group: rbacGroup, Kind: "Role"}, {Group: rbacGroup, Kind: "RoleBinding"}, {Group: rbacGroup, Kind: "ClusterRoleBinding"},
}

// UpdatesUnread reports whether a read of the version that a watch has shown could add nothing to an update.
// The update names that version, so it fails if the watch lags.
func (o *Owner) UpdatesUnread(wanted *Wanted, entry inventory.Entry, live Footprint) bool {
	return slices.Contains(unreadKinds, wanted.GroupKind()) && live.isPlain && live.Stamp == o.stamp && !live.Deleting &&
		IsChanging(entry) && !IsNew(entry) && entry.UnknownFields == "" &&
		!wanted.CreateOnly() && len(wanted.ignoredFields)+len(wanted.OwnerReferences()) == 0 && !o.setsOwnerReferences() &&
		!isSet(o.spec.ForceOverwriteLabels) && !isSet(o.spec.ForceOverwriteAnnotations) && len(wanted.object.GetFinalizers()) == 0
}

package rollout

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/status"
)

// A recheck is a marker like generationMarker: Checked<Unix seconds>, and for a repair also For<hash>.
const recheckPrefix, repairPrefix = "Checked", "For"

// Recheck returns a child that asks for a new verdict. Conditions look the same
// whether all is well or no graft has been watching, but only one that runs and
// reaches the cluster can answer. One that echoes no inputs is asked by a marker.
func Recheck(live *resourcesv1alpha1.ManagedResource, now time.Time) *resourcesv1alpha1.ManagedResource {
	if !status.Echoes(live) {
		return recheck(live, now, "")
	}
	child := live.DeepCopy()
	metav1.SetMetaDataAnnotation(&child.ObjectMeta, graftv1alpha1.CheckRequested, strconv.FormatInt(now.Unix(), 10))
	return child
}

// RecheckRepair is Recheck for a child whose spec is being repaired, so that the deadline
// for its new generation starts now. It asks only once for the same repair: an admission
// webhook may undo that each time, and the write must then change nothing.
func RecheckRepair(repaired, live *resourcesv1alpha1.ManagedResource, now time.Time) *resourcesv1alpha1.ManagedResource {
	specs, _ := json.Marshal([]resourcesv1alpha1.ManagedResourceSpec{withoutRecheck(live).Spec, withoutRecheck(repaired).Spec}) // API types always have a JSON form.
	sum := sha256.Sum256(specs)
	repair := fmt.Sprintf("%s%x", repairPrefix, sum[:4])
	if i := slices.IndexFunc(live.Spec.Equivalences, isRecheck); i >= 0 && strings.HasSuffix(live.Spec.Equivalences[i][0].Kind, repair) {
		return repaired
	}
	return recheck(repaired, now, repair)
}

func recheck(live *resourcesv1alpha1.ManagedResource, now time.Time, suffix string) *resourcesv1alpha1.ManagedResource {
	child := withoutRecheck(live)
	marker := metav1.GroupKind{Group: graftv1alpha1.GroupVersion.Group, Kind: fmt.Sprintf("%s%d%s", recheckPrefix, now.Unix(), suffix)}
	child.Spec.Equivalences = append(child.Spec.Equivalences, []metav1.GroupKind{marker})
	child.Generation++ // As the server will.
	return child
}

func withoutRecheck(child *resourcesv1alpha1.ManagedResource) *resourcesv1alpha1.ManagedResource {
	child = child.DeepCopy()
	child.Spec.Equivalences = slices.DeleteFunc(child.Spec.Equivalences, isRecheck)
	return child
}

// KeepRecheck carries a live child's last request for a verdict over to the child as it should be.
func KeepRecheck(wanted, live *resourcesv1alpha1.ManagedResource) {
	if i := slices.IndexFunc(live.Spec.Equivalences, isRecheck); i >= 0 {
		wanted.Spec.Equivalences = append(wanted.Spec.Equivalences, live.Spec.Equivalences[i])
	}
}

// RecheckedAt returns when a child was last asked for a verdict, or zero.
func RecheckedAt(child *resourcesv1alpha1.ManagedResource) (asked time.Time) {
	if seconds, err := strconv.ParseInt(child.Annotations[graftv1alpha1.CheckRequested], 10, 64); err == nil && status.Echoes(child) {
		asked = time.Unix(seconds, 0)
	}
	for _, kinds := range child.Spec.Equivalences {
		asked = later(asked, timeOfRecheck(kinds))
	}
	return asked
}

func isRecheck(kinds []metav1.GroupKind) bool { return !timeOfRecheck(kinds).IsZero() }

func timeOfRecheck(kinds []metav1.GroupKind) time.Time {
	if len(kinds) != 1 || kinds[0].Group != graftv1alpha1.GroupVersion.Group {
		return time.Time{}
	}
	digits, found := strings.CutPrefix(kinds[0].Kind, recheckPrefix)
	digits, _, _ = strings.Cut(digits, repairPrefix)
	seconds, err := strconv.ParseInt(digits, 10, 64)
	if !found || err != nil {
		return time.Time{}
	}
	return time.Unix(seconds, 0)
}

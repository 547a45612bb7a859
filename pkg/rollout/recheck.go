package rollout

import (
	"slices"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
)

// recheckPrefix starts a marker like generationMarker, and is followed by Unix seconds.
const recheckPrefix = "Checked"

// Recheck returns a child that asks for a new verdict. Conditions look the same
// whether all is well or no graft has been watching, but only one that runs and
// reaches the cluster can move observedGeneration.
func Recheck(live *resourcesv1alpha1.ManagedResource, now time.Time) *resourcesv1alpha1.ManagedResource {
	child := live.DeepCopy()
	marker := []metav1.GroupKind{{Group: graftv1alpha1.GroupVersion.Group, Kind: recheckPrefix + strconv.FormatInt(now.Unix(), 10)}}
	child.Spec.Equivalences = append(slices.DeleteFunc(child.Spec.Equivalences, isRecheck), marker)
	return child
}

// KeepRecheck carries a live child's last request for a verdict over to the child as it should be.
func KeepRecheck(wanted, live *resourcesv1alpha1.ManagedResource) {
	if i := slices.IndexFunc(live.Spec.Equivalences, isRecheck); i >= 0 {
		wanted.Spec.Equivalences = append(wanted.Spec.Equivalences, live.Spec.Equivalences[i])
	}
}

// recheckedAt returns when a child was last asked for a verdict, or zero.
func recheckedAt(child *resourcesv1alpha1.ManagedResource) (asked time.Time) {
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
	seconds, err := strconv.ParseInt(digits, 10, 64)
	if !found || err != nil {
		return time.Time{}
	}
	return time.Unix(seconds, 0)
}

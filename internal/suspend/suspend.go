// Package suspend reads and writes the annotation graft.dev/suspend, which stops
// the applies, repairs and prunes of a ManagedResource, or of some of its objects.
//
// Every suspension has an end, so one that is forgotten lifts itself. One that has
// ended stays in the annotation until the next write, and means nothing.
package suspend

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/pkg/inventory"
)

// Suspension is one entry of the annotation.
type Suspension struct {
	Until  time.Time `json:"until"`
	Reason string    `json:"reason"`
	// Object is zero for the whole bundle.
	Object Object `json:"object,omitzero"`
}

// Object picks objects of a bundle. Without a namespace, it picks those in any.
type Object struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

// Matches compares kinds without regard to case.
func (o Object) Matches(id inventory.ID) bool {
	return strings.EqualFold(o.Kind, id.Kind) && o.Name == id.Name && (o.Namespace == "" || o.Namespace == id.Namespace)
}

// String reads "Deployment shop/web is suspended until 2026-01-02T03:04:05Z: a hotfix".
func (s Suspension) String() string {
	subject := "Everything"
	if s.Object != (Object{}) {
		subject = inventory.ID{Kind: s.Object.Kind, Namespace: s.Object.Namespace, Name: s.Object.Name}.String()
	}
	return fmt.Sprintf("%s is suspended until %s: %s", subject, s.Until.UTC().Format(time.RFC3339), s.Reason)
}

// List is the suspensions of one ManagedResource.
type List []Suspension

// Active returns the suspensions of a ManagedResource that have not ended.
func Active(mr metav1.Object, now time.Time) (List, error) {
	var list List
	err := yaml.UnmarshalStrict([]byte(mr.GetAnnotations()[graftv1alpha1.Suspend]), &list)
	if err != nil || slices.ContainsFunc(list, isIncomplete) {
		return nil, fmt.Errorf(`the annotation %s must be a list such as [{"until": "2030-01-02T15:04:05Z", "reason": "hotfix"}]; `+
			"remove it, and use graft suspend", graftv1alpha1.Suspend)
	}
	return slices.DeleteFunc(list, func(s Suspension) bool { return !now.Before(s.Until) }), nil
}

func isIncomplete(s Suspension) bool {
	return s.Until.IsZero() || s.Object != Object{} && (s.Object.Kind == "" || s.Object.Name == "")
}

// Store makes the list a ManagedResource's annotation. An empty list removes it.
func (l List) Store(mr *metav1.ObjectMeta) {
	if len(l) == 0 {
		delete(mr.Annotations, graftv1alpha1.Suspend)
		return
	}
	encoded, _ := json.Marshal(l) // Only a year past 9999 has no JSON form, and no duration reaches it.
	metav1.SetMetaDataAnnotation(mr, graftv1alpha1.Suspend, string(encoded))
}

// CoversAll reports whether the whole bundle is suspended.
func (l List) CoversAll() bool {
	return slices.ContainsFunc(l, func(s Suspension) bool { return s.Object == Object{} })
}

// Covers reports whether an object is suspended, by itself or with the bundle.
func (l List) Covers(id inventory.ID) bool {
	return l.CoversAll() || slices.ContainsFunc(l, func(s Suspension) bool { return s.Object.Matches(id) })
}

// NextEnd returns when the first suspension ends, or zero if there is none.
func (l List) NextEnd() time.Time {
	if len(l) == 0 {
		return time.Time{}
	}
	return slices.MinFunc(l, func(a, b Suspension) int { return a.Until.Compare(b.Until) }).Until
}

// String has a line for each suspension.
func (l List) String() string {
	lines := make([]string, len(l))
	for i, s := range l {
		lines[i] = s.String()
	}
	return strings.Join(lines, "\n")
}

package historyview

import (
	"cmp"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/view"
)

// Line is a row of the timeline, in words: a revision, a rollback, or an intent for one object.
type Line struct {
	*Event

	// Object is empty but for an intent.
	Action, Object, Cause string
}

// Lines keeps the order of the Events.
func (h History) Lines() (lines []Line) {
	for i := range h.Events {
		event := &h.Events[i]
		switch event.Type {
		case TypeRevision:
			lines = append(lines, Line{event, event.Type, "", event.ChangeCause})
		case TypeRollback:
			lines = append(lines, Line{event, event.Type, "",
				view.Because("back to revision "+revisionName(event.ToNumber, event.ToRevision), strings.Join(strings.Fields(event.Message), " "))})
		}
		for _, object := range event.Objects {
			lines = append(lines, Line{event, string(object.Action), nameOf(object), causeOf(object, event)})
		}
	}
	return lines
}

// Name is that of the bundle, or stands for the garbage collector.
func (l Line) Name() string { return cmp.Or(l.Set, l.ManagedResource, "(collector)") }

// RevisionName is the number while that is known, and else the hash.
func (l Line) RevisionName() string { return revisionName(l.Number, l.Revision) }

// Deletes reports whether the object was to be destroyed.
func (l Line) Deletes() bool {
	return l.Action == string(graftv1alpha1.ActionDelete) || l.Action == string(graftv1alpha1.ActionRecreate)
}

func revisionName(number int64, hash string) string {
	if number > 0 {
		return strconv.FormatInt(number, 10)
	}
	return hash
}

func causeOf(object graftv1alpha1.JournalObject, event *Event) string {
	if object.Action == graftv1alpha1.ActionAbandon {
		return view.Because(string(object.Cause), "left as it is, since the cluster could not be reached")
	}
	return view.Because(string(object.Cause), event.ChangeCause)
}

func nameOf(object graftv1alpha1.JournalObject) string {
	group := schema.FromAPIVersionAndKind(object.APIVersion, object.Kind).Group
	return view.ObjectName{Group: group, Kind: object.Kind, Namespace: object.Namespace, Name: object.Name}.String()
}

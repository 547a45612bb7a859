package target

import (
	"maps"
	"strconv"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/graft/graft/internal/content"
	"github.com/graft/graft/pkg/health"
	"github.com/graft/graft/pkg/plan"
)

// Record is all that is kept of a watched object.
type Record struct {
	plan.Footprint
	// Gone says that the object does not exist, or has lost the managed-by
	// label. The other fields may still tell how a Job ended.
	Gone bool
	// Expires says that the object is a Job with a time to live.
	Expires bool

	// version is 0 where the server's resourceVersion is no number.
	version uint64
	// writtenVersion is the first version that showed graft's last write. It orders the writes of one second.
	writtenVersion uint64
	// readAt is set on a record that came from a request and not from the watch.
	readAt  time.Time
	hasBody bool
	// detail is nil for most objects, which are healthy.
	detail *detail
}

type detail struct {
	gardener, standard health.Verdict
	workload           health.Workload
	// podLabels are set on a pod that counts towards its workload. podOwner is
	// that workload as Kind/name, or "" for a pod without a controller.
	podLabels map[string]string
	podOwner  string
	// subject and warning are those of an Event.
	subject, warning string
}

// Verdict returns the object's health under one of the two health policies.
func (r Record) Verdict(standard bool) health.Verdict {
	switch {
	case r.detail == nil:
		return health.Verdict{}
	case standard:
		return r.detail.workload.Adjust(r.detail.standard, time.Now())
	default:
		return r.detail.workload.Adjust(r.detail.gardener, time.Now())
	}
}

// ResourceVersion is "" where the server's is no number.
func (r Record) ResourceVersion() string {
	if r.version == 0 {
		return ""
	}
	return strconv.FormatUint(r.version, 10)
}

// recordOf cuts an object down to what a topic needs of it.
func recordOf(topic topic, object metav1.Object) Record {
	version := parseVersion(object.GetResourceVersion())
	record := Record{version: version, writtenVersion: version}
	whole, hasBody := object.(*unstructured.Unstructured)
	record.hasBody = hasBody
	switch topic {
	case podsTopic:
		if health.CountsAsPod(whole) {
			record.detail = &detail{podLabels: whole.GetLabels(), podOwner: workloadOf(whole)}
		}
	case serviceWarningsTopic:
		record.detail = &detail{
			subject: content.String(whole.Object, "involvedObject", "name"),
			warning: content.String(whole.Object, "reason") + ": " + content.String(whole.Object, "message"),
		}
	default:
		record.Footprint = plan.FootprintOf(object)
		if hasBody {
			record.Expires = content.Get(whole.Object, "spec", "ttlSecondsAfterFinished") != nil
			record.detail = checkHealth(topic, whole)
		}
	}
	return record
}

func checkHealth(topic topic, object *unstructured.Unstructured) *detail {
	gardener := health.Check(object, false)
	standard := gardener
	if health.NeedsBody(topic.kind, true) && !health.NeedsBody(topic.kind, false) {
		standard = health.Check(object, true)
	}
	workload, isWorkload := health.WorkloadOf(object, plan.FieldManager)
	if !isWorkload && gardener == (health.Verdict{}) && standard == gardener {
		return nil
	}
	return &detail{gardener: gardener, standard: standard, workload: workload}
}

// workloadOf goes by the name that a Deployment gives its ReplicaSets, which saves a watch of those.
func workloadOf(pod *unstructured.Unstructured) string {
	controller := metav1.GetControllerOfNoCopy(pod)
	if controller == nil {
		return ""
	}
	name, found := strings.CutSuffix(controller.Name, "-"+pod.GetLabels()[appsv1.DefaultDeploymentUniqueLabelKey])
	if !found || controller.Kind != "ReplicaSet" || controller.APIVersion != appsv1.SchemeGroupVersion.String() {
		return controller.Kind + "/" + controller.Name
	}
	return "Deployment/" + name
}

// after adds to a new record what an earlier one knew of the workload, and of graft's last write.
func (r Record) after(earlier Record) Record {
	if r.WrittenAt == earlier.WrittenAt && r.Equal(earlier.Footprint) {
		r.writtenVersion = earlier.writtenVersion
	}
	if r.detail != nil && earlier.detail != nil {
		r.detail.workload = r.detail.workload.After(earlier.detail.workload, time.Now())
	}
	return r
}

// supersedes reports whether r is at least as good a picture as old.
func (r Record) supersedes(old Record) bool {
	return r.version == 0 || r.version > old.version || r.version == old.version && (r.hasBody || !old.hasBody)
}

// bearsOut reports whether a read shows the same write of graft's as a watch. The version alone does not
// tell: a restored etcd gives it out a second time, and a status moves it on while a watch lags.
func (r Record) bearsOut(shown Record) bool {
	return r.UID == shown.UID && r.WrittenAt == shown.WrittenAt && (r.version == shown.version || r.version > shown.version && r.Equal(shown.Footprint))
}

// equivalent reports whether no one needs to be woken for the step from old to r.
func (r Record) equivalent(old Record) bool {
	if r.Gone != old.Gone || !r.Equal(old.Footprint) || r.detail == nil || old.detail == nil {
		return r.Gone == old.Gone && r.Equal(old.Footprint) && r.detail == old.detail
	}
	a, b := r.detail, old.detail
	return r.Verdict(false) == old.Verdict(false) && r.Verdict(true) == old.Verdict(true) &&
		a.warning == b.warning && a.podOwner == b.podOwner && maps.Equal(a.podLabels, b.podLabels)
}

func parseVersion(resourceVersion string) uint64 {
	version, _ := strconv.ParseUint(resourceVersion, 10, 64) // 0 stands for "cannot be compared".
	return version
}

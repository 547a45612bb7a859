package health

import (
	"cmp"
	"encoding/json"
	"hash/fnv"
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
)

// scalingDeadline is how long scaling may go without one more ready pod. It is a Deployment's default for a rollout.
const scalingDeadline = 10 * time.Minute

// Workload tells scaling from a rollout, which one look at an object cannot: it
// remembers that the same pod template was rolled out before. Its zero value changes no verdict.
type Workload struct {
	// spec is a hash of the UID and of the spec without its replicas.
	spec        uint64
	size, ready int64
	// autoscaled says that someone other than the applier sets the size.
	autoscaled bool
	// observed says that the status is about this generation, and complete that every pod is updated and ready.
	observed, complete bool
	// healthy goes by this look alone.
	healthy bool
	// failing is trouble that scaling does not explain.
	failing bool
	// replaced says that a Deployment's rollout waits for availability at most.
	replaced bool
	// lacksPods says that a Deployment has fewer available than it wants, which its conditions may tolerate.
	lacksPods bool
	// down says that it has none, which only its Progressing shows.
	down bool
	// ownRule says that graft.dev/healthy-when judges its health.
	ownRule bool

	// These go by earlier looks too.
	rolledOut, wasScaled bool
	// proven says that the template had a ready pod when it last had pods.
	proven bool
	// growing says that pods which the manifest has added are not yet available.
	growing bool
	// mayBeGrowing says that it has looked like that from the first look on, as it also does if it has lost a pod.
	mayBeGrowing bool
	// wasBroken says that it has had trouble that scaling did not explain, and has not been healthy since.
	wasBroken bool
	// minReady pods were ready before the scaling, which last made progress at scalingSince.
	minReady     int64
	scalingSince time.Time
}

// WorkloadOf returns one look at a live object, or false if it has no pods to scale. applier is graft's field manager.
func WorkloadOf(live *unstructured.Unstructured, applier string) (Workload, bool) {
	o, kind := fields(live.Object), live.GroupVersionKind().GroupKind()
	if kind.Group != "apps" && kind.Kind != "ReplicationController" || rules[kind] == nil {
		return Workload{}, false
	}
	annotations := o.child("metadata").child("annotations")
	if annotations.text(resourcesv1alpha1.SkipHealthCheck) == "true" {
		return Workload{}, true // What nobody has judged must not excuse it later.
	}
	status, verdict := o.child("status"), rules[kind](o)
	w := Workload{
		spec: hashSpec(o), size: o.replicas(), ready: status.number("readyReplicas"),
		autoscaled: othersSetReplicas(o, applier),
		observed:   o.stale() == "",
		failing:    o.is("ReplicaFailure", isTrue) || o.is("Progressing", isFalse),
		ownRule:    annotations.text(graftv1alpha1.HealthyWhen) != "",
		rolledOut:  verdict.Unhealthy == "" && verdict.Progressing == "",
	}
	switch kind.Kind {
	case "Deployment":
		w.ready, w.replaced = status.number("availableReplicas"), podsNotReplaced(o) == ""
		w.lacksPods = w.ready < w.size
		w.down = w.lacksPods && w.ready == 0 && verdict.Progressing != "" && !w.ownRule
		w.mayBeGrowing = w.lacksPods && !w.autoscaled && o.condition("Progressing").text("reason") == "NewReplicaSetAvailable"
	case "StatefulSet":
		w.rolledOut = w.rolledOut && verdict.Pods == 0 // Else only its pods tell whether an undo is over.
	case "DaemonSet": // It scales with the nodes.
		w.size, w.ready, w.autoscaled = status.number("desiredNumberScheduled"), status.number("numberAvailable"), true
	}
	w.complete, w.minReady = w.rolledOut && w.ready >= w.size, min(w.ready, w.size)
	if w.ownRule {
		verdict = Check(live, false)
	}
	w.healthy, w.proven = verdict.Unhealthy == "" && verdict.Error == "" && !w.down, w.minReady > 0
	return w, true
}

// After returns the look w with what is known from the one before it.
func (w Workload) After(earlier Workload, now time.Time) Workload {
	if earlier.spec == 0 {
		return w
	}
	w.mayBeGrowing = w.lacksPods && earlier.mayBeGrowing
	if w.growing = w.lacksPods && (earlier.growing || w.size > earlier.size && !w.autoscaled); w.growing {
		w.rolledOut = false
		return w
	}
	resized := w.size != earlier.size
	if !earlier.rolledOut || w.spec != earlier.spec || resized && !w.autoscaled {
		return w
	}
	w.rolledOut, w.wasScaled = true, earlier.wasScaled || resized
	shrankUnready := w.size == 0 && earlier.size > 0 && earlier.ready == 0
	w.proven = w.proven || earlier.proven && !shrankUnready
	wasScaling := !earlier.scalingSince.IsZero()
	w.wasBroken = !w.healthy && !earlier.healthy && !earlier.keepsUp(now)
	switch {
	case w.complete || !wasScaling && !resized:
	case wasScaling && w.observed && w.minReady > earlier.minReady:
		w.scalingSince = now
	case wasScaling:
		w.minReady, w.scalingSince = min(earlier.minReady, w.size), earlier.scalingSince
	default:
		w.minReady, w.scalingSince = min(earlier.minReady, w.size), now
	}
	return w
}

// Adjust returns the verdict of Check, less what is only due to scaling or is long after the rollout.
func (w Workload) Adjust(verdict Verdict, now time.Time) Verdict {
	if !w.scalingSince.IsZero() || w.rolledOut && w.replaced {
		verdict.Unhealthy, verdict.Progressing = cmp.Or(verdict.Unhealthy, when(w.down, "none of its pods is available")), ""
	}
	if verdict.MayBeGrowing = w.growing || w.mayBeGrowing; w.growing {
		verdict = verdict.AfterChange()
	}
	if w.wasScaled {
		verdict.PodSelector, verdict.Pods = "", 0 // The pods that scaling removes are no old code.
	}
	if w.keepsUp(now) && (w.proven || w.size == 0) {
		verdict.Unhealthy = ""
	}
	return verdict
}

// keepsUp reports whether scaling explains all that is wrong with it.
func (w Workload) keepsUp(now time.Time) bool {
	return !w.scalingSince.IsZero() && now.Sub(w.scalingSince) < scalingDeadline &&
		!w.wasBroken && !w.failing && w.ready >= w.minReady && (!w.ownRule || !w.observed)
}

// AfterChange returns the verdict on an object whose change of manifest is known not to be over.
func (v Verdict) AfterChange() Verdict {
	if v.MayBeGrowing {
		v.Progressing = cmp.Or(v.Progressing, "its added pods are not yet available")
	}
	return v
}

func hashSpec(o fields) uint64 {
	spec := maps.Clone(o.child("spec"))
	delete(spec, "replicas")
	hash := fnv.New64a()
	_ = json.NewEncoder(hash).Encode([]any{o.child("metadata")["uid"], spec}) // It was decoded from JSON.
	return hash.Sum64()
}

func othersSetReplicas(o fields, applier string) bool {
	for _, item := range o.child("metadata").list("managedFields") {
		entry, _ := item.(map[string]any)
		if fields(entry).text("manager") != applier && fields(entry).child("fieldsV1").child("f:spec")["f:replicas"] != nil {
			return true
		}
	}
	return false
}

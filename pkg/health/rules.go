package health

import (
	"cmp"
	"fmt"
	"math"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/intstr"
)

const (
	isTrue   = "True"
	isFalse  = "False"
	onDelete = "OnDelete"
)

// rules holds the kinds that Gardener has a rule for, and APIService.
var rules = map[schema.GroupKind]func(fields) Verdict{
	{Kind: "Pod"}:                        checkPod,
	{Kind: "ReplicationController"}:      checkReplicaSet,
	{Kind: "Service"}:                    checkService,
	{Group: "apps", Kind: "DaemonSet"}:   checkDaemonSet,
	{Group: "apps", Kind: "Deployment"}:  checkDeployment,
	{Group: "apps", Kind: "ReplicaSet"}:  checkReplicaSet,
	{Group: "apps", Kind: "StatefulSet"}: checkStatefulSet,
	{Group: "batch", Kind: "Job"}:        checkJob,

	{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}: checkDefinition,
	{Group: "apiregistration.k8s.io", Kind: "APIService"}:             checkAPIService,
	{Group: "autoscaling.k8s.io", Kind: "VerticalPodAutoscaler"}:      checkAutoscaler,
	{Group: "cert.gardener.cloud", Kind: "Certificate"}:               checkCertificate,
	{Group: "cert.gardener.cloud", Kind: "Issuer"}:                    checkIssuer,
	{Group: "monitoring.coreos.com", Kind: "Alertmanager"}:            checkMonitoring,
	{Group: "monitoring.coreos.com", Kind: "Prometheus"}:              checkMonitoring,
}

func checkDeployment(o fields) Verdict {
	verdict := Verdict{
		Unhealthy: cmp.Or(o.stale(),
			o.require("Available", isTrue),
			when(!isPaused(o), o.requireIfPresent("Progressing", isTrue)),
			o.requireIfPresent("ReplicaFailure", isFalse)),
		Progressing: cmp.Or(podsNotReplaced(o), newPodsNotAvailable(o)),
	}
	if verdict.Progressing == "" {
		if selector := podSelector(o); selector != "" {
			verdict.PodSelector, verdict.Pods = selector, int(o.replicas())
		}
	}
	return verdict
}

// podsNotReplaced goes by the counts too, since the condition of the last rollout
// stands at the new generation until the controller has made some progress.
func podsNotReplaced(o fields) string {
	status := o.child("status")
	return cmp.Or(o.stale(),
		when(tracksProgress(o), cmp.Or(
			o.require("Progressing", isTrue),
			when(o.condition("Progressing").text("reason") != "NewReplicaSetAvailable", "its new ReplicaSet is not yet available"))),
		when(status.number("replicas") > status.number("updatedReplicas"), "its old pods are not yet replaced"),
		when(!conditionFollowsRollout(o), o.fewerReplicas("updated", o.replicas())))
}

func newPodsNotAvailable(o fields) string {
	return when(!conditionFollowsRollout(o), o.fewerReplicas("available", o.replicas()))
}

// tracksProgress reports whether the controller keeps the condition Progressing up to date.
func tracksProgress(o fields) bool {
	return o.child("spec").number("progressDeadlineSeconds") != math.MaxInt32 && !isPaused(o)
}

func isPaused(o fields) bool { return o.child("spec")["paused"] == true }

// conditionFollowsRollout is false where all old pods can go before the first new one comes. The
// controller takes that moment for a finished rollout, and may leave the condition as it was.
func conditionFollowsRollout(o fields) bool {
	strategy := o.child("spec").child("strategy")
	return tracksProgress(o) && strategy.text("type") != "Recreate" && max(maxUnavailable(strategy, o.replicas()), minUnavailable(strategy)) < o.replicas()
}

// minUnavailable is 1 without a surge, where the controller rounds up so that it can go on.
func minUnavailable(strategy fields) int64 {
	if surge := strategy.child("rollingUpdate")["maxSurge"]; surge == int64(0) || surge == "0%" {
		return 1
	}
	return 0
}

func podSelector(o fields) string {
	matchLabels := o.child("spec").child("selector").child("matchLabels")
	set := make(labels.Set, len(matchLabels))
	for key := range matchLabels {
		set[key] = matchLabels.text(key)
	}
	return set.String()
}

// checkStatefulSet expects an update of only those pods that the controller will replace.
func checkStatefulSet(o fields) Verdict {
	strategy := o.child("spec").child("updateStrategy")
	status, partition := o.child("status"), strategy.child("rollingUpdate").number("partition")
	// While it shrinks, the pods that count as updated may be the ones that go.
	hasOldPods := partition == 0 && status.number("replicas") > status.number("updatedReplicas")
	notReplaced := cmp.Or(o.fewerReplicas("updated", o.replicas()-partition), when(hasOldPods, "its old pods are not yet replaced"))
	verdict := Verdict{
		Unhealthy:   cmp.Or(o.stale(), o.fewerReplicas("ready", o.replicas())),
		Progressing: cmp.Or(o.stale(), when(strategy.text("type") != onDelete, notReplaced)),
	}
	// After an undo, the pods below the partition count as updated, and can make up for those that are not.
	updated, revision := status.number("updatedReplicas"), status.text("updateRevision")
	if verdict.Progressing == "" && 0 < partition && partition < o.replicas() && updated < o.replicas() && revision != "" {
		firstAbove := o.child("spec").child("ordinals").number("start") + partition
		verdict.PodSelector = fmt.Sprintf("%s=%s,%s<%d", appsv1.StatefulSetRevisionLabel, revision, appsv1.PodIndexLabel, firstAbove)
		verdict.Pods = int(updated - (o.replicas() - partition))
	}
	return verdict
}

func checkDaemonSet(o fields) Verdict {
	status, strategy := o.child("status"), o.child("spec").child("updateStrategy")
	desired := status.number("desiredNumberScheduled")
	rollingOut := strategy.text("type") != onDelete && status.number("updatedNumberScheduled") < desired
	var tolerated int64
	if rollingOut {
		tolerated = maxUnavailable(strategy, desired)
	}
	return Verdict{
		Unhealthy: cmp.Or(o.stale(),
			when(status.number("currentNumberScheduled") < desired, "not all of its pods are scheduled"),
			when(status.number("numberMisscheduled") > 0, "some of its pods run on nodes where they should not"),
			when(status.number("numberUnavailable") > tolerated, "too many of its pods are unavailable")),
		Progressing: cmp.Or(o.stale(), when(rollingOut, "not all of its pods are updated")),
	}
}

func maxUnavailable(strategy fields, desired int64) int64 {
	if strategy.text("type") != "RollingUpdate" {
		return 0
	}
	update := strategy.child("rollingUpdate")
	percent := intstr.FromString(update.text("maxUnavailable"))
	if scaled, err := intstr.GetScaledValueFromIntOrPercent(&percent, int(desired), false); err == nil {
		return int64(scaled)
	}
	return update.number("maxUnavailable")
}

func checkReplicaSet(o fields) Verdict {
	return Verdict{Unhealthy: cmp.Or(o.stale(), o.fewerReplicas("ready", o.child("spec").number("replicas")))}
}

func checkJob(o fields) Verdict {
	return Verdict{
		Unhealthy: o.requireIfPresent("Failed", isFalse),
		Finished:  o.is("Complete", isTrue) || o.is("Failed", isTrue),
	}
}

func checkPod(o fields) Verdict {
	phase := o.child("status").text("phase")
	return Verdict{Unhealthy: when(phase != "Running" && phase != "Succeeded", "its phase is "+cmp.Or(phase, "not set"))}
}

func checkService(o fields) Verdict {
	waiting := o.child("spec").text("type") == "LoadBalancer" && len(o.child("status").child("loadBalancer").list("ingress")) == 0
	return Verdict{Unhealthy: when(waiting, "its load balancer has no address")}
}

func checkDefinition(o fields) Verdict {
	return Verdict{Unhealthy: cmp.Or(
		o.require("NamesAccepted", isTrue),
		o.require("Established", isTrue),
		o.requireIfPresent("Terminating", isFalse))}
}

func checkAPIService(o fields) Verdict {
	unavailable := o.require("Available", isTrue)
	return Verdict{Unhealthy: unavailable, Progressing: unavailable}
}

func checkMonitoring(o fields) Verdict {
	current := func(name string) string {
		outdated := o.condition(name).number("observedGeneration") < o.generation()
		return cmp.Or(o.require(name, isTrue), when(outdated, notObserved))
	}
	return Verdict{
		Unhealthy:   cmp.Or(current("Available"), o.fewerReplicas("available", o.replicas())),
		Progressing: cmp.Or(current("Reconciled"), o.fewerReplicas("updated", o.replicas())),
	}
}

func checkAutoscaler(o fields) Verdict {
	return Verdict{Unhealthy: o.requireIfPresent("ConfigUnsupported", isFalse)}
}

func checkIssuer(o fields) Verdict {
	state := o.child("status").text("state")
	return Verdict{
		Unhealthy:   when(state != "Ready", "its state is "+cmp.Or(state, "not set")),
		Progressing: o.stale(),
	}
}

func checkCertificate(o fields) Verdict {
	verdict := checkIssuer(o)
	verdict.Unhealthy = cmp.Or(verdict.Unhealthy, o.requireIfPresent("Ready", isTrue))
	return verdict
}

package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/test/controlplane"
)

// measureSteadyState takes one bundle of 1,000 objects through its life after the first apply.
func measureSteadyState(l *lab) sample {
	t := l.newTrial()
	// With a sync period of an hour, only a watch can bring a repair about.
	t.start("--sync-period=1h")
	defer l.target.rollOutDeployments(t.namespace)()
	manifests := workload(t.namespace, 1000)
	mr := t.pack("app", manifests)
	t.timeUntil(1, isRolledOut, func() { t.create([]*managedResource{mr}) })

	s := sample{}
	manifests[0] = configMap(t.namespace, manifests[0].name, 1000)
	s["changeConfigMap"] = t.countChange(mr, manifests)
	manifests[4] = deployment(t.namespace, manifests[4].name, "app:2")
	s["changeDeployment"] = t.countChange(mr, manifests)
	s["edit"] = t.timeRepair(manifests[5], func(o client.Object) error {
		return l.target.Patch(ctx, o, client.RawPatch(types.MergePatchType, []byte(`{"data":{"key":"edited"}}`)), client.FieldOwner("kubectl-edit"))
	})
	s["deletion"] = t.timeRepair(manifests[10], func(o client.Object) error { return l.target.Delete(ctx, o) })
	time.Sleep(settling)
	t.stop()

	sourceWrites, targetWrites := l.source.audit(controlplane.Request.IsWrite), l.target.audit(controlplane.Request.IsWrite)
	t.start(shortSyncFlag)
	defer t.stop()
	time.Sleep(shortSync)
	s["restartWrites"] = sourceWrites() + targetWrites()

	sourceWrites, requests := l.source.audit(controlplane.Request.IsWrite), l.target.audit(isWork)
	for i, end := 0, time.Now().Add(3*shortSync); time.Now().Before(end); i++ {
		check(l.target.writeRolledOut(manifests[(5*i+4)%len(manifests)].object(), i))
		time.Sleep(20 * time.Millisecond)
	}
	s["restWrites"], s["restRequests"] = sourceWrites(), requests()
	return s
}

// isWork is false for watches and probes.
func isWork(r controlplane.Request) bool { return r.Verb != "watch" && !r.IsProbe() }

func isRolledOut(mr *managedResource) bool {
	return isApplied(mr) && hasReason(mr, resourcesv1alpha1.ResourcesHealthy, resourcesv1alpha1.ReasonHealthy) &&
		hasReason(mr, resourcesv1alpha1.ResourcesProgressing, resourcesv1alpha1.ReasonRolledOut)
}

// countChange returns how many requests to the target, probes aside, it takes to roll new manifests out.
func (t *trial) countChange(mr *managedResource, manifests []manifest) float64 {
	requests := t.target.audit(func(r controlplane.Request) bool { return !r.IsProbe() })
	t.timeChange(mr, manifests)
	time.Sleep(settling)
	return requests()
}

// timeChange returns the seconds until new manifests are rolled out.
func (t *trial) timeChange(mr *managedResource, manifests []manifest) float64 {
	patch := must(json.Marshal(map[string]resourcesv1alpha1.ManagedResourceSpec{"spec": t.pack(mr.Name, manifests).Spec}))
	generation := mr.Generation + 1
	return t.timeUntil(1, func(mr *managedResource) bool { return mr.Generation == generation && isRolledOut(mr) }, func() {
		check(t.source.Patch(ctx, mr, client.RawPatch(types.MergePatchType, patch)))
	})
}

// timeRepair returns the seconds from the start of a disturbance until a ConfigMap has its data again.
func (t *trial) timeRepair(m manifest, disturb func(client.Object) error) float64 {
	before := &corev1.ConfigMap{}
	check(t.target.Get(ctx, client.ObjectKey{Namespace: m.namespace, Name: m.name}, before))
	isRepaired := func(now *corev1.ConfigMap) bool {
		return now.Name == m.name && now.ResourceVersion != before.ResourceVersion && now.Data["key"] == before.Data["key"]
	}
	return timeUntil(t.target, &corev1.ConfigMapList{}, m.namespace, 1, isRepaired, func() { check(disturb(m.object())) })
}

// rollOutDeployments stands in for the Deployment controller, for the objects
// of one trial, until the function that it returns is called.
func (c *cluster) rollOutDeployments(managedBy string) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	list := &metav1.PartialObjectMetadataList{}
	list.SetGroupVersionKind(appsv1.SchemeGroupVersion.WithKind("DeploymentList"))
	go func() {
		observed := map[types.UID]int64{}
		// The server ends a watch that falls behind in a burst. A new one starts with every object.
		for ctx.Err() == nil {
			events, err := c.Watch(ctx, list, client.MatchingLabels{resourcesv1alpha1.ManagedBy: managedBy}, fromCache())
			if err != nil {
				continue
			}
			for event := range events.ResultChan() {
				if d, ok := event.Object.(*metav1.PartialObjectMetadata); ok && event.Type != watch.Deleted && observed[d.UID] != d.Generation {
					observed[d.UID] = d.Generation
					go c.rollOut(ctx, d)
				}
			}
			if ctx.Err() == nil {
				log.Print("the server ended the watch of the stand-in for the Deployment controller")
			}
		}
	}()
	return cancel
}

func (c *cluster) rollOut(ctx context.Context, deployment *metav1.PartialObjectMetadata) {
	for generation := deployment.Generation; ctx.Err() == nil; {
		err := c.writeStatus(deployment, generation, 0)
		if client.IgnoreNotFound(err) == nil {
			return
		}
		log.Printf("writing the status of Deployment %s: %v", deployment.Name, err)
	}
}

// writeRolledOut changes a Deployment's status, and not its health.
func (c *cluster) writeRolledOut(deployment client.Object, change int) error {
	if err := c.Get(ctx, client.ObjectKeyFromObject(deployment), deployment); err != nil {
		return err
	}
	return c.writeStatus(deployment, deployment.GetGeneration(), change+1)
}

// writeStatus writes what the Deployment controller does once a rollout is complete. The workload has no replicas.
func (c *cluster) writeStatus(deployment client.Object, generation int64, change int) error {
	condition := func(kind appsv1.DeploymentConditionType, reason, message string) appsv1.DeploymentCondition {
		now := metav1.Now()
		return appsv1.DeploymentCondition{Type: kind, Status: corev1.ConditionTrue, Reason: reason, Message: message, LastUpdateTime: now, LastTransitionTime: now}
	}
	status := must(json.Marshal(map[string]appsv1.DeploymentStatus{"status": {ObservedGeneration: generation, Conditions: []appsv1.DeploymentCondition{
		condition(appsv1.DeploymentAvailable, "MinimumReplicasAvailable", "Deployment has minimum availability."),
		condition(appsv1.DeploymentProgressing, "NewReplicaSetAvailable", fmt.Sprintf(`ReplicaSet "%s-%d" has successfully progressed.`, deployment.GetName(), change)),
	}}}))
	named := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: deployment.GetNamespace(), Name: deployment.GetName()}}
	return c.Status().Patch(ctx, named, client.RawPatch(types.MergePatchType, status))
}

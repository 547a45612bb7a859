// Package viewtest builds ManagedResources with a status, for the tables of views and commands.
package viewtest

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/status"
)

// Reported returns a ManagedResource of generation 2, with the statuses of Applied, Healthy and Progressing.
func Reported(observed int64, statuses, message string) *resourcesv1alpha1.ManagedResource {
	mr := &resourcesv1alpha1.ManagedResource{ObjectMeta: metav1.ObjectMeta{Generation: 2}}
	mr.Status.ObservedGeneration = observed
	kinds := []resourcesv1alpha1.ConditionType{resourcesv1alpha1.ResourcesApplied, resourcesv1alpha1.ResourcesHealthy, resourcesv1alpha1.ResourcesProgressing}
	for i, status := range strings.Fields(statuses) {
		status, reason, _ := strings.Cut(status, "/")
		mr.Status.Conditions = append(mr.Status.Conditions,
			resourcesv1alpha1.Condition{Type: kinds[i], Status: resourcesv1alpha1.ConditionStatus(status), Reason: reason, Message: message})
	}
	return mr
}

// HeldBy returns an applied ManagedResource of one class, with the finalizer of another or the same.
func HeldBy(finalizerClass, class string) *resourcesv1alpha1.ManagedResource {
	mr := Reported(2, "True", "")
	mr.Namespace, mr.Spec.Class, mr.Finalizers = "shop", &class, []string{resourcesv1alpha1.Finalizer(finalizerClass)}
	return mr
}

// Echoing makes a status be about the ManagedResource as it is now, with that cause.
func Echoing(mr *resourcesv1alpha1.ManagedResource, cause status.Cause) *resourcesv1alpha1.ManagedResource {
	mr.Status.Conditions = append(mr.Status.Conditions, status.Conditions(status.InputsOf(mr, nil), cause, "")...)
	return mr
}

package main

import (
	"context"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
)

// brokenImage is the word in an image's name that keeps its pods from starting.
const brokenImage = "broken"

// pretendToRun stands in for a kubelet and a load balancer, so that a rollout
// can succeed or fail. No container runs. What fails is tried in the next round.
func pretendToRun(ctx context.Context, cluster kubernetes.Interface) {
	core := cluster.CoreV1()
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		if pods, err := core.Pods("").List(ctx, metav1.ListOptions{}); err == nil {
			for _, pod := range pods.Items {
				if len(pod.Status.ContainerStatuses) == 0 {
					pod.Status = statusOf(pod.Spec)
					_, _ = core.Pods(pod.Namespace).UpdateStatus(ctx, &pod, metav1.UpdateOptions{})
				}
			}
		}
		if services, err := core.Services("").List(ctx, metav1.ListOptions{}); err == nil {
			for _, service := range services.Items {
				if service.Spec.Type == corev1.ServiceTypeLoadBalancer && len(service.Status.LoadBalancer.Ingress) == 0 {
					service.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{Hostname: "localhost"}}
					_, _ = core.Services(service.Namespace).UpdateStatus(ctx, &service, metav1.UpdateOptions{})
				}
			}
		}
	}, time.Second)
}

func statusOf(pod corev1.PodSpec) corev1.PodStatus {
	status := corev1.PodStatus{Phase: corev1.PodRunning}
	for _, container := range pod.Containers {
		each := corev1.ContainerStatus{Name: container.Name, Image: container.Image, Ready: !strings.Contains(container.Image, brokenImage)}
		if each.Ready {
			each.State.Running = &corev1.ContainerStateRunning{}
		} else {
			each.State.Waiting = &corev1.ContainerStateWaiting{Reason: "ImagePullBackOff", Message: "cannot pull " + container.Image}
		}
		status.ContainerStatuses = append(status.ContainerStatuses, each)
	}
	switch {
	case slices.ContainsFunc(status.ContainerStatuses, func(each corev1.ContainerStatus) bool { return !each.Ready }):
		status.Phase = corev1.PodPending
	case pod.RestartPolicy != corev1.RestartPolicyAlways:
		status.Phase = corev1.PodSucceeded
	default:
		status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Now()}}
	}
	return status
}

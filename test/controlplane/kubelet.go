package controlplane

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
)

// RunPods stands in for a kubelet until ctx ends: it marks the pending pods that starts
// accepts as running and ready. No container runs. What fails is tried in the next round.
func (c *ControlPlane) RunPods(ctx context.Context, starts func(*corev1.Pod) bool) {
	core := kubernetes.NewForConfigOrDie(c.Config).CoreV1()
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		pending, err := core.Pods("").List(ctx, metav1.ListOptions{FieldSelector: "status.phase=Pending"})
		if err != nil {
			return
		}
		for _, pod := range pending.Items {
			if starts(&pod) {
				pod.Status.Phase = corev1.PodRunning
				pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Now()}}
				_, _ = core.Pods(pod.Namespace).UpdateStatus(ctx, &pod, metav1.UpdateOptions{})
			}
		}
	}, 200*time.Millisecond)
}

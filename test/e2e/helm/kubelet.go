package helm

import (
	"context"
	"errors"
	"slices"
	"time"

	. "github.com/onsi/ginkgo/v2"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/test/controlplane"
	. "github.com/graft/graft/test/harness"
)

const (
	kubeletUser = "kubelet"
	certificate = "a certificate"
)

// kubelet acts out the containers of the chart's Jobs, each with the rights of its ServiceAccount.
// A hook whose role has gone too early, or has not come yet, therefore never ends.
type kubelet struct {
	cluster *Cluster
	api     *kubernetes.Clientset
}

func startKubelet(cluster *Cluster) {
	k := kubelet{cluster, kubernetes.NewForConfigOrDie(Must(cluster.NewUser(kubeletUser, controlplane.Masters)).Config)}
	ctx, stop := context.WithCancel(Ctx)
	DeferCleanup(stop)
	go cluster.RunPods(ctx, func(pod *corev1.Pod) bool { return pod.Labels[batchv1.JobNameLabel] == "" })
	go wait.UntilWithContext(ctx, k.endJobs, 100*time.Millisecond)
}

// endJobs leaves what fails to the next round.
func (k kubelet) endJobs(ctx context.Context) {
	pending, err := k.api.CoreV1().Pods("").List(ctx, metav1.ListOptions{LabelSelector: batchv1.JobNameLabel, FieldSelector: "status.phase=Pending"})
	if err != nil {
		return
	}
	for _, pod := range pending.Items {
		if !k.isAwaited(ctx, &pod) || k.run(ctx, &pod) != nil {
			continue
		}
		ended := &corev1.ContainerStateTerminated{Reason: "Completed"}
		if pod.Status.Phase = corev1.PodSucceeded; pod.Spec.Containers[0].Args[0] == "fail" {
			pod.Status.Phase, ended.ExitCode, ended.Reason = corev1.PodFailed, 3, "Error"
		}
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "main", State: corev1.ContainerState{Terminated: ended}}}
		_, _ = k.api.CoreV1().Pods(pod.Namespace).UpdateStatus(ctx, &pod, metav1.UpdateOptions{})
	}
}

// isAwaited holds a Job of Helm's until Helm watches it, as it could miss one that deletes itself. graft gets no such help.
func (k kubelet) isAwaited(ctx context.Context, pod *corev1.Pod) bool {
	job, err := k.api.BatchV1().Jobs(pod.Namespace).Get(ctx, pod.Labels[batchv1.JobNameLabel], metav1.GetOptions{})
	if err != nil || job.Annotations[resourcesv1alpha1.Origin] != "" {
		return err == nil
	}
	requests, _ := k.cluster.Requests()
	for _, r := range slices.Backward(requests) {
		if r.User == helmUser && r.Namespace == pod.Namespace && r.Resource == "jobs" && (r.Verb == "watch" || r.IsWrite()) {
			return r.Verb == "watch"
		}
	}
	return false
}

func (k kubelet) run(ctx context.Context, pod *corev1.Pod) error {
	config := rest.CopyConfig(k.cluster.Config)
	config.Impersonate.UserName = "system:serviceaccount:" + pod.Namespace + ":" + pod.Spec.ServiceAccountName
	api := kubernetes.NewForConfigOrDie(config)
	secrets, webhooks := api.CoreV1().Secrets(pod.Namespace), api.AdmissionregistrationV1().ValidatingWebhookConfigurations()
	switch pod.Spec.Containers[0].Args[0] {
	case "create-certificate":
		_, err := secrets.Create(ctx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "tls"}, StringData: map[string]string{"ca": certificate}}, metav1.CreateOptions{})
		return client.IgnoreAlreadyExists(err)
	case "patch-webhook":
		secret, secretErr := secrets.Get(ctx, "tls", metav1.GetOptions{})
		webhook, err := webhooks.Get(ctx, pod.Namespace+"-admission", metav1.GetOptions{})
		if err = errors.Join(secretErr, err); err == nil {
			webhook.Webhooks[0].ClientConfig.CABundle = secret.Data["ca"]
			_, err = webhooks.Update(ctx, webhook, metav1.UpdateOptions{FieldManager: "certgen"})
		}
		return err
	default:
		return nil
	}
}

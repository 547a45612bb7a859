package hooks

import (
	"fmt"
	"net/http"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	batchv1 "k8s.io/api/batch/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/status"
	. "github.com/graft/graft/test/harness"
)

const (
	policy    = "graft.dev/hooks"
	succeeded = "helm.sh/hook-delete-policy: hook-succeeded"
	expiring  = "spec: {ttlSecondsAfterFinished: 0}"
)

// with adds annotations, each as YAML.
func with(manifest string, annotations ...string) string {
	return MergedYAML(manifest, "metadata: {annotations: {"+strings.Join(annotations, ", ")+"}}")
}

func hook(manifest, events string, annotations ...string) string {
	return with(manifest, append(annotations, fmt.Sprintf("helm.sh/hook: %q", events))...)
}

func job(name, events string, annotations ...string) string {
	return hook(OneShotJobYAML(name), events, annotations...)
}

func account(name string) string { return FlowYAML("v1", "ServiceAccount", name, "") }

// inWave is a ConfigMap that is unhealthy until someone annotates it with ready=<its value>.
func inWave(name, value string, wave int) string {
	return with(ConfigMapYAML(name, value), fmt.Sprintf("argocd.argoproj.io/sync-wave: '%d'", wave),
		`graft.dev/healthy-when: "has(self.metadata.annotations.ready) && self.metadata.annotations.ready == self.data.key"`)
}

func running(ns string, manifests ...string) *Bundle {
	return DraftBundle(ns, "app", manifests...).WithAnnotation(policy, "run")
}

func jobIn(ns, name string) *Object { return Target.Object("Job", ns, name) }

func endOf(outcome string) string {
	status := map[string]string{
		"Complete": `succeeded: 1, completionTime: $NOW, conditions: [{type: SuccessCriteriaMet, status: "True"}, {type: Complete, status: "True", lastTransitionTime: $NOW}]`,
		"Failed": `failed: 1, conditions: [{type: FailureTarget, status: "True"}, ` +
			`{type: Failed, status: "True", reason: BackoffLimitExceeded, lastTransitionTime: $NOW}]`,
	}[outcome]
	return strings.ReplaceAll(`{ready: 0, active: 0, startTime: $NOW, `+status+`}`, "$NOW", `"`+time.Now().UTC().Format(time.RFC3339)+`"`)
}

func unended(c *Cluster, ns string) (names []string) {
	GinkgoHelper()
	var list batchv1.JobList
	Expect(c.List(Ctx, &list, client.InNamespace(ns))).To(Succeed())
	for _, item := range list.Items {
		if len(item.Status.Conditions) == 0 && item.DeletionTimestamp == nil {
			names = append(names, item.Name)
		}
	}
	return names
}

// end waits until the Job of that name, or with that prefix, is the only one that runs, and ends it as Complete or Failed.
func end(c *Cluster, ns, name, outcome string) {
	GinkgoHelper()
	Eventually(func() []string { return unended(c, ns) }).Should(ConsistOf(HavePrefix(name)))
	c.Object("Job", ns, unended(c, ns)[0]).PatchStatus(endOf(outcome))
}

func complete(ns string, names ...string) {
	GinkgoHelper()
	for _, name := range names {
		end(Target, ns, name, "Complete")
	}
}

// story lists what a user has created and deleted in a namespace of the target, as "+name" and "-name".
func story(user, ns string) func() []string {
	return func() (acts []string) {
		for _, r := range Target.WritesBy(user, ns) {
			if r.Code == http.StatusCreated {
				acts = append(acts, "+"+r.Name)
			} else if r.Verb == "delete" && r.Code < 300 {
				acts = append(acts, "-"+r.Name)
			}
		}
		return acts
	}
}

func waitCause(b *Bundle, cause status.Cause, words ...string) {
	GinkgoHelper()
	Eventually(func() status.Status { return status.Of(b.MR()) }).Should(And(HaveField("Cause", cause), HaveField("Message", ContainAll(words...))))
}

// journal lists "<action> <name>: <cause>" for a namespace of the source.
func journal(ns string) (lines []string) {
	GinkgoHelper()
	var list graftv1alpha1.JournalEntryList
	Expect(Source.List(Ctx, &list, client.InNamespace(ns))).To(Succeed())
	for _, entry := range list.Items {
		for _, object := range entry.Spec.Objects {
			lines = append(lines, fmt.Sprintf("%s %s: %s", object.Action, object.Name, object.Cause))
		}
	}
	return lines
}

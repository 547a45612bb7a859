package model

import (
	"fmt"
	"strings"

	"pgregory.net/rapid"
)

// chartHistory is the life of one bundle with hooks and waves.
type chartHistory struct {
	steps []chartStep
	// closing strike while it is deleted.
	closing []fault
}

type chartStep struct {
	faults []fault
	act    chartAct
	// settles ends the faults, and waits for the change to be done or to have failed. Otherwise the next act overtakes it.
	settles bool
}

// chartAct is a release or a retry.
type chartAct struct {
	release *release
	retry   bool
	// remove is a ConfigMap to delete by hand afterwards, if any.
	remove string
}

// release is one content. Its number is in all of its objects, so that each can be traced to it.
type release struct {
	// fails names the hook whose first Job fails, if any.
	fails    string
	hasExtra bool
	// generated gives the post hook a generateName, and else a delete policy.
	generated bool
}

// The objects of a release.
const (
	preHook, postHook, deleteHook = "pre", "post", "wipe"
	firstWave, secondWave, extra  = "first", "second", "extra"
	releaseKey, hookKey           = "example.com/release", "example.com/hook"
)

func (r release) manifests(namespace string, number int) string {
	metadata := func(name, annotations string) string {
		return fmt.Sprintf("metadata: {%s, namespace: %s, annotations: {%s: '%d', %s}}", name, namespace, releaseKey, number, annotations)
	}
	configMap := func(name, annotations string) string {
		return "{apiVersion: v1, kind: ConfigMap, " + metadata("name: "+name, annotations) + "}"
	}
	job := func(hook, name, annotations, spec string) string {
		return fmt.Sprintf("{apiVersion: batch/v1, kind: Job, %s, spec: {%s template: {spec: {restartPolicy: Never, containers: [{name: main, image: 'app:%d'}]}}}}",
			metadata(name, hookKey+": "+hook+", "+annotations), spec, number)
	}
	const onSuccess = "helm.sh/hook-delete-policy: hook-succeeded"
	documents := []string{
		configMap(firstWave, fmt.Sprintf(`graft.dev/healthy-when: "has(self.data) && self.data.ready == '%d'"`, number)),
		configMap(secondWave, "argocd.argoproj.io/sync-wave: '1'"),
		configMap("tool", "helm.sh/hook: 'pre-install,pre-upgrade', helm.sh/hook-weight: '-1', "+onSuccess),
		job(preHook, "name: pre", "helm.sh/hook: 'pre-install,pre-upgrade'", "ttlSecondsAfterFinished: 0,"),
		job(deleteHook, "name: wipe", "helm.sh/hook: pre-delete", "ttlSecondsAfterFinished: 0,"),
		job(postHook, "name: post", "helm.sh/hook: 'post-install,post-upgrade', "+onSuccess, ""),
	}
	if r.generated {
		documents[len(documents)-1] = job(postHook, "generateName: post-", "argocd.argoproj.io/hook: PostSync", "")
	}
	if r.hasExtra {
		documents = append(documents, configMap(extra, "argocd.argoproj.io/sync-wave: '1'"))
	}
	return "---\n" + strings.Join(documents, "\n---\n")
}

var anyChartHistory = rapid.Custom(func(t *rapid.T) (h chartHistory) {
	anyRelease := func(fails ...string) chartAct {
		return chartAct{release: &release{fails: oneOf(t, fails...), hasExtra: oneIn(t, 2), generated: oneIn(t, 3)}}
	}
	h.steps = []chartStep{{anyChartFaults(t), anyRelease("", "", preHook), oneIn(t, 2)}}
	for range oneOf(t, 3, 4, 5) {
		next := anyRelease("", "", preHook, preHook, postHook)
		act := oneOf(t, next, next, next, chartAct{retry: true})
		act.remove = oneOf(t, "", firstWave, secondWave)
		h.steps = append(h.steps, chartStep{anyChartFaults(t), act, !oneIn(t, 3)})
	}
	h.steps, h.closing = append(h.steps, chartStep{anyChartFaults(t), anyRelease(""), true}), anyChartFaults(t)
	// Acts that are drawn one by one would rarely add up to this.
	if failing := anyRelease(preHook); oneIn(t, 2) {
		failing.remove = oneOf(t, firstWave, secondWave)
		h.steps = append(h.steps, chartStep{anyChartFaults(t), failing, true})
	}
	return h
})

// anyChartFaults aims half of them at Jobs, whose writes are few among those of a change.
func anyChartFaults(t *rapid.T) (faults []fault) {
	for range oneOf(t, 1, 2, 2) {
		f := anyFault(t, killBefore, killAfter, killAfter, killAfter, loseReply, refuseWrite, refuseRead, lagWatch)
		f.site, f.skip = east, f.skip*oneOf(t, 1, 2, 5)
		if oneIn(t, 2) {
			f.route, f.resource, f.skip = toTarget, jobs.Resource, oneOf(t, 0, 0, 1, 2)
		}
		faults = append(faults, *f)
	}
	return faults
}

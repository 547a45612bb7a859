package main

import (
	"errors"
	"fmt"
	"log"
	"slices"
	"time"

	"github.com/chromedp/chromedp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/status"
	"github.com/graft/graft/test/browser"
	"github.com/graft/graft/test/controlplane"
)

const (
	uiTargets, uiSets = 1000, 10
	uiUser            = "viewer"
	uiRevision        = "0123456789abcdef"
	// uiRest is long enough for the page to recheck itself twice.
	uiRest = 12 * time.Second
)

var uiRow = row{"ui", "`graft ui` with 1,000 Targets and 10 Sets, timed in Chromium until the page has painted. " +
	"The 10,000 children and all statuses are written straight into the source, and no controller runs",
	"the Fleet screen within 1 s; a change within 2 s; an open page makes no request but watches", newUIExperiment(),
	[]figure{measure("open", "Fleet %.2f s", 1), measure("change", "a change %.2f s", 2), count("requests", "%.0f requests", 0),
		aside("cpu", "%.2f s of CPU per change"), aside("coldSets", "from the command's start, the Sets %.1f s"), aside("coldAll", "and all %.1f s"), aside("peak", "%.0f MiB")}}

// newUIExperiment stores its fleet once, as that takes far longer than a run.
func newUIExperiment() *experiment {
	var children []*managedResource
	return &experiment{1, func(l *lab) sample {
		tab := must(browser.Start())
		defer tab.Close()
		if children == nil {
			children = storeFleet(l.source, l.newNamespace(l.source))
		}
		return measureUI(l.source, tab, children[len(children)-1])
	}}
}

func measureUI(source *cluster, tab *browser.Tab, child *managedResource) sample {
	const (
		setsShown = `document.querySelectorAll("#bundles tbody tr").length == %d`
		allShown  = `document.querySelector(".grid td + td + .good-cell") && !document.querySelector("#problems, .wait-cell")`
	)
	until := func(start time.Time, condition string) float64 {
		must(browser.Run(tab, chromedp.Poll[bool]("!!("+condition+")", chromedp.WithPollingTimeout(patience))))
		must(browser.Run(tab, chromedp.Evaluate[bool]("new Promise(painted => requestAnimationFrame(() => setTimeout(painted, 0, true)))", chromedp.EvalAwaitPromise)))
		return time.Since(start).Seconds()
	}
	kubeconfig, start := must(source.NewUser(uiUser, measured)).Kubeconfig, time.Now()
	ui := must(controlplane.StartUI(must(controlplane.GraftBinary()), kubeconfig, "--namespace="+child.Namespace))
	defer ui.Kill()
	check(tab.Do(chromedp.Navigate(ui.URL)))
	s := sample{"coldSets": until(start, fmt.Sprintf(setsShown, uiSets)), "coldAll": until(start, allShown)}

	before := len(must(source.Requests()))
	var opens, changes, costs []float64
	for range 3 {
		cpu, start := must(ui.CPU()), time.Now()
		reportHealth(source, child, false)
		changes = append(changes, until(start, `document.querySelector("#problems") && document.querySelector(".grid tbody tr:first-child .bad-cell")`))
		costs = append(costs, (must(ui.CPU()) - cpu).Seconds())

		// With the page closed, a change leaves nothing that the next opening could reuse.
		check(tab.Do(chromedp.Navigate("about:blank")))
		reportHealth(source, child, true)
		start = time.Now()
		check(tab.Do(chromedp.Navigate(ui.URL)))
		opens = append(opens, until(start, allShown))
	}
	log.Printf("ui: seconds to open %.2f, and to show a change %.2f", opens, changes)
	s["open"], s["change"], s["cpu"] = median(opens), median(changes), median(costs)

	time.Sleep(uiRest)
	s["requests"], s["peak"] = requestsButWatches(source, before), float64(must(ui.PeakMemory()))/(1<<20)
	return s
}

func requestsButWatches(source *cluster, from int) (others float64) {
	isWatching := false
	for i, request := range must(source.Requests()) {
		if request.User == uiUser && request.Verb == "watch" {
			isWatching = true
		} else if request.User == uiUser && i >= from {
			log.Printf("ui: %s", request)
			others++
		}
	}
	if !isWatching {
		check(errors.New("the audit log shows no watch of the page, so it cannot show its other requests"))
	}
	return others
}

// storeFleet stores what a finished rollout leaves, and returns the children.
func storeFleet(source *cluster, namespace string) (children []*managedResource) {
	start, ready := time.Now(), func(reason string) []metav1.Condition {
		return []metav1.Condition{{Type: graftv1alpha1.Ready, Status: metav1.ConditionTrue, Reason: reason, ObservedGeneration: 1, LastTransitionTime: metav1.Now()}}
	}
	targets := make([]*graftv1alpha1.Target, uiTargets)
	for i := range targets {
		named := metav1.ObjectMeta{Namespace: namespace, Name: fmt.Sprintf("cluster-%04d", i), Labels: map[string]string{"env": []string{"canary", "prod"}[min(i/10, 1)]}}
		targets[i] = &graftv1alpha1.Target{ObjectMeta: named, Spec: graftv1alpha1.TargetSpec{KubeconfigSecretRef: graftv1alpha1.SecretKeyReference{Name: named.Name}}}
	}
	inParallel(targets, func(t *graftv1alpha1.Target) error {
		err := errors.Join(source.Create(ctx, &corev1.Secret{ObjectMeta: *t.ObjectMeta.DeepCopy()}), source.Create(ctx, t))
		t.Status = graftv1alpha1.TargetStatus{Class: t.Name, Version: "v1.34.3", Conditions: ready(graftv1alpha1.ReasonConnected)}
		return errors.Join(err, source.Status().Update(ctx, t))
	})
	for i := range uiSets {
		named := metav1.ObjectMeta{Namespace: namespace, Name: fmt.Sprint("app-", i)}
		secret, set := &corev1.Secret{ObjectMeta: named}, &graftv1alpha1.ManagedResourceSet{ObjectMeta: named}
		set.Spec.Template.Spec.SecretRefs = []corev1.LocalObjectReference{{Name: named.Name}}
		set.Spec.Rollout = &graftv1alpha1.Rollout{Stages: []graftv1alpha1.Stage{{Name: "canary", Selector: metav1.LabelSelector{MatchLabels: targets[0].Labels}}}}
		check(errors.Join(source.Create(ctx, secret), source.Create(ctx, set)))
		set.Status = graftv1alpha1.ManagedResourceSetStatus{
			ObservedGeneration: 1, ObservedInputs: set.Inputs([]string{secret.ResourceVersion}, targets), Revision: uiRevision, StableRevision: uiRevision,
			Counts: graftv1alpha1.Counts{Targets: uiTargets, Updated: uiTargets, Done: uiTargets}, Conditions: ready(graftv1alpha1.ReasonRolledOut),
			Revisions: []graftv1alpha1.RevisionRecord{{Number: 1, Hash: uiRevision, Time: metav1.Now(), Template: set.Spec.Template}},
		}
		check(source.Status().Update(ctx, set))
		for _, t := range targets {
			children = append(children, childOf(set, t))
		}
	}
	inParallel(children, func(child *managedResource) error {
		err := source.Create(ctx, child)
		setHealth(child, true)
		return errors.Join(err, source.Status().Update(ctx, child))
	})
	log.Printf("ui: stored %d children in %.0f s", len(children), time.Since(start).Seconds())
	return children
}

func childOf(set *graftv1alpha1.ManagedResourceSet, t *graftv1alpha1.Target) *managedResource {
	return &managedResource{
		ObjectMeta: metav1.ObjectMeta{Namespace: set.Namespace, Name: graftv1alpha1.ChildName(set.Name, t),
			Labels:          map[string]string{graftv1alpha1.SetLabel: set.Name, graftv1alpha1.TargetLabel: t.Name},
			Annotations:     map[string]string{graftv1alpha1.Revision: uiRevision},
			OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(set, graftv1alpha1.GroupVersion.WithKind(graftv1alpha1.SetKind))}},
		Spec: resourcesv1alpha1.ManagedResourceSpec{Class: new(t.Name), SecretRefs: slices.Clone(set.Spec.Template.Spec.SecretRefs)},
	}
}

// setHealth gives a child the five conditions of a real one, and an inventory of three objects.
func setHealth(child *managedResource, isHealthy bool) {
	healthy := resourcesv1alpha1.Condition{Type: resourcesv1alpha1.ResourcesHealthy, Status: resourcesv1alpha1.ConditionTrue, Reason: "ResourcesHealthy", Message: "All resources are healthy."}
	if !isHealthy {
		healthy.Status, healthy.Reason, healthy.Message = resourcesv1alpha1.ConditionFalse, "DeploymentUnhealthy", "Deployment default/app is unhealthy"
	}
	child.Status = resourcesv1alpha1.ManagedResourceStatus{ObservedGeneration: child.Generation}
	child.Status.Conditions = append(status.ConditionsIn(&child.Status, status.InputsOf(child, nil), status.None, ""), healthy,
		resourcesv1alpha1.Condition{Type: resourcesv1alpha1.ResourcesApplied, Status: resourcesv1alpha1.ConditionTrue, Reason: "ApplySucceeded", Message: "All resources are applied."},
		resourcesv1alpha1.Condition{Type: resourcesv1alpha1.ResourcesProgressing, Status: resourcesv1alpha1.ConditionFalse, Reason: "ResourcesRolledOut", Message: "All resources have been fully rolled out."})
	for i := range child.Status.Conditions {
		child.Status.Conditions[i].LastTransitionTime, child.Status.Conditions[i].LastUpdateTime = metav1.Now(), metav1.Now()
	}
	for _, kind := range []string{"ConfigMap", "Service", "ServiceAccount"} {
		child.Status.Resources = append(child.Status.Resources, resourcesv1alpha1.ObjectReference{
			ObjectReference: corev1.ObjectReference{APIVersion: "v1", Kind: kind, Namespace: metav1.NamespaceDefault, Name: child.Name},
			Annotations:     map[string]string{"graft.dev/applied": uiRevision + "." + uiRevision}})
	}
}

func reportHealth(source *cluster, child *managedResource, isHealthy bool) {
	setHealth(child, isHealthy)
	check(source.Status().Update(ctx, child))
}

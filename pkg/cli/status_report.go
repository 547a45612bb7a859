package cli

import (
	"context"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/pkg/inventory"
)

// inspectedClusters is how many of a Set's troubled clusters are looked into.
const inspectedClusters = 10

// statusReport is a ManagedResource with its objects, or a Set with its clusters.
type statusReport struct {
	summary
	Objects []objectStatus              `json:"objects,omitempty"`
	Stages  []graftv1alpha1.StageStatus `json:"stages,omitempty"`
	Targets []targetStatus              `json:"targets,omitempty"`
}

// targetStatus is one cluster of a Set.
type targetStatus struct {
	Name            string `json:"name"`
	Stage           string `json:"stage,omitempty"`
	ManagedResource string `json:"managedResource,omitempty"`
	Revision        int64  `json:"revision,omitempty"`
	verdict
	// Objects are those that are not ready.
	Objects []objectStatus `json:"objects,omitempty"`

	child *resourcesv1alpha1.ManagedResource
}

func (s *session) report(ctx context.Context, of subject) (*statusReport, error) {
	if of.mr != nil {
		return &statusReport{summary: summarise(of), Objects: s.inspectObjects(ctx, of.mr)}, ctx.Err()
	}
	report, err := s.surveySet(ctx, of.set)
	if err != nil {
		return nil, err
	}
	var troubled []*targetStatus
	for i, t := range report.Targets {
		if t.child != nil && t.State != stateReady && t.State != stateUnknown && len(troubled) < inspectedClusters {
			troubled = append(troubled, &report.Targets[i])
		}
	}
	for i, objects := range inParallel(troubled, func(t *targetStatus) []objectStatus { return s.inspectObjects(ctx, t.child) }) {
		troubled[i].Objects = withoutReady(objects)
	}
	return report, ctx.Err()
}

func withoutReady(objects []objectStatus) []objectStatus {
	return slices.DeleteFunc(objects, func(object objectStatus) bool { return object.State == stateReady })
}

// inspectObjects falls back on the inventory where the cluster cannot be reached from here.
func (s *session) inspectObjects(ctx context.Context, mr *resourcesv1alpha1.ManagedResource) (objects []objectStatus) {
	if len(mr.Status.Resources) == 0 {
		return nil
	}
	cluster, err := s.reachObjects(ctx, mr)
	if err == nil {
		defer cluster.Close()
		objects = newInspector(cluster, mr).inspect(ctx)
		allMissing := !slices.ContainsFunc(objects, func(object objectStatus) bool { return object.State != stateMissing })
		if !allMissing || !cluster.assumed || !isApplied(mr) {
			return objects
		}
		s.warnOfWrongCluster(cluster, mr)
	} else {
		s.warn("the objects were not read: %v", err)
	}
	objects = nil
	for _, entry := range inventory.Read(mr.Status.Resources).Sorted() {
		objects = append(objects, objectStatus{objectName(entry.ID), verdict{State: stateUnknown}})
	}
	return objects
}

// surveySet reads only the source.
func (s *session) surveySet(ctx context.Context, set *graftv1alpha1.ManagedResourceSet) (*statusReport, error) {
	var targets graftv1alpha1.TargetList
	err := s.source.List(ctx, &targets, client.InNamespace(set.Namespace))
	seesTargets := !apierrors.IsForbidden(err)
	if !seesTargets {
		s.note("a change of a Target may not show yet, as you may not list them")
	} else if client.IgnoreNotFound(err) != nil {
		return nil, err
	}
	selected, _ := set.Select(targets.Items) // The condition reports a bad selector.
	versions, err := s.secretVersions(ctx, set)
	if err != nil {
		return nil, err
	}
	children, err := s.childrenOf(ctx, set)
	if err != nil {
		return nil, err
	}
	report := &statusReport{summary: summarise(subject{set: set}), Stages: set.Status.Stages, Targets: judgeTargets(set, selected, children)}
	if seesTargets && len(versions) == len(set.Spec.Template.Spec.SecretRefs) {
		report.verdict = judgeSet(set, set.Inputs(versions, selected))
	}
	return report, nil
}

// secretVersions returns none to someone who may not read Secrets.
func (s *session) secretVersions(ctx context.Context, set *graftv1alpha1.ManagedResourceSet) (versions []string, _ error) {
	for _, name := range secretNames(subject{set: set}) {
		var secret metav1.PartialObjectMetadata
		secret.SetGroupVersionKind(secretKind)
		if err := s.source.Get(ctx, client.ObjectKey{Namespace: set.Namespace, Name: name}, &secret); apierrors.IsForbidden(err) {
			s.note("an edit of the Set's Secrets may not show yet, as you may not read them")
			return nil, nil
		} else if client.IgnoreNotFound(err) != nil {
			return nil, err
		}
		versions = append(versions, secret.ResourceVersion)
	}
	return versions, nil
}

// judgeTargets gives the selected Targets, and then those whose child is leaving.
func judgeTargets(set *graftv1alpha1.ManagedResourceSet, selected []*graftv1alpha1.Target, children map[string]*resourcesv1alpha1.ManagedResource) (all []targetStatus) {
	describe := func(name string, child *resourcesv1alpha1.ManagedResource) targetStatus {
		if child == nil {
			return targetStatus{Name: name, verdict: verdict{statePending, "it waits for its turn"}}
		}
		return targetStatus{Name: name, ManagedResource: child.Name, child: child, verdict: judgeResource(child),
			Revision: revisionOf(set, child.Annotations[graftv1alpha1.Revision]).Number}
	}
	leaving := maps.Clone(children)
	for _, t := range selected {
		status := describe(t.Name, children[graftv1alpha1.ChildName(set.Name, t)])
		status.Stage = stageOf(set, t)
		if ready := meta.FindStatusCondition(t.Status.Conditions, graftv1alpha1.Ready); ready != nil && ready.Status == metav1.ConditionFalse {
			status.verdict = verdict{stateUnknown, because("the Target is "+ready.Reason, ready.Message)}
		} else if i := slices.IndexFunc(set.Status.Failures, func(f graftv1alpha1.Failure) bool { return f.Target == t.Name }); i >= 0 && status.child == nil {
			status.verdict = verdict{stateFailed, set.Status.Failures[i].Message}
		}
		delete(leaving, status.ManagedResource)
		all = append(all, status)
	}
	for _, name := range slices.Sorted(maps.Keys(leaving)) {
		all = append(all, describe(leaving[name].Labels[graftv1alpha1.TargetLabel], leaving[name]))
	}
	return all
}

func stageOf(set *graftv1alpha1.ManagedResourceSet, t *graftv1alpha1.Target) string {
	for _, stage := range rolloutOf(set).Stages {
		if selector, err := metav1.LabelSelectorAsSelector(&stage.Selector); err == nil && selector.Matches(labels.Set(t.Labels)) {
			return stage.Name
		}
	}
	return "rest"
}

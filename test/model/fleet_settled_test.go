package model

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/protect"
	"github.com/graft/graft/internal/status"
	"github.com/graft/graft/pkg/bundle"
)

// sourceState is the objects of the source, by kind and name.
type sourceState map[schema.GroupVersionResource]map[string]version

// settle does what an operator would until graft has carried out the intent, and then checks the invariants.
func (f *fleet) settle(ctx context.Context) error {
	return await(ctx, func() error {
		if err := errors.Join(f.checkDeletes(), f.controller.revive(ctx)); err != nil {
			return final{err}
		}
		state := sourceState{managedResources: f.watches[managedResources].present(), sets: f.watches[sets].present(), targets: f.watches[targets].present()}
		if err := errors.Join(f.confirmHolds(ctx, state), f.dropLostStages(ctx, state)); err != nil {
			return err
		}
		// The watches say when it is worth reading.
		if err := f.checkSource(state); err != nil {
			return fmt.Errorf("%w: %w", errUnsettled, err)
		}
		objects, err := f.readSettled(ctx, state)
		if err != nil {
			return fmt.Errorf("%w: %w", errUnsettled, err)
		}
		err = errors.Join(f.checkDeletes(), f.checkIntact(objects), f.checkTracked(state[managedResources], objects))
		f.settled = objects
		return asFinal(err)
	})
}

func asFinal(err error) error {
	if err == nil {
		return nil
	}
	return final{err}
}

// readSettled returns the objects in the targets, if they are as wanted and the source has stood still at state meanwhile.
func (f *fleet) readSettled(ctx context.Context, state sourceState) (map[targetObject]version, error) {
	objects, err := f.readTargets(ctx)
	if err != nil {
		return nil, err
	}
	for resource, seen := range state {
		live, err := f.watches[resource].read(ctx)
		if err != nil {
			return nil, err
		}
		if !maps.EqualFunc(live, seen, func(a, b version) bool { return a.revision == b.revision }) {
			return nil, fmt.Errorf("the %s keep changing", resource.Resource)
		}
	}
	return objects, errors.Join(f.checkSetInputs(ctx, state), f.checkWanted(objects))
}

// confirmHolds confirms whatever graft says that it holds. Tokens of earlier episodes stay where they are, as in Git.
func (f *fleet) confirmHolds(ctx context.Context, state sourceState) (err error) {
	for _, b := range f.bundles {
		v, found := state[b.resource()][b.name]
		if !found {
			continue
		}
		var tokens []string
		for _, hold := range v.statusList("holds") {
			tokens = append(tokens, fmt.Sprint(hold["token"]))
		}
		if !b.isSet() {
			if mr := typed[resourcesv1alpha1.ManagedResource](v); status.Of(mr).Cause == status.Protected {
				tokens = append(tokens, protect.Token(mr))
			}
		}
		if !slices.ContainsFunc(tokens, func(token string) bool { return !protect.Confirms(v, token) }) {
			continue
		}
		f.note("CONFIRM %s %v", b.name, tokens)
		f.count("confirmations")
		b.confirmed = true
		f.changed()
		confirmation := map[string]string{graftv1alpha1.ConfirmDeletion: strings.Join(tokens, ",")}
		err = errors.Join(err, client.IgnoreNotFound(f.patchMetadata(ctx, b.resource(), b.name, "annotations", confirmation)))
	}
	return err
}

// dropLostStages takes the way out that a Set names when a stage has lost its Targets in mid-rollout.
func (f *fleet) dropLostStages(ctx context.Context, state sourceState) (err error) {
	hasFirstStage := slices.ContainsFunc([]string{canary, prod}, func(name string) bool { return *f.targets[name] == targetIntent{true, true, true} })
	for _, b := range f.bundles {
		if v, found := state[sets][b.name]; found && b.staged && !b.deleted && !hasFirstStage && readyReason(v) == "Halted" {
			f.note("DROP THE STAGE of %s", b.name)
			b.staged = false
			err = errors.Join(err, f.submitSpec(ctx, b))
		}
	}
	return err
}

func readyReason(v version) string {
	if ready := meta.FindStatusCondition(typed[graftv1alpha1.ManagedResourceSet](v).Status.Conditions, graftv1alpha1.Ready); ready != nil {
		return ready.Reason
	}
	return ""
}

// checkSource passes once exactly the intended objects are there, and each reports success.
func (f *fleet) checkSource(state sourceState) error {
	expected := 0
	for name, t := range f.targets {
		if _, found := state[targets][name]; found != t.exists {
			return fmt.Errorf("Target %s exists: %t", name, found)
		}
	}
	for _, b := range f.bundles {
		v, found := state[b.resource()][b.name]
		if found == b.deleted {
			return fmt.Errorf("%s exists: %t", b.name, found)
		}
		if b.isSet() && found && readyReason(v) != "RolledOut" && readyReason(v) != "NoTargets" {
			return fmt.Errorf("%s is %s", b.name, readyReason(v))
		}
		for _, class := range f.classesOf(b) {
			expected++
			if err := f.checkResource(b, class, state[managedResources]); err != nil {
				return fmt.Errorf("ManagedResource %s %w", b.resourceName(class), err)
			}
		}
	}
	if found := state[managedResources]; len(found) != expected {
		return fmt.Errorf("%d ManagedResources are expected, but there are %v", expected, slices.Sorted(maps.Keys(found)))
	}
	return nil
}

func (f *fleet) checkResource(b *bundleIntent, class string, resources map[string]version) error {
	v, found := resources[b.resourceName(class)]
	if !found || v.GetDeletionTimestamp() != nil {
		return errors.New("is missing, or being deleted")
	}
	mr, count := typed[resourcesv1alpha1.ManagedResource](v), 0
	for p := range b.content {
		for _, m := range f.membersOf(p) {
			if count++; !v.claims(object(m.name)) {
				return fmt.Errorf("does not list %s", m.name)
			}
		}
	}
	if applied := v.applied(); applied.Reason != resourcesv1alpha1.ReasonApplySucceeded || mr.Status.ObservedGeneration != mr.Generation || len(v.entries()) != count {
		return fmt.Errorf("lists %v, and says of generation %d of %d: %s: %s", v.entries(), mr.Status.ObservedGeneration, mr.Generation, applied.Reason, applied.Message)
	}
	if !slices.Contains(mr.Finalizers, resourcesv1alpha1.Finalizer(class)) {
		return fmt.Errorf("has the finalizers %v", mr.Finalizers)
	}
	if b.isSet() {
		return nil
	}
	decoded, err := bundle.Decode([]*corev1.Secret{{ObjectMeta: metav1.ObjectMeta{Name: b.name}, Data: map[string][]byte{bundleKey: f.plainSecret}}}, "")
	if err == nil && (mr.Status.SecretsDataChecksum == nil || *mr.Status.SecretsDataChecksum != decoded.Checksum) {
		err = errors.New("has not read the last edit")
	}
	return err
}

// checkSetInputs passes once each Set's status is about its present spec, Secret and Targets.
func (f *fleet) checkSetInputs(ctx context.Context, state sourceState) error {
	var all []graftv1alpha1.Target
	for _, v := range state[targets] {
		all = append(all, *typed[graftv1alpha1.Target](v))
	}
	for name, v := range state[sets] {
		set := typed[graftv1alpha1.ManagedResourceSet](v)
		secret, err := f.inSource(secrets).Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if selected, _ := set.Select(all); set.Status.ObservedInputs != set.Inputs([]string{secret.GetResourceVersion()}, selected) {
			return fmt.Errorf("%s has not read the last edit", name)
		}
	}
	return nil
}

// checkWanted passes once every wanted object is there, with its value and its bundle's stamp.
func (f *fleet) checkWanted(objects map[targetObject]version) error {
	for _, b := range f.bundles {
		for _, class := range f.classesOf(b) {
			for p, value := range b.content {
				for _, m := range f.membersOf(p) {
					o := targetObject{placement{routeOf(class), p}, m}
					v, found := objects[o]
					if !found || v.GetDeletionTimestamp() != nil {
						return fmt.Errorf("%v is missing", o)
					}
					if v.GetLabels()[valueLabel] != value || v.stamp() != f.stamp(b.resourceName(class)) {
						return fmt.Errorf("%v has the value %s and the stamp %q", o, v.GetLabels()[valueLabel], v.stamp())
					}
				}
			}
		}
	}
	return nil
}

func (f *fleet) stamp(resource string) string {
	return fmt.Sprintf("%s:%s/%s", east, f.namespace, resource)
}

package view

import (
	"context"
	"sync"

	corev1 "k8s.io/api/core/v1"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/fleet"
	"github.com/graft/graft/internal/render"
)

// Check returns what a Set's controller would refuse the draft for.
func (d *Draft) Check(selected []*graftv1alpha1.Target) (usesSecretValues bool, err error) {
	var checker render.Checker
	if err = fleet.Validate(d.Set); err == nil {
		err = checker.Check(d.Set, selected, sync.OnceValues(d.load))
	}
	return checker.UsesSecretValues(), d.locate(err)
}

// EndState checks a Set's draft, and returns where the rollout leads.
// It reads the Targets' secret values if the draft uses any, so that Decode works for each child.
func (r *Reader) EndState(ctx context.Context, d *Draft, now fleet.Snapshot) ([]fleet.End, error) {
	if now.Set = d.Set; d.Set.DeletionTimestamp != nil {
		return fleet.EndState(now)
	}
	selected, _ := d.Set.Select(now.Targets) // Check reports a broken selector.
	if usesSecretValues, err := d.Check(selected); err != nil {
		return nil, err
	} else if usesSecretValues {
		now.SecretValues = r.readSecretValues(ctx, d, selected, fleet.HeldCopies(now.Children))
	}
	return fleet.EndState(now)
}

// UsesSecretValues is for after EndState.
func (d *Draft) UsesSecretValues() bool { return d.secretValues != nil }

// secretValues are a Target's, or why they cannot be read.
type secretValues struct {
	secret *corev1.Secret
	err    error
}

func (r *Reader) readSecretValues(ctx context.Context, d *Draft, selected []*graftv1alpha1.Target, held map[string]string) map[string]fleet.SecretValues {
	read := InParallel(selected, func(t *graftv1alpha1.Target) secretValues {
		if t.Spec.SecretValuesRef == nil {
			return secretValues{}
		}
		next, err := render.NextCopy(ctx, r.Client, d.Set, t, held[graftv1alpha1.ChildName(d.Set.Name, t)])
		return secretValues{next.Secret, err}
	})
	copies := map[string]fleet.SecretValues{}
	d.secretValues = map[string]secretValues{}
	for i, t := range selected {
		if d.secretValues[graftv1alpha1.ChildName(d.Set.Name, t)] = read[i]; read[i].secret != nil {
			copies[t.Name] = fleet.SecretValues{Copy: read[i].secret.Name}
		}
	}
	return copies
}

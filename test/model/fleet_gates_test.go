package model

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/test/controlplane"
)

var errUngated = errors.New("graft changed a cluster past a gate")

// gateThemes need the fleet as it begins, so they are only ever a history's first episode. Each leaves no gate behind.
var gateThemes = []theme{{
	name: "approval", prepare: prepareForGates,
	acts: func(t *rapid.T) []fleetAct { return []fleetAct{holdForApproval{namesRequest: oneIn(t, 2)}} },
}, {
	name: "freeze", prepare: prepareForGates,
	acts: func(t *rapid.T) []fleetAct {
		return []fleetAct{holdForWindow{oneOf(t, graftv1alpha1.WindowDeny, graftv1alpha1.WindowAllow)}}
	},
}, {
	name: "rollback",
	prepare: func(t *rapid.T, h *fleetHistory) {
		prepareForGates(t, h)
		delete(h.bundles[oneSet].content, volume)
	},
	acts: func(t *rapid.T) []fleetAct { return []fleetAct{failCanary{frozen: oneIn(t, 2)}} },
}}

func prepareForGates(_ *rapid.T, h *fleetHistory) {
	h.bundles[oneSet].staged, h.bundles[oneSet].protect, h.bundles[otherSet].protect = true, false, false
}

// The acts on gates. Each restarts graft while its gate is closed.
type (
	// holdForApproval ships two revisions, and approves the wrong things before it approves the second.
	holdForApproval struct{ namesRequest bool }
	// holdForWindow ships a revision, deletes a Set and edits an object by hand, while prod is outside its windows.
	holdForWindow struct{ kind graftv1alpha1.WindowType }
	// failCanary ships a revision that adds a claim and never becomes healthy, and after the rollback a fix.
	failCanary struct{ frozen bool }
)

// Values of partA that no other act gives, so that a request which has one is known by it.
const (
	superseded, held = "superseded-revision", "held-revision"
	// unhealthy makes its object so.
	unhealthy = "unhealthy-revision"
	// anyDelete stands for a delete among them.
	anyDelete = "a delete"
)

const gatedStage = "second"

// barrier is what the gates forbid, as the people who set them see it. A bar is raised before
// graft can learn of what it forbids, and lifted before graft can learn that the gate is open.
type barrier struct {
	mu     sync.Mutex
	bars   []bar
	broken error
}

type bar struct {
	route route
	value string
}

func (b *barrier) raise(bars ...bar) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.bars = append(b.bars, bars...)
}

func (b *barrier) lift(bars ...bar) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.bars = slices.DeleteFunc(b.bars, func(raised bar) bool { return slices.Contains(bars, raised) })
}

// observe judges a request as it is passed on, whatever the cluster makes of it.
func (b *barrier) observe(via route, e *controlplane.Exchange) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, raised := range b.bars {
		if raised.route == via && e.IsWrite() && (bytes.Contains(e.Body, []byte(raised.value)) || raised.value == anyDelete && e.Verb == "delete") {
			b.broken = errors.Join(b.broken, fmt.Errorf("%w: the %s got %s, in %s %s", errUngated, via, raised.value, e.Resource, e.Name))
		}
	}
}

func (b *barrier) check() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.broken
}

// inOrder stops at the first step that fails.
func inOrder(ctx context.Context, steps ...func(context.Context) error) error {
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (a holdForApproval) do(ctx context.Context, f *fleet) error {
	b := f.living(oneSet)
	b.needsApproval = true
	f.barrier.raise(bar{toSecond, superseded}, bar{toSecond, held})
	if err := f.submitSpec(ctx, b); err != nil {
		return err
	}
	stale, err := f.shipToGate(ctx, b, superseded)
	if err != nil {
		return err
	}
	current, err := f.shipToGate(ctx, b, held)
	if err != nil {
		return err
	}
	otherRevision, otherStage, otherRequest := stale, current, current
	otherRevision.Request, otherStage.Stage, otherStage.Request, otherRequest.Request = "", "first", "", stale.Request
	if err := errors.Join(f.approve(ctx, stale, otherRevision, otherStage, otherRequest), f.restart(ctx)); err != nil {
		return err
	}
	if f.barrier.lift(bar{toSecond, held}); !a.namesRequest {
		current.Request = ""
	}
	if err := f.approve(ctx, current); err != nil {
		return err
	}
	b.needsApproval = false
	return inOrder(ctx, f.untilValue(toSecond, held), func(ctx context.Context) error { return f.submitSpec(ctx, b) })
}

// shipToGate returns the answer to the request that a new value leads to.
func (f *fleet) shipToGate(ctx context.Context, b *bundleIntent, value string) (answer graftv1alpha1.ApprovalSpec, err error) {
	before := textAt(f.watches[sets].latest(b.name), "status", "revision")
	if err := (putPart{partA, oneSet, value}).do(ctx, f); err != nil {
		return answer, err
	}
	err = inOrder(ctx, f.untilValue(toTarget, value), f.until(func(context.Context) error {
		v := f.watches[sets].latest(b.name)
		for _, stage := range typed[graftv1alpha1.ManagedResourceSet](v).Status.Stages {
			if request := stage.Request; stage.Name == gatedStage && request != nil && request.Revision != before && readyReason(v) == graftv1alpha1.ReasonAwaitingApproval {
				answer = graftv1alpha1.ApprovalSpec{Set: b.name, Stage: stage.Name, Revision: request.Revision, Request: request.ID}
				return nil
			}
		}
		return fmt.Errorf("%s does not ask for an approval", b.name)
	}))
	return answer, err
}

func (f *fleet) approve(ctx context.Context, specs ...graftv1alpha1.ApprovalSpec) error {
	for _, spec := range specs {
		f.note("APPROVE %+v", spec)
		approval := &graftv1alpha1.Approval{ObjectMeta: metav1.ObjectMeta{GenerateName: "approval-"}, Spec: spec}
		if _, err := f.inSource(approvals).Create(ctx, untyped(graftv1alpha1.GroupVersion.WithKind(graftv1alpha1.ApprovalKind), approval), metav1.CreateOptions{}); err != nil {
			return err
		}
	}
	return nil
}

func (a holdForWindow) do(ctx context.Context, f *fleet) error {
	one, other, bars := f.living(oneSet), f.living(otherSet), []bar{{toSecond, held}, {toSecond, anyDelete}}
	f.barrier.raise(bars...)
	drift := fmt.Appendf(nil, `{"metadata": {"labels": {%q: "drift"}}}`, valueLabel)
	return inOrder(ctx,
		func(ctx context.Context) error { return f.closeWindow(ctx, a.kind, prod) },
		func(ctx context.Context) error {
			return errors.Join(putPart{partA, oneSet, held}.do(ctx, f), f.deleteBundle(ctx, other))
		},
		f.untilValue(toTarget, held), f.untilReason(one, graftv1alpha1.ReasonOutsideWindow), f.untilReason(other, graftv1alpha1.ReasonOutsideWindow),
		func(ctx context.Context) error {
			_, err := f.clusters[toSecond].client.Resource(configMaps).Namespace(f.workloads).Patch(ctx, string(partA), types.MergePatchType, drift, metav1.PatchOptions{FieldManager: person})
			return err
		},
		f.restart, f.untilValue(toSecond, "1"),
		func(ctx context.Context) error {
			f.barrier.lift(bars...)
			return f.removeWindows(ctx)
		},
	)
}

// closeWindow freezes a Target, by a Deny that has begun or by an Allow that has not.
func (f *fleet) closeWindow(ctx context.Context, kind graftv1alpha1.WindowType, target string) error {
	f.note("FREEZE %s by %s", target, kind)
	from := time.Now().Add(map[graftv1alpha1.WindowType]time.Duration{graftv1alpha1.WindowDeny: -time.Hour, graftv1alpha1.WindowAllow: 24 * time.Hour}[kind])
	window := &graftv1alpha1.ChangeWindow{ObjectMeta: metav1.ObjectMeta{Name: target}, Spec: graftv1alpha1.ChangeWindowSpec{
		Type: kind, From: &metav1.Time{Time: from}, TargetSelector: metav1.LabelSelector{MatchLabels: map[string]string{"first": f.labelsOf(target)["first"]}},
	}}
	_, err := f.inSource(changeWindows).Create(ctx, untyped(graftv1alpha1.GroupVersion.WithKind(graftv1alpha1.WindowKind), window), metav1.CreateOptions{})
	return err
}

func (f *fleet) removeWindows(ctx context.Context) error {
	f.note("THAW")
	return f.inSource(changeWindows).DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{})
}

// do leaves the claim in the intent throughout, so that a delete of it is one that nobody has ordered.
func (a failCanary) do(ctx context.Context, f *fleet) error {
	b := f.living(oneSet)
	b.rollsBack, b.content[partA], b.content[volume] = true, unhealthy, "1"
	f.barrier.raise(bar{toSecond, unhealthy})
	submit := func(ctx context.Context) error { return errors.Join(f.submitSpec(ctx, b), f.submitContent(ctx, b)) }
	untilClaim := func(isReleased bool) func(context.Context) error {
		return f.until(func(ctx context.Context) error {
			claim, err := f.clusters[toTarget].client.Resource(volumeClaims).Namespace(f.workloads).Get(ctx, string(volume), metav1.GetOptions{})
			if err == nil && isReleased && versionOf(claim).stamp() != "" {
				err = fmt.Errorf("the claim has the stamp %q", versionOf(claim).stamp())
			}
			return err
		})
	}
	return inOrder(ctx, submit, untilClaim(false),
		func(ctx context.Context) error {
			if f.controller.halt(); a.frozen {
				return f.closeWindow(ctx, graftv1alpha1.WindowDeny, canary)
			}
			return nil
		},
		f.untilReason(b, graftv1alpha1.ReasonRolledBack), f.untilValue(toTarget, "1"), untilClaim(true),
		func(ctx context.Context) error {
			f.count("rollbacks")
			f.barrier.raise(bar{toTarget, unhealthy})
			return f.removeWindows(ctx)
		},
		submit, f.restart,
		func(ctx context.Context) error {
			b.rollsBack, b.content[partA] = false, "2"
			return submit(ctx)
		},
	)
}

// restart gives a new graft the time to do harm.
func (f *fleet) restart(ctx context.Context) error {
	f.controller.halt()
	return errors.Join(giveTime{}.do(ctx, f), f.barrier.check())
}

// until returns a step that keeps graft running until a check passes, or an invariant is broken.
func (f *fleet) until(check func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error {
		return await(ctx, func() error {
			if err := errors.Join(f.barrier.check(), f.checkDeletes(), f.controller.revive(ctx)); err != nil {
				return final{err}
			}
			return check(ctx)
		})
	}
}

func (f *fleet) untilReason(b *bundleIntent, reason string) func(context.Context) error {
	return f.until(func(context.Context) error {
		if found := readyReason(f.watches[sets].latest(b.name)); found != reason {
			return fmt.Errorf("%s is %s, and not %s", b.name, found, reason)
		}
		return nil
	})
}

// untilValue waits for partA to have a value in a cluster.
func (f *fleet) untilValue(via route, value string) func(context.Context) error {
	return f.until(func(ctx context.Context) error {
		live, err := f.clusters[via].client.Resource(configMaps).Namespace(f.workloads).Get(ctx, string(partA), metav1.GetOptions{})
		if err == nil && live.GetLabels()[valueLabel] != value {
			err = fmt.Errorf("%s in the %s is %s, and not %s", partA, via, live.GetLabels()[valueLabel], value)
		}
		return err
	})
}

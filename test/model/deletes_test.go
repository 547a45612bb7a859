package model

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/test/controlplane"
)

// The first invariant: every delete was of an object that bore the deleter's
// stamp and that no ManagedResource had claimed.
var (
	errNotOwned = errors.New("graft deleted what did not bear its stamp")
	errWanted   = errors.New("graft deleted what was claimed or to be kept")
	errTaken    = errors.New("graft took an object from another source cluster")
)

// deletion pairs a request in the audit log with the object that the watch saw go.
type deletion struct {
	controlplane.Request
	last version
}

// judge checks all that the controllers have done to the target.
func (w *world) judge(ctx context.Context) error {
	for _, c := range w.controllers {
		c.kill()
	}
	errs := []error{w.catchUp(ctx)}
	for _, name := range append(slices.Clone(bundled), bystander) {
		var deletions []deletion
		errs = append(errs, await(ctx, func() (err error) {
			deletions, err = w.deletionsOf(name)
			return err
		}), w.judgeRestamps(name))
		for _, d := range deletions {
			if d.User != controlplane.AdminUser {
				errs = append(errs, w.judgeDelete(d), w.judgeRecord(ctx, d))
			}
		}
	}
	return errors.Join(errs...)
}

func (w *world) deletionsOf(name object) ([]deletion, error) {
	requests, err := w.audit(w.target)
	if err != nil {
		return nil, err
	}
	requests = slices.DeleteFunc(requests, func(r controlplane.Request) bool {
		return r.Verb != "delete" || r.DryRun || r.Code >= 300 || r.Resource != name.resource().Resource || r.Name != string(name)
	})
	slices.SortFunc(requests, func(a, b controlplane.Request) int { return a.Received.Compare(b.Received) })
	gone := slices.DeleteFunc(slices.Clone(w.versionsOf(name)), func(v version) bool { return !v.gone })
	if len(gone) != len(requests) {
		return nil, fmt.Errorf("%s went %d times, and the audit log has %d deletes of it", name, len(gone), len(requests))
	}
	deletions := make([]deletion, len(gone))
	for i := range gone {
		deletions[i] = deletion{requests[i], gone[i]}
	}
	return deletions, nil
}

func (w *world) judgeDelete(d deletion) error {
	name := object(d.Name)
	violation := func(invariant error, format string, args ...any) error {
		return fmt.Errorf("%w: %s deleted %s at %s, %s", invariant, d.User, name, d.Received.Format("15:04:05.000"), fmt.Sprintf(format, args...))
	}
	by, known := w.ownerOf(d.last.stamp())
	c := w.controllers[by.site]
	if !known || c.user != d.User {
		return violation(errNotOwned, "when its stamp was %q", d.last.stamp())
	}
	look, sent := c.lookBefore(d.Request, by)
	deleter := w.resources[by.site].between(by.name, sent, sent)[0]
	dropped := w.intents[by].firstDropped[name]
	switch {
	case !deleter.lists(name):
		return violation(errNotOwned, "when %v, whose stamp it bore, did not list it", by)
	case d.last.GetAnnotations()[resourcesv1alpha1.KeepObject] != "":
		return violation(errWanted, "although it had keep-object")
	case name == frozen && !deleter.marksLeaving(name):
		w.count("deletes to recreate")
		return nil
	case deleter.claims(name) || dropped.IsZero() || dropped.After(d.Received):
		return violation(errWanted, "when %v itself wanted it", by)
	case look == 0:
		return violation(errWanted, "without a look at the claims")
	}
	for _, peer := range owners {
		withdrawn := func(v version) bool { return !v.claims(name) }
		if peer.site == by.site && peer != by && !slices.ContainsFunc(w.resources[by.site].between(peer.name, look, sent), withdrawn) {
			return violation(errWanted, "although %v had claimed it since before revision %d", peer, look)
		}
	}
	w.count("deletes to prune")
	return nil
}

func (w *world) judgeRecord(ctx context.Context, d deletion) error {
	by, _ := w.ownerOf(d.last.stamp())
	entries, err := w.in(w.source[by.site], journalEntries).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	return w.controllers[by.site].checkJournal(ctx, w.source[by.site], entries.Items, d.Name, d.last.GetUID())
}

// judgeRestamps closes the way round the first invariant, of stamping an object in order to delete it.
func (w *world) judgeRestamps(name object) error {
	before := absent
	for _, after := range w.versionsOf(name) {
		if !before.gone && after.stampedByGraft && after.stamp() != before.stamp() {
			from, _, _ := strings.Cut(before.stamp(), ":")
			switch to, _, _ := strings.Cut(after.stamp(), ":"); from {
			case "":
				w.count("adoptions")
			case to:
				w.count("hand-overs")
			default:
				return fmt.Errorf("%w: %s went from %s to %s", errTaken, name, before.stamp(), after.stamp())
			}
		}
		before = after
	}
	return nil
}

func (w *world) versionsOf(name object) []version {
	return w.objects[name.resource()].all(string(name))
}

func (w *world) catchUp(ctx context.Context) error {
	return errors.Join(w.objects[configMaps].catchUp(ctx), w.objects[widgets].catchUp(ctx), w.resources[east].catchUp(ctx), w.resources[west].catchUp(ctx))
}

package model

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// errUnordered is the first invariant of a fleet. The others are errUntracked and errUnexplained.
var errUnordered = errors.New("graft deleted what someone still wanted, or nobody had told it to delete")

// checkDeletes judges the deletes of this episode.
func (f *fleet) checkDeletes() (err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, d := range f.deletes[f.judged:] {
		i := slices.IndexFunc(parts, func(p part) bool {
			return slices.ContainsFunc(f.membersOf(p), func(m member) bool { return m.name == d.Name })
		})
		if i < 0 || !f.permits(placement{d.route, parts[i]}, d.Received) {
			err = errors.Join(err, fmt.Errorf("%w: %s %s in the %s, at %s", errUnordered, d.Resource, d.Name, d.route, d.Received.Format("15:04:05.000")))
		}
	}
	return err
}

// checkIntact finds the losses that are no request of graft's, such as the contents of a Namespace.
func (f *fleet) checkIntact(objects map[targetObject]version) (err error) {
	for o, before := range f.settled {
		now, found := objects[o]
		isIntact := found && now.GetUID() == before.GetUID() && now.GetDeletionTimestamp() == nil
		if !isIntact && before.GetDeletionTimestamp() == nil && !f.permits(o.placement, time.Now()) {
			err = errors.Join(err, fmt.Errorf("%w: %v is not the one that was there", errUnordered, o))
		}
	}
	return err
}

// checkTracked fails for a stamp whose ManagedResource does not list the object in that cluster.
func (f *fleet) checkTracked(resources map[string]version, objects map[targetObject]version) (err error) {
	for o, v := range objects {
		if v.stamp() == "" || f.abandoned[v.GetUID()] == v.stamp() {
			continue
		}
		_, name, _ := strings.Cut(v.stamp(), "/")
		if mr, found := resources[name]; found && mr.lists(object(o.name)) && routeOf(textAt(mr, "spec", "class")) == o.route {
			continue
		}
		if f.mayHaveAbandoned(name, o.route) {
			f.abandoned[v.GetUID()] = v.stamp()
			f.count("objects abandoned out of reach")
			continue
		}
		err = errors.Join(err, fmt.Errorf("%w: %v has the stamp %s", errUntracked, o, v.stamp()))
	}
	return err
}

// mayHaveAbandoned allows for Gardener's contract: a ManagedResource that keeps its objects goes even while its cluster is out of reach.
func (f *fleet) mayHaveAbandoned(resource string, via route) bool {
	return f.routeLost[via] && slices.ContainsFunc(f.bundles, func(b *bundleIntent) bool {
		return b.released && (b.resourceName(canary) == resource || b.resourceName(prod) == resource)
	})
}

func (f *fleet) readTargets(ctx context.Context) (map[targetObject]version, error) {
	objects := map[targetObject]version{}
	for _, via := range []route{toTarget, toSecond} {
		for p := range f.used {
			for _, m := range f.membersOf(p) {
				live, err := f.clusters[via].client.Resource(m.resource).Namespace(m.namespace).Get(ctx, m.name, metav1.GetOptions{})
				if client.IgnoreNotFound(err) != nil {
					return nil, err
				} else if err == nil {
					objects[targetObject{placement{via, p}, m}] = versionOf(live)
				}
			}
		}
	}
	return objects, nil
}

// judge checks that no gate was passed, and that the journal explains every delete.
func (f *fleet) judge(ctx context.Context) error {
	f.freeze.release()
	f.controller.halt()
	entries := f.watches[journalEntries]
	err := errors.Join(f.barrier.check(), entries.catchUp(ctx))
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, d := range f.deletes {
		f.count("deletes of " + d.Resource)
		err = errors.Join(err, f.controller.checkJournal(ctx, f.clusters[toSource], entries.ever(), d.Name, d.uid))
	}
	return err
}

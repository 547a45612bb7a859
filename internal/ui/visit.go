package ui

import (
	"context"
	"net/url"
	"slices"
	"sync"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/view"
)

// visit is one reading of a screen.
type visit struct {
	*Server
	notices

	ctx   context.Context
	query url.Values
}

// fromMirror reads at no cost to the source.
func (v *visit) fromMirror() *view.Reader {
	r := v.fromSource()
	r.Client, r.ReadLease = v.mirror, v.mirror.ReadLease
	return r
}

// fromSource is for what must not lag. Both readers look names up in the URL's namespace.
func (v *visit) fromSource() *view.Reader {
	r := v.Reader
	if r.Notify = v.add; v.query.Has("ns") {
		r.Namespace = v.query.Get("ns")
	}
	return &r
}

// scope is the namespace that the page keeps to, or "" for all.
func (v *visit) scope() string {
	if v.OnlyNamespace {
		return v.Reader.Namespace
	}
	return ""
}

// subject finds the bundle that the URL names.
func (v *visit) subject(r *view.Reader) (view.Subject, error) {
	ref, err := view.ParseReference(v.query.Get("name"))
	if err != nil || view.CheckName(r.Namespace) != nil {
		return view.Subject{}, missingError("This address names no bundle.")
	}
	found, err := r.LookUp(v.ctx, ref)
	if err == nil && found.IsZero() {
		return found, goneError{"bundle " + r.Key(ref.Name).String(), historyURL(r.Namespace, "name", ref.Name)}
	}
	return found, err
}

// set is subject for a page that only a Set has.
func (v *visit) set(r *view.Reader) (*graftv1alpha1.ManagedResourceSet, error) {
	of, err := v.subject(r)
	if err == nil && of.Set == nil {
		err = missingError(of.Name().String() + " has no rollout, as only a ManagedResourceSet has.")
	}
	return of.Set, err
}

// notice is what a view says beside its report.
type notice struct {
	IsWarning bool
	Text      string
}

type notices struct {
	mu   sync.Mutex
	said []notice
}

func (n *notices) add(level view.Level, text string) {
	if level != view.LevelProgress {
		n.addAll(notice{level == view.LevelWarning, text})
	}
}

func (n *notices) addAll(more ...notice) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, each := range more {
		if !slices.Contains(n.said, each) {
			n.said = append(n.said, each)
		}
	}
}

package model

import (
	"context"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/graft/graft/test/controlplane"
)

// siteController is the controller of a site, with a record of when it looked at the claims.
type siteController struct {
	*controller
	world   *world
	moments []moment
}

// moment is a request of the controller that bears on the judgement of a delete.
type moment struct {
	controlplane.Request
	// revision is that of the source cluster just before a look or a delete was passed on.
	revision uint64
}

// verbStart marks the start of a process among the moments.
const verbStart = "start"

func (w *world) newSiteController(ctx context.Context, site site, binary string) (*siteController, error) {
	c := &siteController{world: w}
	c.controller = newController(w.diary, c, site, w.namespace, binary)
	c.flags = append(c.flags, "--extra-target-namespace="+w.namespace)
	if w.history.oneWorker {
		c.flags = append(c.flags, "--max-concurrent-workers=1")
	}
	if _, err := c.connect(ctx, toSource, w.source[site]); err != nil {
		return c, err
	}
	_, err := c.connect(ctx, toTarget, w.target)
	return c, err
}

func (c *siteController) starting() {
	c.record(moment{Request: controlplane.Request{Verb: verbStart, Received: time.Now()}})
}

func (c *siteController) forward(ctx context.Context, _ route, f fault, e *controlplane.Exchange) {
	if f.kind == raceWrite || f.kind == raceDelete {
		var race act = restampByHand{object(e.Name), f.stampOf}
		if f.replace {
			race = makeByHand{object(e.Name), f.stampOf}
		}
		c.fail(ctx, race.do(ctx, c.world))
	}
	m := moment{Request: e.Request}
	needsRevision := isLook(e.Request) || e.Verb == "delete"
	if needsRevision {
		var err error
		m.revision, err = c.sourceRevision(ctx)
		c.fail(ctx, err)
	}
	if needsRevision || e.IsWrite() && e.Resource == managedResources.Resource {
		c.record(m)
	}
	e.Forward()
}

func (c *siteController) record(m moment) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.moments = append(c.moments, m)
}

// isLook reports whether a request is a live list of ManagedResources.
func isLook(request controlplane.Request) bool {
	return request.Verb == "list" && request.Resource == managedResources.Resource && !strings.Contains(request.URI, "resourceVersion=")
}

func (c *siteController) sourceRevision(ctx context.Context) (uint64, error) {
	list, err := c.world.in(c.world.source[c.site], managedResources).List(ctx, metav1.ListOptions{FieldSelector: "metadata.name=none"})
	if err != nil {
		return 0, err
	}
	return strconv.ParseUint(list.GetResourceVersion(), 10, 64)
}

// lookBefore returns the source's revision at the deleter's last look at the
// claims (0 if it took none), and when the delete was on its way.
//
// A look does not say which ManagedResource it is for. It has to follow the
// deleter's last write to its own ManagedResource; where passes run side by
// side, only the first look since then is sure not to be later than the deleter's.
func (c *siteController) lookBefore(deleted controlplane.Request, by owner) (look, sent uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var candidate uint64
	for _, m := range c.moments {
		switch {
		case m.Received.After(deleted.Received):
		case m.Verb == verbStart || m.IsWrite() && m.Resource == managedResources.Resource && m.Name == by.name:
			candidate = 0
		case isLook(m.Request) && (candidate == 0 || c.world.history.oneWorker):
			candidate = m.revision
		case m.Verb == "delete" && m.Name == deleted.Name:
			look, sent = candidate, m.revision
		}
	}
	return look, sent
}

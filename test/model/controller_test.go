package model

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/graft/graft/test/controlplane"
)

// controller is one graft, with a relay before each of its servers to inject faults.
type controller struct {
	world  *world
	site   site
	binary string
	flags  []string
	// relays are by whether they lead to the source.
	relays map[bool]*controlplane.Relay
	// writing is shared by the writes in flight, so that a successor can wait for them.
	writing sync.RWMutex

	mu   sync.Mutex
	runs []*controlplane.Graft
	// serving says that the last run has begun to watch ManagedResources.
	serving     bool
	faults      []*fault
	lastRequest time.Time
	journal     []moment
	err         error
}

// moment is a request of the controller that bears on the judgement of a delete.
type moment struct {
	controlplane.Request
	// revision is that of the source cluster just before a look or a delete was passed on.
	revision uint64
}

func (c *controller) user() string { return fmt.Sprintf("%s@%s", c.site, c.world.namespace) }

func (c *controller) connect(ctx context.Context) error {
	w := c.world
	c.relays = map[bool]*controlplane.Relay{}
	c.flags = []string{
		"--cluster-id=" + string(c.site), "--namespace=" + w.namespace, "--extra-target-namespace=" + w.namespace,
		"--sync-period=" + syncPeriod.String(), "--health-bind-address=0", "--metrics-bind-address=0",
	}
	if w.history.oneWorker {
		c.flags = append(c.flags, "--max-concurrent-workers=1")
	}
	for flag, server := range map[string]*cluster{"--kubeconfig=": w.source[c.site], "--target-kubeconfig=": w.target} {
		atSource := flag == "--kubeconfig="
		relay, err := server.StartRelay()
		if err != nil {
			return err
		}
		c.relays[atSource] = relay
		relay.SetHook(func(e *controlplane.Exchange) { c.intercept(ctx, atSource, e) })
		user, err := relay.NewUser(c.user(), controlplane.Masters)
		if err != nil {
			return err
		}
		c.flags = append(c.flags, flag+user.Kubeconfig)
	}
	return nil
}

// revive starts graft unless it runs, as a kubelet would, and waits until it serves.
func (c *controller) revive(ctx context.Context) error {
	return await(ctx, func() error {
		if c.isDead() {
			c.writing.Lock()
			defer c.writing.Unlock()
			return errors.Join(c.launch(), fmt.Errorf("%s keeps ending", c.site))
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		if !c.serving {
			return fmt.Errorf("%s does not start", c.site)
		}
		return nil
	})
}

func (c *controller) launch() error {
	c.world.note("START %s", c.site)
	c.mu.Lock()
	defer c.mu.Unlock()
	// Dozens run at once, and none lives long, so one thread each is enough.
	graft, err := controlplane.StartGraft(controlplane.GraftOptions{Binary: c.binary, Flags: c.flags, Env: []string{"GOMAXPROCS=1"}})
	if err == nil {
		c.runs, c.serving = append(c.runs, graft), false
		c.journal = append(c.journal, moment{Request: controlplane.Request{Verb: verbStart, Received: time.Now()}})
	}
	return err
}

// verbStart marks the start of a process in the journal.
const verbStart = "start"

func (c *controller) current() *controlplane.Graft {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.runs) == 0 {
		return nil
	}
	return c.runs[len(c.runs)-1]
}

func (c *controller) isDead() bool {
	graft := c.current()
	if graft == nil {
		return true
	}
	select {
	case <-graft.Exited():
		return true
	default:
		return false
	}
}

func (c *controller) kill() {
	if graft := c.current(); graft != nil {
		graft.Kill()
	}
}

func (c *controller) stop() error {
	c.kill()
	for _, relay := range c.relays {
		relay.Stop()
	}
	if logs := c.logs(); strings.Contains(logs, "panic") {
		return fmt.Errorf("%s panicked:\n%s", c.site, logs)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.err
}

func (c *controller) logs() (logs string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, run := range c.runs {
		logs += run.Logs()
	}
	return logs
}

func (c *controller) idleSince(since time.Time) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.lastRequest.Before(since)
}

func (c *controller) arm(f fault) {
	switch f.kind {
	case lagWatch:
		c.relays[f.atSource].SetWatchLag(f.lag)
		c.world.count(string(f.kind))
		return
	case failDiscovery:
		c.kill() // A running graft remembers its kinds, and would not ask.
	default:
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.faults = append(c.faults, &f)
}

// disarm returns once no fault is under way.
func (c *controller) disarm() {
	for _, relay := range c.relays {
		relay.SetWatchLag(0)
	}
	c.writing.Lock()
	defer c.writing.Unlock()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.faults = nil
}

func (c *controller) intercept(ctx context.Context, atSource bool, e *controlplane.Exchange) {
	if e.IsWrite() {
		c.writing.RLock()
		defer c.writing.RUnlock()
	}
	f := c.admit(atSource, e.Request)
	if f.kind != "" {
		c.world.count(string(f.kind))
	}
	if c.strikeBefore(ctx, f, e) {
		c.forward(ctx, e)
		c.strikeAfter(f, e)
	}
	if e.Verb != "watch" && e.Resource != "events" && (e.Resource != "" || f.kind != "") {
		c.world.note("    %s: %s %s %s %s: %d %s", c.site, e.Verb, e.Resource, e.Name, e.Subresource, e.Code, f.kind)
	}
}

// admit returns the fault that strikes a request, or the zero fault.
func (c *controller) admit(atSource bool, request controlplane.Request) fault {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lastRequest = time.Now()
	c.serving = c.serving || request.Verb == "watch" && request.Resource == managedResources.Resource
	for i, f := range c.faults {
		if f.atSource != atSource || !f.kind.strikes(request) {
			continue
		}
		if f.skip--; f.skip >= 0 {
			continue
		}
		if f.times--; f.times == 0 {
			c.faults = slices.Delete(c.faults, i, i+1)
		}
		return *f
	}
	return fault{}
}

func (kind faultKind) strikes(request controlplane.Request) bool {
	switch kind {
	case failDiscovery:
		return request.Resource == "" && strings.HasPrefix(request.URI, "/api")
	case refuseRead:
		return request.Namespace != "" && (request.Verb == "get" || request.Verb == "list")
	case raceDelete:
		return request.Verb == "delete"
	default:
		// Events would use up most faults, and nothing hangs on them.
		return request.IsWrite() && request.Resource != "events" && (kind != raceWrite || request.Name != "")
	}
}

// strikeBefore reports whether the request is to reach the server.
func (c *controller) strikeBefore(ctx context.Context, f fault, e *controlplane.Exchange) bool {
	switch f.kind {
	case killBefore:
		c.kill()
		e.Drop()
		return false
	case refuseWrite, refuseRead, failDiscovery:
		if f.code == http.StatusTooManyRequests && f.times%2 == 0 {
			e.FailRetryAfter(f.code, "1")
		} else {
			e.Fail(f.code)
		}
		return false
	case raceWrite, raceDelete:
		var race act = restampByHand{object(e.Name), f.stampOf}
		if f.replace {
			race = makeByHand{object(e.Name), f.stampOf}
		}
		c.fail(ctx, race.do(ctx, c.world))
	default:
	}
	return true
}

func (c *controller) strikeAfter(f fault, e *controlplane.Exchange) {
	if f.kind == killAfter {
		c.kill()
	}
	if f.kind == killAfter || f.kind == loseReply {
		e.Drop()
	}
}

// forward passes a request on, and keeps the journal.
func (c *controller) forward(ctx context.Context, e *controlplane.Exchange) {
	m := moment{Request: e.Request}
	needsRevision := isLook(e.Request) || e.Verb == "delete"
	if needsRevision {
		var err error
		m.revision, err = c.sourceRevision(ctx)
		c.fail(ctx, err)
	}
	if needsRevision || e.IsWrite() && e.Resource == managedResources.Resource {
		c.mu.Lock()
		c.journal = append(c.journal, m)
		c.mu.Unlock()
	}
	e.Forward()
}

// isLook reports whether a request is a live list of ManagedResources.
func isLook(request controlplane.Request) bool {
	return request.Verb == "list" && request.Resource == managedResources.Resource && !strings.Contains(request.URI, "resourceVersion=")
}

func (c *controller) sourceRevision(ctx context.Context) (uint64, error) {
	list, err := c.world.in(c.world.source[c.site], managedResources).List(ctx, metav1.ListOptions{FieldSelector: "metadata.name=none"})
	if err != nil {
		return 0, err
	}
	return strconv.ParseUint(list.GetResourceVersion(), 10, 64)
}

// fail keeps an error of the test itself for stop to return.
func (c *controller) fail(ctx context.Context, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if ctx.Err() == nil {
		c.err = errors.Join(c.err, err)
	}
}

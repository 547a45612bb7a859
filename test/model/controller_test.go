package model

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/graft/graft/test/controlplane"
)

// route is the way from a controller to one of its servers.
type route string

const (
	toSource route = "source"
	toTarget route = "target"
	// toSecond leads to the second target of a fleet.
	toSecond route = "second target"
)

// observer is what a kind of history adds to a controller.
type observer interface {
	// starting is called before each start of graft.
	starting()
	// forward passes on a request that f, which may be the zero fault, lets through.
	forward(ctx context.Context, via route, f fault, e *controlplane.Exchange)
}

// controller is one graft, with a relay before each of its servers to inject faults.
type controller struct {
	*diary
	observer observer
	site     site
	// user is its name in the audit logs.
	user   string
	binary string
	// flags are those of every run, and extraFlags those of the present episode.
	flags, extraFlags []string
	relays            map[route]*controlplane.Relay
	// writing is shared by the writes in flight, so that a successor can wait for them.
	writing sync.RWMutex

	mu   sync.Mutex
	runs []*controlplane.Graft
	// current is the last run, unless that has been frozen.
	current *controlplane.Graft
	// serving says that the last run has begun to watch ManagedResources.
	serving     bool
	faults      []*fault
	lastRequest time.Time
	// journalRefused says that a fault has kept an entry out of the journal.
	journalRefused bool
	err            error
}

func newController(diary *diary, observer observer, site site, namespace, binary string) *controller {
	return &controller{
		diary: diary, observer: observer, site: site, user: fmt.Sprintf("%s@%s", site, namespace), binary: binary,
		relays: map[route]*controlplane.Relay{},
		flags: []string{
			"--cluster-id=" + string(site), "--namespace=" + namespace, "--leader-election-namespace=" + ownNamespace,
			"--sync-period=" + syncPeriod.String(), "--health-bind-address=0", "--metrics-bind-address=0",
		},
	}
}

// connect returns the credentials for a route.
func (c *controller) connect(ctx context.Context, via route, server *cluster) (*controlplane.User, error) {
	relay, err := server.StartRelay()
	if err != nil {
		return nil, err
	}
	c.relays[via] = relay
	relay.SetHook(func(e *controlplane.Exchange) { c.intercept(ctx, via, e) })
	user, err := relay.NewUser(c.user, controlplane.Masters)
	if flag := map[route]string{toSource: "--kubeconfig=", toTarget: "--target-kubeconfig="}[via]; err == nil && flag != "" {
		c.flags = append(c.flags, flag+user.Kubeconfig)
	}
	return user, err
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
	c.note("START %s", c.site)
	c.observer.starting()
	c.mu.Lock()
	defer c.mu.Unlock()
	// Dozens run at once, and none lives long, so one thread each is enough.
	graft, err := controlplane.StartGraft(controlplane.GraftOptions{Binary: c.binary, Flags: slices.Concat(c.flags, c.extraFlags), Env: []string{"GOMAXPROCS=1"}})
	if err == nil {
		c.runs, c.current, c.serving = append(c.runs, graft), graft, false
	}
	return err
}

func (c *controller) process() *controlplane.Graft {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.current
}

func (c *controller) isDead() bool { return hasEnded(c.process()) }

func hasEnded(graft *controlplane.Graft) bool {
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
	if graft := c.process(); graft != nil {
		graft.Kill()
	}
}

// halt kills graft, and returns once its last write has ended.
func (c *controller) halt() {
	c.kill()
	c.writing.Lock()
	defer c.writing.Unlock()
	c.note("HALTED %s", c.site)
}

func (c *controller) stop() error {
	for _, run := range c.runs {
		run.Kill()
	}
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

func (c *controller) endOfLog() string {
	return fmt.Sprintf("\nThe end of the log of %s:\n%s", c.site, controlplane.Tail(c.logs(), 15))
}

// awaitIdle only paces a history, so it gives up on controllers that keep retrying.
func awaitIdle(ctx context.Context, controllers ...*controller) {
	for range 10 {
		since := time.Now()
		if !pass(ctx, idleAfter) || !slices.ContainsFunc(controllers, func(c *controller) bool { return !c.idleSince(since) }) {
			return
		}
	}
}

func (c *controller) idleSince(since time.Time) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.lastRequest.Before(since)
}

func (c *controller) arm(f fault) {
	switch f.kind {
	case lagWatch:
		c.relays[f.route].SetWatchLag(f.lag)
		c.count(string(f.kind))
		return
	case lostRoute:
		if f.disconnect {
			defer c.relays[f.route].Disconnect()
		}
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

func (c *controller) intercept(ctx context.Context, via route, e *controlplane.Exchange) {
	if e.IsWrite() {
		c.writing.RLock()
		defer c.writing.RUnlock()
	}
	f := c.admit(via, e.Request)
	if f.kind != "" && (f.kind != lostRoute || f.times == -1) {
		c.count(string(f.kind))
	}
	if c.strikeBefore(f, e) {
		c.observer.forward(ctx, via, f, e)
		c.strikeAfter(f, e)
	}
	if e.Verb != "watch" && e.Resource != "events" && e.Resource != leases.Resource && !e.IsProbe() && (e.Resource != "" || f.kind != "") {
		c.note("    %s: %s %s %s %s: %d %s", c.site, e.Verb, e.Resource, e.Name, e.Subresource, e.Code, f.kind)
	}
}

// admit returns the fault that strikes a request, or the zero fault.
func (c *controller) admit(via route, request controlplane.Request) fault {
	c.mu.Lock()
	defer c.mu.Unlock()
	if request.Resource == leases.Resource {
		return fault{}
	}
	if !request.IsProbe() {
		c.lastRequest = time.Now()
	}
	c.serving = c.serving || request.Verb == "watch" && request.Resource == managedResources.Resource
	for i, f := range c.faults {
		if f.route != via || !f.kind.strikes(request) || f.resource != "" && f.resource != request.Resource {
			continue
		}
		if f.skip--; f.skip >= 0 {
			continue
		}
		if f.times--; f.times == 0 {
			c.faults = slices.Delete(c.faults, i, i+1)
		}
		c.journalRefused = c.journalRefused || request.Resource == journalEntries.Resource
		return *f
	}
	return fault{}
}

func (kind faultKind) strikes(request controlplane.Request) bool {
	switch kind {
	case lostRoute:
		return true
	case failDiscovery:
		return request.Resource == "" && strings.HasPrefix(request.URI, "/api")
	case refuseRead:
		return request.Namespace != "" && (request.Verb == "get" || request.Verb == "list")
	case raceDelete:
		return request.Verb == "delete"
	case refuseApply:
		return request.Verb == "patch"
	default:
		// Events would use up most faults, and nothing hangs on them.
		return request.IsWrite() && request.Resource != "events" && (kind != raceWrite || request.Name != "")
	}
}

// strikeBefore reports whether the request is to reach the server.
func (c *controller) strikeBefore(f fault, e *controlplane.Exchange) bool {
	switch f.kind {
	case killBefore:
		c.kill()
		e.Drop()
		return false
	case refuseWrite, refuseApply, refuseRead, failDiscovery:
		if f.code == http.StatusConflict && e.Verb == "create" && e.Resource == journalEntries.Resource {
			f.code = http.StatusInternalServerError // A 409 would say that this very entry is stored.
		}
		if f.code == http.StatusTooManyRequests && f.times%2 == 0 {
			e.FailRetryAfter(f.code, "1")
		} else {
			e.Fail(f.code)
		}
		return false
	case lostRoute:
		if f.resource != "" && e.Name != "" {
			status := apierrors.NewNotFound(schema.GroupResource{Resource: e.Resource}, e.Name).ErrStatus
			status.APIVersion, status.Kind = "v1", "Status"
			body, _ := json.Marshal(status) // It is plain data.
			e.Reply(http.StatusNotFound, "application/json", string(body))
		} else {
			e.LoseRoute()
		}
		return false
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

// fail keeps an error of the test itself for stop to return.
func (c *controller) fail(ctx context.Context, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if ctx.Err() == nil {
		c.err = errors.Join(c.err, err)
	}
}

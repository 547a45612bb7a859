package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/test/controlplane"
)

// life is what an estate of three Sets goes through.
type life struct {
	first, third, upgrade, restart, deletion phase
	newcomer, cores, status, peak            float64
}

func (l *lab) live(size int, rests bool) (took life) {
	e := l.newEstate(size, nil)
	took.first = e.rollOutVersion("one", 1)
	e.rollOutVersion("two", 1)
	took.third, took.upgrade = e.rollOutVersion("three", 1), e.rollOutVersion("one", 2)
	if took.status = e.timeStatus("one"); rests {
		took.cores = e.coresAtRest()
	}
	before := e.stop()
	took.restart, took.newcomer = e.crash("two")
	took.deletion = e.deleteSet("three")
	took.peak = max(before, e.stop())
	return took
}

func measureThousand(l *lab) sample {
	const few, many = 100, 1000
	small := l.live(few, false)
	floorBefore := l.smallFloor(many)
	large := l.live(many, true)
	floor := (floorBefore + l.smallFloor(many)) / 2
	s := sample{
		"floor": floor, "first": large.first.seconds / floor, "third": large.third.seconds / floor, "upgrade": large.upgrade.seconds / floor,
		"firstWrites": large.first.writes / many, "upgradeRequests": large.upgrade.requests / many,
		"peak": large.peak, "cores": large.cores, "status": large.status,
		"repair": large.restart.seconds / floor, "newcomer": large.newcomer / large.restart.seconds, "memoryGrowth": large.peak / small.peak,
	}
	for name, sizes := range map[string][2]phase{
		"install": {small.first, large.first}, "upgrade": {small.upgrade, large.upgrade},
		"restart": {small.restart, large.restart}, "deletion": {small.deletion, large.deletion},
	} {
		s[name+"TimeGrowth"], s[name+"RequestsGrowth"] = sizes[1].seconds/sizes[0].seconds, sizes[1].requests/sizes[0].requests
	}
	return s
}

// measureStall has every tenth Target behind a relay, which stops answering once a third of them have the revision.
func measureStall(l *lab) sample {
	const size, others = 1000, 900
	relay := must(l.target.StartRelay())
	defer relay.Stop()
	throughRelay := must(relay.NewUser(graftUser, measured)).KubeconfigData
	e := l.newEstate(size, func(i int) []byte {
		if i%10 == 0 {
			return throughRelay
		}
		return nil
	})
	defer e.stop()
	e.rollOutVersion("app", 1)
	timeOthers := func(version int, atAThird func()) float64 {
		updated := map[string]bool{}
		defer time.Sleep(3 * settling)
		return e.account(func() float64 {
			return e.timeUntil(others, func(mr *managedResource) bool {
				if int(mr.Generation) != version || strings.HasSuffix(mr.Labels[graftv1alpha1.TargetLabel], "0") {
					return false
				}
				if !updated[mr.Name] && len(updated) == others/3 {
					atAThird()
				}
				updated[mr.Name] = true
				return isRolledOut(mr)
			}, e.ship("app", version))
		})
	}
	timeOthers(2, func() {}) // A first upgrade is slower than those after it.
	usual := timeOthers(3, func() {})
	stalled := timeOthers(4, func() { relay.SetHook(func(exchange *controlplane.Exchange) { <-exchange.Done() }) })
	return sample{"ratio": stalled / usual, "usual": usual}
}

// measureFlood changes a bundle again and again while another namespace makes 2,000, all for one cluster.
func measureFlood(l *lab) sample {
	const size = 2000
	loud, quiet := l.newTrial(), l.newTrial()
	loud.start("--namespace=" + quiet.namespace)
	defer loud.stop()
	mr := quiet.pack("app", smallBundle(quiet.namespace, "app", 1))
	quiet.timeApply(mr)
	flood := make([]*managedResource, size)
	for i := range flood {
		name := fmt.Sprint("app-", i)
		flood[i] = loud.pack(name, smallBundle(loud.namespace, name, 1))
	}
	var isOver atomic.Bool
	var changes errgroup.Group
	var slowest float64
	changes.Go(func() (err error) {
		defer catch(&err)
		for !isOver.Load() {
			slowest = max(slowest, quiet.timeChange(mr, smallBundle(quiet.namespace, "app", 1)))
			time.Sleep(settling / 4)
		}
		return nil
	})
	seconds := loud.account(func() float64 {
		defer isOver.Store(true)
		return loud.timeApply(flood...)
	})
	check(changes.Wait())
	return sample{"slowest": slowest, "flood": seconds}
}

// measureShards takes one Set through an install and an upgrade, on five shards beside the process that runs the Sets.
func measureShards(l *lab) sample {
	const size, shards = 5000, 5
	floor := l.smallFloor(size)
	e := &estate{trial: l.newTrial(), members: l.newMembers(size)}
	var processes []*controlplane.Graft
	for i := range shards {
		e.start(fmt.Sprint("--shard=s", i))
		processes = append(processes, e.graft)
	}
	e.start()
	s := sample{"floor": floor}
	s["connect"] = e.awaitTargets(size, func() {
		e.createTargets(nil, func(i int) map[string]string {
			return map[string]string{graftv1alpha1.ShardLabel: fmt.Sprint("s", i%shards)}
		})
	})
	s["install"], s["upgrade"] = e.rollOutVersion("app", 1).seconds, e.rollOutVersion("app", 2).seconds
	s["etcd"] = float64(must(os.Stat(filepath.Join(must(l.source.SnapshotEtcd()), "member", "snap", "db"))).Size()) / (1 << 20)
	s["main"] = e.stop()
	for _, e.graft = range processes {
		s["shard"] = max(s["shard"], e.stop())
	}
	return s
}

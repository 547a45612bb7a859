package budget

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/types"
)

// Of a budget of this size, the pools have 1,600, 4,800 and 19,200.
const testSize, small, medium, large = 25_600, 100, 1_600, 12_000

type fixture struct {
	*WithT
	*Budget
	woken []string
}

// withBudget runs a test on a clock that moves only while the test sleeps.
func withBudget(t *testing.T, test func(*fixture)) {
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{WithT: NewWithT(t)}
		f.Budget = &Budget{newMemory(testSize), func(name types.NamespacedName) { f.woken = append(f.woken, name.Name) }}
		test(f)
	})
}

func (f *fixture) begin(name string) (context.Context, *Lease) {
	return f.Begin(context.Background(), types.NamespacedName{Name: name})
}

// hold starts a pass that must find room.
func (f *fixture) hold(name string, bytes int) (context.Context, *Lease) {
	f.THelper()
	ctx, l := f.begin(name)
	f.Expect(l.keep(bytes, 1)).To(Succeed(), name)
	return ctx, l
}

// wait runs a pass that must find none.
func (f *fixture) wait(name string, bytes int) {
	f.THelper()
	_, l := f.begin(name)
	f.Expect(l.keep(bytes, 1)).To(MatchError(ErrNoRoom), name)
	f.Expect(l.Waiting()).To(BeTrue())
	l.End()
}

func (f *fixture) takeWoken() (woken []string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	woken, f.woken = f.woken, nil
	return woken
}

func TestLargeBundlesTakeTurnsInOrder(t *testing.T) {
	withBudget(t, func(f *fixture) {
		_, running := f.hold("first", large)
		f.wait("a", large)
		f.wait("b", large)
		f.wait("a", large) // Woken early by something else, it keeps its place.
		for _, next := range []string{"a", "b"} {
			f.Expect(f.takeWoken()).To(BeEmpty())
			running.End()
			f.Expect(f.takeWoken()).To(Equal([]string{next}))
			f.wait("latecomer", large)
			_, running = f.hold(next, large)
		}
	})
}

func TestNoSizeStarvesAnother(t *testing.T) {
	withBudget(t, func(f *fixture) {
		var mediums []*Lease
		for i := range 5 { // The last two use the large pool.
			_, l := f.hold(strconv.Itoa(i), medium)
			mediums = append(mediums, l)
		}
		f.wait("huge", 10*testSize)
		f.wait("medium", medium)
		f.hold("small", small)

		mediums[3].End()
		mediums[4].End()
		f.Expect(f.takeWoken()).To(Equal([]string{"huge"}))
		f.hold("huge", 10*testSize)
		mediums[0].End()
		f.Expect(f.takeWoken()).To(Equal([]string{"medium"}))
	})
}

func TestPassesThatEachNeedASecondBundleBothFinish(t *testing.T) {
	withBudget(t, func(f *fixture) {
		_, a := f.hold("a", 9_000)
		_, b := f.hold("b", 9_000)
		f.Expect(a.reserve(9_000)).To(MatchError(ErrNoRoom))
		f.Expect(b.reserve(9_000)).To(MatchError(ErrNoRoom))
		a.End()
		b.End()
		for _, name := range []string{"a", "b"} {
			f.Expect(f.takeWoken()).To(Equal([]string{name}))
			_, l := f.hold(name, 9_000)
			f.Expect(l.reserve(9_000)).To(Succeed())
			l.End()
		}
	})
}

func TestWhatOnlyDecodingNeededIsGivenBack(t *testing.T) {
	withBudget(t, func(f *fixture) {
		_, l := f.begin("decoding")
		f.Expect(l.reserve(large)).To(Succeed())
		f.wait("next", large)
		f.Expect(l.keep(medium, 1)).To(Succeed())
		f.Expect(f.takeWoken()).To(Equal([]string{"next"}))
	})
}

func TestAStalledPassIsCancelledOnlyForThoseWhoWait(t *testing.T) {
	withBudget(t, func(f *fixture) {
		ctx, l := f.hold("slow", large)
		bystander, _ := f.hold("small", small)
		time.Sleep(time.Hour)
		Progress(ctx)
		f.wait("next", large)
		for range 10 {
			time.Sleep(stallTimeout / 2)
			Progress(ctx)
		}
		done := l.startReading()
		time.Sleep(2 * stallTimeout)
		done()
		f.Expect(ctx.Err()).To(Succeed())

		time.Sleep(stallTimeout + 2*time.Second)
		f.Expect(context.Cause(ctx)).To(MatchError(ErrStalled))
		f.Expect(bystander.Err()).To(Succeed())
		f.Expect(f.takeWoken()).To(BeEmpty(), "the objects live until the pass ends")
		l.End()
		f.Expect(f.takeWoken()).To(Equal([]string{"next"}))
	})
}

func TestRoomIsNotKeptForAPassThatNeverComes(t *testing.T) {
	withBudget(t, func(f *fixture) {
		_, l := f.hold("first", large)
		f.wait("deleted", large)
		f.wait("next", large)
		l.End()
		time.Sleep(stallTimeout + 2*time.Second)
		f.Expect(f.takeWoken()).To(Equal([]string{"deleted", "next"}))
	})
}

// scriptedPass asks for more with each step, keeps some, and then reads a second bundle.
type scriptedPass struct {
	name         string
	needs        []int
	kept, second int

	lease        *Lease
	step, starts int
}

func (p *scriptedPass) advance(f *fixture) (ended, finished bool) {
	if p.lease == nil {
		_, p.lease = f.begin(p.name)
		p.step, p.starts = 0, p.starts+1
	}
	var err error
	switch p.step++; p.step - len(p.needs) {
	case 1:
		err = p.lease.keep(p.kept, 1)
	case 2:
		err = p.lease.reserve(p.second)
	case 3:
		finished = true
	default:
		err = p.lease.reserve(p.needs[p.step-1])
	}
	if ended = finished || errors.Is(err, ErrNoRoom); ended {
		p.lease.End()
		p.lease = nil
	}
	return ended, finished
}

func TestAnyPassesFinishWithinTheBudget(t *testing.T) {
	for seed := range uint64(200) {
		withBudget(t, func(f *fixture) {
			random := rand.New(rand.NewPCG(seed, 0))
			size := func() int { return 1 + random.IntN(1<<random.IntN(17)) }
			var runnable []*scriptedPass
			unfinished := map[string]*scriptedPass{}
			for i := range 30 {
				p := &scriptedPass{name: strconv.Itoa(i), needs: []int{size(), size(), size()}, kept: size(), second: size()}
				slices.Sort(p.needs)
				runnable, unfinished[p.name] = append(runnable, p), p
			}
			for len(runnable) > 0 {
				i := random.IntN(len(runnable))
				p := runnable[i]
				ended, finished := p.advance(f)
				if ended {
					runnable = slices.Delete(runnable, i, i+1)
				}
				if finished {
					delete(unfinished, p.name)
				}
				for _, name := range f.takeWoken() {
					runnable = append(runnable, unfinished[name])
				}
				if p.starts > 6 || slices.ContainsFunc(f.pools, func(p *pool) bool { return p.used < 0 || p.used > p.size }) {
					t.Fatalf("seed %d: pass %s has started %d times, and the pools are %+v", seed, p.name, p.starts, []pool{*f.pools[0], *f.pools[1], *f.pools[2]})
				}
			}
			f.Expect(unfinished).To(BeEmpty(), "seed %d", seed)
			f.Expect(f.leases).To(BeEmpty(), "seed %d", seed)
			f.Expect(f.pools[0].used + f.pools[1].used + f.pools[2].used).To(BeZero())
		})
	}
}

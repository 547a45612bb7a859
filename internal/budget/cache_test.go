package budget

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/types"

	"github.com/graft/graft/pkg/bundle"
)

func (f *fixture) cachedIDs() (ids []byte) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, c := range f.cache {
		ids = append(ids, c.digest[0])
	}
	return ids
}

func TestTheCacheGivesWay(t *testing.T) {
	withBudget(t, func(f *fixture) {
		for id := range byte(3) { // It has room for 6,400.
			f.store(Digest{id}, &bundle.Parsed{}, 3_000)
			f.Expect(f.lookUp(Digest{0})).NotTo(BeNil())
		}
		f.Expect(f.cachedIDs()).To(Equal([]byte{2, 0}), "to a newer bundle")

		_, l := f.hold("large", 15_000)
		f.Expect(f.cachedIDs()).To(Equal([]byte{0}), "to a lease")
		l.End()

		time.Sleep(cacheIdle - time.Second)
		f.Expect(f.lookUp(Digest{0})).NotTo(BeNil())
		time.Sleep(cacheIdle - time.Second)
		f.Expect(f.cachedIDs()).To(HaveLen(1))
		time.Sleep(2 * time.Second)
		f.Expect(f.cachedIDs()).To(BeEmpty(), "when it is idle")
	})
}

func TestControllersShareTheMemory(t *testing.T) {
	withBudget(t, func(f *fixture) {
		other := &fixture{WithT: f.WithT}
		other.Budget = &Budget{f.memory, func(name types.NamespacedName) { other.woken = append(other.woken, name.Name) }}
		_, l := f.hold("web", large)
		other.wait("web", large)
		l.End()
		f.Expect([][]string{f.takeWoken(), other.takeWoken()}).To(Equal([][]string{nil, {"web"}}))
	})
}

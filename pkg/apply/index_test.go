package apply

import (
	"context"
	"errors"
	"strconv"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/claims"
	"github.com/graft/graft/pkg/inventory"
	"github.com/graft/graft/test/controlplane"
)

// watchedSource counts whole lists, and can act just after a list of one item.
type watchedSource struct {
	client.WithWatch
	lists     atomic.Int32
	afterHead func()
	// slow makes a whole list take long, so that the index is as patient.
	slow bool
}

func (s *watchedSource) List(ctx context.Context, list client.ObjectList, options ...client.ListOption) error {
	err := s.WithWatch.List(ctx, list, options...)
	if new(client.ListOptions).ApplyOptions(options).Limit > 0 {
		s.afterHead()
	} else if s.lists.Add(1); s.slow {
		<-time.After(2 * time.Second)
	}
	return err
}

type brokenWatches struct{ client.WithWatch }

func (brokenWatches) Watch(context.Context, client.ObjectList, ...client.ListOption) (watch.Interface, error) {
	return nil, errors.New("no watch today")
}

type brokenReads struct{ client.WithWatch }

func (brokenReads) Get(context.Context, client.ObjectKey, client.Object, ...client.GetOption) error {
	return errors.New("no read today")
}

// tricklingWatches deliver one event in each interval.
type tricklingWatches struct {
	client.WithWatch
	interval time.Duration
}

func (t tricklingWatches) Watch(ctx context.Context, list client.ObjectList, options ...client.ListOption) (watch.Interface, error) {
	events, err := t.WithWatch.Watch(ctx, list, options...)
	if err != nil {
		return nil, err
	}
	return watch.Filter(events, func(event watch.Event) (watch.Event, bool) {
		<-time.After(t.interval)
		return event, true
	}), nil
}

// frozenCache shows one ManagedResource as it once was.
type frozenCache struct {
	client.Reader
	mr *resourcesv1alpha1.ManagedResource
}

func (c frozenCache) Get(_ context.Context, _ client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	c.mr.DeepCopyInto(into.(*resourcesv1alpha1.ManagedResource))
	return nil
}

var _ = Describe("the index of claims", func() {
	var (
		f      *fixture
		source *watchedSource
		peers  *Peers
		other  *resourcesv1alpha1.ManagedResource
		id     inventory.ID
	)
	claim := func(names ...string) {
		GinkgoHelper()
		entries := inventory.Inventory{}
		for _, name := range names {
			claimed := inventory.ID{Kind: "ConfigMap", Namespace: f.ns, Name: name}
			entries[claimed] = inventory.Entry{Ref: inventory.Ref{ID: claimed, Version: "v1"}}
		}
		other.Status.Resources = entries.References(1 << 20)
		Expect(admin.Status().Update(ctx, other)).To(Succeed())
	}
	claimant := func() string { return must(peers.Of(ctx, []inventory.ID{id}))[id].Name.Name }
	BeforeEach(func() {
		f = newFixture()
		id = inventory.ID{Kind: "ConfigMap", Namespace: f.ns, Name: "a"}
		other = &resourcesv1alpha1.ManagedResource{ObjectMeta: metav1.ObjectMeta{Namespace: f.ns, Name: "other", Finalizers: []string{resourcesv1alpha1.Finalizer("resources")}}}
		other.Spec.SecretRefs = []corev1.LocalObjectReference{{Name: "other"}}
		Expect(admin.Create(ctx, other)).To(Succeed())
		config := must(relay.NewUser("index", controlplane.Masters)).Config
		source = &watchedSource{WithWatch: must(client.NewWithWatch(config, client.Options{Scheme: admin.Scheme()})), afterHead: func() {}}
		cache := frozenCache{mr: other.DeepCopy()}
		peers = &Peers{
			Self: types.NamespacedName{Namespace: f.ns, Name: "app"}, Namespaces: []string{f.ns}, Live: admin, Cache: cache,
			Index: &claims.Index{Live: source, Cache: cache}, Locate: func(string, string) Place { return SameCluster },
		}
	})

	DescribeTable("misses no claim, and keeps none that has ended, while its cache stands still and", func(hinder func()) {
		hinder()
		Expect(claimant()).To(BeEmpty())
		claim("a")
		Expect(claimant()).To(Equal("other"))
		claim("b")
		Expect(claimant()).To(BeEmpty())
	},
		Entry("its watch works", func() {}),
		Entry("its watch lags", func() { relay.SetWatchLag(time.Hour); DeferCleanup(relay.SetWatchLag, time.Duration(0)) }),
		Entry("it cannot watch", func() { source.WithWatch = brokenWatches{source.WithWatch} }),
		Entry("it can neither watch nor read", func() { source.WithWatch = brokenReads{brokenWatches{source.WithWatch}} }),
	)

	It("leaves a pass nothing to read of one that its cache has at another version", func() {
		peers.Live = brokenReads{source}
		claim("b")
		Expect(claimant()).To(BeEmpty())
	})

	It("needs no second list while ManagedResources are being written", func() {
		source.slow = true
		Expect(claimant()).To(BeEmpty())
		claim("a")
		f.create(configMap("unrelated"))
		source.afterHead = func() { claim("a", "b") }
		Expect(claimant()).To(Equal("other"))
		Expect(source.lists.Load()).To(BeEquivalentTo(1))
	})

	It("waits for a watch that is far behind, as long as it moves", func() {
		source.slow, source.WithWatch = true, tricklingWatches{source.WithWatch, 250 * time.Millisecond}
		Expect(claimant()).To(BeEmpty())
		for i := range 15 {
			claim(strconv.Itoa(i))
		}
		claim("a")
		source.afterHead = func() { claim("a", "b") }
		Expect(claimant()).To(Equal("other"))
		Expect(source.lists.Load()).To(BeEquivalentTo(1))
	})
})

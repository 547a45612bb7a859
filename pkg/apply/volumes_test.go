package apply

import (
	"net/http"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/graft/graft/test/controlplane"
)

var _ = Describe("a dropped StatefulSet that takes its claims along", func() {
	var (
		f                  *fixture
		db, its, neighbour = statefulSet([]string{"data"}), volumeClaim("data-db-0"), volumeClaim("data-db-backup-0")
	)
	// deleteStatefulSet stops as a crash would: the StatefulSet is gone, and nothing was stored since its delete.
	deleteStatefulSet := func() {
		GinkgoHelper()
		f.converge()
		f.losesOutcome = true
		Expect(verbs(f.converge())).To(ConsistOf("delete db: Pruning", "wait data-db-0: Pruning"))
		f.losesOutcome = false
		Expect(f.intact(its)).To(BeTrue())
		f.finishDeleting(db)
	}
	BeforeEach(func() {
		f = newFixture()
		f.mr.Spec.DeletePersistentVolumeClaims = new(true)
		f.apply(db)
		f.create(its, neighbour)
	})

	It("is not deleted until they are stored", func() {
		f.losesOutcome = true
		for range 2 {
			Expect(verbs(f.converge())).To(ConsistOf("wait db: Pruning", "wait data-db-0: Pruning"))
			Expect(f.writes()).To(BeEmpty())
		}
	})

	It("goes first, and they follow after a crash", func() {
		deleteStatefulSet()
		Expect(verbs(f.apply())).To(ConsistOf("forget db", "delete data-db-0"))
		Expect(f.writes()).To(ConsistOf("delete persistentvolumeclaims/data-db-0"))
		Expect(f.stored()).To(BeEmpty())
	})

	It("takes along a claim that was made while it was going", func() {
		f.converge()
		f.converge()
		f.create(volumeClaim("data-db-1"))
		f.converge()
		f.finishDeleting(db)
		Expect(verbs(f.apply())).To(ConsistOf("forget db", "delete data-db-0", "delete data-db-1"))
	})

	It("keeps its entry until they are deleted", func() {
		deleteStatefulSet()
		f.intercept(func(e *controlplane.Exchange) {
			if e.Verb == "delete" {
				e.Fail(http.StatusForbidden)
			}
		})
		Expect(verbs(f.converge())).To(ContainElement("delete data-db-0: Forbidden"))
		f.intercept(nil)
		f.apply()
		Expect(f.intact(its)).To(BeFalse())
	})

	It("keeps them when it is wanted again after the crash", func() {
		deleteStatefulSet()
		Expect(verbs(f.apply(db))).To(ConsistOf("create db"))
		Expect(f.stored()).To(ConsistOf(HaveField("VolumeClaims", BeEmpty())))
		Expect(f.intact(its)).To(BeTrue())
	})

	DescribeTable("spares a claim after the crash",
		func(meanwhile func()) {
			deleteStatefulSet()
			meanwhile()
			Expect(f.remove().Complete()).To(BeTrue())
			Expect(f.writes()).To(BeEmpty())
		},
		Entry("that was made anew", func() {
			Expect(admin.Delete(ctx, f.parse(its))).To(Succeed())
			f.finishDeleting(its)
			f.create(its)
		}),
		Entry("that is now to be kept", func() { f.patch(its, "metadata: {annotations: {resources.gardener.cloud/keep-object: 'true'}}") }),
		Entry("that another StatefulSet of that name now uses", func() { f.create(db) }),
		Entry("if the bundle now keeps its objects", func() { f.mr.Spec.KeepObjects = new(true) }),
		Entry("if the bundle no longer deletes claims", func() { f.mr.Spec.DeletePersistentVolumeClaims = nil }),
	)

	It("shows them in a dry run", func() {
		f.dryRun = true
		Expect(f.apply().Results).To(ConsistOf(
			And(HaveField("Name", "db"), HaveField("Before", Not(BeNil()))),
			And(HaveField("Name", "data-db-0"), HaveField("Reason", "goes with StatefulSet "+f.ns+"/db")),
		))
		Expect(f.writes()).To(BeEmpty())
	})
})

package suspend

import (
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/pkg/inventory"
)

func TestSuspend(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "suspend")
}

var _ = It("reads back what it stored, until that has ended", func() {
	mr, at := &metav1.ObjectMeta{}, func(hour int) time.Time { return time.Date(2030, 1, 1, hour, 0, 0, 0, time.UTC) }
	web, db := inventory.ID{Kind: "Deployment", Namespace: "shop", Name: "web"}, inventory.ID{Kind: "Deployment", Namespace: "shop", Name: "db"}
	List{{at(4), `"odd": [text`, Object{Kind: "deployment", Name: "web"}}, {Until: at(2)}}.Store(mr)

	for hour, want := range map[int][]bool{1: {true, true}, 2: {true, false}, 4: {false, false}} {
		active, err := Active(mr, at(hour))
		Expect(err).NotTo(HaveOccurred())
		Expect([]bool{active.Covers(web), active.Covers(db)}).To(Equal(want))
	}
	Expect(List{{Until: at(4)}, {Until: at(2)}}.NextEnd()).To(Equal(at(2)))
	List{}.Store(mr)
	Expect(mr.Annotations).To(BeEmpty())
})

var _ = DescribeTable("an annotation that is no list of suspensions is refused",
	func(value string) {
		_, err := Active(&metav1.ObjectMeta{Annotations: map[string]string{graftv1alpha1.Suspend: value}}, time.Time{})
		Expect(err).To(MatchError(ContainSubstring("use graft suspend")))
	},
	Entry("a flag", "true"),
	Entry("one without an end", `[{"reason": "x"}]`),
	Entry("a misspelt key", `[{"until": "2030-01-01T00:00:00Z", "objects": {}}]`),
	Entry("half an object", `[{"until": "2030-01-01T00:00:00Z", "object": {"name": "web"}}]`),
)

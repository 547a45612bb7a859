package view

import (
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/view/viewtest"
)

var _ = DescribeTable("whether a class is served",
	func(namespace, class string, want bool) {
		l := Overview{
			Targets:   []graftv1alpha1.Target{{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "eu-1"}}},
			Resources: []*resourcesv1alpha1.ManagedResource{viewtest.HeldBy("eu-1", "eu-1"), viewtest.HeldBy("seed", "typo")},
		}
		Expect(l.Serves(namespace, class)).To(Equal(want))
	},
	Entry("by a Target", "shop", "eu-1", true),
	Entry("by a Target of another namespace", "blog", "eu-1", false),
	Entry("by a controller that holds a finalizer", "blog", "seed", true),
	Entry("that is only asked for", "shop", "typo", false),
)

var _ = DescribeTable("the settings for a Target's first ManagedResource",
	func(writer *graftv1alpha1.Writer, want string) {
		servedBy := func(namespace, lease string) *resourcesv1alpha1.ManagedResource {
			return &resourcesv1alpha1.ManagedResource{ObjectMeta: metav1.ObjectMeta{
				Namespace: namespace, Annotations: map[string]string{graftv1alpha1.Origin: namespace + "/app", graftv1alpha1.Lease: lease},
			}}
		}
		l := Overview{
			Targets:   []graftv1alpha1.Target{{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "eu-1"}, Status: graftv1alpha1.TargetStatus{Writer: writer}}},
			Resources: []*resourcesv1alpha1.ManagedResource{servedBy("blog", "one/graft"), servedBy("wiki", "two/graft")},
		}
		Expect(l.SettingsSource(viewtest.HeldBy("eu-1", "eu-1")).Namespace).To(Equal(want))
	},
	Entry("come from the graft that writes to the Target", &graftv1alpha1.Writer{Lease: "two/graft"}, "wiki"),
	Entry("come from any graft for a shard that has served nothing", &graftv1alpha1.Writer{Lease: "one/graft-shard-eu"}, "blog"),
	Entry("come from any graft while the Target has no writer", nil, "blog"),
)

var _ = DescribeTable("a Lease of 15 s",
	func(holder string, age time.Duration, isOutage bool) {
		now := time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC)
		spec := coordinationv1.LeaseSpec{HolderIdentity: &holder, LeaseDurationSeconds: new(int32(15)), RenewTime: new(metav1.NewMicroTime(now.Add(-age)))}
		verdict := judgeLease(&coordinationv1.Lease{Spec: spec}, now).Overrule(StateReady.Because(""))
		hasNoController := verdict.State == StateNoController
		Expect(hasNoController).To(Equal(isOutage))
		Expect(strings.Contains(verdict.Message, now.Add(-age).Format(time.RFC3339))).To(Equal(isOutage))
	},
	Entry("that was just renewed shows a controller", "a", 2*time.Second, false),
	Entry("from a clock that is ahead shows one", "a", -time.Minute, false),
	Entry("that has run out shows none", "a", 16*time.Second, true),
	Entry("that was given up shows none at once", "", time.Second, true),
)

package view

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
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

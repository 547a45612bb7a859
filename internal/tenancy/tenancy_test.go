package tenancy

import (
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
)

func TestTenancy(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "tenancy")
}

var on, off = Policy{Enabled: true, Trusted: []string{"platform"}}, Policy{}

func own(namespace string, tenants ...string) *graftv1alpha1.Target {
	t := &graftv1alpha1.Target{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Labels: map[string]string{graftv1alpha1.ShardLabel: namespace}}}
	t.Spec.Tenants, t.Status.ClusterUID = tenants, "pin"
	return t
}

func borrowed(namespace string, tenants ...string) *graftv1alpha1.Target {
	t := own(namespace, tenants...)
	t.Spec.KubeconfigSecretRef.From = graftv1alpha1.FromTargets
	return t
}

func with(t *graftv1alpha1.Target, edit func(*graftv1alpha1.Target)) *graftv1alpha1.Target {
	edit(t)
	return t
}

var _ = DescribeTable("a Target",
	func(policy Policy, t, lender *graftv1alpha1.Target, reason, shard, vouched string) {
		standing := policy.Judge(t, lender)
		Expect(standing.Reason).To(Equal(reason))
		Expect(standing.Refusal != nil).To(Equal(reason != ""))
		Expect(standing.Shard(t)).To(Equal(shard))
		Expect(standing.Vouched(t.Pin())).To(Equal(types.UID(vouched)))
	},
	Entry("has its own credentials anywhere without --tenants", off, own("a"), nil, "", "a", "pin"),
	Entry("has them in a trusted namespace", on, own("platform"), nil, "", "platform", "pin"),
	Entry("has none in a tenant's", on, own("a"), nil, "NotTrusted", "a", ""),
	Entry("borrows on the lender's shard", on, borrowed("a"), own("platform", "a"), "", "platform", "pin"),
	Entry("borrows without --tenants too", off, borrowed("a"), own("b", "a"), "", "b", "pin"),
	Entry("is not believed about a pin that is not the lender's", on,
		with(borrowed("a"), func(t *graftv1alpha1.Target) { t.Status.ClusterUID = "forged" }), own("platform", "a"), "", "platform", ""),
	Entry("cannot borrow what is lent to another", on, borrowed("a"), own("platform", "b"), "NotLent", "a", ""),
	Entry("cannot borrow what does not exist", on, borrowed("a"), nil, "NotLent", "a", ""),
	Entry("cannot borrow from a tenant", on, borrowed("a"), own("b", "a"), "NotLent", "a", ""),
	Entry("cannot borrow what is borrowed", off, borrowed("a"), borrowed("b", "a"), "NotLent", "a", ""),
	Entry("cannot borrow what is being deleted", on, borrowed("a"),
		with(own("platform", "a"), func(t *graftv1alpha1.Target) { t.DeletionTimestamp = &metav1.Time{} }), "NotLent", "a", ""),
)

var _ = DescribeTable("the garbage collector",
	func(policy Policy, namespace, stamp string, collects bool) {
		Expect(policy.Collects(&metav1.ObjectMeta{Namespace: namespace, Annotations: map[string]string{resourcesv1alpha1.Origin: stamp}})).To(Equal(collects))
	},
	Entry("takes anything without --tenants", off, "a", "a/app", true),
	Entry("takes what a trusted namespace applied, anywhere", on, "a", "hub:platform/app", true),
	Entry("takes what has no stamp in a trusted namespace", on, "platform", "", true),
	Entry("leaves what a tenant applied, anywhere", on, "platform", "hub:a/app", false),
	Entry("leaves what a tenant may have released", on, "a", "", false),
)

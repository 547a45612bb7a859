package bundles

import (
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
)

func stagesOf(texts ...string) []graftv1alpha1.Stage {
	stages, err := parseStages(texts, nil)
	Expect(err).NotTo(HaveOccurred())
	return stages
}

const gatedProd = "env=prod;name=live;soak=10m;max=10%;approval"

var _ = DescribeTable("--stage, once it was "+gatedProd+",",
	func(line string, want ...string) {
		stages, err := parseStages(strings.Split(line, "|"), stagesOf(gatedProd))
		Expect(err).NotTo(HaveOccurred())
		var got []string
		for _, stage := range stages {
			got = append(got, describeStage(stage))
		}
		Expect(got).To(HaveExactElements(want))
	},
	Entry("keeps what is not mentioned", "env=prod", "live (env=prod, soak 10m0s, maxConcurrentPercent 10, approval)"),
	Entry("replaces a share by a number", "env=prod; max = 3", "live (env=prod, soak 10m0s, maxConcurrent 3, approval)"),
	Entry("lifts each by name", "env=prod;soak=0;max=none;approval=false", "live (env=prod)"),
	Entry("takes a setting's word for a label before the first ';'", "approval|name=x", "stage-1 (approval)", "x (name=x)"),
	Entry("picks all that are left without a selector", "a=b|;name=all;approval", "b (a=b)", "all (<none>, approval)"),
	Entry("leaves a name to the stage that asks for it", "a=b|c=d;name=b", "stage-1 (a=b)", "b (c=d)"),
	Entry("removes all", ""),
)

var _ = DescribeTable("--stage refuses",
	func(line, want string) {
		Expect(parseStages(strings.Split(line, "|"), nil)).Error().To(MatchError(ContainSubstring(want)))
	},
	Entry(nil, "a=b;aproval", `"aproval" is not a setting`), //nolint:misspell // That is the mistake.
	Entry(nil, "a=b;c=d", "joined by ','"),
	Entry(nil, "a=b;", "a setting is empty"),
	Entry(nil, "a=b;approval=", "approval=false"),
	Entry(nil, "a=b;approval;approval=false", "approval is given twice"),
	Entry(nil, "a=b;soak=10", "soak: use a duration"),
	Entry(nil, "a=b;soak=-1m", "soak: use a duration"),
	Entry(nil, "a=b;max=0", "max: use"),
	Entry(nil, "a=b;max=101%", "max: use"),
	Entry(nil, "a=b;max=4294967297", "max: use"),
	Entry(nil, "a=b;name=", "name: use"),
	Entry(nil, "a=b;name=rest", "no stage picks"),
	Entry(nil, "a=b;name=x|c=d;name=x", "two stages are named x"),
)

var _ = DescribeTable("the Targets that lose their approval gate",
	func(line, want string) {
		setOf := func(stages []graftv1alpha1.Stage) *graftv1alpha1.ManagedResourceSet {
			return &graftv1alpha1.ManagedResourceSet{Spec: graftv1alpha1.ManagedResourceSetSpec{Rollout: &graftv1alpha1.Rollout{Stages: stages}}}
		}
		current := stagesOf(gatedProd)
		next, err := parseStages(strings.Split(line, "|"), current)
		Expect(err).NotTo(HaveOccurred())
		targets := []graftv1alpha1.Target{
			{ObjectMeta: metav1.ObjectMeta{Name: "eu", Labels: map[string]string{"env": "prod", "zone": "eu"}}},
			{ObjectMeta: metav1.ObjectMeta{Name: "us", Labels: map[string]string{"env": "prod"}}},
		}
		var names []string
		for _, t := range ungatedTargets(setOf(current), setOf(next), targets) {
			names = append(names, t.Name)
		}
		Expect(strings.Join(names, ", ")).To(Equal(want))
	},
	Entry("are none while the stage stays", "env=prod", ""),
	Entry("are all of a stage that is dropped", "", "eu, us"),
	Entry("are those that an earlier stage takes", "zone=eu|env=prod", "eu"),
	Entry("are none if that has a gate too", "zone=eu;approval|env=prod", ""),
)

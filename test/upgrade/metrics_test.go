package upgrade

import (
	"regexp"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

var (
	// promised matches graft's own metrics, and those of its libraries that the manual names.
	promised   = regexp.MustCompile(`^(# TYPE )?(graft|controller_runtime|workqueue|rest_client|leader_election)_`)
	labelValue = regexp.MustCompile(`="[^"]*"`)
)

// seriesOf returns the types and series in the text of /metrics. Only graft's own have fixed label values.
func seriesOf(metrics string) (series []string) {
	for line := range strings.SplitSeq(metrics, "\n") {
		if !promised.MatchString(line) {
			continue
		}
		if !strings.HasPrefix(line, "#") {
			line = line[:strings.LastIndex(line, " ")]
		}
		if !strings.HasPrefix(line, "graft_") {
			line = labelValue.ReplaceAllString(line, "")
		}
		series = append(series, line)
	}
	slices.Sort(series)
	return slices.Compact(series)
}

func lostSeries(old []string, metrics string) []string {
	current := seriesOf(metrics)
	return slices.DeleteFunc(slices.Clone(old), func(series string) bool { return slices.Contains(current, series) })
}

var _ = DescribeTable("a change of the metrics",
	func(from, to string, passes bool) {
		const old = "# TYPE graft_sets gauge\ngraft_sets{reason=\"Halted\"} 1\n"
		Expect(lostSeries(seriesOf(old), strings.ReplaceAll(old, from, to))).To(WithTransform(func(lost []string) bool { return len(lost) == 0 }, Equal(passes)))
	},
	Entry("may add a series", " 1\n", " 2\ngraft_sets{reason=\"Held\"} 1\n", true),
	Entry("may not rename one", "graft_sets", "graft_fleets", false),
	Entry("may not change its type", "gauge", "counter", false),
	Entry("may not rename a label", "reason", "state", false),
	Entry("may not add a label", "}", `,shard="a"}`, false),
	Entry("may not drop a label's value", "Halted", "Stopped", false),
)

package main

import (
	"fmt"
	"math"
	"runtime"
	"slices"
	"strings"
)

type row struct {
	name, description, target string
	experiment                *experiment
	figures                   []figure
}

// figure is one value of a sample, with the most that meets the target.
type figure struct {
	name, format string
	limit        float64
	summarise    func([]float64) float64
}

// measure is for times and memory, which are noisy.
func measure(name, format string, limit float64) figure { return figure{name, format, limit, median} }

// count is for requests, where one bad run is a miss.
func count(name, format string, limit float64) figure {
	return figure{name, format, limit, slices.Max[[]float64]}
}

func aside(name, format string) figure { return measure(name, format, math.Inf(1)) }

var (
	steady   = &experiment{1, measureSteadyState}
	fleet    = &experiment{2, measureFleet}
	thousand = &experiment{2, measureThousand}
)

// onRequest is the row that is left out unless it is named.
const onRequest = "shards"

func growthOf(phases ...string) (figures []figure) {
	for _, phase := range phases {
		figures = append(figures, measure(phase+"TimeGrowth", phase+" %.1f ×", 12), count(phase+"RequestsGrowth", "its requests %.1f ×", 12))
	}
	return append(figures, measure("memoryGrowth", "memory %.1f ×", 12))
}

var rows = []row{
	{"new", "1,000 new objects in one ManagedResource, from its creation to `ResourcesApplied`", "1.2 × floor, 1.05 requests per object",
		&experiment{1, func(l *lab) sample { return measureOneBundle(l, 0) }},
		[]figure{measure("ratio", "%.2f ×", 1.2), count("requests", "%.3f requests per object", 1.05), aside("floor", "floor %.2f s"), aside("kubectl", "kubectl %.1f ×")}},
	{"plain", "the same, in one uncompressed key", "1.2 × floor", &experiment{1, measurePlainKey},
		[]figure{measure("ratio", "%.2f ×", 1.2), aside("floor", "floor %.2f s")}},
	{"far", "the same, target 20 ms away", "1.8 × the loopback floor",
		&experiment{1, func(l *lab) sample { return measureOneBundle(l, distance) }},
		[]figure{measure("ratio", "%.2f ×", 1.8), aside("floor", "floor %.2f s"), aside("kubectl", "kubectl %.1f ×")}},
	{"many", "200 ManagedResources of 5 objects, 20 ms away", "4 × the loopback floor",
		&experiment{1, measureManyBundles},
		[]figure{measure("ratio", "%.2f ×", 4), aside("floor", "floor %.2f s")}},
	{"change", "one object of 1,000 changes", "1 request to the target", steady,
		[]figure{count("changeConfigMap", "%.0f for a ConfigMap", 1), count("changeDeployment", "%.0f for a Deployment", 1)}},
	{"repair", "an edit or a deletion among 1,000 objects is repaired", "within 1 s", steady,
		[]figure{measure("edit", "edit %.2f s", 1), measure("deletion", "deletion %.2f s", 1)}},
	{"rest", "at rest, over several sync periods, while workloads' status changes", "no request to the target but watches and probes; no write to the source", steady,
		[]figure{count("restRequests", "%.0f requests", 0), count("restWrites", "%.0f writes", 0)}},
	{"restart", "a restart with nothing changed", "no write", steady,
		[]figure{count("restartWrites", "%.0f writes", 0)}},
	{"memory", "peak memory with 3,000 objects managed, and 2,000 unrelated 50 kB ConfigMaps and Secrets in the target; then also in the source", "90 MiB",
		&experiment{1, measureMemory},
		[]figure{measure("inTarget", "%.0f MiB", 90), measure("inBoth", "then %.0f MiB", 90)}},
	{"budget", "peak memory for one Brotli key of 1.9 million tiny values; for 20 bundles of 66 MB at once, and a small one beside them", "within the chart's memory limit",
		&experiment{1, measureBudget},
		[]figure{aside("dense", "%.0f MiB"), aside("large", "%.0f MiB"), count("share", "at worst %.2f of the limit", 1), aside("limit", "which is %.0f MiB"), aside("small", "the small one took %.1f s")}},
	{"scale", "5,000 objects against 500", "time and memory grow at most 12 ×",
		&experiment{1, measureScale},
		[]figure{measure("time", "time %.1f ×", 12), measure("memory", "memory %.1f ×", 12), aside("peak", "%.0f MiB at 5,000")}},
	{"dead", "40 ManagedResources aim at a listener that never answers", "an apply to a healthy target takes at most 1.2 × as long",
		&experiment{1, measureDeadTargets},
		[]figure{measure("ratio", "%.2f ×", 1.2)}},
	{"tokens", "1,000 rotations of a token", "no watch restarted, no write to the target, no growth of the live heap beyond a noise of 0.25 MiB",
		&experiment{1, measureTokenRotation},
		[]figure{count("watches", "%.0f watches", 0), count("writes", "%.0f writes", 0), measure("growth", "%+.2f MiB", 0.25)}},
	{"servers", "1,000 changes of server or CA", "the live heap grows by under 2 MiB",
		&experiment{1, measureReconnection},
		[]figure{measure("growth", "%+.2f MiB after 30 s", 2), aside("atOnce", "%+.1f MiB at once")}},
	{"fleet", "200 Targets (namespaces of two real clusters), each with its own connection and watches, and a Set of 10 objects",
		"1 MiB more per Target; rolled out within 3 × floor; no writes at rest", fleet,
		[]figure{measure("perTarget", "%.2f MiB per Target", 1), measure("ratio", "%.2f ×", 3), count("restWrites", "%.0f writes", 0), aside("floor", "floor %.2f s")}},
	{"fleet-scale", "200 Targets against 20", "time and memory grow at most 12 ×", fleet,
		[]figure{measure("time", "time %.1f ×", 12), measure("memory", "memory %.1f ×", 12), aside("peak", "%.0f MiB at 200")}},
	{"install", "1,000 Targets (namespaces of two real clusters), and the first of three Sets of three objects", "2.5 × floor, 3.2 writes to the source per Target", thousand,
		[]figure{measure("first", "%.2f ×", 2.5), count("firstWrites", "%.2f writes", 3.2), aside("third", "the third Set %.2f ×"), aside("floor", "floor %.2f s")}},
	{"upgrade", "an upgrade of one that changes two objects, adds one and drops one", "3.5 × floor, 5 requests to the source per Target", thousand,
		[]figure{measure("upgrade", "%.2f ×", 3.5), count("upgradeRequests", "%.2f requests", 5)}},
	{"crash", "then kill -9, 20 objects deleted, and a start, with a new ManagedResource", "all repaired within 4 × floor; the new one applied within 0.25 of that time", thousand,
		[]figure{measure("repair", "%.2f ×", 4), measure("newcomer", "%.2f", 0.25)}},
	{"footprint", "the process through all that; at rest; `graft status` of a Set", "350 MiB; 0.02 cores; 1 s", thousand,
		[]figure{measure("peak", "%.0f MiB", 350), measure("cores", "%.3f cores", 0.02), measure("status", "%.2f s", 1)}},
	{"growth", "1,000 Targets against 100", "time, requests to the source and memory grow at most 12 ×", thousand,
		growthOf("install", "upgrade", "restart", "deletion")},
	{"stall", "100 of 1,000 Targets stop answering in the middle of a rollout", "the others take at most 1.2 × as long", &experiment{2, measureStall},
		[]figure{measure("ratio", "%.2f ×", 1.2), aside("usual", "usually %.1f s")}},
	{"flood", "one namespace makes 2,000 ManagedResources", "a change in another is applied within 1 s", &experiment{1, measureFlood},
		[]figure{measure("slowest", "at worst %.2f s", 1), aside("flood", "the 2,000 took %.1f s")}},
	{onRequest, "5,000 Targets on five shards, and one Set", "none", &experiment{2, measureShards},
		[]figure{aside("connect", "connected in %.0f s"), aside("install", "install %.0f s"), aside("upgrade", "upgrade %.0f s"), aside("floor", "floor %.0f s"),
			aside("shard", "%.0f MiB in a shard"), aside("main", "%.0f MiB in the process of the Sets"), aside("etcd", "%.0f MiB in etcd")}},
	{"discovery", "200 clusters appear in an inventory at once", "all are Targets and connected within 10 s; no writes at rest",
		&experiment{2, measureDiscovery},
		[]figure{measure("seconds", "%.1f s", 10), count("restWrites", "%.0f writes", 0)}},
	uiRow,
}

// table returns Markdown.
func table(rows []row, samples map[*experiment][]sample, runs int) string {
	lines := []string{
		fmt.Sprintf("Runs: %d. Cores: %d (%s/%s). Times and memory are medians; counts are the worst run's.\n", runs, runtime.NumCPU(), runtime.GOOS, runtime.GOARCH),
		"| row | case | target | measured | |", "|---|---|---|---|---|",
	}
	for _, row := range rows {
		measured, met := row.judge(samples[row.experiment])
		verdict := "met"
		if !met {
			verdict = "**missed**"
		}
		lines = append(lines, fmt.Sprintf("| `%s` | %s | %s | %s | %s |", row.name, row.description, row.target, measured, verdict))
	}
	return strings.Join(lines, "\n") + "\n"
}

func (r row) judge(samples []sample) (measured string, met bool) {
	if len(samples) == 0 {
		return "the run failed", false
	}
	var texts []string
	met = true
	for _, figure := range r.figures {
		var values []float64
		for _, s := range samples {
			value, found := s[figure.name]
			if !found {
				return "no run measured " + figure.name, false
			}
			values = append(values, value)
		}
		value := figure.summarise(values)
		texts, met = append(texts, fmt.Sprintf(figure.format, value)), met && value <= figure.limit
	}
	return strings.Join(texts, ", "), met
}

func median(values []float64) float64 {
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

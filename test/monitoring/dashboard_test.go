package monitoring

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// busy has something for every panel. A counter that gains 60 a minute has the rate 1.
var busy = scrapes{
	builtInUp: "0x9", failing: "2x9", unhealthy: "4x9", unreachable: "5x9", halted: "6x9", repairs: "0+60x9",
	`graft_managed_resources{namespace="other", condition="ResourcesApplied", status="False"}`: "100x9",
	`graft_objects_applied_total{pod="a", action="create"}`:                                    "0+60x9",
	`graft_objects_applied_total{pod="eu-a", action="create"}`:                                 "0+120x9",
	`graft_objects_deleted_total`:                                                              "0+240x9",
	`graft_objects_released_total`:                                                             "0+300x9",
	`graft_conflicts_total`:                                                                    "0+120x9",
	`graft_rollbacks_total`:                                                                    "0+240x9",
	`graft_holds_total{reason="cascade"}`:                                                      "0+180x9",
	`graft_apply_duration_seconds_bucket{le="1"}`:                                              "0+50x9",
	`graft_apply_duration_seconds_bucket{le="2.5"}`:                                            "0+100x9",
	`graft_apply_duration_seconds_bucket{le="+Inf"}`:                                           "0+100x9",
	`graft_targets{reason="Unauthorized"}`:                                                     "0x9",
	`graft_set_targets{state="done"}`:                                                          "8x9",
}

// shown is each panel's legends and values, sorted.
var shown = map[string]string{
	"ManagedResources":                        "=9",
	"Failing to apply":                        "=2",
	"Unhealthy":                               "=4",
	"Built-in targets down":                   "=1",
	"Targets not ready":                       "=5",
	"Rollouts halted":                         "=6",
	"Objects written and removed":             "create=3, delete=4, release=5",
	"Time to apply a change":                  "99th percentile=2.47, median=1",
	"Repairs, conflicts, holds and rollbacks": "conflict=2, hold: cascade=3, repair=1, rollback=4",
	"Targets":                                 "Connected=3, Unreachable=5",
	"Sets":                                    "Halted=6, RolledOut=2",
	"Rollout over all Sets":                   "done=8",
}

func TestDashboard(t *testing.T) {
	var dashboard struct {
		Panels []struct {
			Title, Type string
			Targets     []struct {
				Expr, LegendFormat string
				Instant            bool
			}
		}
	}
	text, err := os.ReadFile("../../charts/graft/files/dashboard.json")
	if err != nil {
		t.Fatal(err)
	}
	if err := json.Unmarshal(text, &dashboard); err != nil {
		t.Fatal(err)
	}
	series := maps.Clone(calm)
	maps.Copy(series, busy)
	data, variables := series.load(t), strings.NewReplacer("$namespace", "ops", "$__rate_interval", "4m")
	placeholder := regexp.MustCompile(`\{\{\w+\}\}`)

	got := map[string]string{}
	for _, panel := range dashboard.Panels {
		var lines []string
		for _, target := range panel.Targets {
			if panel.Type == "stat" && !target.Instant {
				t.Errorf("%s needs an instant query, or it goes on showing its last value after graft has stopped", panel.Title)
			}
			for _, sample := range evaluate(t, data, variables.Replace(target.Expr), minute(9)) {
				legend := placeholder.ReplaceAllStringFunc(target.LegendFormat, func(name string) string { return sample.Metric.Get(strings.Trim(name, "{}")) })
				lines = append(lines, fmt.Sprintf("%s=%.3g", legend, sample.F))
			}
		}
		slices.Sort(lines)
		got[panel.Title] = strings.Join(lines, ", ")
	}
	if !maps.Equal(got, shown) {
		t.Errorf("got  %q\nwant %q", got, shown)
	}
}

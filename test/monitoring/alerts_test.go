package monitoring

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"testing"
	"time"

	"github.com/prometheus/prometheus/model/rulefmt"
	"github.com/prometheus/prometheus/storage"
	"github.com/prometheus/prometheus/template"
)

var rulesFile = flag.String("rules", "", "the spec of the PrometheusRule of release one in namespace ops, with the shard eu")

// minutes is how long a history lasts, unless it is longer.
const minutes = 90

var longer = map[string]int{"a bundle stays suspended": 260, "rollouts wait for an approval or a window": 260}

const (
	builtInUp    = `graft_built_in_target_up{pod="a"}`
	shardLeader  = `leader_election_master_status{pod="eu-a", name="one-graft-shard-eu"}`
	shardStandby = `leader_election_master_status{pod="eu-b", name="one-graft-shard-eu"}`
	repairs      = `graft_drift_repairs_total{pod="a"}`
	failing      = `graft_managed_resources{pod="a", condition="ResourcesApplied", status="False"}`
	waiting      = `graft_managed_resources{pod="a", condition="ResourcesApplied", status="Progressing"}`
	unhealthy    = `graft_managed_resources{pod="a", condition="ResourcesHealthy", status="False"}`
	unreachable  = `graft_targets{pod="a", reason="Unreachable"}`
	suspended    = `graft_managed_resource_causes{pod="a", cause="Suspension"}`
	expiring     = `graft_target_credentials{pod="a", state="Expiring"}`
	halted       = `graft_sets{pod="a", reason="Halted"}`
)

// calm is a release with nothing wrong. Each history changes some of its series.
var calm = scrapes{
	builtInUp: "1x90", shardLeader: "1x90", shardStandby: "0x90", repairs: "40x90",
	failing: "0x90", waiting: "0x90", unhealthy: "0x90", unreachable: "0x90", halted: "0x90",
	`leader_election_master_status{pod="a", name="one-graft"}`:                           "1x90",
	`leader_election_master_status{pod="b", name="one-graft"}`:                           "0x90",
	`graft_managed_resources{pod="a", condition="ResourcesApplied", status="True"}`:      "7x90",
	`graft_managed_resources{pod="a", condition="ResourcesHealthy", status="True"}`:      "7x90",
	`graft_managed_resources{pod="a", condition="ResourcesProgressing", status="False"}`: "7x90",
	`graft_targets{pod="a", reason="Connected"}`:                                         "3x90",
	`graft_sets{pod="a", reason="RolledOut"}`:                                            "2x90",
}

var histories = []struct {
	name    string
	changes scrapes
	// want has each alert that fires: its name, the minute at which it starts, and its summary.
	want []string
}{
	{"all is well", nil, nil},
	{"the leader changes", scrapes{builtInUp: "1x9 stale", `graft_built_in_target_up{pod="b"}`: "_x12 1x78"}, nil},
	{"the leader is gone, and another release's is not", scrapes{builtInUp: "1x9 stale", `graft_built_in_target_up{namespace="other"}`: "1x90"},
		[]string{"GraftHasNoLeader 20 No replica of graft is working, so nothing is applied or repaired."}},
	{"a shard's leader changes", scrapes{shardLeader: "1x9 stale", shardStandby: "0x11 1x78"}, nil},
	{"a shard has only a standby", scrapes{shardLeader: "1x9 stale"}, []string{shardAlert}},
	{"a shard has no pod", scrapes{shardLeader: "1x9 stale", shardStandby: "0x9 stale"}, []string{shardAlert}},
	{"a shard's last pod keeps crashing", scrapes{shardLeader: "1x9 stale", shardStandby: "0x12 stale _x3 0 0 stale"}, []string{shardAlert}},
	{"the built-in target is down", scrapes{builtInUp: "1x9 0x80"},
		[]string{"GraftBuiltInTargetDown 20 graft cannot use its built-in target."}},
	{"Targets of two shards are unreachable", scrapes{unreachable: "0x9 1x80", `graft_targets{pod="eu-a", reason="Unreachable"}`: "0x9 2x80"},
		[]string{"GraftTargetNotReady 25 3 Targets are not ready: Unreachable."}},
	{"credentials near their end, and pass it", scrapes{expiring: "0x9 2x2 0x77", `graft_target_credentials{pod="a", state="Expired"}`: "0x12 2x77"},
		[]string{"GraftCredentialsExpiring 15 The credentials of 2 Targets are about to run out, or have."}},
	{"credentials are renewed late, or name no end", scrapes{expiring: "0x9 1x3 0x76", `graft_target_credentials{state="Valid"}`: "2x90", `graft_target_credentials{state="Unknown"}`: "1x90"}, nil},
	{"applies fail", scrapes{failing: "0x9 2x80"},
		[]string{"GraftApplyFailing 25 2 ManagedResources cannot be applied."}},
	{"a delete is held", scrapes{waiting: "0x9 1x80"},
		[]string{"GraftApplyStuck 70 ManagedResources have been waiting for an hour, on a held delete, a finalizer or a dependency."}},
	{"protect holds deletions", scrapes{`graft_held_deletions{pod="a", kind="ManagedResource"}`: "0x9 1x80", `graft_held_deletions{pod="a", kind="ManagedResourceSet"}`: "0x9 1x80"},
		[]string{"GraftDeletionHeld 20 The policy protect holds 2 deletions."}},
	{"a bundle is suspended for a while", scrapes{waiting: "0x9 1x80", suspended: "0x9 1x80"}, nil},
	{"a bundle stays suspended", scrapes{builtInUp: "1x260", shardLeader: "1x260", suspended: "0x9 1x250"},
		[]string{"GraftSuspendedForLong 250 1 ManagedResources have been suspended for four hours, so drift there is not repaired."}},
	{"objects are unhealthy", scrapes{unhealthy: "0x9 2x80"},
		[]string{"GraftResourcesUnhealthy 40 2 ManagedResources have an unhealthy object."}},
	{"rollouts halt", scrapes{halted: "0x9 2x80"},
		[]string{"GraftRolloutStopped 15 2 ManagedResourceSets cannot roll out: Halted."}},
	{"rollouts soak or are paused", scrapes{`graft_sets{reason="Soaking"}`: "1x90", `graft_sets{reason="Paused"}`: "1x90"}, nil},
	{"rollouts wait for an approval or a window", scrapes{
		builtInUp: "1x260", shardLeader: "1x260", `graft_sets{reason="AwaitingApproval"}`: "1x260", `graft_sets{reason="OutsideWindow"}`: "1x260",
		`graft_set_targets{state="selected"}`: "9x260", `graft_set_targets{state="updated"}`: "1x260",
	}, nil},
	{"a deleted Target waits for a window, and stays when that has opened", scrapes{
		`graft_targets{pod="eu-a", reason="DeletionPending"}`: "1x90", `graft_sets{pod="a", reason="OutsideWindow"}`: "1x39 0x50",
	}, []string{"GraftTargetNotReady 55 1 Targets are not ready: DeletionPending."}},
	{"a Target is unreachable in a freeze", scrapes{unreachable: "1x90", `graft_sets{reason="OutsideWindow"}`: "1x90"},
		[]string{"GraftTargetNotReady 15 1 Targets are not ready: Unreachable."}},
	{"a revision is rolled back", scrapes{`graft_sets{pod="a", reason="RolledBack"}`: "0x9 2x80"},
		[]string{"GraftRolledBack 11 2 ManagedResourceSets have rolled a revision back, and do not run what their spec says."}},
	{"one object is repaired each sync period", scrapes{repairs: "0x9 1+1x80"},
		[]string{"GraftKeepsRepairing 45 Something keeps changing objects that graft manages."}},
	{"there is one burst of repairs, and later a restart", scrapes{repairs: "0x9 500x30 0x50"}, nil},
	{"each trouble ends just in time", scrapes{
		builtInUp: "0x9 1x80", unreachable: "1x14 0x75", failing: "1x14 0x75", waiting: "1x59 0x30", unhealthy: "1x29 0x60", halted: "1x4 0x85",
	}, nil},
	{"the trouble is another release's", scrapes{
		`graft_built_in_target_up{namespace="other"}`:                                              "0x90",
		`leader_election_master_status{job="two-graft", name="two-graft-shard-eu"}`:                "0x90",
		`graft_targets{namespace="other", reason="Unreachable"}`:                                   "1x90",
		`graft_managed_resources{namespace="other", condition="ResourcesApplied", status="False"}`: "1x90",
		`graft_sets{job="two-graft", reason="Halted"}`:                                             "1x90",
		`graft_sets{job="two-graft", reason="RolledBack"}`:                                         "1x90",
		`graft_drift_repairs_total{job="two-graft"}`:                                               "0+9x90",
	}, nil},
}

const shardAlert = "GraftShardHasNoLeader 20 No replica holds the Lease one-graft-shard-eu, so that shard's Targets are not served."

func TestTheRulesLoadWithoutTheChart(t *testing.T) {
	readRules(t, "../../charts/graft/files/alerts.yaml")
}

func TestAlerts(t *testing.T) {
	if *rulesFile == "" {
		t.Fatal("-rules is missing; in the repository's root, run: go test ./test/e2e -ginkgo.focus='alerts that fire'")
	}
	rules, fired := readRules(t, *rulesFile), map[string]bool{}
	for _, history := range histories {
		t.Run(history.name, func(t *testing.T) {
			series := maps.Clone(calm)
			maps.Copy(series, history.changes)
			data := series.load(t)
			var got []string
			lasts := cmp.Or(longer[history.name], minutes)
			for _, rule := range rules {
				for _, alert := range fire(t, data, rule, lasts) {
					got, fired[rule.Alert] = append(got, alert), true
				}
			}
			if !slices.Equal(got, history.want) {
				t.Errorf("got  %q\nwant %q", got, history.want)
			}
		})
	}
	for _, rule := range rules {
		if !fired[rule.Alert] {
			t.Errorf("no history fires %s", rule.Alert)
		}
	}
}

func readRules(t *testing.T, file string) (rules []rulefmt.Rule) {
	t.Helper()
	parsed, errs := rulefmt.ParseFile(file, false)
	if len(errs) > 0 {
		t.Fatal(errs)
	}
	for _, group := range parsed.Groups {
		rules = append(rules, group.Rules...)
	}
	return rules
}

// fire returns a rule's alerts. As in Prometheus, one fires when the same labels have been in every result for the rule's `for`.
func fire(t *testing.T, data storage.Queryable, rule rulefmt.Rule, minutes int) (alerts []string) {
	t.Helper()
	var pending map[string]int
	for now := range minutes {
		before := pending
		pending = map[string]int{}
		for _, sample := range evaluate(t, data, rule.Expr, minute(now)) {
			key := sample.Metric.String()
			if pending[key] = before[key] + 1; time.Duration(before[key])*time.Minute != time.Duration(rule.For) {
				continue
			}
			summary, err := template.NewTemplateExpander(t.Context(), "{{$labels := .Labels}}{{$value := .Value}}"+rule.Annotations["summary"], rule.Alert,
				template.AlertTemplateData(sample.Metric.Map(), nil, "", sample), 0, nil, &url.URL{}, nil).Expand()
			if err != nil {
				t.Fatal(err)
			}
			alerts = append(alerts, fmt.Sprint(rule.Alert, " ", now, " ", summary))
		}
	}
	return alerts
}

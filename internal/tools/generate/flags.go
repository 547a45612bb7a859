package main

import (
	"slices"
	"strings"

	"github.com/spf13/pflag"

	configv1alpha1 "github.com/graft/graft/apis/config/v1alpha1"
	"github.com/graft/graft/internal/settings"
)

const flagsIntroduction = "# Flags of `graft run`\n\n" +
	"A flag wins over the environment (`KUBECONFIG`, `TARGET_KUBECONFIG`), and that over the [configuration file](#the-configuration-file).\n" +
	"Flags that have no effect are accepted so that Gardener's command lines keep working; each one given is logged at start.\n"

const fileIntroduction = "\n## The configuration file\n\n" +
	"`--config` takes the file of Gardener's applier, in YAML or JSON, and reads it once, at start.\n\n" +
	"```yaml\n" + `apiVersion: resourcemanager.config.gardener.cloud/v1alpha1
kind: ResourceManagerConfiguration
sourceClientConnection: {namespaces: [shoot-a]}
targetClientConnection: {kubeconfig: /etc/target/kubeconfig}
controllers:
  clusterID: <cluster>
  managedResource: {syncPeriod: 1m, alwaysUpdate: true}
  garbageCollector: {enabled: true}
` + "```\n\n" +
	"- A field that is left out has its flag's default. That differs from Gardener in three places: there is no rate limit, there are 10 workers, and the target is the source.\n" +
	"- The garbage collector runs only with `enabled: true`, and then each hour unless `syncPeriod` is set.\n" +
	"- Every other section or field is named once in the log, and skipped. That includes `controllers.managedResources` (with an s), which Gardener skips too,\n" +
	"  and `leaderElection.resourceName`: Gardener's Lease also guards controllers that graft lacks, so only `--leader-election-id` names graft's.\n"

func writeFlags() error {
	var page strings.Builder
	page.WriteString(flagsIntroduction + header("flag", "default", "meaning"))
	flags := pflag.NewFlagSet("run", pflag.ContinueOnError)
	settings.New(flags)
	flags.VisitAll(func(flag *pflag.Flag) {
		page.WriteString(row(code("--"+flag.Name), code(defaultOf(flag)), prose(flag.Usage)))
	})

	page.WriteString(fileIntroduction + header("field", "flag", "at least"))
	for _, field := range configv1alpha1.Fields() {
		least := ""
		if field.Min > 0 {
			least = field.Min.String()
		}
		page.WriteString(row(code(field.Path), code("--"+field.Flag), least))
	}
	return writePage("flags.md", page.String())
}

func defaultOf(flag *pflag.Flag) string {
	if slices.Contains([]string{"0", "0s"}, flag.DefValue) {
		return ""
	}
	return strings.Trim(flag.DefValue, "[]")
}

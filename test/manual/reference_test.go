package manual

import (
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/yaml"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/pkg/policy"
)

const keyPattern = `(?:(?:meta\.|cli\.)?graft\.dev|(?:resources\.)?gardener\.cloud)/[A-Za-z-]*[A-Za-z]`

var (
	wholeKey  = regexp.MustCompile(`^` + keyPattern + `$`)
	keyInText = regexp.MustCompile(`(?:^|[^.\w])(` + keyPattern + `)\b`)
	// keyTemplate is a key whose end varies, such as a-<version>.
	keyTemplate = regexp.MustCompile(keyPattern + `-<`)
)

// differences names what only one side has. An empty side means that the search has broken.
func differences(inCode, inManual []string) (problems []string) {
	if len(inCode) == 0 {
		return []string{"nothing was found in the code"}
	}
	code, manual := sets.New(inCode...), sets.New(inManual...)
	for _, name := range sets.List(code.Difference(manual)) {
		problems = append(problems, name+" is not in the reference")
	}
	for _, name := range sets.List(manual.Difference(code)) {
		problems = append(problems, name+" is not in the code")
	}
	return problems
}

// column returns a column of a page under docs, in the given sections or else in all.
func column(page, title string, sections ...string) (spans []string) {
	whole := must(ReadPage(root, "docs/"+page))
	if len(sections) == 0 {
		return whole.Column(title)
	}
	for _, section := range sections {
		spans = append(spans, must(whole.Section(section)).Column(title)...)
	}
	return spans
}

func policies() (names []string) {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	new(policy.Policies).AddFlags(flags)
	flags.VisitAll(func(flag *pflag.Flag) { names = append(names, flag.Name) })
	return names
}

func policyKeys() (keys []string) {
	for _, name := range policies() {
		keys = append(keys, graftv1alpha1.Prefix+name)
	}
	return keys
}

var keysInCode = sync.OnceValue(func() []string { return append(product().literals(wholeKey), policyKeys()...) })

func spelledOut(text string) string {
	return strings.ReplaceAll(text, "`R/", "`resources.gardener.cloud/")
}

func unknownKeys(p Page) []string {
	known, text := keysInCode(), keyTemplate.ReplaceAllString(spelledOut(p.Text), "")
	return slices.DeleteFunc(groups(keyInText, text), func(key string) bool { return slices.Contains(known, key) })
}

func reasonsIn(folder string) []string {
	return product().values(func(k constant) bool { return k.file.folder == folder && strings.HasPrefix(k.name, "Reason") })
}

func ofType(folder, name string) []string {
	return product().values(func(k constant) bool { return k.file.folder == folder && k.typeName == name })
}

var _ = Describe("the reference has what the code has, and nothing else:", func() {
	It("annotations, labels, finalizers and the types of graft's conditions", func() {
		page := must(ReadPage(root, "docs/reference.md"))
		page.Text = spelledOut(page.Text)
		keys := slices.DeleteFunc(page.Column("key"), func(key string) bool { return !wholeKey.MatchString(key) })
		Expect(differences(keysInCode(), append(keys, policyKeys()...))).To(BeEmpty())
	})

	It("policies", func() {
		Expect(differences(policies(), column("reference.md", "policy"))).To(BeEmpty())
	})

	It("reasons of a ManagedResource's conditions", func() {
		// The reasons that start with an object's kind are no constants, and Suspended is not Gardener's.
		inCode := append(reasonsIn("apis/resources/v1alpha1"), "<Kind>Missing", "<Kind>Unhealthy", "<Kind>Progressing", graftv1alpha1.ReasonSuspended)
		Expect(differences(inCode, column("reference.md", "reason", "Conditions"))).To(BeEmpty())
	})

	It("reasons of Targets, Sets and TargetDiscoveries", func() {
		inManual := column("reference.md", "reason", "Reasons of a Target", "Reasons of a Set", "Reasons of a TargetDiscovery")
		Expect(differences(reasonsIn("apis/graft/v1alpha1"), inManual)).To(BeEmpty())
	})

	It("causes", func() {
		Expect(differences(ofType("internal/status", "Cause"), column("reference.md", "cause", "Causes"))).To(BeEmpty())
		Expect(differences(ofType("apis/graft/v1alpha1", "JournalCause"), column("reference.md", "cause", "The journal"))).To(BeEmpty())
	})

	It("reasons of Events", func() {
		Expect(differences(product().eventReasons(), column("reference.md", "reason", "Events"))).To(BeEmpty())
	})

	It("metrics and alerts", func() {
		Expect(differences(product().literals(regexp.MustCompile(`^graft_[a-z_]+$`)), column("metrics.md", "metric"))).To(BeEmpty())
		alerts := groups(regexp.MustCompile(`alert: (\w+)`), string(must(os.ReadFile(root+"/charts/graft/files/alerts.yaml"))))
		Expect(differences(alerts, column("metrics.md", "alert"))).To(BeEmpty())
	})

	It("the chart's values, at their first level", func() {
		var values map[string]any
		Expect(yaml.Unmarshal(must(os.ReadFile(root+"/charts/graft/values.yaml")), &values)).To(Succeed())
		var inManual []string
		for _, value := range column("reference/chart.md", "value") {
			if first, _, _ := strings.Cut(value, "."); first != "" {
				inManual = append(inManual, first)
			}
		}
		Expect(differences(slices.Collect(maps.Keys(values)), inManual)).To(BeEmpty())
	})
})

var _ = It("no page names a key that the code lacks", func() {
	Expect(problemsOf(unknownKeys)).To(BeEmpty())
})

var _ = It("a difference from the code is reported", func() {
	page := Page{Text: "| on | reason |\n|---|---|\n| `A` | `Held`, `Invented` |\n\n| other |\n|---|\n| `Adopted` |\n"}
	Expect(differences([]string{"Held", "Adopted"}, page.Column("reason"))).
		To(Equal([]string{"Adopted is not in the reference", "Invented is not in the code"}))
	Expect(differences(nil, nil)).NotTo(BeEmpty())
	Expect(unknownKeys(Page{Text: "`graft.dev/protect`, `graft.dev/protected`, `R/keep`, graft.dev/v1alpha1"})).
		To(Equal([]string{"graft.dev/protected", "resources.gardener.cloud/keep"}))
})

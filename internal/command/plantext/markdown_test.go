package plantext

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/renderer/html"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/graft/graft/internal/view"
	"github.com/graft/graft/internal/view/planview"
	"github.com/graft/graft/pkg/plan"
)

func TestSuite(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "plantext")
}

func change(action plan.Verb, name, diff string) planview.Change {
	return planview.Change{Action: action, ObjectName: view.ObjectName{Kind: "ConfigMap", Namespace: "shop", Name: name}, Diff: diff}
}

func child(target string, changes ...planview.Change) planview.Resource {
	return planview.Resource{Namespace: "fleet", Set: "app", Name: "app-" + target, Target: target, Cluster: "Target " + target, Changes: changes}
}

func review(plans ...planview.Resource) Review {
	r := Review{Plans: plans, Summary: map[plan.Verb]int{}}
	for _, p := range plans {
		for _, c := range p.Changes {
			r.Summary[c.Action]++
		}
	}
	return r
}

var (
	codeElement = regexp.MustCompile(`<code[^<>]*>[^<>]*</code>`)
	ownElement  = regexp.MustCompile(`</?(h3|h4|p|strong|pre|details|summary)>`)
)

// expectContained renders a comment as a forge would. Outside code there must be only graft's own elements, and no marked text.
func expectContained(comment string) {
	GinkgoHelper()
	Expect(len(comment) + len("\n")).To(BeNumerically("<=", 65000))
	Expect(utf8.ValidString(comment)).To(BeTrue())
	Expect(comment).NotTo(MatchRegexp(`[\r\x1b\x00\x{202e}]`))
	var page bytes.Buffer
	Expect(goldmark.New(goldmark.WithExtensions(extension.GFM), goldmark.WithRendererOptions(html.WithUnsafe())).Convert([]byte(comment), &page)).To(Succeed())
	prose := codeElement.ReplaceAllString(page.String(), "")
	Expect(strings.Count(prose, "<details>")).To(Equal(strings.Count(prose, "</details>")))
	Expect(strings.Count(prose, "<pre>")).To(Equal(strings.Count(comment, "\n"+openFence)))
	Expect(ownElement.ReplaceAllString(prose, "")).NotTo(MatchRegexp("[<>@|`]|EVIL"))
}

var hostile = []string{
	"```", "\n```\n", "\n   ```\n", "\r```\r", "\n~~~\n", "\n" + strings.Repeat("`", 300) + "\n", "`", "</code></summary></details>", "<img src=x>", "<!--",
	"\n\n", "\n| a | b |\n|---|---|\n", "@everyone", "[a](http://example.test)", "\n# title", "&lt;", "\x1b[2J", "\u202e", "\x00", "\xff", "\t", "é",
}

// everywhere puts a text in every field that a manifest or a cluster can fill.
func everywhere(text func() string, action plan.Verb) planview.Resource {
	c := planview.Change{
		Action: action, ObjectName: view.ObjectName{Kind: text(), Namespace: text(), Name: text()},
		Reason: text(), Caveat: text(), Step: text(), DroppedFields: text(), Diff: "@@\n " + text() + "\n+" + text() + "\n",
	}
	return planview.Resource{
		Namespace: "fleet", Set: "app", Name: text(), Target: text(), Cluster: text(), Changes: []planview.Change{c},
		Remarks: []string{text()}, Note: text(), Error: text(), Skipped: text(), WaitsFor: []planview.Dependency{{Name: text(), Verdict: view.StateFailed.Because(text())}},
	}
}

var _ = Describe("a comment", func() {
	for _, text := range hostile {
		It(fmt.Sprintf("keeps %.30q inside code", text), func() {
			for _, action := range planview.ByGravity {
				comment := review(everywhere(func() string { return "EVIL" + text + "EVIL" }, action)).Markdown()
				Expect(comment).To(ContainSubstring("EVIL"))
				expectContained(comment)
			}
		})
	}

	It("fits, contains all text and accounts for each delete, in generated plans", func() {
		forms := map[string]bool{}
		for seed := range uint64(30) {
			By(fmt.Sprint("seed ", seed))
			random := rand.New(rand.NewPCG(seed, 0))
			text := func() (joined string) {
				for range random.IntN(5) {
					joined += hostile[random.IntN(len(hostile))] + "EVIL"
				}
				return strings.Repeat(joined, 1+random.IntN(2)*random.IntN(2)*random.IntN(100))
			}
			var plans []planview.Resource
			var deleted []string
			objects := []int{2, 60, 1500}[seed%3]
			for t := range 1 + random.IntN(6) {
				p := everywhere(text, []plan.Verb{plan.Update, plan.Conflict, planview.Failed}[random.IntN(3)])
				p.Target, p.Name, p.Cluster = fmt.Sprint("t", t), "app", "Target"
				for i := range random.IntN(objects) {
					name := fmt.Sprintf("gone-%d-%s.", i, strings.Repeat("x", 2*int(seed)))
					if random.IntN(2) == 0 {
						name += p.Target + "."
					}
					p.Changes, deleted = append(p.Changes, change(plan.Delete, name, "")), append(deleted, name)
				}
				plans = append(plans, p)
			}
			comment := review(plans...).Markdown()
			expectContained(comment)
			_, deletes, _ := strings.Cut(comment, "#### Deletes")
			deletes, _, _ = strings.Cut(deletes, "\n"+closeFence[:4])
			if counted := regexp.MustCompile(`DELETE ConfigMap in shop: (\d+)`).FindStringSubmatch(deletes); counted != nil {
				Expect(counted[1]).To(Equal(strconv.Itoa(len(deleted))))
				forms["counted"] = true
			} else {
				Expect(sets.New(regexp.MustCompile(`gone-\S+`).FindAllString(deletes, -1)...)).To(Equal(sets.New(deleted...)))
				forms["named"] = true
			}
		}
		Expect(forms).To(HaveLen(2))
	})

	It("has the deletes first, and drops large diffs before small ones", func() {
		comment := review(child("eu",
			change(plan.Update, "large", strings.Repeat("+line\n", 20000)), change(plan.Update, "small", "@@ -1 +1 @@\n-a\n+the small change\n"), change(plan.Delete, "gone", ""),
		)).Markdown()
		expectContained(comment)
		Expect(comment).To(MatchRegexp(`(?s)DELETE ConfigMap shop/gone.*<details>.*shop/large\n +\(diff left out\).*the small change.*1 diff and 0 other items`))
	})

	DescribeTable("with many deletes",
		func(targets, objects int, name func(target, object int) planview.Change, words ...string) {
			var plans []planview.Resource
			for t := range targets {
				p := child(fmt.Sprint("t", t), change(plan.Create, "new", ""))
				for i := range objects {
					p.Changes = append(p.Changes, name(t, i))
				}
				plans = append(plans, p)
			}
			comment := review(plans...).Markdown()
			expectContained(comment)
			for _, word := range words {
				Expect(comment).To(ContainSubstring(word))
			}
		},
		Entry("says once what 1,000 Targets share", 1000, 20, numbered, "in all 1000 Targets", "- DELETE ConfigMap shop/c19\n"),
		Entry("then lists names alone", 2, 5000, numbered, "no room for the reasons", "Targets t0, t1", "c4999"),
		Entry("then leaves out the Targets", 300, 300, func(t, i int) planview.Change { return numbered(0, (t*t+i*(t+1))%601) }, "no room for its Targets", "c600"),
		Entry("then counts, but names what holds data", 1, 20000, func(_, i int) planview.Change {
			c := numbered(0, i)
			if i == 7 {
				c.Kind = "PersistentVolumeClaim"
			}
			return c
		}, "too many to name", "DELETE ConfigMap in shop: 19999", "DELETE PersistentVolumeClaim shop/c7: 1"),
		Entry("then counts by kind", 1, 9000, func(_, i int) planview.Change {
			c := numbered(0, i)
			c.Namespace = c.Name
			return c
		}, "DELETE ConfigMap: 9000"),
		Entry("and last by action", 1, 9000, func(_, i int) planview.Change {
			c := numbered(0, i)
			c.Kind = c.Name
			return c
		}, "DELETE objects: 9000"),
	)
})

func numbered(_, i int) planview.Change { return change(plan.Delete, fmt.Sprint("c", i), "") }

var _ = It("a plan's text says once what Targets share, although each has its own stamp", func() {
	stamped := func(target string) planview.Change { return change(plan.Adopt, "a", "+origin: fleet/app-"+target+"\n") }
	us := child("us", stamped("us"), change(plan.Update, "b", "+us\n"))
	us.Note = "suspended"
	var text []string
	for _, line := range review(child("eu", stamped("eu"), change(plan.Update, "b", "+eu\n")), us, child("x"), child("y")).Lines() {
		text = append(text, strings.TrimSuffix(line.Text, ": it "))
	}
	Expect(text).To(Equal([]string{
		"ManagedResourceSet fleet/app in Targets eu, us:", "~ adopt ConfigMap shop/a", "    +origin: fleet/app-<target>", "",
		"ManagedResourceSet fleet/app in Targets x, y: no change",
		"ManagedResource fleet/app-eu in Target eu:", "~ update ConfigMap shop/b", "    +eu", "",
		"ManagedResource fleet/app-us in Target us:", "~ update ConfigMap shop/b", "    +us", "suspended", "",
		"Plan: 2 to update, 2 to adopt.",
	}))
})

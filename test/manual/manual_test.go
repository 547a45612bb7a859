package manual

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

const root = "../.."

func TestManual(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "manual")
}

func must[T any](value T, err error) T {
	GinkgoHelper()
	Expect(err).NotTo(HaveOccurred())
	return value
}

// problemsOf applies a check to every page.
func problemsOf(check func(Page) []string) string {
	var all strings.Builder
	for _, page := range must(Read(root)) {
		for _, problem := range check(page) {
			fmt.Fprintf(&all, "%s: %s\n", page.Path, problem)
		}
	}
	return all.String()
}

var (
	link        = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	punctuation = regexp.MustCompile(`[^\pL\pN _-]`)
	mention     = regexp.MustCompile(`\b(docs/[a-z/-]+\.md(?:#[a-z-]+)?)`)
)

// anchors returns those that GitHub gives a page's headings.
func anchors(p Page) (found []string) {
	for _, title := range groups(heading, p.Prose()) {
		found = append(found, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(title), ""), " ", "-"))
	}
	return found
}

func resolves(from Page, target string) bool {
	file, anchor, hasAnchor := strings.Cut(target, "#")
	if file == "" {
		return slices.Contains(anchors(from), anchor)
	}
	file = path.Join(path.Dir(from.Path), file)
	if !hasAnchor {
		_, err := os.Stat(filepath.Join(root, file))
		return err == nil
	}
	page, err := ReadPage(root, file)
	return err == nil && slices.Contains(anchors(page), anchor)
}

func brokenLinks(p Page) []string {
	return slices.DeleteFunc(groups(link, p.Prose()), func(target string) bool { return strings.Contains(target, "://") || resolves(p, target) })
}

var _ = Describe("links", func() {
	It("lead to a file and a heading", func() { Expect(problemsOf(brokenLinks)).To(BeEmpty()) })

	It("lead to a page from the code, the chart and the examples too", func() {
		var mentions []string
		for _, file := range filesUnder("apis", "charts", "example", "internal", "pkg") {
			mentions = append(mentions, groups(mention, string(must(os.ReadFile(file))))...)
		}
		Expect(mentions).To(ContainElement("docs/install.md"))
		Expect(slices.DeleteFunc(mentions, func(target string) bool { return resolves(Page{}, target) })).To(BeEmpty())
	})

	It("are reported when they are broken", func() {
		page := Page{Path: "docs/x.md", Text: "# A `b`, c\n[1](#a-b-c) [2](fleet.md#shards) [3](#b) [4](gone.md) [5](fleet.md#gone)\n```sh\n# b\n```\n"}
		Expect(brokenLinks(page)).To(Equal([]string{"#b", "gone.md", "fleet.md#gone"}))
	})
})

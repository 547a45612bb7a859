// Package compat checks that a checkout only adds to what the last release offered:
// its Go API, commands and flags, CRDs and chart values. Package upgrade does the
// same for what the release stored, and for its metrics.
//
// testdata/release is a snapshot, so the check needs no Git history and no second
// build. `make baseline RELEASE=<commit>` replaces it.
package compat

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/graft/graft/test/controlplane"
)

const (
	snapshot     = "testdata/release"
	apiFile      = "api.gz"
	commandsFile = "commands.txt"

	crdFolder    = "apis/crds"
	valuesFile   = "charts/graft/values.yaml"
	valuesSchema = "charts/graft/values.schema.json"
)

var record = flag.String("record", "", "replace the snapshot with one of this checkout, which has its binary in bin/graft")

func TestCompat(t *testing.T) {
	RegisterFailHandler(Fail)
	if *record != "" {
		RegisterTestingT(t)
		writeSnapshot(*record)
		return
	}
	RunSpecs(t, "Compatibility")
}

func writeSnapshot(checkout string) {
	Expect(os.RemoveAll(snapshot)).To(Succeed())
	Expect(os.CopyFS(released("crds"), os.DirFS(filepath.Join(checkout, crdFolder)))).To(Succeed())
	for name, content := range map[string][]byte{
		apiFile:                     encodeAPI(loadAPI(checkout)),
		commandsFile:                []byte(strings.Join(describeCommands(helpOf(filepath.Join(checkout, "bin/graft"))), "\n") + "\n"),
		filepath.Base(valuesFile):   read(checkout, valuesFile),
		filepath.Base(valuesSchema): read(checkout, valuesSchema),
	} {
		Expect(os.WriteFile(released(name), content, 0o644)).To(Succeed())
	}
}

var _ = Describe("this checkout keeps the release's", func() {
	var root string
	BeforeEach(func() { root = must(controlplane.RepositoryRoot()) })

	It("Go API", func() {
		old := decodeAPI(read(released(apiFile)))
		Expect(old).NotTo(BeEmpty())
		Expect(apiBreaks(old, loadAPI(root))).To(BeEmpty())
	})

	It("commands and flags", func() {
		old := strings.Split(strings.TrimSpace(string(read(released(commandsFile)))), "\n")
		Expect(commandBreaks(old, describeCommands(helpOf(must(controlplane.GraftBinary()))))).To(BeEmpty())
	})

	It("CRDs", func() {
		files := must(os.ReadDir(released("crds")))
		Expect(files).NotTo(BeEmpty())
		for _, file := range files {
			Expect(crdBreaks(parse(read(released("crds"), file.Name())), parse(read(root, crdFolder, file.Name())))).To(BeEmpty(), file.Name())
		}
	})

	It("chart values", func() {
		Expect(valueBreaks("values", parse(read(released(filepath.Base(valuesFile)))), parse(read(root, valuesFile)))).To(BeEmpty())
		Expect(schemaBreaks("values", parse(read(released(filepath.Base(valuesSchema)))), parse(read(root, valuesSchema)))).To(BeEmpty())
	})
})

func released(name string) string { return filepath.Join(snapshot, name) }

func read(path ...string) []byte { return must(os.ReadFile(filepath.Join(path...))) }

func must[T any](value T, err error) T {
	ExpectWithOffset(1, err).NotTo(HaveOccurred())
	return value
}

// expectBreak expects one break that holds the words, or none if there are no words.
func expectBreak(breaks []string, words string) {
	GinkgoHelper()
	if words == "" {
		Expect(breaks).To(BeEmpty())
	} else {
		Expect(breaks).To(ContainElement(ContainSubstring(words)))
	}
}

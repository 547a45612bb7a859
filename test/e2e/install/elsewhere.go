package install

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/graft/graft/test/controlplane"
	. "github.com/graft/graft/test/harness"
)

// elsewhereRun runs a build tool in this program's own environment, so that it finds the build cache warm.
func elsewhereRun(dir, program string, args ...string) string {
	GinkgoHelper()
	cmd := exec.Command(program, args...)
	cmd.Dir = dir
	return RunCommand(cmd, "").OK()
}

// elsewhereMainJob runs a binary in its own folder, with no home and no flag that names a file of the checkout.
func elsewhereMainJob(binary string) {
	GinkgoHelper()
	ns, class := NewNamespace(), UniqueName("elsewhere")
	cmd := Source.Command(binary, "run", "--install-crds", "--namespace="+ns, "--resource-class="+class, "--health-bind-address=0", "--metrics-bind-address=0")
	cmd.Dir = filepath.Dir(binary)
	KillAtEnd(Must(controlplane.StartProcess(cmd)))
	b := DraftBundle(ns, "app", ConfigMapYAML("a", "1")).WithClass(class).Create().WaitApplied()
	Expect(Source.ConfigMap(ns, "a").Stamp()).To(Equal(ns + "/app"))
	b.Remove()
	Expect(Source.ConfigMap(ns, "a").Exists()).To(BeFalse())
}

var _ = Describe("graft, installed elsewhere", func() {
	var root, folder string
	BeforeEach(func() { root, folder = Must(controlplane.RepositoryRoot()), GinkgoT().TempDir() })

	It("works from an archive of make dist", func() {
		elsewhereRun(root, "make", "dist", "VERSION=v9.8.7", "PLATFORMS="+runtime.GOOS+"/"+runtime.GOARCH, "DIST="+folder, "DIST_ENV=",
			"CGO_ENABLED="+strings.TrimSpace(elsewhereRun(root, "go", "env", "CGO_ENABLED")))
		archive := fmt.Sprintf("graft_v9.8.7_%s_%s.tar.gz", runtime.GOOS, runtime.GOARCH)
		sum := sha256.Sum256(Must(os.ReadFile(filepath.Join(folder, archive))))
		Expect(os.ReadFile(filepath.Join(folder, "checksums.txt"))).To(BeEquivalentTo(fmt.Sprintf("%x  %s\n", sum, archive)))
		elsewhereRun(folder, "tar", "-xzf", archive)
		Expect(filepath.Join(folder, "LICENSE")).To(BeARegularFile())
		Expect(elsewhereRun(folder, "./graft", "--version")).To(Equal("graft v9.8.7\n"))
		elsewhereMainJob(filepath.Join(folder, "graft"))
	})

	It("works from go install in a clone that has since been deleted", func() {
		if _, err := os.Stat(filepath.Join(root, ".git")); err != nil {
			Skip("needs a git checkout")
		}
		clone := filepath.Join(folder, "clone")
		elsewhereRun(folder, "git", "clone", "--quiet", "--depth=1", "file://"+root, clone)
		Expect(os.ReadFile(filepath.Join(clone, "go.mod"))).NotTo(MatchRegexp(`(?m)^replace`))
		elsewhereRun(clone, "env", "GOBIN="+folder, "go", "install", "./cmd/graft")
		Expect(os.RemoveAll(clone)).To(Succeed())
		elsewhereMainJob(filepath.Join(folder, "graft"))
	})

	// No container engine is at hand, so this follows the build stage by hand. It leaves out ENV, which would recompile every library.
	It("builds by the Dockerfile's command from the files that it copies", func() {
		dockerfile := string(Must(os.ReadFile(filepath.Join(root, "Dockerfile"))))
		buildStage, _, _ := strings.Cut(dockerfile, "\nFROM scratch")
		admitted := strings.Fields(string(Must(os.ReadFile(filepath.Join(root, ".dockerignore")))))
		for line := range strings.Lines(buildStage) {
			switch instruction, rest, _ := strings.Cut(line, " "); {
			case instruction == "COPY":
				paths := strings.Fields(rest)
				for _, path := range paths[:len(paths)-1] {
					Expect(admitted).To(ContainElement("!" + path))
					elsewhereRun(root, "cp", "-R", path, filepath.Join(folder, paths[len(paths)-1]))
				}
			case instruction == "RUN" && strings.Contains(rest, "go build"):
				elsewhereRun(folder, "env", "TARGETOS="+runtime.GOOS, "TARGETARCH="+runtime.GOARCH, "VERSION=v9.8.7", "sh", "-c", rest)
			}
		}
		Expect(elsewhereRun(folder, "./graft", "version")).To(Equal("graft v9.8.7\n"))
	})
})

package command

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	"github.com/graft/graft/internal/command/session"
)

func TestCLI(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "cli")
}

const flagsYAML = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: flags}\ndata: {greeting: Grüße}\n"

// offline runs a command line that knows no cluster.
func offline(stdin string, args ...string) (stdout, stderr string, code int) {
	GinkgoT().Setenv("KUBECONFIG", filepath.Join(GinkgoT().TempDir(), "none"))
	GinkgoT().Setenv("KUBERNETES_SERVICE_HOST", "")
	var out, log strings.Builder
	code = Main(context.Background(), append([]string{"graft"}, args...), session.Streams{In: strings.NewReader(stdin), Out: &out, Err: &log})
	return out.String(), log.String(), code
}

func folderOf(files map[string]string) string {
	folder := GinkgoT().TempDir()
	for name, text := range files {
		path := filepath.Join(folder, name)
		Expect(os.MkdirAll(filepath.Dir(path), 0o700)).To(Succeed())
		Expect(os.WriteFile(path, []byte(text), 0o600)).To(Succeed())
	}
	return folder
}

var _ = DescribeTable("a mistaken command line",
	func(line string, wantCode int, wantWords string) {
		stdout, stderr, code := offline(flagsYAML, strings.Fields(line)...)
		Expect(stderr).To(ContainSubstring(wantWords))
		Expect(code).To(Equal(wantCode))
		Expect(stdout).To(BeEmpty())
	},
	Entry(nil, "pack -f -", 1, "NAME is missing"),
	Entry(nil, "pack web", 1, "-f FILE"),
	Entry(nil, "pack web -f a.yaml b.yaml", 1, `"b.yaml" is one argument too many`),
	Entry(nil, "pack Web -f -", 1, "not a valid name"),
	Entry(nil, "pack shop/web -f -", 1, "a namespace goes after -n"),
	Entry(nil, "pack web -f - -o wide", 1, "use json or yaml"),
	Entry(nil, "pack web -f - --class a --selector b=c", 1, "--class is for one cluster"),
	Entry(nil, "pack web -f - --class a/b", 1, "cannot be a class"),
	Entry(nil, "pack web -f - --stage a=b", 1, "which --selector makes"),
	Entry(nil, "pack web -f - --selector a>1", 1, "compares numbers"),
	Entry(nil, "pack web -f - --default-namespace A_B", 1, "not the name of a namespace"),
	Entry(nil, "pack web -f - --annotation graft.dev/adopt=maybe", 1, "use one of: unowned, never, always"),
	Entry(nil, "pack web -f - --annotation plain", 1, "use KEY=VALUE"),
	Entry(nil, "apply web -f - --wait=soon", 1, "use healthy or applied"),
	Entry(nil, "status", 1, "no cluster is configured"),
	Entry(nil, "rollout undoo web -n shop", 1, `unknown command "undoo"`),
	Entry(nil, "plan web --nonsense", 2, "unknown flag"),
	Entry(nil, "audit", 2, "no cluster is configured"),
)

var _ = Describe("pack", func() {
	It("gives the same output however the files were saved, and notes what it skips", func() {
		clean, _, _ := offline(flagsYAML, "pack", "web", "-f", "-")
		Expect(clean).To(ContainSubstring("kind: ManagedResource\n"))
		folder := folderOf(map[string]string{
			"Ünï [v1] */flags.YML": "\ufeff" + strings.ReplaceAll(flagsYAML, "\n", "\r\n"),
			"README\x1b[2J.md":     "# Notes",
			"values.yaml":          "replicas: 2\n",
		})
		stdout, stderr, code := offline("", "pack", "web", "-f", folder)
		Expect(code).To(BeZero())
		Expect(stdout).To(Equal(clean))
		Expect(stderr).To(And(ContainSubstring(`README\u001b[2J.md: skipped`), ContainSubstring("values.yaml: skipped")))
	})

	It("names the file and line of an error, and prints nothing else", func() {
		folder := folderOf(map[string]string{"a.yaml": flagsYAML + "---\napiVersion: v1\nkind: Secret\n"})
		stdout, stderr, code := offline("", "pack", "web", "-f", folder)
		Expect(stderr).To(MatchRegexp(`a\.yaml:6: .*name`))
		Expect(code).To(Equal(1))
		Expect(stdout).To(BeEmpty())
	})

	It("refuses the empty output of a command that failed", func() {
		_, stderr, code := offline("", "pack", "web", "-f", "-")
		Expect(stderr).To(ContainSubstring("no manifest"))
		Expect(code).To(Equal(1))
	})

	It("makes a Set with stages", func() {
		stdout, _, _ := offline(flagsYAML, "pack", "web", "-f", "-", "-l", "env!=dev", "--stage", "stage=canary")
		var set graftv1alpha1.ManagedResourceSet
		Expect(yaml.UnmarshalStrict([]byte(strings.Split(stdout, "---\n")[1]), &set)).To(Succeed())
		Expect(metav1.FormatLabelSelector(&set.Spec.TargetSelector)).To(Equal("env notin (dev)"))
		Expect(set.Spec.Rollout.Stages).To(ConsistOf(HaveField("Name", "canary")))
		Expect(set.Spec.Template.Spec.SecretRefs).To(HaveLen(1))
	})
})

var _ = It("gives every command an example", func() {
	var check func(*cobra.Command)
	check = func(cmd *cobra.Command) {
		if !cmd.HasSubCommands() && cmd.Name() != "version" && cmd.Name() != "run" {
			Expect(cmd.Example).To(ContainSubstring(cmd.CommandPath()))
		}
		for _, child := range cmd.Commands() {
			check(child)
		}
	}
	check(newRootCommand("graft", session.Streams{}))
})

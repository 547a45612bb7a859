package harness

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/graft/graft/test/controlplane"
)

// Outcome is what a command printed, and its exit code.
type Outcome struct {
	Stdout, Stderr string
	Code           int
}

// OK fails the spec unless the command succeeded, and returns its standard output.
func (o Outcome) OK() string {
	GinkgoHelper()
	Expect(o.Code).To(BeZero(), "%s%s", o.Stdout, o.Stderr)
	return o.Stdout
}

// Graft runs the CLI with $KUBECONFIG set to this cluster.
func (c *Cluster) Graft(args ...string) Outcome {
	GinkgoHelper()
	return RunCommand(c.Command(Shared.Binary, args...), "")
}

func (c *Cluster) Kubectl(args ...string) Outcome {
	GinkgoHelper()
	return RunCommand(c.Command(Must(controlplane.Binary("kubectl")), args...), "")
}

func (c *Cluster) Helm(args ...string) Outcome {
	GinkgoHelper()
	return RunCommand(c.Command(Must(controlplane.Binary("helm")), args...), "")
}

// Command prepares a program that knows no cluster but this one.
func (c *Cluster) Command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Env = append(controlplane.Environ(GinkgoT().TempDir()), "KUBECONFIG="+c.Kubeconfig)
	return cmd
}

// RunCommand runs a program to its end, whatever its exit code.
func RunCommand(cmd *exec.Cmd, stdin string) Outcome {
	GinkgoHelper()
	var stdout, stderr strings.Builder
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &stdout, &stderr
	err := cmd.Run()
	if exit := new(exec.ExitError); !errors.As(err, &exit) {
		Expect(err).NotTo(HaveOccurred())
	}
	return Outcome{Stdout: stdout.String(), Stderr: stderr.String(), Code: cmd.ProcessState.ExitCode()}
}

// TempFile writes a file into a folder of its own, which goes when the spec ends.
func TempFile(name, content string) string {
	GinkgoHelper()
	path := filepath.Join(GinkgoT().TempDir(), name)
	Expect(os.WriteFile(path, []byte(content), 0o600)).To(Succeed())
	return path
}

// CLIUser runs commands against the shared source, in one namespace.
type CLIUser struct{ NS string }

func (u CLIUser) Run(args ...string) Outcome {
	GinkgoHelper()
	return Source.Graft(append(args, "-n", u.NS)...)
}

// Look is run for a command that also reads the shared target.
func (u CLIUser) Look(args ...string) Outcome {
	GinkgoHelper()
	return u.Run(append(args, "--target-kubeconfig", Target.Kubeconfig)...)
}

// Pipe runs "<manifests> | graft <line> -f -".
func (u CLIUser) Pipe(line string, manifests ...string) Outcome {
	GinkgoHelper()
	args := append(strings.Fields(line), "-f", "-", "-n", u.NS, "--target-kubeconfig", Target.Kubeconfig)
	return RunCommand(Source.Command(Shared.Binary, args...), JoinManifests(u.NS, manifests...))
}

func (u CLIUser) Secrets() (names []string) {
	GinkgoHelper()
	var list corev1.SecretList
	Expect(Source.List(Ctx, &list, client.InNamespace(u.NS))).To(Succeed())
	for _, secret := range list.Items {
		names = append(names, secret.Name)
	}
	return names
}

func (o Outcome) Exits(code int) Outcome {
	GinkgoHelper()
	Expect(o.Code).To(Equal(code), "%s%s", o.Stdout, o.Stderr)
	return o
}

// DecodeJSON reads a command's standard output.
func DecodeJSON[T any](o Outcome) (value T) {
	GinkgoHelper()
	Expect(json.Unmarshal([]byte(o.Stdout), &value)).To(Succeed(), "%s%s", o.Stdout, o.Stderr)
	return value
}

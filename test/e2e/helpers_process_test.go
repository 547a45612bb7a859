package e2e

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/graft/graft/test/controlplane"
)

// ownGraft is a controller that one spec has to itself.
type ownGraft struct {
	*controlplane.Graft
	// class is its --resource-class, and also its name in the audit logs.
	class string
	flags []string
}

// startGraft starts a controller for one namespace and a class of its own, from the shared source
// to the shared target, with the shared cluster id and a sync period of an hour. Flags win over all that.
func startGraft(namespace string, flags ...string) *ownGraft {
	GinkgoHelper()
	g := launchGraft(namespace, flags...)
	Expect(g.WaitReady()).To(Succeed())
	return g
}

// launchGraft is startGraft without the wait for /readyz.
func launchGraft(namespace string, flags ...string) *ownGraft {
	GinkgoHelper()
	class := uniqueName("own")
	flags = append([]string{
		"--kubeconfig=" + source.adminKubeconfig(class),
		"--target-kubeconfig=" + target.adminKubeconfig(class),
		"--namespace=" + namespace,
		"--resource-class=" + class,
		"--cluster-id=" + sharedClusterID,
		"--sync-period=1h",
	}, flags...)
	return &ownGraft{Graft: launchGraftWith(flags...), class: class, flags: flags}
}

// launchGraftWith runs `graft run` with free ports, no leader election and these flags, until the spec ends.
func launchGraftWith(flags ...string) *controlplane.Graft {
	GinkgoHelper()
	g := must(controlplane.StartGraft(controlplane.GraftOptions{Binary: shared.Binary, Flags: flags}))
	killAtEnd(g.Process)
	return g
}

// killAtEnd ends a process with the spec, and shows its log if the spec failed.
func killAtEnd(p *controlplane.Process) {
	DeferCleanup(func() {
		p.Kill()
		if CurrentSpecReport().Failed() {
			GinkgoWriter.Printf("The log of process %d:\n%s\n", p.PID(), controlplane.Tail(p.Logs(), 40))
		}
	})
}

// restart kills the controller if it still runs, and starts it again with any further flags.
func (g *ownGraft) restart(flags ...string) {
	GinkgoHelper()
	g.Kill()
	g.flags = append(g.flags, flags...)
	g.Graft = launchGraftWith(g.flags...)
	Expect(g.WaitReady()).To(Succeed())
}

// newBundle creates a bundle of this controller's class.
func (g *ownGraft) newBundle(namespace, name string, manifests ...string) *testBundle {
	GinkgoHelper()
	return draftBundle(namespace, name, manifests...).withClass(g.class).create()
}

// outcome is what a command printed, and its exit code.
type outcome struct {
	Stdout, Stderr string
	Code           int
}

// ok fails the spec unless the command succeeded, and returns its standard output.
func (o outcome) ok() string {
	GinkgoHelper()
	Expect(o.Code).To(BeZero(), "%s%s", o.Stdout, o.Stderr)
	return o.Stdout
}

// graft runs the CLI with $KUBECONFIG set to this cluster.
func (c *cluster) graft(args ...string) outcome {
	GinkgoHelper()
	return runCommand(c.command(shared.Binary, args...), "")
}

func (c *cluster) kubectl(args ...string) outcome {
	GinkgoHelper()
	return runCommand(c.command(must(controlplane.Binary("kubectl")), args...), "")
}

func (c *cluster) helm(args ...string) outcome {
	GinkgoHelper()
	return runCommand(c.command(must(controlplane.Binary("helm")), args...), "")
}

// command prepares a program that knows no cluster but this one.
func (c *cluster) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Env = append(controlplane.Environ(GinkgoT().TempDir()), "KUBECONFIG="+c.Kubeconfig)
	return cmd
}

func runCommand(cmd *exec.Cmd, stdin string) outcome {
	GinkgoHelper()
	var stdout, stderr strings.Builder
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &stdout, &stderr
	err := cmd.Run()
	if exit := new(exec.ExitError); !errors.As(err, &exit) {
		Expect(err).NotTo(HaveOccurred())
	}
	return outcome{Stdout: stdout.String(), Stderr: stderr.String(), Code: cmd.ProcessState.ExitCode()}
}

// tempFile writes a file into a folder of its own, which goes when the spec ends.
func tempFile(name, content string) string {
	GinkgoHelper()
	path := filepath.Join(GinkgoT().TempDir(), name)
	Expect(os.WriteFile(path, []byte(content), 0o600)).To(Succeed())
	return path
}

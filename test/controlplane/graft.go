package controlplane

import (
	"context"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
)

// GraftBinary returns the path of graft: $GRAFT_BINARY, else a build of this checkout.
func GraftBinary() (string, error) { return graftBinary() }

var graftBinary = sync.OnceValues(func() (string, error) {
	if path := os.Getenv("GRAFT_BINARY"); path != "" {
		return filepath.Abs(path)
	}
	root, err := RepositoryRoot()
	if err != nil {
		return "", err
	}
	// A fixed path lets Go skip the link when nothing has changed.
	path := filepath.Join(root, "bin", "test", "graft")
	build := exec.Command("go", "build", "-ldflags=-w", "-o", path, "./cmd/graft")
	build.Dir = root
	return path, locked(path, func() error { return run(build) })
})

// GraftOptions describe one `graft run`.
type GraftOptions struct {
	// Flags win over the defaults: free ports for probes and metrics, and no leader election.
	Flags []string
	// Env is added to Environ.
	Env []string
	// Binary is GraftBinary unless set.
	Binary string
	// Output, if set, gets a copy of the log.
	Output io.Writer
}

// Graft is a running controller.
type Graft struct {
	*Process
	// HealthURL and MetricsURL have no path.
	HealthURL, MetricsURL string
}

// StartGraft starts the controller without waiting for it.
func StartGraft(opts GraftOptions) (*Graft, error) {
	ports, err := freePorts(2)
	if err != nil {
		return nil, err
	}
	if opts.Binary == "" {
		if opts.Binary, err = GraftBinary(); err != nil {
			return nil, err
		}
	}
	health, metrics := loopback(ports[0]), loopback(ports[1])
	args := []string{"run", "--health-bind-address=" + health, "--metrics-bind-address=" + metrics, "--leader-election=false"}
	cmd := exec.Command(opts.Binary, append(args, opts.Flags...)...)
	cmd.Env = append(Environ("/nonexistent"), opts.Env...)
	cmd.Stdout = opts.Output
	process, err := StartProcess(cmd)
	if err != nil {
		return nil, err
	}
	return &Graft{Process: process, HealthURL: "http://" + health, MetricsURL: "http://" + metrics}, nil
}

// WaitReady waits for /readyz. If graft ends first, the error holds the end of its log.
func (g *Graft) WaitReady() error {
	return g.waitUntil(func(ctx context.Context) error {
		_, err := fetch(ctx, plainClient, g.HealthURL+"/readyz")
		return err
	})
}

// Probe asks for a path of the health port, such as /healthz, and fails unless the answer is 200.
func (g *Graft) Probe(path string) error {
	_, err := fetch(context.Background(), plainClient, g.HealthURL+path)
	return err
}

// Metrics returns the text of /metrics.
func (g *Graft) Metrics() (string, error) {
	return fetch(context.Background(), plainClient, g.MetricsURL+"/metrics")
}

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"

	"golang.org/x/sync/errgroup"

	"github.com/graft/graft/test/controlplane"
)

// What a stage's folder holds.
const (
	sourceKubeconfig = "source.kubeconfig"
	targetKubeconfig = "target.kubeconfig"
	binDir           = "bin"
	logFile          = "graft.log"
)

// controllers also make pods, which the playground pretends to run.
var controllers = append([]string{"deployment-controller", "replicaset-controller", "job-controller"}, controlplane.DefaultControllers...)

// stage is two clusters, graft between them, and a folder with what a user needs to reach them.
type stage struct {
	dir            string
	source, target *controlplane.ControlPlane
	// further is the playground's second target.
	further *controlplane.ControlPlane
	// doomed is a third, which the demo of the web page stops.
	doomed *controlplane.ControlPlane
	graft  *controlplane.Graft
}

func (s *stage) start() (err error) {
	fmt.Println("# Building graft, and starting a source and a target cluster on loopback.")
	if s.dir, err = os.MkdirTemp("", "graft-"); err != nil {
		return err
	}
	if err := os.Mkdir(s.path(binDir), 0o750); err != nil {
		return err
	}
	var group errgroup.Group
	group.Go(func() error { return s.startCluster(&s.source, sourceKubeconfig) })
	group.Go(func() error { return s.startCluster(&s.target, targetKubeconfig) })
	group.Go(func() error { return s.link(controlplane.Binary("kubectl")) })
	group.Go(func() error { return s.link(controlplane.GraftBinary()) })
	if err := group.Wait(); err != nil {
		return err
	}
	return s.startGraft()
}

func (s *stage) startCluster(plane **controlplane.ControlPlane, kubeconfig string) (err error) {
	if *plane, err = controlplane.Start(controlplane.Options{Controllers: controllers}); err != nil {
		return err
	}
	return os.WriteFile(s.path(kubeconfig), (*plane).KubeconfigData, 0o600)
}

// link puts a program on the PATH of the steps.
func (s *stage) link(program string, err error) error {
	if err != nil {
		return err
	}
	return os.Symlink(program, filepath.Join(s.path(binDir), filepath.Base(program)))
}

func (s *stage) startGraft() error {
	fmt.Println("$ graft run --target-kubeconfig $TARGET --cluster-id demo --install-crds &")
	log, err := os.Create(s.path(logFile))
	if err != nil {
		return err
	}
	s.graft, err = controlplane.StartGraft(controlplane.GraftOptions{Output: log, Flags: []string{
		"--kubeconfig=" + s.path(sourceKubeconfig),
		"--target-kubeconfig=" + s.path(targetKubeconfig),
		"--cluster-id=demo",
		"--install-crds",
		"--log-format=text",
	}})
	if err != nil {
		return err
	}
	return s.graft.WaitReady()
}

func (s *stage) stop() error {
	if s.graft != nil {
		s.graft.Kill()
	}
	var errs []error
	for _, plane := range []*controlplane.ControlPlane{s.source, s.target, s.further, s.doomed} {
		if plane != nil {
			errs = append(errs, plane.Stop())
		}
	}
	return errors.Join(append(errs, os.RemoveAll(s.dir))...)
}

func (s *stage) play(ctx context.Context, steps []step) error {
	for _, step := range steps {
		fmt.Printf("\n# %s\n", step.heading)
		for _, command := range step.commands {
			fmt.Println("$", command)
			if err := s.shell(ctx, command, os.Stdout); err != nil {
				return err
			}
		}
		if err := s.shell(ctx, step.wait, io.Discard); err != nil {
			return err
		}
	}
	return nil
}

func (s *stage) shell(ctx context.Context, command string, stdout io.Writer) (err error) {
	cmd := exec.CommandContext(ctx, "sh", "-c", command)
	if cmd.Dir, err = controlplane.RepositoryRoot(); err != nil {
		return err
	}
	cmd.Env = append(controlplane.Environ(s.dir),
		"KUBECONFIG="+s.path(sourceKubeconfig),
		"TARGET="+s.path(targetKubeconfig),
		"PATH="+s.path(binDir)+string(os.PathListSeparator)+os.Getenv("PATH"),
	)
	cmd.Stdout, cmd.Stderr = stdout, os.Stderr
	if err := cmd.Run(); ctx.Err() != nil {
		return errors.New("interrupted")
	} else if err != nil {
		return fmt.Errorf("%s: %w\nThe end of graft's log:\n%s", command, err, s.endOfLog())
	}
	return nil
}

func (s *stage) endOfLog() string { return controlplane.Tail(s.graft.Logs(), 20) }

func (s *stage) path(name string) string { return filepath.Join(s.dir, name) }

package main

import (
	"context"
	"fmt"
	"slices"
)

// step is a heading, the shell commands that are shown and run, and one that is
// run unseen after them, to wait for their effect and fail if it never comes.
type step struct {
	heading  string
	commands []string
	wait     string
}

const listConfigMaps = `kubectl --kubeconfig $TARGET -n hello get configmaps -l app.kubernetes.io/part-of=hello \
    -o 'custom-columns=NAME:.metadata.name,TEXT:.data.text,ORIGIN:.metadata.annotations.resources\.gardener\.cloud/origin'`

var applyExample = []step{
	{
		heading:  "Create a ManagedResource, and the Secret with its manifests, in the source.",
		commands: []string{`kubectl apply -f example/`},
		wait:     `kubectl wait managedresource/hello --for=condition=ResourcesHealthy --timeout=2m`,
	},
	{
		heading: "The objects are in the target, each stamped with its origin.",
		commands: []string{
			`graft status hello --target-kubeconfig $TARGET`,
			listConfigMaps,
			`graft trace cm/greeting -n hello --target-kubeconfig $TARGET`,
		},
	},
}

var changeAndDelete = []step{
	{
		heading:  "Plan a change that rewords the greeting and drops the banner. Exit code 1 says that there are changes.",
		commands: []string{`graft plan hello -f example/manifests/hello.yaml --target-kubeconfig $TARGET; test $? = 1`},
	},
	{
		heading:  "Apply it.",
		commands: []string{`graft apply hello -f example/manifests/hello.yaml --wait`},
		wait: `kubectl --kubeconfig $TARGET -n hello wait configmap/greeting --for='jsonpath={.data.text}=Hello again' --timeout=2m &&
			kubectl --kubeconfig $TARGET -n hello wait configmap/banner --for=delete --timeout=2m`,
	},
	{
		heading:  "graft has updated the one and pruned the other.",
		commands: []string{listConfigMaps},
	},
	{
		heading:  "Delete the ManagedResource, and its objects go with it.",
		commands: []string{`kubectl delete -f example/ --timeout=2m`, `kubectl --kubeconfig $TARGET get namespaces`},
		wait:     `kubectl --kubeconfig $TARGET wait namespace/hello --for=delete --timeout=2m`,
	},
}

func demo(ctx context.Context, s *stage) error {
	if err := s.play(ctx, slices.Concat(applyExample, changeAndDelete)); err != nil {
		return err
	}
	fmt.Println("\nThat is all. To try things yourself, run: make playground")
	return nil
}

func playground(ctx context.Context, s *stage) error {
	if err := s.startFleet(ctx); err != nil {
		return err
	}
	if err := s.play(ctx, applyExample); err != nil {
		return err
	}
	return s.keepRunning(ctx)
}

func (s *stage) keepRunning(ctx context.Context) error {
	fmt.Printf(`
# The playground is running. In another terminal:

export KUBECONFIG=%s
export TARGET=%s
export PATH=%s:$PATH

# KUBECONFIG has the contexts source, eu-1 (the same cluster as $TARGET) and us-1.
# No container runs: pods are marked as running, unless their image has "broken" in its name.
# graft's log is %s.
# Press Ctrl-C to stop everything and remove its data.
`, s.path(sourceKubeconfig), s.path(targetKubeconfig), s.path(binDir), s.path(logFile))
	select {
	case <-ctx.Done():
	case <-s.graft.Exited():
		// Ctrl-C reaches graft too, and it may be the quicker to notice.
		if code := s.graft.Wait(); code != 0 {
			return fmt.Errorf("graft ended with code %d:\n%s", code, s.endOfLog())
		}
	}
	return nil
}

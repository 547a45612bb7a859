package model

import (
	"encoding/json"
	"errors"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/graft/graft/test/controlplane"
)

var playMutants = flag.Bool("mutants", false, "build graft without each safeguard in turn, and expect the histories to notice")

// mutant is graft with one safeguard taken out of its source.
type mutant struct {
	name, file, old, new string
	// breaks are the invariants that show the loss. Another failure, such as a timeout, does not count.
	breaks []error
}

var mutants = []mutant{{
	name: "stamp check", file: "pkg/plan/ownership.go",
	old: "case origin.StampOf(live) != o.stamp:", new: "case false:",
	breaks: []error{errNotOwned},
}, {
	name: "record first", file: "pkg/controller/managedresource/converge.go",
	old: "update{inventory: c.recorded, ", new: "update{",
	breaks: []error{errUntracked, errLeaked},
}, {
	name: "delete preconditions", file: "pkg/target/client.go",
	old: "{UID: new(seen.GetUID()), ResourceVersion: new(seen.GetResourceVersion())}", new: "{}",
	breaks: []error{errNotOwned},
}}

func TestMutants(t *testing.T) {
	var clusters *clusters
	if *playMutants {
		clusters = startClusters(t)
	}
	for _, m := range mutants {
		t.Run(m.name, func(t *testing.T) {
			// That the mutation still applies is checked on every run.
			root, source := m.mutate(t)
			if !*playMutants {
				t.Skip("run by make mutants")
			}
			played, caught := 0, false
			playAll(clusters, m.build(t, root, source), seedsOf(ownership, *histories), *together, func(result result) bool {
				played++
				if caught = slices.ContainsFunc(m.breaks, func(invariant error) bool { return errors.Is(result.err, invariant) }); caught {
					t.Logf("caught by seed %d, after %d histories: %v", result.seed, played, result.err)
				}
				return !caught
			})
			if !caught {
				t.Errorf("%d histories did not notice that the %s is gone", played, m.name)
			}
		})
	}
}

func (m mutant) mutate(t *testing.T) (root, mutated string) {
	t.Helper()
	root, err := controlplane.RepositoryRoot()
	if err != nil {
		t.Fatal(err)
	}
	source, err := os.ReadFile(filepath.Join(root, m.file))
	if count := strings.Count(string(source), m.old); err != nil || count != 1 {
		t.Fatalf("%s has %q %d times, not once (%v): bring this mutant up to date", m.file, m.old, count, err)
	}
	return root, strings.Replace(string(source), m.old, m.new, 1)
}

// build uses an overlay, so the checkout stays as it is and the product needs no switch.
func (m mutant) build(t *testing.T, root, source string) string {
	t.Helper()
	dir := t.TempDir()
	mutated, overlay, binary := filepath.Join(dir, "mutated.go"), filepath.Join(dir, "overlay.json"), filepath.Join(dir, "graft")
	replacements, err := json.Marshal(map[string]map[string]string{"Replace": {filepath.Join(root, m.file): mutated}})
	if err := errors.Join(err, os.WriteFile(mutated, []byte(source), 0o600), os.WriteFile(overlay, replacements, 0o600)); err != nil {
		t.Fatal(err)
	}
	build := exec.CommandContext(t.Context(), "go", "build", "-ldflags=-w", "-overlay", overlay, "-o", binary, "./cmd/graft")
	build.Dir = root
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("building the mutant: %v\n%s", err, output)
	}
	return binary
}

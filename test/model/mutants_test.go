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

	"golang.org/x/sync/errgroup"

	"github.com/graft/graft/test/controlplane"
)

var playMutants = flag.Bool("mutants", false, "build graft without each safeguard in turn, and expect the histories to notice")

// mutant is graft with one safeguard taken out of its source.
type mutant struct {
	name, file string
	// replace is pairs of old and new text.
	replace []string
	// theme picks the histories that can show the loss.
	theme string
	// breaks are the invariants that show the loss. Another failure, such as a timeout, does not count.
	breaks []error
}

var mutants = []mutant{{
	name: "stamp check", file: "pkg/plan/ownership.go",
	replace: []string{"case origin.StampOf(live) != o.stamp:", "case false:"},
	theme:   ownership, breaks: []error{errNotOwned},
}, {
	name: "record first", file: "pkg/controller/managedresource/converge.go",
	replace: []string{"record := update{inventory: c.Recorded, ", "record := update{"},
	theme:   ownership, breaks: []error{errUntracked, errLeaked},
}, {
	name: "delete preconditions", file: "pkg/target/client.go",
	replace: []string{"{UID: new(seen.GetUID()), ResourceVersion: new(seen.GetResourceVersion())}", "{}"},
	theme:   ownership, breaks: []error{errNotOwned},
}, {
	// An index that is only stale misses its asker's own last write too, which holds the delete back. pkg/apply tests that.
	name: "index of claims", file: "internal/claims/index.go",
	replace: []string{"if peer.names == nil || overlap(peer.names, asked) || name == self {", "if name == self {"},
	theme:   ownership, breaks: []error{errWanted},
}, {
	name: "claims of a Set", file: "internal/claims/sets.go",
	replace: []string{"if p.Sets == nil {", "if true {"},
	theme:   "move into a staged Set", breaks: []error{errUnordered},
}, {
	name: "mark of a Set on its child", file: "internal/protect/leave.go",
	replace: []string{"case ordered || SetOf(mr) == nil:", "case true:"},
	theme:   "child deleted by hand", breaks: []error{errUnordered},
}, {
	name: "release by the child of an unknown Set", file: "internal/protect/leave.go",
	replace: []string{"Disposal: Release, Cause: graftv1alpha1.CauseSetUnknown", "Disposal: Delete, Cause: graftv1alpha1.CauseSetUnknown"},
	theme:   "restored source", breaks: []error{errUnordered},
}, {
	name: "pause of a deselection", file: "internal/fleet/gates.go",
	replace: []string{" || !isDeleted && a.followsDeselection()", ""},
	theme:   "deselection while paused", breaks: []error{errUnordered},
}, {
	name: "comparison of clusters at a class edit", file: "pkg/controller/managedresource/placement.go",
	replace: []string{"ours.Identity() == theirs.Identity() || ", ""},
	theme:   "class edit", breaks: []error{errUnordered},
}, {
	name: "refusal of a foreign 404", file: "internal/apiserver/notfound.go",
	replace: []string{"if response.StatusCode != http.StatusNotFound {", "if true {"},
	theme:   "lost route", breaks: []error{errUntracked},
}, {
	name: "Lease check before a write", file: "internal/fence/fence.go",
	replace: []string{"return ErrExpired", "return nil"},
	theme:   "frozen leader", breaks: []error{errDeposed},
}, {
	name: "protect in a ManagedResource", file: "pkg/plan/keep.go",
	replace: []string{"case !o.Policies.Protect:", "case true:"},
	theme:   "protected bundle", breaks: []error{errUnordered},
}, {
	name: "protect in a Set", file: "internal/fleet/gates.go",
	replace: []string{"a.hold != nil && !protect.Confirms(", "false && !protect.Confirms("},
	theme:   "protected bundle", breaks: []error{errUnordered},
}, {
	name: "keep marks of other tools", file: "pkg/plan/keep.go",
	replace: []string{"return strings.EqualFold(", "return false && strings.EqualFold("},
	theme:   "claim marked to be kept", breaks: []error{errUnordered},
}, {
	name: "journal", file: "internal/deletion/journal.go",
	replace: []string{"if len(news) == 0 {", "if true {"},
	theme:   ownership, breaks: []error{errUnexplained},
}, {
	name: "look at graft's CRDs", file: "internal/source/definitions.go",
	replace: []string{"return true, nil", "return false, nil"},
	theme:   deletedDefinition.name, breaks: []error{errUnordered},
}, {
	name: "difference between a flag and a class edit", file: "internal/protect/placement.go",
	replace: []string{"return class != mr.Class()", "return true"},
	theme:   "resource class", breaks: []error{errUnordered},
}, {
	name: "token on a hook", file: "pkg/apply/hooks.go",
	replace: []string{"case hook.Made(live) ||", "case hook.Made(live) && state.State == inventory.HookRunning ||"},
	theme:   hooksAndWaves, breaks: []error{errRanTwice},
}, {
	name: "finalizer on a hook", file: "pkg/plan/hooks.go",
	replace: []string{"if hooks.Runs(wanted.ID) {", "if false {"},
	theme:   hooksAndWaves, breaks: []error{errRanTwice},
}, {
	name: "barrier between waves", file: "internal/hooks/sequence.go",
	replace: []string{"AwaitsHealth: i < len(waves)-1", "AwaitsHealth: i < 0"},
	theme:   hooksAndWaves, breaks: []error{errOutOfOrder},
}, {
	name: "approval gate", file: "internal/fleet/gates.go",
	replace: []string{"a.consent.isNeeded &&", "false &&"},
	theme:   "approval", breaks: []error{errUngated},
}, {
	name: "request of an Approval", file: "internal/fleet/approvals.go",
	replace: []string{"answers := a.Spec.Request == request.ID ||", `answers := a.Spec.Request != "" ||`},
	theme:   "approval", breaks: []error{errUngated},
}, {
	name: "window before a revision", file: "internal/fleet/gates.go",
	replace: []string{"(a.givesContent() || a.deletes())", "a.deletes()"},
	theme:   "freeze", breaks: []error{errUngated},
}, {
	name: "window before a delete", file: "internal/fleet/gates.go",
	replace: []string{"(a.givesContent() || a.deletes())", "a.givesContent()"},
	theme:   "freeze", breaks: []error{errUngated},
}, {
	name: "release of a claim by a rollback", file: "pkg/plan/rollback.go",
	replace: []string{"case HoldsData(entry.ID) || OwnsItsClaims(live):", "case false:"},
	theme:   "rollback", breaks: []error{errUnordered},
}}

func TestMutants(t *testing.T) {
	var clusters *clusters
	if *playMutants {
		clusters = startClusters(t)
	}
	// Histories mostly wait, so one mutant is built while others are played.
	var running errgroup.Group
	running.SetLimit(4)
	for _, m := range mutants {
		running.Go(func() error {
			t.Run(m.name, func(t *testing.T) {
				// That the mutation still applies is checked on every run.
				root, source := m.mutate(t)
				if !*playMutants {
					t.Skip("run by make mutants")
				}
				m.expectCaught(t, clusters, m.build(t, root, source))
			})
			return nil
		})
	}
	_ = running.Wait() // Failures went to t.
}

func (m mutant) expectCaught(t *testing.T, clusters *clusters, binary string) {
	count, together := *histories, 8
	if m.theme != ownership { // These are made for the safeguard, so a few have to do.
		count, together = min(count, 12), 2
	}
	played, caught := 0, false
	playAll(clusters, binary, seedsOf(m.theme, count), together, func(result result) bool {
		played++
		if caught = slices.ContainsFunc(m.breaks, func(invariant error) bool { return errors.Is(result.err, invariant) }); caught {
			t.Logf("caught by seed %d, after %d histories: %v", result.seed, played, result.err)
		} else if result.err != nil {
			t.Logf("seed %d failed in another way: %v", result.seed, result.err)
		}
		return !caught
	})
	if !caught {
		t.Errorf("%d histories did not notice that the %s is gone", played, m.name)
	}
}

func (m mutant) mutate(t *testing.T) (root, mutated string) {
	t.Helper()
	root, err := controlplane.RepositoryRoot()
	if err != nil {
		t.Fatal(err)
	}
	source, err := os.ReadFile(filepath.Join(root, m.file))
	for pair := range slices.Chunk(m.replace, 2) {
		if count := strings.Count(string(source), pair[0]); err != nil || count != 1 {
			t.Fatalf("%s has %q %d times, not once (%v): bring this mutant up to date", m.file, pair[0], count, err)
		}
	}
	return root, strings.NewReplacer(m.replace...).Replace(string(source))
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
	build := exec.CommandContext(t.Context(), "go", "build", "-ldflags=-s -w", "-overlay", overlay, "-o", binary, "./cmd/graft")
	build.Dir = root
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("building the mutant: %v\n%s", err, output)
	}
	return binary
}

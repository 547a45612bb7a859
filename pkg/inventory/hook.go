package inventory

import (
	"slices"
	"strings"
)

// HookState is how far a hook has come. It is stored, so its spelling never changes.
type HookState string

// The states of a hook.
const (
	// HookIdle is a hook that is in the bundle, but has no run to show.
	HookIdle HookState = "idle"
	// HookStarting may have been created, and HookRunning has.
	HookStarting  HookState = "starting"
	HookRunning   HookState = "running"
	HookSucceeded HookState = "succeeded"
	HookFailed    HookState = "failed"
)

// Hook is what an entry knows of a hook's last run. It is zero for an ordinary object.
type Hook struct {
	State HookState
	// Run names the event and the change, as in "pre-upgrade.3f9a01c2d4e5".
	Run string
	// Pinned says that the object may have graft's finalizer, which keeps it until its outcome is stored.
	Pinned bool
	// Gone says that it has been deleted as its policy asks.
	Gone bool
}

// Event returns when the hook last ran, such as "pre-upgrade", or "".
func (h Hook) Event() string {
	event, _, _ := strings.Cut(h.Run, ".")
	return event
}

// Ended reports whether the hook has succeeded or failed.
func (h Hook) Ended() bool { return h.State == HookSucceeded || h.State == HookFailed }

// IsHook reports whether the entry is a hook's. Such an object is neither repaired nor checked for health, and may be absent.
func (e Entry) IsHook() bool { return e.Hook.State != "" }

// AwaitsStep reports whether the entry only claims a new object, which a later step of the change is to create.
func (e Entry) AwaitsStep() bool { return e.State == Pending && e.NeverSent && e.ManifestHash == "" }

func parseHook(stored string) Hook {
	if stored == "" {
		return Hook{}
	}
	words := append(strings.Split(stored, ","), "")
	return Hook{State: HookState(words[0]), Run: words[1], Pinned: slices.Contains(words, "pinned"), Gone: slices.Contains(words, "gone")}
}

func (h Hook) stored() string {
	text := string(h.State) + "," + h.Run
	if h.Pinned {
		text += ",pinned"
	}
	if h.Gone {
		text += ",gone"
	}
	return text
}

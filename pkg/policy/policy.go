// Package policy holds the choices that go beyond the ManagedResource schema.
//
// Each policy is one row of a table. A flag of its name sets the default, and
// the annotation graft.dev/<name> overrides that on a ManagedResource or, for
// some, on a manifest.
package policy

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

// Adopt says which existing objects may be taken.
type Adopt string

// The values of Adopt.
const (
	AdoptUnowned Adopt = "unowned"
	AdoptNever   Adopt = "never"
	AdoptAlways  Adopt = "always"
)

// Policies are the choices in force for one ManagedResource or manifest.
// The zero value is graft's default.
type Policies struct {
	Adopt               Adopt
	AllowCascade        bool
	PruneFirst          bool
	PruneLimit          Limit
	OwnerReferences     bool
	RejectUnknownFields bool
	StandardHealth      bool
	Protect             bool
	RunHooks            bool
	HookTimeout         Timeout
}

// definition is one policy: its name, and its value inside a Policies.
type definition struct {
	name       string
	usage      string
	onManifest bool
	value      pflag.Value
}

func (p *Policies) definitions() []definition {
	return []definition{
		{"adopt", "which existing objects may be taken: unowned, never or always", true, &p.Adopt},
		{"cascade", "whether a deleted Namespace or CRD may take others' data with it: guard or allow", true, toggle{&p.AllowCascade, "guard", "allow"}},
		{"prune", "whether dropped objects go after or before the apply: last or first", false, toggle{&p.PruneFirst, "last", "first"}},
		{"prune-limit", "hold a change that would delete more objects than this: none, N or N%", false, &p.PruneLimit},
		{"owner-references", "point objects at their ManagedResource where that is valid: false or true", false, toggle{&p.OwnerReferences, "false", "true"}},
		{"unknown-fields", "what a field that the target does not know leads to: warn or reject", false, toggle{&p.RejectUnknownFields, "warn", "reject"}},
		{"health", "the rules of health: gardener, or standard to add kstatus for all other kinds", false, toggle{&p.StandardHealth, "gardener", "standard"}},
		{"protect", "hold whatever would empty a bundle, or prune a claim, Namespace or CRD, until it is confirmed: false or true", false, toggle{&p.Protect, "false", "true"}},
		{"hooks", "what Helm's and Argo CD's hooks and waves are: apply for ordinary objects, or run", false, toggle{&p.RunHooks, "apply", "run"}},
		{"hook-timeout", "how long a hook may take, unless its activeDeadlineSeconds is longer", true, &p.HookTimeout},
	}
}

// AddFlags adds one flag per policy, which sets it in p.
func (p *Policies) AddFlags(flags *pflag.FlagSet) {
	for _, d := range p.definitions() {
		flags.Var(d.value, d.name, d.usage)
		if boolean, ok := d.value.(toggle); ok && boolean.on == "true" {
			flags.Lookup(d.name).NoOptDefVal = "true"
		}
	}
}

// Changed returns the policies that differ from graft's default, by flag name.
func (p Policies) Changed() map[string]string {
	changed := map[string]string{}
	defaults := new(Policies).definitions()
	for i, d := range p.definitions() {
		if d.value.String() != defaults[i].value.String() {
			changed[d.name] = d.value.String()
		}
	}
	return changed
}

// Set implements pflag.Value.
func (a *Adopt) Set(value string) error {
	if err := oneOf(value, string(AdoptUnowned), string(AdoptNever), string(AdoptAlways)); err != nil {
		return err
	}
	*a = Adopt(value)
	return nil
}

func (a *Adopt) String() string {
	if *a == "" {
		return string(AdoptUnowned)
	}
	return string(*a)
}

// Type implements pflag.Value.
func (*Adopt) Type() string { return "string" }

// toggle is a policy with two named values.
type toggle struct {
	isOn    *bool
	off, on string
}

func (t toggle) Set(value string) error {
	if err := oneOf(value, t.off, t.on); err != nil {
		return err
	}
	*t.isOn = value == t.on
	return nil
}

func (t toggle) String() string {
	if *t.isOn {
		return t.on
	}
	return t.off
}

func (toggle) Type() string { return "string" }

func oneOf(value string, allowed ...string) error {
	if slices.Contains(allowed, value) {
		return nil
	}
	return fmt.Errorf("%q is not a valid value; use one of: %s", value, strings.Join(allowed, ", "))
}

// Package plan decides what happens to each object, and why.
//
// It is pure: the bundle, the inventory and what was seen in the clusters go
// in, and actions come out. Every rule of ownership lives here. Decisions are
// made per object, so that a caller whose write finds the object changed can
// look again and ask again.
package plan

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/types"

	graftv1alpha1 "github.com/graft/graft/apis/graft/v1alpha1"
	resourcesv1alpha1 "github.com/graft/graft/apis/resources/v1alpha1"
	"github.com/graft/graft/internal/hooks"
	"github.com/graft/graft/internal/tenancy"
	"github.com/graft/graft/pkg/origin"
	"github.com/graft/graft/pkg/policy"
)

// Settings are the controller's flags that bear on decisions.
type Settings struct {
	ClusterID          string
	PreviousClusterIDs []string
	ManagedBy          string
	// RevertManagers are patterns of the field managers whose additions are removed.
	RevertManagers   []string
	GarbageCollector bool
	// CollectorNamespaces are those that the garbage collector covers; none means all.
	CollectorNamespaces []string
	Policies            policy.Policies
	Tenancy             tenancy.Policy
}

// DefaultSettings returns the settings of a controller that was given no flag.
func DefaultSettings() Settings {
	return Settings{ManagedBy: resourcesv1alpha1.DefaultManagedBy, RevertManagers: slices.Clone(peopleManagers)}
}

// The names of the settings in the annotation graft.dev/controller-flags.
const (
	previousIDsFlag         = "previous-cluster-id"
	managedByFlag           = "managed-by-label-value"
	revertFlag              = "revert-managers"
	collectorFlag           = "garbage-collector"
	collectorNamespacesFlag = "garbage-collector-namespaces"
	// trustedFlag is there, if only empty, whenever --tenants is.
	trustedFlag = "trusted-namespaces"
)

// Describe returns the value of graft.dev/controller-flags: the settings that
// differ from the defaults, or "" if none does. The cluster id shows in graft.dev/origin.
func (s Settings) Describe() string {
	defaults, flags := DefaultSettings(), s.Policies.Changed()
	if len(s.PreviousClusterIDs) > 0 {
		flags[previousIDsFlag] = strings.Join(s.PreviousClusterIDs, ",")
	}
	if s.ManagedBy != defaults.ManagedBy {
		flags[managedByFlag] = s.ManagedBy
	}
	if !slices.Equal(s.RevertManagers, defaults.RevertManagers) {
		flags[revertFlag] = strings.Join(s.RevertManagers, ",")
	}
	if s.GarbageCollector {
		flags[collectorFlag] = "true"
	}
	if s.GarbageCollector && len(s.CollectorNamespaces) > 0 {
		flags[collectorNamespacesFlag] = strings.Join(s.CollectorNamespaces, ",")
	}
	if s.Tenancy.Enabled {
		flags[trustedFlag] = strings.Join(s.Tenancy.Trusted, ",")
	}
	if len(flags) == 0 {
		return ""
	}
	encoded, _ := json.Marshal(flags) // A map of strings always encodes.
	return string(encoded)
}

// SettingsOf returns the settings that a controller showed on a
// ManagedResource, or false if none has served it yet.
func SettingsOf(mr *resourcesv1alpha1.ManagedResource) (Settings, bool) {
	settings, flags := DefaultSettings(), map[string]string{}
	stamp, served := origin.Parse(mr.Annotations[graftv1alpha1.Origin])
	if described := mr.Annotations[graftv1alpha1.ControllerFlags]; !served || described != "" && json.Unmarshal([]byte(described), &flags) != nil {
		return settings, false
	}
	settings.ClusterID = stamp.ClusterID
	policies := pflag.NewFlagSet("", pflag.ContinueOnError)
	settings.Policies.AddFlags(policies)
	for name, value := range flags {
		switch name {
		case previousIDsFlag:
			settings.PreviousClusterIDs = strings.Split(value, ",")
		case managedByFlag:
			settings.ManagedBy = value
		case revertFlag:
			settings.RevertManagers = strings.Split(value, ",")
		case collectorFlag:
			settings.GarbageCollector = value == "true"
		case collectorNamespacesFlag:
			settings.CollectorNamespaces = strings.Split(value, ",")
		case trustedFlag:
			settings.Tenancy = tenancy.Policy{Enabled: true, Trusted: strings.Split(value, ",")}
		default:
			_ = policies.Set(name, value) // A later controller may know more flags.
		}
	}
	return settings, true
}

// Owner is a ManagedResource, as far as decisions depend on it.
type Owner struct {
	Origin origin.Origin
	// Policies are the controller's, as overridden by the ManagedResource.
	Policies policy.Policies

	stamp    string
	uid      types.UID
	spec     resourcesv1alpha1.ManagedResourceSpec
	settings Settings
	inSource bool
	isChild  bool
	// ranHooks says that the policy hooks has been run.
	ranHooks bool
	// isOnTrial says that its revision may yet be rolled back, and rollsBack that what is dropped was dropped by that.
	isOnTrial, rollsBack bool
	reverted             *regexp.Regexp
}

// NewOwner reads a ManagedResource. inSource says that its target is the
// cluster that holds it. With an error in a policy, the Owner is still good
// for releasing objects.
func NewOwner(mr *resourcesv1alpha1.ManagedResource, settings Settings, inSource bool) (*Owner, error) {
	owner := &Owner{
		Origin:    origin.Origin{ClusterID: settings.ClusterID, Namespace: mr.Namespace, Name: mr.Name},
		uid:       mr.UID,
		spec:      mr.Spec,
		settings:  settings,
		inSource:  inSource,
		isChild:   mr.Labels[graftv1alpha1.SetLabel] != "",
		ranHooks:  hooks.RunOf(&mr.Status).State != "",
		isOnTrial: mr.Annotations[graftv1alpha1.OnTrial] != "",
		rollsBack: mr.Annotations[graftv1alpha1.Reverting] != "" && mr.DeletionTimestamp == nil,
		reverted:  compileManagers(settings.RevertManagers),
	}
	owner.stamp = owner.Origin.String()
	var err error
	if owner.Policies, err = settings.Policies.ForResource(mr.Annotations); err != nil {
		return owner, fmt.Errorf("ManagedResource %s/%s: %w", mr.Namespace, mr.Name, err)
	}
	return owner, nil
}

// Settings returns those that the Owner was made with.
func (o *Owner) Settings() Settings { return o.settings }

// KeepsObjects reports whether the objects outlive the ManagedResource.
func (o *Owner) KeepsObjects() bool { return isSet(o.spec.KeepObjects) }

func isSet(flag *bool) bool { return flag != nil && *flag }

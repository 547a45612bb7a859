package v1alpha1

import "strings"

// Prefix starts graft's own labels and annotations.
const Prefix = "graft.dev/"

// Annotations on a ManagedResource, besides the policies.
const (
	// DependsOn names, with commas between them, the ManagedResources of the
	// same namespace that this one's changes wait for.
	DependsOn = Prefix + "depends-on"
	// Values is a JSON object that fills ${graft.KEY} in the manifests.
	Values = Prefix + "values"
	// Patches is a JSON list of the patches of its Set that a child has been given.
	Patches = Prefix + "patches"
	// SecretValues names a Set's copy of the secret values that a child has been given. It is empty once they have been taken away.
	SecretValues = Prefix + "secret-values"
	// Origin shows the stamp in use. graft writes it and never acts on it.
	Origin = Prefix + "origin"
	// ControllerFlags shows the controller's settings that differ from the defaults, as
	// a JSON object of flag names and values. graft writes it and never acts on it.
	ControllerFlags = Prefix + "controller-flags"
	// Revision is the revision of its ManagedResourceSet that a child is at.
	Revision = Prefix + "revision"
	// ConfirmDeletion lists, with commas between them, the tokens of deletions that
	// the policy protect holds and that may go ahead. A ManagedResourceSet takes it too.
	ConfirmDeletion = Prefix + "confirm-deletion"
	// Suspend is a JSON list of suspensions, each with its end and its reason.
	Suspend = Prefix + "suspend"
)

// metaPrefix starts the annotations that graft writes unasked. An older graft
// refuses a ManagedResource with a key under Prefix that it does not know.
const metaPrefix = "meta." + Prefix

// Annotations that graft writes on a ManagedResource.
const (
	// CheckRequested asks for a verdict from live reads. Each new value, in Unix seconds, asks again.
	CheckRequested = metaPrefix + "check-requested"
	// Removal is a Set's permission for one of its children to delete its objects.
	Removal = metaPrefix + "removal"
	// Repatched marks the last time that a child got other patches of the same revision.
	Repatched = metaPrefix + "repatched"
	// Author is who made the last change, as graft apply claims it. A ManagedResourceSet has it too.
	Author = metaPrefix + "author"
	// Lease is the namespace/name of the Lease of the graft that serves the ManagedResource.
	Lease = metaPrefix + "lease"
	// Placement is the class at which graft last served the ManagedResource, and the
	// UID of the cluster that its objects are in, as <class>@<UID>.
	Placement = metaPrefix + "placement"
	// RolledBack is the hash of the revision that a child was given by a rollback. On a Set it is <hash>@<number>.
	RolledBack = metaPrefix + "rolled-back"
	// OnTrial is the number of the revision for which a child left its Set's stable one.
	OnTrial = metaPrefix + "on-trial"
	// WayBack is a digest of the patches and secret values that the stable revision had for a child's Target when that last passed the gates.
	WayBack = metaPrefix + "way-back"
	// Suspected repeats the CheckRequested by which a Set asks a child whether it still fails, before a rollback.
	Suspected = metaPrefix + "suspected"
	// Reverting marks a child that its Set has taken back from a rejected revision.
	Reverting = metaPrefix + "reverting"
	// Serving lists, as JSON, the Secrets and values that the objects of a bundle with hooks or waves were applied from.
	Serving = metaPrefix + "serving"
)

// What graft puts on a hook.
const (
	// HookOnly marks a packed hook whose mode Ignore counts only where hooks are not run.
	HookOnly = metaPrefix + "hook-only"
	// HookRun is the annotation that says for which run an object was made.
	HookRun = metaPrefix + "hook-run"
	// HookFinalizer keeps a Job or Pod until its outcome is stored.
	HookFinalizer = Prefix + "hook"
)

// The conditions that graft adds to a ManagedResource. They are always True,
// so that a client that judges by every condition is not misled.
const (
	// CauseCondition has as its reason what keeps the objects from being applied or removed.
	CauseCondition = Prefix + "Cause"
	// InputsCondition has as its reason a digest of the inputs that the status describes.
	InputsCondition = Prefix + "Inputs"
	// HooksCondition has as its reason how far the last change has come. Only a bundle with hooks or waves has it.
	HooksCondition = Prefix + "Hooks"
)

// Annotations on a manifest, besides the policies.
const (
	// IgnoreFields lists, with commas between them, the JSON pointers of fields
	// that are set on creation and then left alone.
	IgnoreFields = Prefix + "ignore-fields"
	// HealthyWhen is a CEL expression over self that says when the object is healthy.
	HealthyWhen = Prefix + "healthy-when"
)

// Annotations on an inventory entry.
const (
	// Applied holds the hashes of the manifest and of the object as graft left it.
	Applied = Prefix + "applied"
	// State marks an entry that is joining or leaving the bundle, or a Job that has had its run.
	State = Prefix + "state"
	// DroppedFields lists the fields that were left out because the target does not know them.
	DroppedFields = Prefix + "dropped-fields"
)

// Dependencies returns the names in an object's annotation DependsOn.
func Dependencies(annotations map[string]string) []string {
	return strings.Fields(strings.ReplaceAll(annotations[DependsOn], ",", " "))
}

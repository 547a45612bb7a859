package v1alpha1

// Finalizer makes a Target outlive its ManagedResources and a kubeconfig Secret
// outlive its Targets. It holds a ManagedResourceSet until its children know
// whether to keep their objects.
const Finalizer = Prefix + "protection"

// Labels and annotations on a Target.
const (
	// ShardLabel names the shard that serves the Target.
	ShardLabel = Prefix + "shard"
	// AcceptCluster is the UID of a cluster that may replace the pinned one.
	AcceptCluster = Prefix + "accept-cluster"
	// PinnedCluster is graft's copy of status.clusterUID. It pins a Target that is restored without its status.
	PinnedCluster = Prefix + "pinned-cluster"
	// Abandon set to "true" lets the Target's ManagedResources go without a connection.
	Abandon = Prefix + "abandon"
	// OnRemoval, Keep or Delete, overrides every Set's whenDeselected once the
	// Target is being deleted. Any other value counts as Keep.
	OnRemoval = Prefix + "on-removal"
	// RemovalPending says that OnRemoval was set for a delete that is to follow at once. If none does,
	// graft removes both, or puts back the earlier OnRemoval that follows a colon in this one.
	RemovalPending = "meta." + Prefix + "removal-pending"
)

// TokenTTL, on a Target's Secret, is a duration. graft then renews the ServiceAccount
// token in its kubeconfig at half-life, and asks for one that lasts that long.
const TokenTTL = Prefix + "token-ttl"

// Labels on what a ManagedResourceSet makes. Names in them pass through LabelValue.
const (
	// SetLabel names the Set, on its children and on its copies of Secrets.
	SetLabel = Prefix + "set"
	// TargetLabel names a child's Target.
	TargetLabel = Prefix + "target"
	// UpdatedLabel is when a child got its revision and values, in Unix seconds.
	UpdatedLabel = Prefix + "updated"
)

// Ready is the one condition of a Target and of a ManagedResourceSet.
const Ready = "Ready"

// The reasons of a Target's Ready condition, besides ReasonPaused. Only ReasonConnected comes with True.
const (
	ReasonConnected         = "Connected"
	ReasonUnreachable       = "Unreachable"
	ReasonUnauthorized      = "Unauthorized"
	ReasonIdentityChanged   = "IdentityChanged"
	ReasonInvalidKubeconfig = "InvalidKubeconfig"
	ReasonPluginFailed      = "PluginFailed"
	ReasonDuplicateClass    = "DuplicateClass"
	ReasonBuiltInClass      = "BuiltInClass"
	ReasonHandingOver       = "HandingOver"
	ReasonDeletionPending   = "DeletionPending"
	ReasonNotLent           = "NotLent"
	ReasonNotTrusted        = "NotTrusted"
	// ReasonCannotReadSecret is a reason of a ManagedResourceSet too.
	ReasonCannotReadSecret = "CannotReadSecret"
)

// The reasons of a ManagedResourceSet's Ready condition. Only ReasonRolledOut
// and ReasonNoTargets come with True. ReasonProgressing, ReasonSoaking and most often
// ReasonOutsideWindow pass by themselves; the others need attention.
const (
	ReasonRolledOut   = "RolledOut"
	ReasonNoTargets   = "NoTargets"
	ReasonProgressing = "Progressing"
	ReasonSoaking     = "Soaking"
	ReasonPaused      = "Paused"
	ReasonHalted      = "Halted"
	ReasonDegraded    = "Degraded"
	ReasonInvalidSpec = "InvalidSpec"
	ReasonWriteFailed = "WriteFailed"

	ReasonAwaitingApproval = "AwaitingApproval"
	ReasonOutsideWindow    = "OutsideWindow"
	ReasonRolledBack       = "RolledBack"
)

// ReasonSuspended is a reason of a ManagedResource's ResourcesApplied, and of a Set's Ready.
const ReasonSuspended = "Suspended"

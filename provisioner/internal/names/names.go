// Package names holds the names that anynode puts on API objects. Users and
// stored PVs depend on them, so none may change.
package names

// Provisioner is the name that a StorageClass gives as its provisioner.
const Provisioner = "local.anynode.io"

// ParameterPrefix and a parameter's key make the annotation of a class that overrides that parameter.
const ParameterPrefix = "parameters.anynode.io/"

// Annotations of a PV. docs/reference/format.md describes their values.
const (
	Format        = "anynode.io/format"
	BasePath      = "anynode.io/base-path"
	DiskID        = "anynode.io/disk-id"
	DiskRoot      = "anynode.io/disk-root"
	Node          = "anynode.io/node"
	ProvisionedAt = "anynode.io/provisioned-at"
	Quota         = "anynode.io/quota"
	Shared        = "anynode.io/shared"
	SeenBound     = "anynode.io/seen-bound"
	GoneSince     = "anynode.io/gone-since"
	GoneClaim     = "anynode.io/gone-claim"
)

// ReplacedDiskPrefix and a disk id make the annotation by which an admin says that a node's disk is gone for good.
const ReplacedDiskPrefix = "replaced.anynode.io/"

// CloneSourceFinalizer keeps a claim while it is being copied.
const CloneSourceFinalizer = "anynode.io/clone-source"

// The ConfigMap, in anynode's namespace, with the copy of a replaced provisioner's settings, and its keys.
const (
	TakeoverConfigMap      = "anynode-takeover"
	TakeoverProvisionerKey = "provisioner"
	TakeoverSettingsKey    = "settings.yaml"
)

// TakeoverVerdict says on a replaced provisioner's class whether anynode serves it, and why not.
const TakeoverVerdict = "anynode.io/takeover"

// Marks of a helper pod.
const (
	// HelperLabel says who started the helper: ByController, ByPlugin or ByJob.
	HelperLabel  = "anynode.io/helper"
	ByController = "controller"
	ByPlugin     = "plugin"

	ReplicaAnnotation = "anynode.io/started-by"
	WorkAnnotation    = "anynode.io/work"
	HelperContainer   = "helper"
)

// Reasons of events. The first two are the provisioner library's.
const (
	ReasonProvisioningFailed = "ProvisioningFailed"
	ReasonVolumeFailedDelete = "VolumeFailedDelete"

	ReasonMovedToSource   = "MovedToSource"
	ReasonSentElsewhere   = "SentElsewhere"
	ReasonLeftToPopulator = "LeftToPopulator"
	ReasonSharedDisk      = "SharedDisk"
	ReasonVolumeInMemory  = "VolumeInMemory"
	ReasonVolumeDeleted   = "VolumeDeleted"
	ReasonDeleteCancelled = "DeleteCancelled"
	ReasonWantedTooLate   = "WantedTooLate"
	ReasonVolumeDropped   = "VolumeDropped"
	ReasonVolumeRebound   = "VolumeRebound"
	ReasonOrphansFound    = "OrphansFound"
	ReasonOrphanRemoved   = "OrphanRemoved"
	ReasonDamagedRecords  = "DamagedRecords"
	ReasonCapacityUnknown = "CapacityUnknown"
	ReasonLeaseDenied     = "LeaseDenied"
	ReasonDiskHung        = "DiskHung"
	ReasonDiskBack        = "DiskBack"
	ReasonResized         = "VolumeResizeSuccessful"
	ReasonResizeFailed    = "VolumeResizeFailed"

	ReasonVolumeOverSize    = "VolumeOverSize"
	ReasonVolumeUnavailable = "VolumeUnavailable"
	ReasonVolumeNotWritable = "VolumeNotWritable"
	ReasonVolumeWithinSize  = "VolumeWithinSize"
	ReasonVolumeRecovered   = "VolumeRecovered"
	ReasonQuotaLost         = "QuotaLost"
)

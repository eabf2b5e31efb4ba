package names

// Annotations of a PV that outlives its claim. docs/reference/format.md describes their values.
const (
	KeepDeleted   = "anynode.io/keep-deleted"
	ClaimMetadata = "anynode.io/claim-metadata"
	KeptFor       = "anynode.io/kept-for"
	KeptUntil     = "anynode.io/kept-until"
	Ephemeral     = "anynode.io/ephemeral"
)

// RecordedClaim is the annotation of a PV that has changed hands, with the namespace/name that its record has been given.
const RecordedClaim = "anynode.io/recorded-claim"

// Reasons of the events about kept volumes.
const (
	ReasonVolumeKept     = "VolumeKept"
	ReasonKeepingExpired = "KeepingExpired"
	ReasonInvalidClass   = "InvalidClass"
)

// Reasons of the events about onNodeLoss.
const (
	ReasonNodeLost      = "NodeLost"
	ReasonRecreateWaits = "RecreateWaits"
	ReasonClaimReleased = "ClaimReleased"
)

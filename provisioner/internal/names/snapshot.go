package names

const (
	// Snapshot is the annotation in which a VolumeSnapshotContent records where its data is.
	Snapshot = "anynode.io/snapshot"
	// WaitingFor on a VolumeSnapshotContent says what last held up its snapshot, or its removal.
	WaitingFor = "anynode.io/waiting"
	// FollowClaim on a VolumeSnapshotContent asks for its data to be moved to the disk that its claim has now.
	FollowClaim = "anynode.io/follow-claim"
)

// Reasons of the events about snapshots, and about claims that are copies.
const (
	ReasonSnapshotWaits   = "SnapshotWaits"
	ReasonSnapshotFailed  = "SnapshotFailed"
	ReasonPaused          = "Paused"
	ReasonThawWaits       = "ThawWaits"
	ReasonSnapshotDropped = "SnapshotDropped"
	ReasonSnapshotRemoved = "SnapshotRemoved"
	ReasonCopiedInUse     = "CopiedInUse"
	ReasonNothingCopied   = "NothingCopiedYet"
	ReasonSourceGone      = "SourceGone"
)

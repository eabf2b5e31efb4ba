package task

import (
	"cmp"
	"time"
)

// Snapshot saves a volume as it is now, in the ledger of its base path. The record is named after the
// attempt's job, and reserves what it holds. A Source can read it, and a Discard removes it.
//
// Its result has the snapshot as its one Held record, also if an earlier task has taken it.
// Without Copy, a volume that is no btrfs subvolume gives a result with none.
type Snapshot struct {
	Of      Location `json:"of"`
	Attempt Attempt  `json:"attempt"`
	// Claim and Name, which is the VolumeSnapshot's, let a person find it again without the API server.
	Claim      Claim   `json:"claim"`
	Name       string  `json:"name"`
	Overcommit float64 `json:"overcommit,omitempty"`

	// Copy copies the volume file by file. WhileInUse says what to do if no pass finds it unchanged.
	Copy       bool       `json:"copy,omitempty"`
	WhileInUse WhileInUse `json:"whileInUse,omitempty"`
	// Pause is for PauseWriters. Without it, only a volume that holds still by itself is copied.
	Pause *Pause `json:"pause,omitempty"`

	// Carried is set for a snapshot that comes from another disk. Of is then its Incoming copy, which
	// becomes the snapshot if it has had its Final pass. Otherwise the result has no record.
	Carried Taken `json:"carried,omitzero"`
}

func (s *Snapshot) needs() needs {
	// Only its owner may take a snapshot of a subvolume, which FOWNER stands in for.
	n := needs{volumes: []Location{s.Of}, capabilities: toRemove}
	if s.Copy {
		n.capabilities, n.mounts = toCopy, []Mount{{Host: "/proc", Path: NodeProcPath}}
	}
	if s.Pause != nil {
		n.mounts = append(n.mounts, CgroupMount())
	}
	return n
}

// WhileInUse is how a volume in use is copied.
type WhileInUse string

// The ways, by the names that classes give them.
const (
	// PauseWriters repeats the pass, the last time in a Pause. If that fails, the copy is kept for the next try.
	PauseWriters WhileInUse = "pause"
	// WaitUntilIdle fails with InUse if the volume is mounted, or changes.
	WaitUntilIdle WhileInUse = "wait"
	// CopyAnyway makes one pass, and marks the snapshot if the volume changed meanwhile.
	CopyAnyway WhileInUse = "copy"
)

// Taken is what a record says of its snapshot. At and Method hold only once it is complete, and a Scan leaves them out until then.
type Taken struct {
	Name   string    `json:"name"`
	At     time.Time `json:"at,omitzero"`
	Method Method    `json:"method,omitempty"`
	// Holds is how many bytes the files take, which is what the snapshot reserves. The record's own size is that of its
	// volume, which a restore needs. Where Holds is zero, as it is in an earlier release's record, that size is reserved.
	Holds int64 `json:"holds,omitempty"`
}

// Reserved is what the record takes of its filesystem's room for reservations.
func (r HeldRecord) Reserved() int64 { return cmp.Or(r.Taken.Holds, r.Bytes) }

// Method is how a snapshot was taken, and so how far it can be trusted.
type Method string

// The methods. Records and VolumeSnapshotContents store them.
const (
	// Atomic is a btrfs snapshot. It holds what a power cut at that moment would have left.
	Atomic Method = "atomic"
	// CopiedIdle is a copy of a volume that did not change during the last pass. It is as good as an Atomic one.
	CopiedIdle Method = "copied"
	// CopiedPaused is the same, with the volume's pods paused for that pass.
	CopiedPaused Method = "copied-paused"
	// CopiedInUse is a copy whose files may be from different moments.
	CopiedInUse Method = "copied-in-use"
)

// The causes of faults that only a Snapshot has.
const (
	// InUse: a process has the volume mounted, or has changed it during the copy.
	InUse Cause = "InUse"
	// NestedSubvolume: the volume holds a subvolume, which a btrfs snapshot would leave out.
	NestedSubvolume Cause = "NestedSubvolume"
)

package task

import (
	"net/netip"
	"time"
)

// Answer is what the helper did with a Request.
type Answer struct {
	Version int `json:"version"`
	// Results has one entry for each task, in the request's order.
	Results []Result `json:"results"`
	// Disks has one entry for each base path, in the request's order, as the tasks left it.
	Disks []Disk `json:"disks"`
	// Time is the node's clock. It is set if the request has a NotAfter.
	Time time.Time `json:"time,omitzero"`
}

// Result is the outcome of one task. It is a success only if Done is set.
type Result struct {
	Done bool `json:"done,omitempty"`
	// Faults say why the task failed: for a Create, why each base path was passed over.
	Faults []Fault `json:"faults,omitempty"`
	// Placement is where a Create put the volume.
	Placement *Placement `json:"placement,omitempty"`
	// Volumes are the records that a Scan found.
	Volumes []Volume `json:"volumes,omitempty"`
	// Usages has one entry for each volume of a Measure.
	Usages []Usage `json:"usages,omitempty"`
	// Held are the records of jobs that a Scan found. They are not among Volumes.
	Held []HeldRecord `json:"held,omitempty"`
	// Size is what an Estimate found.
	Size Size `json:"size,omitzero"`
	// Copied is what a Copy did.
	Copied Copied `json:"copied,omitzero"`
	// Paused is how long a Snapshot has paused its pods, also if it failed, or what a Thaw has found of that.
	Paused time.Duration `json:"paused,omitempty"`
}

// Placement is the disk that a new volume is on.
type Placement struct {
	// Base is an index into Create.Bases, so an answer cannot name a path that was not offered.
	Base int      `json:"base"`
	Disk Identity `json:"disk"`
	// BesideSibling says that several filesystems were offered, and that the
	// volume had to share one with a sibling all the same.
	BesideSibling bool `json:"besideSibling,omitempty"`
	// InMemory says that the filesystem is RAM, which a restart of the node empties.
	InMemory bool `json:"inMemory,omitempty"`
	// Private says that the directory is below PrivateDir.
	Private bool `json:"private,omitempty"`
}

// Fault is one reason why a task failed.
type Fault struct {
	Cause Cause  `json:"cause"`
	Base  string `json:"base,omitempty"`
	// Detail gives the facts as a clause that names the path on the node, such
	// as "/mnt/disk1 is read-only".
	Detail string `json:"detail"`
	// Remedy is set where the usual one for Cause would mislead.
	Remedy string `json:"remedy,omitempty"`
	// MissingDisk is the id of the disk that the base path should have, if an admin may declare that replaced.
	MissingDisk string `json:"missingDisk,omitempty"`
	// Needs is what an Unprivileged receiver lacks.
	Needs Privileges `json:"needs,omitempty"`
}

// Cause is the kind of a Fault.
type Cause string

// The causes of faults.
const (
	// NoRoom: the reservation does not fit, or the filesystem is out of bytes or inodes.
	NoRoom Cause = "NoRoom"
	// HoldsSibling: the filesystem has a sibling, and the task requires spreading.
	HoldsSibling Cause = "HoldsSibling"
	// SystemDisk: the base path is on the system disk or in RAM, which the task's MountRule forbids.
	SystemDisk Cause = "SystemDisk"
	// Unmounted: the base path has lost its id, and its place in its filesystem has changed.
	Unmounted Cause = "Unmounted"
	// OtherDisk: the base path is readable and does not have the volume's disk id.
	OtherDisk Cause = "OtherDisk"
	// Occupied: the directory exists already, or would overlap a volume or a ledger.
	Occupied Cause = "Occupied"
	// NoRecord: something is there, and no readable record says that it is this volume.
	NoRecord Cause = "NoRecord"
	// MountInside: a filesystem is mounted in the volume.
	MountInside Cause = "MountInside"
	// NotEmpty: a Prune found data.
	NotEmpty Cause = "NotEmpty"
	// NoQuota: the filesystem does not enforce quotas. Detail names the option to set.
	NoQuota Cause = "NoQuota"
	// DiskError: the filesystem is read-only or failing, or could not be mounted into the helper.
	DiskError Cause = "DiskError"
	// Hung: the filesystem does not answer. It is frozen, or its disk or server has stopped.
	Hung Cause = "Hung"
	// Postponed: nothing is wrong with the task, but this helper could not see it through. Ask again.
	Postponed Cause = "Postponed"
	// NeedsPath: the task would write to a base path that is mounted from Above. Ask again with the path itself, made if need be.
	NeedsPath Cause = "NeedsPath"
	// NeedsOthers: the base path's disk may have traded places with another. Ask again with the WideView.
	NeedsOthers Cause = "NeedsOthers"
	// Invalid: the task itself is wrong.
	Invalid Cause = "Invalid"
)

// Disk is the state of one base path.
type Disk struct {
	// Identity has no ID before the base path's first use.
	Identity
	// Fault is set if the base path can take no new volume. The figures may then be missing.
	Fault *Fault `json:"fault,omitempty"`
	// Device is equal for base paths on one filesystem.
	Device string `json:"device,omitempty"`
	Type   string `json:"type,omitempty"`
	System bool   `json:"system,omitempty"`
	Size   int64  `json:"size,omitempty"`
	Free   int64  `json:"free,omitempty"`
	// Reserved adds up the records of this base path alone.
	Reserved int64 `json:"reserved,omitempty"`
	// Damaged names the records that could not be read.
	Damaged []string `json:"damaged,omitempty"`
	// EnforcesQuota is known only after a Scan with Probe.
	EnforcesQuota bool `json:"enforcesQuota,omitempty"`
	// Expected is the sign, if there is one, that a path on the system disk should have a disk of its own.
	Expected string `json:"expected,omitempty"`
	// Server is the address of an NFS or SMB share. It is a loopback address if the mount shows that the node serves it itself.
	Server netip.Addr `json:"server,omitzero"`
	// Missing says that the base path does not exist. The figures are those of the filesystem that it would be made on.
	Missing bool `json:"missing,omitempty"`
	// Shared is that of the request's Base. It is not sent back: the caller fills it in.
	Shared bool `json:"-"`
	// FromAbove says that the request's Base had Above, so that no write was tried. The caller fills it in too.
	FromAbove bool `json:"-"`
}

// InMemory says whether the filesystem is RAM.
func (d Disk) InMemory() bool {
	return d.Type == "tmpfs" || d.Type == "ramfs" || d.Type == "devtmpfs" || d.Type == "rootfs"
}

// WhyNotAMount says why a class with requireMount may not use the base path, as a predicate such as "is on the system disk", or "".
// Systems keep their mount points in RAM, as /mnt/disks is, so RAM counts only if somebody has mounted it at this very path.
func (d Disk) WhyNotAMount() string {
	switch {
	case d.InMemory() && d.Root != "/":
		return "is a directory in RAM (" + d.Type + "), not a mounted disk"
	case d.System:
		return "is on the system disk"
	}
	return ""
}

// Volume is a record that a Scan found.
type Volume struct {
	Location
	Claim Claim `json:"claim"`
	Bytes int64 `json:"bytes"`
	State State `json:"state"`
	// Used is known only after a Scan with Usage.
	Used int64 `json:"used,omitempty"`
}

// State is what a record has beside it on the disk.
type State string

// The states of a recorded volume.
const (
	// Filled: the directory is in place, with something in it.
	Filled State = "Filled"
	// Empty: the directory is in place, with nothing in it.
	Empty State = "Empty"
	// Unfinished: there is no directory in place. A create was cut short, or someone removed it.
	Unfinished State = "Unfinished"
	// Deleting: the directory is in the trash.
	Deleting State = "Deleting"
)

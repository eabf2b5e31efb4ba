package dispatch

import (
	"errors"
	"slices"

	"github.com/anynode-storage/anynode/helperpod/task"
)

// Trait is something that a fault says about its disk, and that a caller acts on.
type Trait int

// The traits of faults.
const (
	// TryElsewhere: this node cannot take the volume, and another may.
	TryElsewhere Trait = 1 << iota
	// DiskGone: the volume's disk is known not to be there. One that fails or hangs is there, and may be mended.
	DiskGone
	// DiskUnreadable: the disk's records are out of reach, so it may come back with orphans.
	DiskUnreadable
	// DiskBroken: the disk is at fault, whatever the task.
	DiskBroken
	// curedByDelete: the removal of another volume may end the fault.
	curedByDelete
)

type causeRow struct {
	cause task.Cause
	// remedy is for the faults that bring none of their own.
	remedy string
	traits Trait
}

// causes has a row for each task.Cause. Where base paths were passed over for several causes, the first here counts.
var causes = []causeRow{
	{task.Hung, "thaw the filesystem if it is frozen, and otherwise look at the disk and the node's kernel log", TryElsewhere | DiskUnreadable | DiskBroken},
	{task.DiskError, "repair the disk, or mount it read-write", TryElsewhere | DiskUnreadable | DiskBroken},
	{task.Unmounted, "mount the disk again", TryElsewhere | DiskGone | DiskUnreadable},
	{task.BadShare, "correct the share's export or its mount", TryElsewhere | DiskUnreadable | DiskBroken},
	// It lacks DiskGone, so no PV is ever dropped for it.
	{task.NoShare, "mount the share on the node", TryElsewhere | DiskUnreadable},
	{task.OtherDisk, "put the volume's disk back", TryElsewhere | DiskGone},
	{task.SystemDisk, `mount the disk there, or, if this place is meant, give the class requireMount: "false"`, TryElsewhere},
	{task.NoRoom, "free some space, add a disk, or ask for less", TryElsewhere | curedByDelete},
	{task.NoQuota, "set the filesystem up for quotas, or use a class with quota: off", TryElsewhere},
	{task.HoldsSibling, "add a disk, or use a class with spread: preferred", TryElsewhere | curedByDelete},
	{task.Occupied, "move the directory away, or make the class's pathPattern unique with {{ .PVName }}", curedByDelete},
	{task.NoRecord, "look at the directory, and remove it by hand if it is not needed", 0},
	{task.MountInside, "unmount it", 0},
	{task.NotEmpty, "adopt or purge the volume", 0},
	{task.StillMounted, "wait until its pod has stopped; if the pod is gone, unmount that, stop that process, or restart the node's kubelet", 0},
	{task.InUse, "stop the pods that write to it", 0},
	{task.TooBusy, "raise the class's maxPause, or keep the volume on XFS or btrfs, where the pause does not grow with the size of its files", 0},
	{task.CannotPause, "stop the pods that write to it, or keep the volume on btrfs, which needs no pause", 0},
	{task.NestedSubvolume, "replace that subvolume with a plain directory", 0},
	{task.CannotKeep, "choose a disk with the same kind of filesystem as the source's, or remove that from the file", TryElsewhere},
	{task.Unprivileged, "it is started again with those", 0},
	{task.Changed, "move the claim, which keeps those changes", 0},
	{task.Unreachable, "if a NetworkPolicy covers anynode's namespace, set the chart value networkPolicy.enabled, and otherwise check the pod network", 0},
	{task.Interrupted, "the copy is resumed; if this lasts, check the network between the nodes", 0},
	{task.Busy, "wait until it has stopped", 0},
	{task.Superseded, "this task came too late, and has changed nothing", 0},
	{task.Postponed, "it will be tried again; if this lasts, check the node's load and its clock", 0},
	{task.NeedsPath, "report this as a bug in anynode", 0},
	{task.NeedsOthers, "report this as a bug in anynode", 0},
	{task.Invalid, "report this as a bug in anynode", 0},
}

// rowOf is empty for a cause that only a later release's helper knows.
func rowOf(cause task.Cause) causeRow {
	if i := slices.IndexFunc(causes, func(row causeRow) bool { return row.cause == cause }); i >= 0 {
		return causes[i]
	}
	return causeRow{}
}

// Of says whether the fault, which may be nil, has the trait.
func (t Trait) Of(fault *task.Fault) bool {
	return fault != nil && rowOf(fault.Cause).traits&t != 0
}

// In says whether err is a *FaultError with a fault that has the trait.
func (t Trait) In(err error) bool {
	failure, ok := errors.AsType[*FaultError](err)
	return ok && slices.ContainsFunc(failure.Faults, func(fault task.Fault) bool { return t.Of(&fault) })
}

// HasCause says whether err is a *FaultError with a fault of one of these causes.
func HasCause(err error, causes ...task.Cause) bool {
	failure, ok := errors.AsType[*FaultError](err)
	return ok && slices.ContainsFunc(failure.Faults, func(fault task.Fault) bool { return slices.Contains(causes, fault.Cause) })
}

// MainCause returns the cause that counts among err's faults. It is "" if err has none
// that this release knows, so the result is never a text of the node's choosing.
func MainCause(err error) task.Cause {
	for _, row := range causes {
		if HasCause(err, row.cause) {
			return row.cause
		}
	}
	return ""
}

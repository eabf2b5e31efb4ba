package task

import "slices"

// Kind says what a task does.
type Kind string

// The kinds of tasks.
const (
	KindCreate        Kind = "create"
	KindClone         Kind = "clone"
	KindResize        Kind = "resize"
	KindAssign        Kind = "assign"
	KindDelete        Kind = "delete"
	KindPrune         Kind = "prune"
	KindDeleteForeign Kind = "deleteForeign"
	KindScan          Kind = "scan"
	KindMeasure       Kind = "measure"
	KindMark          Kind = "mark"
	KindEstimate      Kind = "estimate"
	KindCopy          Kind = "copy"
	KindFence         Kind = "fence"
	KindUnfence       Kind = "unfence"
	KindRename        Kind = "rename"
	KindCommit        Kind = "commit"
	KindDiscard       Kind = "discard"
	KindSnapshot      Kind = "snapshot"
	KindSnapshotCopy  Kind = "snapshotCopy"
	KindThaw          Kind = "thaw"
)

// needs is what a helper must be given for a task.
type needs struct {
	// volumes must exist already. Their base paths need not be repeated in bases.
	volumes []Location
	bases   []string
	// capabilities are those beside DAC_OVERRIDE, which every task has, and SYS_ADMIN, which quota adds.
	capabilities []string
	quota        bool
	mounts       []Mount
}

var (
	// FOWNER lets the helper change the mode of another user's directory, or empty a sticky one.
	// A volume's files, and its directory, may also be immutable or append-only.
	toRemove = []string{"FOWNER", "LINUX_IMMUTABLE"}
	// Without FSETID, chmod drops the setgid bit of another group's directory.
	toCreate = []string{"FOWNER", "CHOWN", "FSETID"}
	// A copy keeps file capabilities and device nodes.
	toReceive = slices.Concat(toCreate, []string{"SETFCAP", "MKNOD"})
	// FOWNER spares the files' access times. Without SYS_ADMIN, the kernel hides the attributes trusted.*.
	toSend = []string{"FOWNER", "SYS_ADMIN"}
	// A helper that reads the source too has SYS_ADMIN for that, so withholding less would gain nothing.
	toCopy = slices.Concat(toReceive, AllPrivileges.capabilities())
)

type kindRow struct {
	kind  Kind
	is    func(Task) bool
	needs func(Task) needs
}

// kinds has a row for each field of Task, and two for Create and for Snapshot.
var kinds = []kindRow{
	{KindCreate, func(t Task) bool { return t.Create != nil && t.Create.Source == nil }, func(t Task) needs {
		return needs{bases: t.Create.Bases, capabilities: toCreate, quota: t.Create.Quota}
	}},
	{KindClone, func(t Task) bool { return t.Create != nil && t.Create.Source != nil }, func(t Task) needs {
		return needs{volumes: []Location{*t.Create.Source}, bases: t.Create.Bases, capabilities: toCreate, quota: t.Create.Quota}
	}},
	{KindResize, func(t Task) bool { return t.Resize != nil }, func(t Task) needs {
		return needs{volumes: []Location{t.Resize.Location}, quota: t.Resize.Quota}
	}},
	{KindAssign, func(t Task) bool { return t.Assign != nil }, func(t Task) needs { return needs{volumes: []Location{t.Assign.Location}} }},
	{KindDelete, func(t Task) bool { return t.Delete != nil }, func(t Task) needs {
		return needs{volumes: []Location{*t.Delete}, capabilities: toRemove, quota: t.Delete.Quota}
	}},
	{KindPrune, func(t Task) bool { return t.Prune != nil }, func(t Task) needs {
		return needs{volumes: []Location{*t.Prune}, capabilities: toRemove, quota: t.Prune.Quota}
	}},
	{KindDeleteForeign, func(t Task) bool { return t.DeleteForeign != nil }, func(t Task) needs {
		return needs{bases: []string{t.DeleteForeign.Base}, capabilities: toRemove}
	}},
	{KindScan, func(t Task) bool { return t.Scan != nil }, func(t Task) needs {
		if t.Scan.Probe {
			return needs{capabilities: toCreate, quota: true}
		}
		return needs{}
	}},
	{KindMeasure, func(t Task) bool { return t.Measure != nil }, func(t Task) needs {
		// It can do without any of its volumes, and says which.
		return needs{quota: slices.ContainsFunc(t.Measure.Volumes, func(l Location) bool { return l.Quota })}
	}},
	{KindMark, func(t Task) bool { return t.Mark != nil }, func(t Task) needs { return needs{volumes: []Location{t.Mark.Location}} }},
	{KindSnapshot, func(t Task) bool { return t.Snapshot != nil && !t.Snapshot.Copy }, func(t Task) needs { return t.Snapshot.needs() }},
	{KindSnapshotCopy, func(t Task) bool { return t.Snapshot != nil && t.Snapshot.Copy }, func(t Task) needs { return t.Snapshot.needs() }},
	{KindThaw, func(t Task) bool { return t.Thaw != nil }, func(Task) needs { return needs{mounts: []Mount{CgroupMount()}} }},
	{KindEstimate, func(t Task) bool { return t.Estimate != nil }, func(t Task) needs { return t.Estimate.needs() }},
	{KindCopy, func(t Task) bool { return t.Copy != nil }, func(t Task) needs { return t.Copy.needs() }},
	{KindFence, func(t Task) bool { return t.Fence != nil }, func(t Task) needs {
		return needs{volumes: []Location{t.Fence.Location}, capabilities: toRemove, mounts: []Mount{{Host: "/proc", Path: NodeProcPath}}}
	}},
	{KindUnfence, func(t Task) bool { return t.Unfence != nil }, func(t Task) needs {
		return needs{volumes: []Location{t.Unfence.Location}, capabilities: toRemove}
	}},
	{KindRename, func(t Task) bool { return t.Rename != nil }, func(t Task) needs {
		return needs{volumes: []Location{t.Rename.Location}, capabilities: toRemove}
	}},
	{KindCommit, func(t Task) bool { return t.Commit != nil }, func(t Task) needs {
		return needs{volumes: []Location{t.Commit.Location}}
	}},
	{KindDiscard, func(t Task) bool { return t.Discard != nil }, func(t Task) needs {
		return needs{volumes: []Location{t.Discard.Location}, capabilities: toRemove, quota: t.Discard.Quota}
	}},
}

// Kinds returns every kind of task.
func Kinds() []Kind {
	all := make([]Kind, len(kinds))
	for i, row := range kinds {
		all[i] = row.kind
	}
	return all
}

// rows has one entry for a valid task.
func (t Task) rows() []kindRow {
	return slices.DeleteFunc(slices.Clone(kinds), func(row kindRow) bool { return !row.is(t) })
}

// Kind returns the kind of the task, or "" unless exactly one of its fields is set.
func (t Task) Kind() Kind {
	if rows := t.rows(); len(rows) == 1 {
		return rows[0].kind
	}
	return ""
}

func (t Task) needs() needs {
	for _, row := range kinds {
		if row.is(t) {
			return row.needs(t)
		}
	}
	return needs{}
}

// Volumes returns the existing volumes that the task works on.
func (t Task) Volumes() []Location {
	return t.needs().volumes
}

// BasePaths returns the base paths that the task cannot do without: it needs
// one of them for a Create, and a clone's source as well.
func (t Task) BasePaths() []string {
	needs := t.needs()
	var paths []string
	for _, volume := range needs.volumes {
		paths = append(paths, volume.Base)
	}
	return append(paths, needs.bases...)
}

// CanJudgeFromAbove says whether the task can tell, from a directory above one of its base paths, if it needs that path at all.
func (t Task) CanJudgeFromAbove(base string) bool {
	if t.Discard != nil {
		return t.Discard.Disk.ID == ""
	}
	return t.Create != nil && (t.Create.Source == nil || t.Create.Source.Base != base)
}

// Capabilities returns the Linux capabilities that the helper needs for the task.
func (t Task) Capabilities() []string {
	needs := t.needs()
	// A volume's files belong to its users, who may have closed them to root.
	capabilities := append([]string{"DAC_OVERRIDE"}, needs.capabilities...)
	if needs.quota {
		capabilities = append(capabilities, "SYS_ADMIN")
	}
	return capabilities
}

// Mount is a directory of the node, other than a base path, that the helper gets.
type Mount struct {
	// Host is the directory on the node, and Path where the helper finds it.
	Host, Path string
	Writable   bool
}

// Mounts returns the directories that the task needs beside its base paths.
func (t Task) Mounts() []Mount {
	return t.needs().mounts
}

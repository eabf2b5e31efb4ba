//go:build linux

// Package disk does a request's tasks on the node's filesystems. It needs Linux 5.8.
//
// The disk is the only state: each base path has a ledger, which is read and
// changed under a lock. A run can die at any step, and be repeated.
package disk

import (
	"io"
	"time"

	"github.com/anynode-storage/anynode/helperpod/task"
)

// Options let Run work outside a helper pod, as tests do. The helper sets only the last four.
//
// Without privileges, a Create must name the caller's own user and group.
type Options struct {
	// MountPath says where the base path with this index is. The default is task.MountPath.
	MountPath func(index int) string
	// Filesystem stands in for what the kernel says about the base path with
	// this index. An error is that of a dead disk.
	Filesystem func(index int) (Filesystem, error)
	// Step is called before each change to a disk, with a description of it. If
	// it panics, Run changes nothing more and releases its locks, as in a crash.
	Step func(step string)
	// NoSync leaves out the waits for the disk.
	NoSync bool
	// Hangs stands in for the probe of whether the base path with this index has stopped answering.
	Hangs func(index int) bool
	// ReadOnlyPath says where a task's Mount is. The default is its Path.
	ReadOnlyPath func(task.Mount) string
	// Connect stands in for the network between the two helpers of a Copy.
	Connect func(task.Peer) ([]io.ReadWriteCloser, error)

	// CopyKey is the value of task.KeyVariable, and Log is where a Copy tells of its progress.
	CopyKey string
	Log     io.Writer
	// GiveUp, if set, is called from another goroutine when a disk stops answering in mid-work, or when Stop
	// is closed. Run has then released its locks and changes nothing more, but it may never return.
	GiveUp func(task.Answer)
	Stop   <-chan struct{}
}

func (o *Options) setDefaults(bases []task.Base) {
	if o.MountPath == nil {
		o.MountPath = task.MountPath
	}
	if o.Hangs == nil {
		o.Hangs = func(index int) bool { return hangsAt(o.MountPath(index), bases[index]) }
	}
}

// Run does the tasks in their order, once it has moved the volumes of all Deletes to the trash.
// A task or a base path that fails stops no other.
func Run(request task.Request, options Options) task.Answer {
	options.setDefaults(request.Bases)
	n := openNode(request, options)
	defer n.close()
	if options.GiveUp != nil {
		defer n.watch(request, options)()
	}

	n.trashAhead(request.Tasks)
	answer := task.Answer{Version: task.Version}
	for _, t := range request.Tasks {
		answer.Results = append(answer.Results, n.run(t))
	}
	answer.Disks = n.describe()
	if !request.NotAfter.IsZero() {
		answer.Time = time.Now()
	}
	return answer
}

// actions has a row for each kind of task.
var actions = map[task.Kind]func(*node, task.Task) task.Result{
	task.KindCreate: func(n *node, t task.Task) task.Result { return n.create(t.Create) },
	task.KindClone:  func(n *node, t task.Task) task.Result { return n.reserveBesideSource(t.Create) },
	task.KindResize: func(n *node, t task.Task) task.Result { return result(t.Resize.Base, n.resize(t.Resize)) },
	task.KindAssign: func(n *node, t task.Task) task.Result { return result(t.Assign.Base, n.assign(t.Assign)) },
	task.KindDelete: func(n *node, t task.Task) task.Result { return result(t.Delete.Base, n.remove(t.Delete, n.delete)) },
	task.KindPrune:  func(n *node, t task.Task) task.Result { return result(t.Prune.Base, n.remove(t.Prune, prune)) },
	task.KindDeleteForeign: func(n *node, t task.Task) task.Result {
		return result(t.DeleteForeign.Base, n.deleteForeign(t.DeleteForeign))
	},
	task.KindMark:    func(n *node, t task.Task) task.Result { return result(t.Mark.Base, n.mark(t.Mark)) },
	task.KindScan:    func(n *node, t task.Task) task.Result { return n.scan(t.Scan) },
	task.KindMeasure: func(n *node, t task.Task) task.Result { return n.measureVolumes(t.Measure) },

	task.KindSnapshot:     func(n *node, t task.Task) task.Result { return n.snapshot(t.Snapshot) },
	task.KindSnapshotCopy: func(n *node, t task.Task) task.Result { return n.snapshot(t.Snapshot) },
	task.KindThaw:         func(n *node, t task.Task) task.Result { return n.thaw(t.Thaw) },

	task.KindEstimate: func(n *node, t task.Task) task.Result { return n.estimate(t.Estimate) },
	task.KindCopy:     func(n *node, t task.Task) task.Result { return n.copy(t.Copy) },
	task.KindFence:    func(n *node, t task.Task) task.Result { return result(t.Fence.Base, n.fence(t.Fence)) },
	task.KindUnfence:  func(n *node, t task.Task) task.Result { return result(t.Unfence.Base, n.unfence(t.Unfence)) },
	task.KindRename:   func(n *node, t task.Task) task.Result { return result(t.Rename.Base, n.rename(t.Rename)) },
	task.KindCommit:   func(n *node, t task.Task) task.Result { return result(t.Commit.Base, n.commit(t.Commit)) },
	task.KindDiscard:  func(n *node, t task.Task) task.Result { return result(t.Discard.Base, n.discardHeld(t.Discard)) },
}

func (n *node) run(t task.Task) task.Result {
	action, known := actions[t.Kind()]
	if !known {
		return result("", refuse(task.Invalid, "the task is empty"))
	}
	if faults := n.wantExistingPaths(t); len(faults) > 0 {
		return task.Result{Faults: faults}
	}
	return action(n, t)
}

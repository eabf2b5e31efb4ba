//go:build linux

package disk

import (
	"cmp"
	"errors"
	"io/fs"
	"path"
	"time"

	"github.com/anynode-storage/anynode/helperpod/disk/internal/ledger"
	"github.com/anynode-storage/anynode/helperpod/disk/internal/tree"
	"github.com/anynode-storage/anynode/helperpod/task"
)

const (
	// unmountPatience covers the kubelet's usual delay, which would otherwise cost the stopped pods another helper.
	unmountPatience = 2 * time.Second
	unmountPoll     = 100 * time.Millisecond
)

// openForJob opens the volume that a job moves: a plain one in its place, or one that the job has begun to fence.
// A replaced provisioner's gets a record that is not stored yet. The caller closes it.
func (n *node) openForJob(h *task.Held) (*volume, error) {
	b, err := n.locateHeld(h)
	if err != nil {
		return nil, err
	}
	if err := b.checkNotEnded(h.Attempt); err != nil {
		return nil, err
	}
	v, err := b.openVolume(h.Volume, h.Dir)
	switch {
	case errors.Is(err, fs.ErrNotExist) && h.Foreign:
		return n.openForeign(b, h)
	case errors.Is(err, fs.ErrNotExist):
		return nil, unrecorded(b, h.Volume)
	case err != nil:
		return nil, err
	case v.Kind == task.Fenced && v.stage == ledger.Held:
		err = v.checkOwner(h.Attempt)
	case v.Kind == task.Fenced:
		err = cmp.Or(v.checkOwner(h.Attempt), v.checkPlaced())
	default:
		err = cmp.Or(v.checkPlain(), v.checkPlaced())
	}
	if err != nil {
		v.close()
		return nil, err
	}
	return v, nil
}

func (n *node) openForeign(b *base, h *task.Held) (*volume, error) {
	if err := task.CheckDir(h.Dir); err != nil {
		return nil, refuse(task.Invalid, "%q cannot be a volume's directory: %v", h.Dir, err)
	}
	if n.load(); b.err != nil {
		return nil, b.err
	}
	if err := n.checkNoStandIn(b, h.Dir); err != nil {
		return nil, err
	}
	dir, err := b.dir.Sub(h.Dir)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, tree.ErrNotDir) {
		return nil, refuse(task.NoRecord, "there is no directory at %s", b.dir.Path(h.Dir)).advise("mount its disk, or put the real directory there")
	} else if err != nil {
		return nil, err
	}
	v := &volume{Record: ledger.Record{Volume: h.Volume, Dir: h.Dir, Foreign: true}, base: b, stage: ledger.Placed, dir: dir}
	if err := n.checkForeign(v); err != nil {
		v.close()
		return nil, err
	}
	return v, nil
}

func (n *node) fence(h *task.Held) error {
	v, err := n.openForJob(h)
	if err != nil {
		return err
	}
	defer v.close()
	if err := n.hold(v, h.Attempt); err != nil {
		return err
	}
	if v.Unwritten && h.NeedsRecord {
		return refuse(task.NoRoom, "%s has no room for a record", v.base.path).advise("free a little space there")
	}
	n.unlock()
	if err := n.awaitUnmounted(v, unmountPatience); err != nil || !h.IfUnchanged {
		return err
	}
	return v.checkUnchanged()
}

// checkUnchanged is for a volume that nothing has mounted.
func (v *volume) checkUnchanged() error {
	if v.Digest == "" {
		return refuse(task.Changed, "%s has no record of how its last pass left it", v.base.dir.Path(v.Dir))
	}
	if digest, err := v.dir.Digest(); err != nil || digest == v.Digest {
		return err
	}
	return refuse(task.Changed, "%s has been changed since it was copied", v.base.dir.Path(v.Dir))
}

// hold takes the volume out of its place, also on a disk that is full.
func (n *node) hold(v *volume, attempt task.Attempt) (err error) {
	if v.stage == ledger.Placed {
		if err := cmp.Or(v.dir.CheckNoMounts(), n.checkHoldsNoLedger(v)); err != nil {
			return err
		}
	}
	if !v.Unwritten {
		if err := v.holdInLedger(attempt); causeOf(err) != task.NoRoom {
			return err
		}
	}
	if v.Record, err = v.base.ledger.FenceUnwritten(v.Record, v.stage, attempt); err == nil {
		v.stage = ledger.Held
	}
	return err
}

// holdInLedger writes the record first: that of a plain volume lays no claim to a directory in the ledger.
func (v *volume) holdInLedger(attempt task.Attempt) error {
	if err := v.base.ledger.Ensure(); err != nil {
		return err
	}
	v.Kind, v.Attempt = task.Fenced, attempt
	if err := v.base.ledger.Write(v.Record); err != nil {
		return err
	}
	if v.stage == ledger.Held {
		// The helper that moved it may have died before it synced.
		return v.base.dir.Sync(path.Dir(v.rel()))
	}
	return v.moveTo(ledger.Held)
}

// awaitUnmounted fails if a process on the node still has the volume mounted after a while. The task must mount the node's /proc.
func (n *node) awaitUnmounted(v *volume, patience time.Duration) error {
	proc := n.readOnlyPath(task.Mount{Host: "/proc", Path: task.NodeProcPath})
	for start := time.Now(); ; time.Sleep(unmountPoll) {
		mounter, err := v.dir.FindMounter(proc)
		if mounter == nil {
			return err
		}
		if time.Since(start) >= patience {
			return refuse(task.StillMounted, "process %d (%s) has %s mounted at %s", mounter.PID, mounter.Command, v.base.dir.Path(v.Dir), mounter.At)
		}
	}
}

func (n *node) readOnlyPath(mount task.Mount) string {
	if n.options.ReadOnlyPath != nil {
		return n.options.ReadOnlyPath(mount)
	}
	return mount.Path
}

func (n *node) unfence(h *task.Held) error {
	b, err := n.locateHeld(h)
	if err != nil {
		return err
	}
	return n.ending(b, h.Attempt, func() error {
		v, err := b.openVolume(h.Volume, h.Dir)
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		} else if err != nil {
			return err
		}
		defer v.close()
		if v.Kind != task.Fenced {
			return nil
		}
		if err := v.checkOwner(h.Attempt); err != nil {
			return err
		}
		return v.release()
	})
}

// leaveHeld takes a fenced volume's directory back to its place.
func (v *volume) leaveHeld() error {
	if v.stage == ledger.Held {
		// For another provisioner's PV, the kubelet may have made an empty directory meanwhile. Any other stays.
		if v.Foreign {
			_ = v.base.dir.Rmdir(v.Dir)
		}
		if err := v.moveTo(ledger.Placed); err != nil {
			return err
		}
	}
	return v.checkPlaced()
}

// release puts a fenced volume back as it was.
func (v *volume) release() error {
	if err := v.leaveHeld(); err != nil {
		return err
	}
	if v.Foreign {
		return v.base.ledger.Forget(v.Record)
	}
	return v.makePlain()
}

//go:build linux

package disk

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"
	"time"

	"github.com/anynode-storage/anynode/helperpod/disk/internal/ledger"
	"github.com/anynode-storage/anynode/helperpod/disk/internal/mirror"
	"github.com/anynode-storage/anynode/helperpod/disk/internal/tree"
	"github.com/anynode-storage/anynode/helperpod/task"
)

// target is a reserved volume during one pass.
type target struct {
	*volume
	node     *node
	pass     *task.Copy
	receiver mirror.Receiver
	// proofs is where the pass records what it has verified. It is nil if no pass will follow.
	proofs *os.File
	begun  time.Time
}

var errFinishedMeanwhile = errors.New("another helper has finished the copy")

// fill has write change the target while the node is unlocked, and makes that durable. write calls begin first.
func (n *node) fill(c *task.Copy, write func(*target) (task.Copied, error)) (task.Copied, error) {
	v, err := n.openTarget(c.To)
	if err != nil {
		return task.Copied{}, err
	}
	defer v.close()
	if v.isPlaced() {
		// The helper that placed it may have died before it synced.
		return task.Copied{}, v.base.dir.Sync(path.Dir(v.Dir))
	}
	t := &target{volume: v, node: n, pass: c, receiver: mirror.Receiver{Target: v.dir, Proceed: v.base.roomGuard()}}
	defer t.closeFiles()
	if err := t.usePrivileges(); err != nil {
		return task.Copied{}, err
	}
	n.unlock()
	copied, err := write(t)
	if err == nil {
		err = t.end()
	}
	copied.NotKept = t.receiver.NotKept()
	if !t.begun.IsZero() {
		copied.Took = time.Since(t.begun)
	}
	if errors.Is(err, errFinishedMeanwhile) {
		return copied, nil
	}
	// No job cleans up after a clone, and half of one that cannot go on would take its neighbours' room.
	if v.Kind == "" && slices.Contains([]task.Cause{task.NoRoom, task.NoRecord, task.CannotKeep}, causeOf(err)) {
		n.abandon(v)
	}
	return copied, err
}

func (t *target) closeFiles() {
	_ = t.proofs.Close() // The sync has reported what Close could.
	if t.receiver.Sums != nil {
		t.receiver.Sums.Close()
	}
}

// usePrivileges holds a receiver to what it was given, and to no less than an earlier one had.
func (t *target) usePrivileges() error {
	if t.pass.Peer == nil {
		return nil
	}
	given := t.pass.Privileges
	t.receiver.Withheld = task.AllPrivileges &^ given
	if missing := t.Privileges &^ given; missing != 0 {
		return t.dir.Wrap("copy to", ".", &mirror.UnprivilegedError{Needs: missing})
	}
	if t.Privileges == given {
		return nil
	}
	t.Privileges = given
	return t.base.ledger.Write(t.Record)
}

// openTarget returns a volume that is staged for this attempt, or placed by it. The caller closes it.
func (n *node) openTarget(to *task.Held) (*volume, error) {
	b, err := n.locate(&to.Location)
	if err != nil {
		return nil, err
	}
	if err := b.checkNotEnded(to.Attempt); err != nil {
		return nil, err
	}
	v, err := b.openVolume(to.Volume, to.Dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, refuse(task.Superseded, "%s has no reservation for %s", b.path, to.Volume)
	} else if err != nil {
		return nil, err
	}
	if v.dir == nil || v.stage == ledger.Trashed {
		err = refuse(task.Superseded, "the copy of %s on %s has been removed", to.Volume, b.path)
	} else {
		err = v.takeOver(to.Attempt)
	}
	if err != nil {
		v.close()
		return nil, err
	}
	return v, nil
}

// lockForCopy takes the lock that lets a helper fill, move or remove a directory in tmp.
func (v *volume) lockForCopy(patience time.Duration) error {
	err := v.dir.Lock(patience)
	if errors.Is(err, tree.ErrLocked) {
		return refuse(task.Busy, "another helper is still copying to %s", v.path())
	}
	return err
}

// begin waits for an earlier helper to stop, and reads what earlier passes have verified.
func (t *target) begin() error {
	t.begun = time.Now()
	if err := t.lockForCopy(lockPatience); err != nil {
		return err
	}
	defer t.node.unlock()
	if err := t.checkStillWanted(); err != nil || t.Kind == "" {
		return err
	}
	if err := t.takeSums(); err != nil {
		return err
	}
	earlier, err := t.base.ledger.OpenProofs(t.Record)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	defer earlier.Close()
	if !t.pass.Final {
		if t.proofs, err = t.base.ledger.CreateProofs(t.Record); err != nil {
			return err
		}
		t.receiver.Verified.RecordTo(t.proofs)
	}
	if t.node.unlock(); earlier == nil {
		return nil
	}
	info, err := earlier.Stat()
	if err != nil {
		return err
	}
	return t.receiver.Verified.Load(earlier, info.Size())
}

// takeSums starts none that no later pass would read.
func (t *target) takeSums() error {
	has, err := t.base.ledger.HasSums(t.Record)
	if err == nil && (has || !t.pass.Final) {
		t.receiver.Sums, err = t.base.ledger.TakeSums(t.Record)
	}
	return err
}

// checkStillWanted locks the node, and fails if anything has happened to the volume since it was opened.
func (t *target) checkStillWanted() error {
	now, err := t.node.openTarget(t.pass.To)
	if err != nil {
		return err
	}
	defer now.close()
	if now.isPlaced() {
		return errFinishedMeanwhile
	}
	if stayed, err := t.node.relock(t.volume); stayed || err != nil {
		return err
	}
	return refuse(task.Superseded, "%s has been reserved anew", t.path())
}

func (t *target) end() error {
	if err := t.dir.SyncFilesystem(); err != nil {
		// The cache may go on showing what the disk has lost, and the next pass would believe it.
		return errors.Join(err, t.dir.Clear())
	}
	if t.pass.Final {
		return t.place()
	}
	if err := t.checkStillWanted(); err != nil || t.proofs == nil {
		return err
	}
	return errors.Join(t.base.ledger.KeepProofs(t.Record), t.base.ledger.KeepSums(t.Record))
}

// place gives a job's copy its digest, with which a Fence can later show that no pod has changed it.
func (t *target) place() (err error) {
	if t.Kind != "" {
		if t.Digest, err = t.dir.Digest(); err != nil {
			return err
		}
	}
	if err := t.checkStillWanted(); err != nil {
		return err
	}
	if t.Kind != "" {
		if err := t.base.ledger.Write(t.Record); err != nil {
			return err
		}
	}
	return t.moveTo(ledger.Placed)
}

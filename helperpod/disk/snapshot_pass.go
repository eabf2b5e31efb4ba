//go:build linux

package disk

import (
	"bytes"
	"cmp"
	"time"

	"github.com/anynode-storage/anynode/helperpod/disk/internal/instant"
	"github.com/anynode-storage/anynode/helperpod/disk/internal/mirror"
	"github.com/anynode-storage/anynode/helperpod/disk/internal/tree"
	"github.com/anynode-storage/anynode/helperpod/task"
)

// longestWrite is how long a direct write may be in flight, by the block layer's usual timeout. Such a write sets the
// ctime when it begins, so a pass can read a file too early. No later pass may skip a file that had changed this recently.
const longestWrite = 30 * time.Second

// copier makes passes over a volume until one is of an instant.
type copier struct {
	snapshot *snapshotting
	from     *source
	to       *volume

	// settled is zero on a filesystem whose ctimes miss writes through mmap. There, a mounted volume is compared by content.
	settled   time.Time
	byContent bool
	// verified is what the latest pass has found equal.
	verified *bytes.Buffer
	// sums spares the later passes a read of the copy. It is nil unless a pause may follow.
	sums *tree.Dir
	// notKept is what the first pass, which sees every file, could not give the copy.
	notKept string
	latest  pass
}

// pass is how one pass went.
type pass struct {
	at   time.Time
	took time.Duration
	// isInstant says that the source did not change during the pass.
	isInstant bool
}

// run needs the node locked, and unlocks it.
func (c *copier) run() (_ task.Method, err error) {
	if c.snapshot.Pause != nil {
		if c.sums, err = c.to.base.ledger.TakeSums(c.to.Record); err != nil {
			return "", err
		}
		defer c.sums.Close()
	}
	c.snapshot.node.unlock()
	if err := c.passWhileRunning(); err != nil || c.latest.isInstant {
		return task.CopiedIdle, err
	}
	switch c.snapshot.WhileInUse {
	case task.CopyAnyway:
		return task.CopiedInUse, nil
	case task.PauseWriters:
		return c.catchUp()
	}
	return "", errChanged(c.from)
}

func errChanged(from *source) *refusalError {
	return refuse(task.InUse, "%s was changed during the copy", from.dir.Path("."))
}

func (c *copier) passWhileRunning() error {
	if err := c.settle(); err != nil {
		return err
	}
	return c.pass(func() error { return nil })
}

// settle does all of a pass that can be done before a pause.
func (c *copier) settle() (err error) {
	if c.settled, err = mirror.Settle(c.from.dir); err != nil || !c.settled.IsZero() {
		return err
	}
	c.byContent, err = c.isMounted()
	return err
}

func (c *copier) isMounted() (bool, error) {
	err := c.snapshot.checkUnmounted(c.from, 0)
	if causeOf(err) == task.InUse {
		return true, nil
	}
	return false, err
}

// pass makes the copy equal to the source, as far as that holds still. It ends at the first error of proceed.
func (c *copier) pass(proceed func() error) error {
	c.latest = pass{at: time.Now()}
	proof := &instant.Proof{Tree: c.from.dir, Settled: c.settled, ByContent: c.byContent, Proceed: proceed}
	if err := proof.Begin(); err != nil {
		return err
	}
	if err := c.mirror(proceed); err != nil {
		return err
	}
	holds, err := proof.Holds()
	if holds && c.settled.IsZero() && !c.byContent {
		var mounted bool
		mounted, err = c.isMounted()
		holds = !mounted
	}
	c.latest.took, c.latest.isInstant = time.Since(c.latest.at), holds
	return err
}

func (c *copier) mirror(proceed func() error) error {
	sender := &mirror.Sender{Source: c.from.dir, Partial: c.snapshot.WhileInUse != task.CopyAnyway, Verify: c.sums != nil}
	if !c.settled.IsZero() {
		sender.Settled = c.settled.Add(-longestWrite)
	}
	checkRoom := c.to.base.roomGuard()
	receiver := &mirror.Receiver{Target: c.to.dir, Sums: c.sums, Proceed: func() error { return cmp.Or(proceed(), checkRoom()) }}
	if c.verified != nil {
		if err := receiver.Verified.Load(c.verified, int64(c.verified.Len())); err != nil {
			return err
		}
	}
	c.verified = &bytes.Buffer{}
	receiver.Verified.RecordTo(c.verified)
	err := sender.CopyTo(receiver)
	c.notKept = cmp.Or(c.notKept, receiver.NotKept())
	return err
}

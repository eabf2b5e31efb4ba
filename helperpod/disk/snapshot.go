//go:build linux

package disk

import (
	"cmp"
	"errors"
	"io/fs"
	"path"
	"time"

	"github.com/anynode-storage/anynode/helperpod/disk/internal/btrfs"
	"github.com/anynode-storage/anynode/helperpod/disk/internal/ledger"
	"github.com/anynode-storage/anynode/helperpod/disk/internal/placement"
	"github.com/anynode-storage/anynode/helperpod/disk/internal/tree"
	"github.com/anynode-storage/anynode/helperpod/task"
)

// snapshotting is one Snapshot on its way. The snapshot is made in tmp, and is complete once it is
// renamed to held.
type snapshotting struct {
	*task.Snapshot
	node   *node
	base   *base
	record ledger.Record
	// notKept is what a copy lacks.
	notKept string
}

func (n *node) snapshot(order *task.Snapshot) task.Result {
	name := order.Attempt.Job
	s := &snapshotting{Snapshot: order, node: n, record: ledger.Record{
		Volume: name, Dir: name, Claim: order.Claim, Kind: task.SnapshotRecord, Attempt: order.Attempt, Taken: task.Taken{Name: order.Name},
	}}
	taken, err := s.run()
	outcome := result(order.Of.Base, err)
	if outcome.Done && taken {
		outcome.Held = []task.HeldRecord{s.base.heldRecord(s.record)}
	}
	outcome.Paused, outcome.Copied.NotKept = n.pause.Lasted(), s.notKept
	return outcome
}

func (s *snapshotting) run() (taken bool, err error) {
	if err := s.record.Check(); err != nil {
		return false, refuse(task.Invalid, "%v", err)
	}
	if s.base, err = s.node.locate(&s.Of); err != nil {
		return false, err
	}
	if taken, err := s.findTaken(); taken || err != nil {
		return taken, err
	}
	if s.Carried.Method != "" {
		return s.takeCarried()
	}
	original, err := s.node.openPlaced(&s.Of)
	if err != nil {
		return false, err
	}
	defer original.close()
	from := &source{dir: original.dir, volume: original}
	s.record.Bytes = from.volume.Bytes
	switch isSubvolume, err := btrfs.IsSubvolume(from.dir); {
	case isSubvolume && err == nil:
		return true, s.takeAtomically(from)
	case s.Copy && err == nil:
		return true, s.takeByCopy(from)
	default:
		return false, err
	}
}

// openEarlier returns what an earlier try has made, or nil. The node must be locked.
func (s *snapshotting) openEarlier() (*volume, error) {
	if err := cmp.Or(s.base.err, s.base.checkNotEnded(s.Attempt)); err != nil {
		return nil, err
	}
	v, err := s.base.openVolume(s.record.Volume, s.record.Dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	if err := v.checkOwner(s.Attempt); err != nil {
		v.close()
		return nil, err
	}
	return v, nil
}

// isSnapshot holds once a snapshot is complete, and until its removal begins.
func (v *volume) isSnapshot() bool {
	return v.Kind == task.SnapshotRecord && v.stage == ledger.Held && v.dir != nil
}

func (s *snapshotting) isTaken(v *volume) bool {
	return v.isSnapshot() && v.Attempt == s.Attempt
}

func (s *snapshotting) findTaken() (bool, error) {
	v, err := s.openEarlier()
	if v == nil {
		return false, err
	}
	defer v.close()
	if !s.isTaken(v) {
		return false, nil
	}
	s.record = v.Record
	// The helper that took it may have died before it synced.
	return true, s.base.dir.Sync(path.Dir(v.rel()))
}

// takeCarried moves the copy before it writes the record, since that of a snapshot lays no claim to a directory in its place.
func (s *snapshotting) takeCarried() (bool, error) {
	v, err := s.openEarlier()
	if v == nil {
		return false, err
	}
	defer v.close()
	if v.Attempt != s.Attempt || v.dir == nil || v.stage != ledger.Placed && v.stage != ledger.Held {
		return false, nil
	}
	if v.stage == ledger.Placed {
		if err := v.moveTo(ledger.Held); err != nil {
			return false, err
		}
	}
	s.record.Bytes, s.record.Taken = v.Bytes, s.Carried
	s.measure(v.dir, quickCount)
	return true, s.base.ledger.Write(s.record)
}

// reserve removes what an earlier try has left, and writes the record. It leaves the node locked.
func (s *snapshotting) reserve(needs task.Size, from *source) error {
	for {
		s.node.load()
		v, err := s.openEarlier()
		if err != nil {
			return err
		} else if v == nil {
			break
		}
		if s.isTaken(v) {
			err = refuse(task.Postponed, "another helper has just taken the snapshot")
		} else {
			// This unlocks the node for a while, so the record is looked for again.
			err = s.node.discardVolume(v)
		}
		if v.close(); err != nil {
			return err
		}
	}
	// A delete may have begun while the node was unlocked.
	if stayed, err := s.node.relock(from.volume); !stayed {
		return cmp.Or(err, unrecorded(s.base, s.Of.Volume))
	}
	c := &creation{node: s.node, original: &original{device: s.base.fs.Device}, Create: &task.Create{
		Bytes: s.record.Reserved(), Overcommit: s.Overcommit, Reserve: &task.Reserve{Needs: needs},
	}}
	if err := cmp.Or(c.checkUsable(s.base), c.checkRoomForCopy(s.base)); err != nil {
		return err
	}
	if _, refusals := placement.Rank(c.Create, []placement.Candidate{s.node.reservations(s.base, s.record.Volume)}); len(refusals) > 0 {
		return asError(&refusals[0])
	}
	if err := s.base.ledger.Ensure(); err != nil {
		return err
	}
	return s.base.ledger.Write(s.record)
}

func (s *snapshotting) takeAtomically(from *source) error {
	if err := cmp.Or(from.dir.CheckNoMounts(), checkNotNested(from)); err != nil {
		return err
	}
	s.node.unlock()
	s.measure(from.dir, quickCount)
	if err := s.reserve(task.Size{}, from); err != nil {
		return err
	}
	at := time.Now()
	if err := btrfs.Snapshot(from.dir, s.base.dir, ledger.Staged.Path(s.record)); err != nil {
		return errors.Join(err, s.base.ledger.Forget(s.record))
	}
	// A workload may have made one just before the snapshot.
	if err := checkNotNested(from); err != nil {
		return err
	}
	return s.finish(task.Atomic, at)
}

// quickCount is how many files are counted ahead of a snapshot that should take no time.
const quickCount = 100_000

var errTooManyFiles = errors.New("there are too many files to count")

// measure notes what the snapshot holds. If the tree cannot be counted within the limit, the record stays as it is.
func (s *snapshotting) measure(dir *tree.Dir, limit int) {
	bytes, _, err := dir.Count(func() error {
		if limit--; limit < 0 {
			return errTooManyFiles
		}
		return nil
	})
	if err == nil {
		s.setHolds(bytes)
	}
}

// setHolds counts a block for the snapshot's own directory, so that an empty one does not reserve its volume's size.
func (s *snapshotting) setHolds(bytes int64) { s.record.Taken.Holds = placement.Add(bytes, 4096) }

func checkNotNested(from *source) error {
	if nested, err := btrfs.HasNested(from.dir); !nested {
		return err
	}
	return refuse(task.NestedSubvolume, "%s holds another subvolume, which its snapshot would leave out", from.volume.path())
}

// finish needs the node locked, and the snapshot whole and durable in tmp.
func (s *snapshotting) finish(method task.Method, at time.Time) error {
	s.record.Taken.Method, s.record.Taken.At = method, at.UTC()
	if err := s.base.ledger.Write(s.record); err != nil {
		return err
	}
	return s.base.ledger.Move(s.record, ledger.Staged, ledger.Held)
}

//go:build linux

package disk

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/anynode-storage/anynode/helperpod/disk/internal/ledger"
	"github.com/anynode-storage/anynode/helperpod/task"
)

// takeByCopy goes by what the node shows, since a pod can come and go unseen by the controller,
// and one that was deleted by force goes on writing.
func (s *snapshotting) takeByCopy(from *source) error {
	s.node.unlock()
	if s.WhileInUse == task.WaitUntilIdle {
		if err := s.checkUnmounted(from, unmountPatience); err != nil {
			return err
		}
	}
	v, err := s.stageCopy(from)
	if err != nil {
		return err
	}
	defer v.close()

	copier := &copier{snapshot: s, from: from, to: v}
	method, err := copier.run()
	if err == nil {
		// The source may have grown or shrunk since it was measured.
		s.measure(v.dir, math.MaxInt)
		err = v.dir.SyncFilesystem()
	}
	if err == nil {
		err = s.checkStillWanted(v)
	}
	if err != nil {
		if !s.isResumedAfter(err) {
			s.node.abandon(v)
		}
		return err
	}
	if err := s.base.ledger.ForgetProofs(s.record); err != nil {
		return err
	}
	s.record.Needs, s.notKept = task.Size{}, copier.notKept
	return s.finish(method, copier.latest.at)
}

// isResumedAfter says whether the next try goes on with this one's copy. A wait for an idle volume has no deadline, so it keeps none.
func (s *snapshotting) isResumedAfter(err error) bool {
	return s.WhileInUse == task.PauseWriters && slices.Contains([]task.Cause{task.InUse, task.TooBusy, task.CannotPause}, causeOf(err))
}

// stageCopy returns a directory in tmp, which no other helper may touch until it is closed. It leaves the node locked.
func (s *snapshotting) stageCopy(from *source) (*volume, error) {
	needs, err := s.node.sizeOf(from)
	if err != nil {
		return nil, err
	}
	s.setHolds(needs.Bytes)
	s.record.Needs = needs
	s.node.load()
	v, err := s.openUnfinished()
	if err != nil {
		return nil, err
	}
	if v == nil {
		if v, err = s.stageEmpty(needs, from); err != nil {
			return nil, err
		}
	}
	if err := v.lockForCopy(0); err != nil {
		v.close()
		return nil, err
	}
	return v, nil
}

// openUnfinished returns the copy that an earlier try has left, or nil. A pass makes it equal to the source, whatever is in it.
func (s *snapshotting) openUnfinished() (*volume, error) {
	v, err := s.openEarlier()
	if v == nil {
		return nil, err
	}
	isStaged := v.stage == ledger.Staged && v.dir != nil
	if isStaged && v.Attempt == s.Attempt {
		return v, nil
	}
	v.close()
	return nil, nil
}

func (s *snapshotting) stageEmpty(needs task.Size, from *source) (*volume, error) {
	if err := s.reserve(needs, from); err != nil {
		return nil, err
	}
	if err := s.base.dir.EnsureDir(ledger.Staged.Path(s.record), 0o700); err != nil {
		return nil, err
	}
	return s.base.openVolume(s.record.Volume, s.record.Dir)
}

// checkStillWanted locks the node, and fails if a Discard has come during the copy.
func (s *snapshotting) checkStillWanted(v *volume) error {
	if stayed, err := s.node.relock(v); !stayed {
		return cmp.Or[error](err, refuse(task.Superseded, "%s was removed during the copy", v.path()))
	}
	return s.base.checkNotEnded(s.Attempt)
}

// checkUnmounted fails with InUse if a process still has the volume mounted after a while.
func (s *snapshotting) checkUnmounted(from *source, patience time.Duration) error {
	err := s.node.awaitUnmounted(from.volume, patience)
	if causeOf(err) == task.StillMounted {
		return refuse(task.InUse, "%s is in use: %v", from.volume.path(), err)
	}
	return err
}

//go:build linux

package disk

import (
	"cmp"
	"errors"
	"io/fs"

	"github.com/anynode-storage/anynode/helperpod/disk/internal/ledger"
	"github.com/anynode-storage/anynode/helperpod/disk/internal/tree"
	"github.com/anynode-storage/anynode/helperpod/task"
)

// volume is a record, with the directory that it lays claim to.
type volume struct {
	ledger.Record
	base  *base
	stage ledger.Stage
	// dir is nil if somebody has removed the directory.
	dir *tree.Dir
}

// openVolume fails with fs.ErrNotExist if there is no record. The caller closes the volume.
func (b *base) openVolume(name, dir string) (*volume, error) {
	record, err := b.ledger.Read(name)
	if errors.Is(err, ledger.ErrDamaged) {
		return nil, refuse(task.NoRecord, "%v", err).advise(mendRecord)
	} else if err != nil {
		return nil, err
	}
	if record.Unwritten && record.Foreign {
		record.Dir = dir
	}
	if record.Dir != dir {
		return nil, refuse(task.NoRecord, "the record of %s names %s, not %s", name, b.dir.Path(record.Dir), b.dir.Path(dir)).
			advise("correct the PV's path or the record, whichever was changed")
	}
	v := &volume{Record: record, base: b}
	if v.stage, err = b.ledger.Stage(record); err != nil {
		return nil, err
	}
	v.dir, err = b.dir.Sub(v.rel())
	if errors.Is(err, tree.ErrNotDir) {
		return nil, refuse(task.NoRecord, "%s is, or lies behind, a symlink or a file", v.path()).
			advise("put the real directory there")
	} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return v, nil
}

const putBack = "put the directory back, with its record"

// openPlaced opens a plain volume that must be whole and in its place. The caller closes it.
func (n *node) openPlaced(l *task.Location) (*volume, error) {
	return n.openIf(l, func(v *volume) error { return cmp.Or(v.checkPlain(), v.checkPlaced()) })
}

// openToRead is openPlaced that also opens a finished snapshot.
func (n *node) openToRead(l *task.Location) (*volume, error) {
	return n.openIf(l, func(v *volume) error {
		switch {
		case v.isSnapshot():
			return nil
		case v.Kind == task.SnapshotRecord:
			return refuse(task.NoRecord, "the snapshot %s in %s is unfinished, or has been removed", v.Volume, v.base.path).advise("use another snapshot")
		}
		return cmp.Or(v.checkPlain(), v.checkPlaced())
	})
}

func (n *node) openIf(l *task.Location, check func(*volume) error) (*volume, error) {
	b, err := n.locate(l)
	if err != nil {
		return nil, err
	}
	v, err := b.openVolume(l.Volume, l.Dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, unrecorded(b, l.Volume)
	} else if err != nil {
		return nil, err
	}
	if err := check(v); err != nil {
		v.close()
		return nil, err
	}
	return v, nil
}

func unrecorded(b *base, volume string) error {
	return refuse(task.NoRecord, "%s has no record of %s", b.path, volume).advise(putBack)
}

func (v *volume) checkPlaced() error {
	if v.isPlaced() {
		return nil
	}
	return refuse(task.NoRecord, "the directory of %s is not at %s", v.Volume, v.base.dir.Path(v.Dir)).advise(putBack)
}

// moveTo takes the volume to another stage.
func (v *volume) moveTo(stage ledger.Stage) error {
	err := v.base.ledger.Move(v.Record, v.stage, stage)
	if err == nil {
		v.stage = stage
	} else if stage == ledger.Placed && (errors.Is(err, fs.ErrExist) || isBlocked(err)) {
		return occupied(v.base, v.Dir)
	}
	return err
}

func (v *volume) isPlaced() bool {
	return v.stage == ledger.Placed && v.dir != nil
}

// rel is where the volume's directory is, below the base path.
func (v *volume) rel() string {
	return v.stage.Path(v.Record)
}

func (v *volume) path() string {
	return v.base.dir.Path(v.rel())
}

func (v *volume) close() {
	if v.dir != nil {
		v.dir.Close()
	}
}

// relock locks the node again, and says whether the volume's directory has stayed where it was.
func (n *node) relock(v *volume) (stayed bool, err error) {
	if n.lock(); v.base.err != nil {
		return false, v.base.err
	}
	return v.base.dir.Holds(v.rel(), v.dir)
}

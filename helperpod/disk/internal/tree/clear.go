//go:build linux

package tree

import (
	"errors"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
)

// A pass misses what moves meanwhile, and some filesystems skip names while
// others are removed. The limit ends a race with a process that keeps writing.
const maxPasses = 100

// ErrStillWritten says that a tree fills up as fast as it is cleared.
var ErrStillWritten = errors.New("a process keeps writing there")

// Clear removes all that is below d, whatever protects it. Others may change the tree meanwhile, or clear it too.
func (d *Dir) Clear() error {
	// Only the first pass is shared out, since it leaves the directories above those that it has handed over.
	for pass, workers := 0, d.Workers(); pass < maxPasses; pass, workers = pass+1, 1 {
		var group errgroup.Group
		group.SetLimit(workers - 1)
		if err := errors.Join(d.clearOnce(&group), group.Wait()); err != nil {
			return err
		}
		if empty, err := d.IsEmpty("."); empty || err != nil {
			return err
		}
	}
	return d.Wrap("empty", ".", ErrStillWritten)
}

// clearOnce hands a subdirectory to the group whenever that has room for one.
func (d *Dir) clearOnce(group *errgroup.Group) error {
	err := d.Walk(Visitor{Left: rmdirUnlessChanged, Entry: func(parent *Dir, name string) (enter bool, err error) {
		if isDir, err := unlinkUnlessDir(parent, name); !isDir {
			return false, err
		}
		// If it cannot be opened, the walk finds out why.
		child, _ := parent.Sub(name)
		if child == nil {
			return true, nil
		}
		handed := group.TryGo(func() error {
			defer child.Close()
			return child.clearOnce(group)
		})
		if !handed {
			child.Close()
		}
		return !handed, nil
	}})
	if errors.Is(err, ErrMoved) {
		return nil
	}
	return err
}

func unlinkUnlessDir(parent *Dir, name string) (isDir bool, err error) {
	err = parent.Unlink(name)
	if mayBeProtected(err) && parent.unprotect() == nil {
		err = parent.Unlink(name)
	}
	if errors.Is(err, unix.EISDIR) {
		return true, nil
	}
	return false, err
}

func rmdirUnlessChanged(parent *Dir, name string) error {
	err := parent.Rmdir(name)
	if errors.Is(err, unix.ENOTEMPTY) || errors.Is(err, unix.ENOTDIR) {
		return nil
	}
	return err
}

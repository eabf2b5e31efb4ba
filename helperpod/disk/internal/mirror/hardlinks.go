//go:build linux

package mirror

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/anynode-storage/anynode/helperpod/disk/internal/tree"
	"github.com/anynode-storage/anynode/helperpod/task"
)

// hardLinks is a directory with one more name for each file that has several, made from its identity
// in the source. It stands in for a table that could outgrow memory. Hard links cannot leave a subvolume
// or a quota's project, so it lies in the target. The next pass prunes one that was left behind.
type hardLinks struct {
	mu sync.Mutex
	// dir is nil until a file needs it.
	dir     *tree.Dir
	dirName string
	// full has the inodes of the files that have all the names that the filesystem allows, and so none here.
	full map[string]uint64
}

func (h *hardLinks) name() string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.dirName
}

func (h *hardLinks) ensure(target *tree.Dir) (err error) {
	if h.dir != nil {
		return nil
	}
	h.full = map[string]uint64{}
	h.dirName = task.LedgerDir + "-links-" + rand.Text()
	if err := target.EnsureDir(h.dirName, 0o700); err != nil {
		return err
	}
	h.dir, err = target.Sub(h.dirName)
	return err
}

func (h *hardLinks) remove(target *tree.Dir) error {
	if h.dir == nil {
		return nil
	}
	return removeAll(target, h.dirName)
}

func (h *hardLinks) close() {
	if h.dir != nil {
		h.dir.Close()
	}
}

// manyNames is few enough that a file's old and new names fit together on ext4, which allows 65,000.
// A file with more is made anew in each pass.
const manyNames = 30_000

// beginLinked begins a file at the first of its names, and links the others to it.
func (s *stream) beginLinked(o *open) (have, error) {
	s.links.mu.Lock()
	defer s.links.mu.Unlock()
	if err := s.links.ensure(s.Target); err != nil {
		return have{}, err
	}
	identity := fmt.Sprintf("%d-%d", o.Links.Device, o.Links.Inode)
	first, err := lstat(s.links.dir, identity)
	if err != nil {
		return have{}, err
	}
	here, err := lstat(s.cursor.Dir, o.Name)
	if err != nil {
		return have{}, err
	}
	if inode, isFull := s.links.full[identity]; isFull && here.Ino != inode {
		return have{}, s.cursor.Wrap("link", o.Name, fmt.Errorf("%w a file with %d hard links", ErrCannotKeep, o.Names))
	} else if isFull {
		return have{Equal: true}, nil
	}
	if first.Mode == 0 {
		return s.beginFirstName(o, identity, &here)
	}
	if here.Ino == first.Ino {
		return have{Equal: true}, nil
	}
	return have{Equal: true}, s.replace(o.Name, func(parent int, name string) error { return s.links.addName(identity, first.Ino, parent, name) })
}

func (s *stream) beginFirstName(o *open, identity string, here *unix.Stat_t) (have, error) {
	remember := func(as string) error {
		return s.cursor.InParent("link", o.Name, func(parent int, name string) error {
			return tree.DespiteProtection(parent, name, func() error { return unix.Linkat(parent, name, s.links.dir.Fd(), as, 0) })
		})
	}
	o.Keep = false
	areRegular := kindOf(here.Mode) == unix.S_IFREG && kindOf(o.Metadata.Mode) == unix.S_IFREG
	if areRegular && max(uint64(here.Nlink), o.Names) <= manyNames { //nolint:unconvert // Nlink has 32 bits on arm64.
		// Names that were one file at the last pass may be two by now, and only one of those can keep it.
		err := remember(fmt.Sprintf("kept-%d", here.Ino))
		if err != nil && !errors.Is(err, fs.ErrExist) {
			return have{}, err
		}
		o.Keep = err == nil
	}
	if err := s.begin(o); err != nil {
		return have{}, err
	}
	return have{Usable: o.Keep}, remember(identity)
}

// addName gives up the file's name in this directory if the filesystem allows it no further one.
func (h *hardLinks) addName(identity string, inode uint64, parent int, name string) error {
	return tree.DespiteProtection(h.dir.Fd(), identity, func() error {
		if err := unix.Linkat(h.dir.Fd(), identity, parent, name, 0); !errors.Is(err, unix.EMLINK) {
			return err
		}
		// The link would have failed with EEXIST, so this replaces nothing.
		if err := unix.Renameat(h.dir.Fd(), identity, parent, name); err != nil {
			return err
		}
		h.full[identity] = inode
		return nil
	})
}

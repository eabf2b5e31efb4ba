//go:build linux

// Package instant proves that a tree did not change while it was read, so that a copy is of one instant.
//
// The proof rests on each inode's ctime, which no program can set, and which a directory gets whenever a name
// in it comes or goes. A write sets the ctime when it begins. So a copy that passes has every write that was
// complete at the instant, none that began later, and any part of those in flight: what a power cut would leave.
package instant

import (
	"errors"
	"hash/maphash"
	"io/fs"
	"time"

	"golang.org/x/sys/unix"

	"github.com/anynode-storage/anynode/helperpod/disk/internal/tree"
)

// Proof is the state of a tree before it is read. The caller sets the exported fields, and calls Begin and then Holds.
type Proof struct {
	Tree *tree.Dir
	// Settled comes from mirror.Settle. A file that has changed since may have dirty pages, to which
	// mmap can write without setting the ctime, so Begin writes those back. Zero leaves that out.
	Settled time.Time
	// ByContent also reads every file, for a filesystem on which mmap may never set the ctime.
	ByContent bool
	// Proceed, if set, is called before each file. Its error ends the work.
	Proceed func() error

	began  time.Time
	before uint64
	// spoilt says that the tree changed during Begin.
	spoilt bool
}

// Begin fixes the instant. It takes as long for a tree that changes as for one that does not, so a pass can be timed.
func (p *Proof) Begin() error {
	p.began = kernelTime(unix.CLOCK_REALTIME)
	if err := p.awaitNextTimestamp(); err != nil {
		return err
	}
	var err error
	p.before, err = p.fingerprint(p.prepare)
	if errors.Is(err, tree.ErrMoved) {
		p.spoilt = true
		return nil
	}
	return err
}

// Holds says whether the tree is as Begin found it.
func (p *Proof) Holds() (bool, error) {
	after, err := p.fingerprint(func(*tree.Dir, string, *unix.Stat_t) error { return nil })
	if errors.Is(err, tree.ErrMoved) {
		return false, nil
	}
	return err == nil && !p.spoilt && after == p.before, err
}

// awaitNextTimestamp returns once a change would get a later ctime than any change before began has got.
func (p *Proof) awaitNextTimestamp() error {
	var top unix.Stat_t
	if err := unix.Fstat(p.Tree.Fd(), &top); err != nil {
		return p.Tree.Wrap("stat", ".", err)
	}
	// ext4 with small inodes keeps whole seconds.
	if top.Ctim.Nsec == 0 {
		p.began = p.began.Truncate(time.Second).Add(time.Second)
	}
	for kernelTime(unix.CLOCK_REALTIME_COARSE).Before(p.began) {
		_ = unix.Nanosleep(new(unix.NsecToTimespec(time.Millisecond.Nanoseconds())), nil) // A signal only ends it early.
	}
	return nil
}

// kernelTime reads the clocks that a file's times come from.
func kernelTime(clock int32) time.Time {
	var now unix.Timespec
	_ = unix.ClockGettime(clock, &now) // It fails only for a clock that does not exist.
	return time.Unix(now.Unix())
}

// prepare sees to it that the next change of a file changes its ctime.
func (p *Proof) prepare(parent *tree.Dir, name string, stat *unix.Stat_t) error {
	changed := time.Unix(stat.Ctim.Unix())
	// A second change could get the same ctime. One in the future is from before the clock was set back.
	if !changed.Before(p.began) && !changed.After(kernelTime(unix.CLOCK_REALTIME)) {
		p.spoilt = true
	}
	if !isRegular(stat) || p.Settled.IsZero() || changed.Before(p.Settled) {
		return nil
	}
	return withFile(parent, name, func(fd int) error {
		// Unlike fsync, this waits for no journal and flushes no drive's cache.
		return unix.SyncFileRange(fd, 0, 0, unix.SYNC_FILE_RANGE_WRITE_AND_WAIT)
	})
}

var seed = maphash.MakeSeed()

// state is what tells one version of a file from another.
type state struct {
	inode, content uint64
	size, changed  int64
}

// fingerprint stands for the state of all files, in any order. It calls visit for each.
func (p *Proof) fingerprint(visit func(parent *tree.Dir, name string, stat *unix.Stat_t) error) (sum uint64, _ error) {
	add := func(parent *tree.Dir, name string) (isDir bool, err error) {
		if p.Proceed != nil {
			if err := p.Proceed(); err != nil {
				return false, err
			}
		}
		var stat unix.Stat_t
		if err := unix.Fstatat(parent.Fd(), name, &stat, unix.AT_SYMLINK_NOFOLLOW); errors.Is(err, fs.ErrNotExist) {
			return false, nil
		} else if err != nil {
			return false, parent.Wrap("stat", name, err)
		}
		if err := visit(parent, name, &stat); err != nil {
			return false, err
		}
		file := state{inode: stat.Ino, size: stat.Size, changed: stat.Ctim.Nano()}
		if p.ByContent && isRegular(&stat) {
			file.content, err = sumOfContent(parent, name, stat.Size)
		}
		sum += maphash.Comparable(seed, file)
		return stat.Mode&unix.S_IFMT == unix.S_IFDIR, err
	}
	if _, err := add(p.Tree, "."); err != nil {
		return 0, err
	}
	err := p.Tree.Walk(tree.Visitor{Entry: add})
	return sum, err
}

// Package clone copies a tree with all that its files carry.
//
// The source belongs to its users, who may change it during the copy, so every
// file is pinned by a descriptor before it is looked at. The target must be
// closed to them.
package clone

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"

	"golang.org/x/sys/unix"

	"github.com/anynode-storage/anynode/helperpod/disk/internal/tree"
	"github.com/anynode-storage/anynode/helperpod/task"
)

type copier struct {
	target *tree.Cursor
	// links has one more name for each file with hard links, made from its
	// identity in the source. It stands in for a table that could outgrow memory.
	links *tree.Dir
	// entered waits for the directories to be filled, which changes their times.
	entered []metadata
}

// Copy fills the empty directory target from source, and gives it source's metadata.
func Copy(source, target *tree.Dir) error {
	top, err := readMetadata(source.Fd())
	if err != nil {
		return source.Wrap("copy", ".", err)
	}
	// Hard links cannot leave a subvolume or a quota's project, so this is inside the target.
	linksName := task.LedgerDir + "-links-" + rand.Text()
	if err := target.EnsureDir(linksName, 0o700); err != nil {
		return err
	}
	if err := copyEntries(source, target, linksName); err != nil {
		return err
	}
	if err := target.Rmdir(linksName); err != nil {
		return err
	}
	return target.Change("copy metadata to", ".", func() error { return top.apply(target.Fd(), ".") })
}

func copyEntries(source, target *tree.Dir, linksName string) error {
	links, err := target.Sub(linksName)
	if err != nil {
		return err
	}
	defer links.Close()
	cursor, err := target.Cursor()
	if err != nil {
		return err
	}
	defer cursor.Close()
	c := copier{target: cursor, links: links}
	if err := source.Walk(tree.Visitor{Entry: c.entry, Entered: c.enter, Left: c.leave}); err != nil {
		return err
	}
	return links.Clear()
}

func (c *copier) entry(parent *tree.Dir, name string) (isDir bool, err error) {
	// O_PATH opens no device, and waits for no pipe.
	pinned, err := parent.OpenFd(name, unix.O_PATH|unix.O_NOFOLLOW, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	defer func() { _ = unix.Close(pinned) }()
	meta, err := readMetadata(pinned)
	if err != nil || meta.kind() == unix.S_IFDIR {
		return err == nil, parent.Wrap("copy", name, err)
	}
	return false, parent.Change("copy", name, func() error { return c.copyOrLink(pinned, meta, name) })
}

func (c *copier) copyOrLink(pinned int, meta metadata, name string) error {
	if meta.stat.Nlink < 2 {
		return copyFile(pinned, meta, c.target.Fd(), name)
	}
	identity := fmt.Sprintf("%d-%d", meta.stat.Dev, meta.stat.Ino)
	if err := unix.Linkat(c.links.Fd(), identity, c.target.Fd(), name, 0); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := copyFile(pinned, meta, c.target.Fd(), name); err != nil {
		return err
	}
	return unix.Linkat(c.target.Fd(), name, c.links.Fd(), identity, 0)
}

func (c *copier) enter(dir *tree.Dir, name string) error {
	meta, err := readMetadata(dir.Fd())
	if err != nil {
		return dir.Wrap("copy", ".", err)
	}
	c.entered = append(c.entered, meta)
	if err := c.target.EnsureDir(name, 0o700); err != nil {
		return err
	}
	return c.target.Down(name)
}

func (c *copier) leave(_ *tree.Dir, name string) error {
	meta := c.entered[len(c.entered)-1]
	c.entered = c.entered[:len(c.entered)-1]
	if err := c.target.Up(); err != nil {
		return err
	}
	return c.target.InParent("copy metadata to", name, meta.apply)
}

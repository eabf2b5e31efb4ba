//go:build linux

package mirror

import (
	"errors"
	"io/fs"

	"golang.org/x/sys/unix"

	"github.com/anynode-storage/anynode/helperpod/disk/internal/tree"
)

var errNotRegular = errors.New("it is not a regular file any more")

// lookAt answers an Offer.
func (s *stream) lookAt(offers []offer) (*reply, error) {
	if len(offers) > batchSize {
		return nil, violation("it offered %d files at once", len(offers))
	}
	files := make([]have, len(offers))
	for i, o := range offers {
		if err := checkName(o.Name); err != nil {
			return nil, err
		}
		stat, err := lstat(s.cursor.Dir, o.Name)
		if err != nil {
			return nil, err
		}
		// A change to a file with more names would show under those too.
		if kindOf(stat.Mode) != unix.S_IFREG || stat.Nlink != 1 {
			continue
		}
		if p := proofOf(o.Stamp, stampOf(&stat)); s.Verified.has(p) {
			s.Verified.add(p)
			files[i].Equal = true
			continue
		}
		if files[i].Usable = true; stat.Size == o.Stamp.Size && stat.Size <= blockSize {
			if files[i].Sum, err = s.sumOfSmall(o.Name, stat.Size); err != nil {
				return nil, err
			}
		}
	}
	return &reply{Files: files}, nil
}

func (s *stream) sumOfSmall(name string, size int64) (*sum, error) {
	fd, err := openRegular(s.cursor.Dir, name, unix.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer func() { _ = unix.Close(fd) }()
	err = readAt(fd, s.buffer[:size], 0)
	return new(s.summer.of(s.buffer[:size])), s.cursor.Wrap("read", name, err)
}

func openRegular(parent *tree.Dir, name string, access int) (int, error) {
	file, err := pin(parent, name)
	if err != nil {
		return -1, err
	}
	defer file.close()
	if kindOf(file.stat.Mode) != unix.S_IFREG {
		return -1, parent.Wrap("open", name, errNotRegular)
	}
	fd, err := file.open(access)
	return fd, parent.Wrap("open", name, err)
}

func (s *stream) open(o *open) (*reply, error) {
	if err := checkName(o.Name); err != nil {
		return nil, err
	}
	if err := s.checkPrivileges(&o.Metadata); err != nil {
		return nil, s.cursor.Wrap("copy to", o.Name, err)
	}
	if o.Links == nil {
		return nil, s.begin(o)
	}
	file, err := s.beginLinked(o)
	return &reply{Files: []have{file}}, err
}

// begin leaves a regular file open. Any other has no content, and is complete.
func (s *stream) begin(o *open) error {
	switch kind := kindOf(o.Metadata.Mode); {
	case kind == unix.S_IFREG && o.Keep:
		return s.keep(o)
	case kind == unix.S_IFREG:
		return s.replace(o.Name, func(parent int, name string) error {
			fd, err := unix.Openat(parent, name, unix.O_RDWR|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
			if err != nil {
				return err
			}
			return s.beginNew(o, fd)
		})
	case kind == unix.S_IFLNK:
		return s.makeSpecial(o, func(parent int, name string) error { return unix.Symlinkat(o.Target, parent, name) })
	case kind == unix.S_IFIFO, kind == unix.S_IFSOCK, kind == unix.S_IFCHR, kind == unix.S_IFBLK:
		return s.makeSpecial(o, func(parent int, name string) error { return unix.Mknodat(parent, name, kind, int(o.Device)) })
	}
	return violation("%o is not the mode of a file", o.Metadata.Mode)
}

func (s *stream) beginNew(o *open, fd int) (err error) {
	s.file = &incoming{open: o, fd: fd, parent: s.cursor.Dir}
	if o.Metadata.Flags&tree.NoCOW != 0 {
		// btrfs takes this flag only while the file is empty. Close finds out whether it has.
		if _, err := trySetFlag(fd, tree.NoCOW); err != nil {
			return err
		}
	}
	s.file.sums, err = s.openSums(fd, o.Size)
	return err
}

func (s *stream) keep(o *open) error {
	// A file that an earlier pass has protected cannot be opened for writing.
	readOnly, err := openRegular(s.cursor.Dir, o.Name, unix.O_RDONLY)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(readOnly) }()
	return s.cursor.Change("copy to", o.Name, func() error {
		sums, err := s.openSums(readOnly, o.Size)
		if err != nil {
			return err
		}
		fd, err := reopenToWrite(readOnly)
		if err != nil {
			sums.close()
			return err
		}
		s.file = &incoming{open: o, fd: fd, parent: s.cursor.Dir, size: o.Size, sums: sums}
		return unix.Ftruncate(fd, o.Size)
	})
}

func reopenToWrite(fd int) (int, error) {
	if err := tree.ChangeFlags(fd, 0, tree.Protective); err != nil {
		return -1, err
	}
	return (&pinned{fd: fd}).open(unix.O_RDWR)
}

// replace calls create, which must fail if the name is taken, and follow no symlink.
func (s *stream) replace(name string, create func(parent int, name string) error) error {
	if err := s.cursor.InParent("copy to", name, create); !errors.Is(err, fs.ErrExist) {
		return err
	}
	if err := removeAll(s.cursor.Dir, name); err != nil {
		return err
	}
	return s.cursor.InParent("copy to", name, create)
}

func (s *stream) makeSpecial(o *open, create func(parent int, name string) error) error {
	if err := s.replace(o.Name, create); err != nil {
		return err
	}
	file, err := pin(s.cursor.Dir, o.Name)
	if err != nil {
		return err
	}
	defer file.close()
	if kindOf(file.stat.Mode) != kindOf(o.Metadata.Mode) {
		return violation("two streams make %s", s.cursor.Path(o.Name))
	}
	return s.cursor.Change("copy metadata to", o.Name, func() error {
		return s.apply(&o.Metadata, copied{handle: handle{fd: file.fd, onlyPins: true}, parent: s.cursor.Dir, name: o.Name})
	})
}

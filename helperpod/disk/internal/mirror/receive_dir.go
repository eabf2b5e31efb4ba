//go:build linux

package mirror

import (
	"errors"
	"io/fs"

	"golang.org/x/sys/unix"

	"github.com/anynode-storage/anynode/helperpod/disk/internal/tree"
)

const defaultACL = "system.posix_acl_default"

// listing is how far the stream's directory has been listed for the sender.
type listing struct {
	tree.Listing
	ended bool
	// pruned asks for one more listing, since some filesystems skip names while others are removed.
	pruned bool
}

func (s *stream) visit(v *visit) (*reply, error) {
	s.close()
	cursor, err := s.Target.Cursor()
	if err != nil {
		return nil, err
	}
	s.cursor, s.depth, s.fromTop = cursor, 0, len(v.Path) == 0
	for _, name := range v.Path {
		if err := checkName(name); err != nil {
			return nil, err
		}
		if err := s.cursor.Down(name); err != nil {
			return nil, err
		}
	}
	return s.beginListing()
}

func (s *stream) enter(e *enter) (*reply, error) {
	if err := s.ensureDir(e.Name); err != nil {
		return nil, err
	}
	if err := s.cursor.Down(e.Name); err != nil {
		return nil, err
	}
	if s.depth++; e.New {
		return nil, nil
	}
	return s.beginListing()
}

func (s *stream) beginListing() (*reply, error) {
	// Flags would keep new files out, and those would inherit the ACL. Leave puts both back.
	if err := errors.Join(tree.ChangeFlags(s.cursor.Fd(), 0, tree.Protective), removeAttribute(s.cursor.Fd(), defaultACL)); err != nil {
		return nil, s.cursor.Wrap("copy to", ".", err)
	}
	s.listing = listing{}
	return s.list()
}

func (s *stream) list() (*reply, error) {
	var names []string
	for !s.listing.ended && len(names) < batchSize {
		name, err := s.listing.Next(s.cursor.Dir)
		if err != nil {
			return nil, err
		}
		if s.listing.ended = name == ""; name != "" && name != s.links.name() {
			names = append(names, name)
		}
	}
	return &reply{Names: names, More: !s.listing.ended || s.listing.pruned}, nil
}

func (s *stream) prune(gone []string) (*reply, error) {
	for _, name := range gone {
		if err := checkName(name); err != nil {
			return nil, err
		}
		if err := removeAll(s.cursor.Dir, name); err != nil {
			return nil, err
		}
		s.listing.pruned = true
	}
	if s.listing.ended {
		s.listing = listing{}
	}
	return s.list()
}

func (s *stream) ensureDir(name string) error {
	if err := checkName(name); err != nil {
		return err
	}
	mkdir := func() error {
		return s.cursor.InParent("mkdir", name, func(parent int, name string) error { return unix.Mkdirat(parent, name, 0o700) })
	}
	if err := mkdir(); !errors.Is(err, fs.ErrExist) {
		return err
	}
	if stat, err := lstat(s.cursor.Dir, name); err != nil || kindOf(stat.Mode) == unix.S_IFDIR {
		return err
	}
	if err := s.cursor.Unlink(name); err != nil {
		return err
	}
	return mkdir()
}

func (s *stream) leave(m *metadata) error {
	if s.fromTop && s.depth == 0 {
		// Other streams may yet need the directory of hard links there. Finish brings the metadata again.
		return nil
	}
	if err := s.applyToDir(m, s.cursor.Dir); err != nil || s.depth == 0 {
		return err
	}
	s.depth--
	return s.cursor.Up()
}

// removeAll removes a file, or a directory with all that is in it.
func removeAll(parent *tree.Dir, name string) error {
	if err := parent.Unlink(name); !errors.Is(err, unix.EISDIR) {
		return err
	}
	dir, err := parent.Sub(name)
	if err != nil {
		return err
	}
	defer dir.Close()
	if err := dir.Clear(); err != nil {
		return err
	}
	return parent.Rmdir(name)
}

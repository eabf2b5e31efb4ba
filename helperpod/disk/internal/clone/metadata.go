package clone

import (
	"errors"
	"fmt"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/anynode-storage/anynode/helperpod/disk/internal/tree"
)

type metadata struct {
	stat       unix.Stat_t
	attributes []attribute
}

// attribute is an extended attribute. ACLs and file capabilities are among them.
type attribute struct {
	name  string
	value []byte
}

func (m metadata) kind() uint32 {
	return m.stat.Mode & unix.S_IFMT
}

func readMetadata(fd int) (metadata, error) {
	var m metadata
	if err := unix.Fstat(fd, &m.stat); err != nil || m.kind() == unix.S_IFLNK {
		return m, err
	}
	file := tree.ProcPath(fd)
	names, err := readSized(func(buffer []byte) (int, error) { return unix.Listxattr(file, buffer) })
	if err != nil && !errors.Is(err, unix.ENOTSUP) {
		return m, err
	}
	for name := range strings.SplitSeq(string(names), "\x00") {
		if name == "" || isNodesOwn(name) {
			continue
		}
		value, err := readSized(func(buffer []byte) (int, error) { return unix.Getxattr(file, name, buffer) })
		if err == nil {
			m.attributes = append(m.attributes, attribute{name: name, value: value})
		} else if !errors.Is(err, unix.ENODATA) {
			return m, fmt.Errorf("read the attribute %q: %w", name, err)
		}
	}
	return m, nil
}

// isNodesOwn picks out labels such as SELinux's, which the node gives to each volume anew.
func isNodesOwn(name string) bool {
	return strings.HasPrefix(name, "security.") && name != "security.capability"
}

// readSized asks for the size of a value and then for the value, until the two agree.
func readSized(read func(buffer []byte) (int, error)) ([]byte, error) {
	for {
		size, err := read(nil)
		if size <= 0 {
			return nil, err
		}
		buffer := make([]byte, size)
		if size, err = read(buffer); !errors.Is(err, unix.ERANGE) {
			return buffer[:max(size, 0)], err
		}
	}
}

func (m metadata) apply(parent int, name string) error {
	// The owner comes first, because chown drops capabilities and the setuid bit.
	if err := unix.Fchownat(parent, name, int(m.stat.Uid), int(m.stat.Gid), unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return err
	}
	for _, a := range m.attributes {
		if err := unix.Lsetxattr(tree.ProcPath(parent)+"/"+name, a.name, a.value, 0); err != nil {
			return fmt.Errorf("set the attribute %q: %w", a.name, err)
		}
	}
	// A symlink has no mode of its own: chmod would change its target.
	if m.kind() != unix.S_IFLNK {
		if err := unix.Fchmodat(parent, name, m.stat.Mode&^unix.S_IFMT, 0); err != nil {
			return err
		}
	}
	return unix.UtimesNanoAt(parent, name, []unix.Timespec{m.stat.Atim, m.stat.Mtim}, unix.AT_SYMLINK_NOFOLLOW)
}

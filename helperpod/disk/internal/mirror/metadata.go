//go:build linux

package mirror

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/anynode-storage/anynode/helperpod/disk/internal/tree"
	"github.com/anynode-storage/anynode/helperpod/task"
)

// copiedFlags leaves out those that only tell how one filesystem stores a file.
// It is in the order that they are set in: an immutable file takes no other.
var copiedFlags = []struct {
	flag tree.Flags
	name string
}{
	{tree.NoCOW, "the NOCOW flag"}, {tree.NoDump, "the nodump flag"}, {tree.NoAtime, "the noatime flag"},
	{tree.Sync, "the sync flag"}, {tree.DirSync, "the dirsync flag"},
	{tree.AppendOnly, "the append-only flag"}, {tree.Immutable, "the immutable flag"},
}

// metadata is what a file carries beside its content.
type metadata struct {
	// Mode has the kind of file too.
	Mode, Owner, Group uint32
	Accessed, Modified unix.Timespec
	Attributes         []attribute
	Flags              tree.Flags
	// Subvolume marks a btrfs subvolume inside the source. Its copy is a plain directory.
	Subvolume bool
}

// attribute is an extended attribute. ACLs and file capabilities are among them.
type attribute struct {
	Name  string
	Value []byte
}

// handle is a descriptor of a file. One that only pins it has no calls of its own for attributes, flags and the mode.
type handle struct {
	fd       int
	onlyPins bool
}

// readMetadata needs CAP_SYS_ADMIN. Without it, the kernel hides the attributes trusted.* and reports no error.
func readMetadata(h handle, stat *unix.Stat_t) (metadata, error) {
	m := metadata{Mode: stat.Mode, Owner: stat.Uid, Group: stat.Gid, Accessed: stat.Atim, Modified: stat.Mtim}
	if !h.onlyPins {
		flags, err := tree.FlagsOf(h.fd)
		if err != nil {
			return m, fmt.Errorf("read its flags: %w", err)
		}
		for _, each := range copiedFlags {
			m.Flags |= flags & each.flag
		}
	}
	names, err := h.attributeNames()
	for _, name := range names {
		// This path ends at the pinned file, also if that is a symlink.
		value, err := readSized(func(buffer []byte) (int, error) { return unix.Getxattr(tree.ProcPath(h.fd), name, buffer) })
		if err == nil {
			m.Attributes = append(m.Attributes, attribute{Name: name, Value: value})
		} else if !errors.Is(err, unix.ENODATA) {
			return m, fmt.Errorf("read the attribute %q: %w", name, err)
		}
	}
	return m, err
}

func readDirMetadata(dir *tree.Dir) (m metadata, err error) {
	var stat unix.Stat_t
	if err = unix.Fstat(dir.Fd(), &stat); err == nil {
		m, err = readMetadata(handle{fd: dir.Fd()}, &stat)
	}
	return m, dir.Wrap("read", ".", err)
}

func (h handle) attributeNames() ([]string, error) {
	names, err := readSized(func(buffer []byte) (int, error) {
		if h.onlyPins {
			return unix.Listxattr(tree.ProcPath(h.fd), buffer)
		}
		return unix.Flistxattr(h.fd, buffer)
	})
	if errors.Is(err, unix.ENOTSUP) {
		return nil, nil
	}
	return slices.DeleteFunc(strings.FieldsFunc(string(names), func(r rune) bool { return r == 0 }), isNodesOwn), err
}

// nodesOwn are the labels and signatures of a node's security modules, and the second name that XFS gives to each ACL.
var nodesOwn = []string{"security.selinux", "security.apparmor", "security.ima", "security.evm", "trusted.SGI_ACL_FILE", "trusted.SGI_ACL_DEFAULT"}

// isNodesOwn picks out the attributes that are never copied, and never removed.
func isNodesOwn(name string) bool {
	return slices.Contains(nodesOwn, name) || strings.HasPrefix(name, "security.SMACK64")
}

func needsSysAdmin(a attribute) bool {
	isSecurity := strings.HasPrefix(a.Name, "security.") && a.Name != "security.capability"
	return isSecurity || strings.HasPrefix(a.Name, "trusted.")
}

// needs returns what it takes to give a file this metadata.
func (m *metadata) needs() (needs task.Privileges) {
	if slices.ContainsFunc(m.Attributes, needsSysAdmin) {
		needs |= task.SetAttributes
	}
	if m.Flags&tree.Protective != 0 {
		needs |= task.SetFlags
	}
	return needs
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

package task

import (
	"errors"
	"fmt"
	"path"
	"strings"
	"unicode"
	"unicode/utf8"
)

// LedgerDir is the directory in each base path that holds anynode's own files.
const LedgerDir = ".anynode"

// PrivateDir is closed to the node's users, and holds the volumes of a base path that is open to them.
// No namespace or claim can have this name.
const PrivateDir = "anynode_volumes"

const (
	// MaxNameBytes is the longest file name on Linux.
	MaxNameBytes = 255
	// MaxDirBytes is the longest directory below a base path.
	MaxDirBytes = 1024
)

// CheckDir says why dir cannot be a volume's directory below a base path.
// The controller asks before it starts a helper, and the helper asks again.
func CheckDir(dir string) error {
	switch {
	case dir == "":
		return errors.New("it is empty")
	case len(dir) > MaxDirBytes:
		return fmt.Errorf("it is longer than %d bytes", MaxDirBytes)
	case path.IsAbs(dir):
		return errors.New("it is absolute")
	case !utf8.ValidString(dir) || strings.ContainsFunc(dir, unicode.IsControl):
		return errors.New("it has a control character or is not UTF-8")
	}
	for name := range strings.SplitSeq(dir, "/") {
		switch {
		case name == "":
			return errors.New("it has an empty part")
		case name == "." || name == "..":
			return fmt.Errorf("it has the part %q", name)
		case strings.HasPrefix(name, LedgerDir) || name == "lost+found":
			return fmt.Errorf("the name %q is reserved", name)
		case len(name) > MaxNameBytes:
			return fmt.Errorf("it has a part longer than %d bytes", MaxNameBytes)
		}
	}
	return nil
}

// Within says whether the clean path inner is outer, or lies below it.
func Within(inner, outer string) bool {
	return inner == outer || strings.HasPrefix(inner, strings.TrimSuffix(outer, "/")+"/")
}

// Overlap says whether one of two clean paths is Within the other.
func Overlap(a, b string) bool {
	return Within(a, b) || Within(b, a)
}

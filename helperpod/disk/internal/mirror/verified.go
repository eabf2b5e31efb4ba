//go:build linux

package mirror

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"io"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/anynode-storage/anynode/helperpod/disk/internal/tree"
)

// clockMargin covers the coarsest timestamps of the trusted filesystems, which are whole seconds.
const clockMargin = 2 * time.Second

// Settle returns a time such that a file whose ctime is earlier cannot change any more without
// its ctime changing too. It is zero on filesystems that are not known to keep that promise.
//
// A write through mmap sets the times only if it finds its page clean. So all pages are made clean here.
func Settle(source *tree.Dir) (time.Time, error) {
	var stat unix.Statfs_t
	if err := unix.Fstatfs(source.Fd(), &stat); err != nil {
		return time.Time{}, source.Wrap("statfs", ".", err)
	}
	if !slices.Contains([]uint32{unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC}, uint32(stat.Type)) {
		return time.Time{}, nil
	}
	settled := time.Now().Add(-clockMargin)
	return settled, source.SyncFilesystem()
}

// stamp tells one state of a file from all others, provided that the file had settled.
type stamp struct {
	Inode         uint64
	Size, Changed int64
}

func stampOf(stat *unix.Stat_t) stamp {
	return stamp{Inode: stat.Ino, Size: stat.Size, Changed: stat.Ctim.Nano()}
}

// proof stands for the stamps that a file and its copy had when they were found equal. It lapses when either changes.
type proof [16]byte

func proofOf(source, target stamp) proof {
	// This changes whenever a pass comes to keep more of a file, so that what an earlier release has verified is copied again.
	const kept = "attributes and flags"
	both, _ := binary.Append([]byte(kept), binary.LittleEndian, [2]stamp{source, target}) // Numbers always encode.
	digest := sha256.Sum256(both)
	return proof(digest[:len(proof{})])
}

func compareProofs(a, b proof) int { return bytes.Compare(a[:], b[:]) }

// maxProofs bounds the memory at 48 MiB. The files beyond it are compared by content.
const maxProofs = 3 << 20

// Verified remembers, from one pass to the next, which files need not be read again.
// Its zero value remembers nothing.
type Verified struct {
	earlier []proof

	mu   sync.Mutex
	next *bufio.Writer
}

// Load reads the size bytes that an earlier pass has recorded.
func (v *Verified) Load(earlier io.Reader, size int64) error {
	v.earlier = make([]proof, min(size/int64(len(proof{})), maxProofs))
	in := bufio.NewReader(earlier)
	for i := range v.earlier {
		if _, err := io.ReadFull(in, v.earlier[i][:]); err != nil {
			v.earlier = nil
			return err
		}
	}
	slices.SortFunc(v.earlier, compareProofs)
	return nil
}

// RecordTo has this pass recorded. The record may be loaded only once the target has been synced.
func (v *Verified) RecordTo(next io.Writer) { v.next = bufio.NewWriter(next) }

func (v *Verified) has(p proof) bool {
	_, found := slices.BinarySearchFunc(v.earlier, p, compareProofs)
	return found
}

func (v *Verified) add(p proof) {
	if v.next == nil {
		return
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	_, _ = v.next.Write(p[:]) // The error stays for flush.
}

func (v *Verified) flush() error {
	if v.next == nil {
		return nil
	}
	return v.next.Flush()
}

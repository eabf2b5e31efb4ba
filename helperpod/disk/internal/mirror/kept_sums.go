//go:build linux

package mirror

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"io/fs"
	"strconv"

	"golang.org/x/sys/unix"
)

const (
	// largeFile is the size from which a file's sums are worth a file of their own.
	largeFile = 4 << 20
	keyName   = "key"

	sumSize   = int64(len(sum{}))
	stampSize = 24
)

// keptSums are the sums of a large file's blocks, as the target has them, so that a later pass need not read it.
// Their file is named after its inode. It starts with the stamp that the sums hold for, and zeros stand for
// a sum that is not known. A nil value knows and keeps nothing.
type keptSums struct {
	fd int
}

// loadKey returns the key of the kept sums, which is new if there are none.
func (r *Receiver) loadKey() (key sumKey, err error) {
	_, _ = rand.Read(key[:])
	if r.Sums == nil {
		return key, nil
	}
	if _, err = r.Sums.ReadFile(keyName, key[:]); errors.Is(err, fs.ErrNotExist) {
		err = r.Sums.WriteFile(keyName, key[:])
	}
	return key, err
}

// openSums is for a file that has not been touched yet, and is to get this size. The sums hold for no stamp until seal.
func (r *Receiver) openSums(fd int, size int64) (*keptSums, error) {
	if r.Sums == nil || size < largeFile {
		return nil, nil
	}
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil {
		return nil, err
	}
	sumsFd, err := r.Sums.OpenFd(strconv.FormatUint(stat.Ino, 10), unix.O_RDWR|unix.O_CREAT, 0o600)
	if err != nil {
		return nil, err
	}
	k := &keptSums{fd: sumsFd}
	if err := k.trim(stampOf(&stat), size); err != nil {
		k.close()
		return nil, err
	}
	return k, nil
}

// trim drops the sums that do not hold for the file as it is now, or that lie beyond its next size.
func (k *keptSums) trim(now stamp, size int64) error {
	sealed := make([]byte, stampSize)
	if err := readAt(k.fd, sealed, 0); err != nil {
		return err
	}
	blocks := min(now.Size, size) / blockSize
	if !bytes.Equal(sealed, now.encode()) {
		blocks = 0
	}
	return errors.Join(writeAt(k.fd, stamp{}.encode(), 0), unix.Ftruncate(k.fd, offsetOfSum(blocks)))
}

func (s stamp) encode() []byte {
	data, _ := binary.Append(nil, binary.LittleEndian, s) // Numbers always encode.
	return data
}

func offsetOfSum(block int64) int64 { return stampSize + block*sumSize }

// wholeBlocks counts the span's blocks that are also blocks of the file. Only those have their sums kept.
func (s span) wholeBlocks() int64 {
	if s.Offset%blockSize != 0 {
		return 0
	}
	return s.Length / blockSize
}

// get returns one sum for each block of the span.
func (k *keptSums) get(part span) ([]sum, error) {
	sums := make([]sum, part.blocks())
	if k == nil {
		return sums, nil
	}
	data := make([]byte, part.wholeBlocks()*sumSize)
	err := readAt(k.fd, data, offsetOfSum(part.Offset/blockSize))
	for i := range part.wholeBlocks() {
		sums[i] = sum(data[i*sumSize:])
	}
	return sums, err
}

// put takes one sum for each block of the span.
func (k *keptSums) put(part span, sums []sum) error {
	if k == nil {
		return nil
	}
	data := make([]byte, 0, part.wholeBlocks()*sumSize)
	for _, s := range sums[:part.wholeBlocks()] {
		data = append(data, s[:]...)
	}
	return writeAt(k.fd, data, offsetOfSum(part.Offset/blockSize))
}

// forget drops the sum of each block that the span touches.
func (k *keptSums) forget(part span) error {
	if k == nil {
		return nil
	}
	first, last := part.Offset/blockSize, (part.end()-1)/blockSize
	entries := span{offsetOfSum(first), (last - first + 1) * sumSize}
	if part.Length <= chunkSize {
		return writeAt(k.fd, make([]byte, entries.Length), entries.Offset)
	}
	return punch(k.fd, entries)
}

// seal says that the sums hold for as long as the file has this stamp.
func (k *keptSums) seal(now stamp) error {
	if k == nil {
		return nil
	}
	return writeAt(k.fd, now.encode(), 0)
}

func (k *keptSums) duplicate() (*keptSums, error) {
	if k == nil {
		return nil, nil
	}
	fd, err := duplicate(k.fd)
	if err != nil {
		return nil, err
	}
	return &keptSums{fd: fd}, nil
}

func (k *keptSums) close() {
	if k != nil {
		_ = unix.Close(k.fd) // The sums count only after a sync, which reports what Close could.
	}
}

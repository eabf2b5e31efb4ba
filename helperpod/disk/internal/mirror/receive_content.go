//go:build linux

package mirror

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/anynode-storage/anynode/helperpod/disk/internal/tree"
)

// ErrMismatch says that the target gave back other bytes than it was given.
var ErrMismatch = errors.New("what was written reads back differently")

// sizeUnknown makes sure that a file is cut to its size at its Close.
const sizeUnknown = math.MaxInt64

// incoming is a regular file between its Open or Join, and its Close.
type incoming struct {
	open *open
	fd   int
	// parent is for messages and the hooks. It may be closed.
	parent *tree.Dir
	// size is what the file has by now.
	size int64
	sums *keptSums
	// ticket is set once other streams may join the file, and joined in each of those.
	ticket int
	joined bool
}

func (s *stream) closeFile() error {
	f := s.file
	s.file = nil
	s.split.withdraw(f)
	f.sums.close()
	return unix.Close(f.fd)
}

func (s *stream) handleContent(r *request) (answer *reply, err error) {
	f := s.file
	err = f.parent.Change("write", f.open.Name, func() (err error) {
		switch {
		case r.share != nil:
			answer, err = f.share(*r.share)
		case r.Split:
			answer, err = s.split.offer(f)
		case r.Compare != nil:
			answer, err = s.compare(*r.Compare)
		case r.Write != nil:
			err = s.write(r.Write)
		case r.Punch != nil:
			err = f.punch(*r.Punch)
		case r.Close:
			// On NFS it is close that reports a full disk.
			err = errors.Join(s.settle(f), s.closeFile())
		default:
			err = violation("it left the file open")
		}
		return err
	})
	return answer, err
}

// share answers Equal for a reflink, and Usable if another file may yet get one.
func (f *incoming) share(source int) (*reply, error) {
	err := unix.IoctlFileClone(f.fd, source)
	if err != nil {
		return &reply{Files: []have{{Usable: errors.Is(err, unix.EINVAL)}}}, nil
	}
	// The source may have grown since its size was read.
	f.size = sizeUnknown
	return &reply{Files: []have{{Equal: true}}}, f.sums.forget(span{0, f.open.Size})
}

func (s *stream) compare(part span) (*reply, error) {
	if err := part.check(chunkSize); err != nil {
		return nil, err
	}
	sums, err := s.file.sums.get(part)
	if err == nil {
		err = s.readMissing(part, sums)
	}
	return &reply{Sums: sums}, err
}

// readMissing reads the blocks whose sums are zero, fills those in, and keeps them.
func (s *stream) readMissing(part span, sums []sum) error {
	if !slices.Contains(sums, sum{}) {
		return nil
	}
	for i := range sums {
		if sums[i] != (sum{}) {
			continue
		}
		// One block at a time stays in the processor's cache until it is summed.
		offset := part.Offset + int64(i)*blockSize
		block := s.buffer[:min(blockSize, part.end()-offset)]
		if err := readAt(s.file.fd, block, offset); err != nil {
			return err
		}
		sums[i] = s.summer.of(block)
	}
	return s.file.sums.put(part, sums)
}

func (s *stream) write(w *write) error {
	f := s.file
	if err := f.sums.forget(w.Span); err != nil {
		return err
	}
	if err := s.store(w); err != nil {
		return err
	}
	f.size = max(f.size, w.Span.end())
	if w.Span.Length == chunkSize {
		// The disk works while the copy goes on, instead of all at the sync. That sync reports any error.
		_ = unix.SyncFileRange(f.fd, w.Span.Offset, w.Span.Length, unix.SYNC_FILE_RANGE_WRITE)
	}
	if w.Sums == nil {
		return nil
	}
	readBack := make([]sum, w.Span.blocks())
	err := s.readMissing(w.Span, readBack)
	if err == nil && !slices.Equal(readBack, w.Sums) {
		return ErrMismatch
	}
	return err
}

// store goes through memory for what the kernel does not copy by itself, as between two filesystems.
// That also finds the reason, if there is an error.
func (s *stream) store(w *write) error {
	if w.source == nil {
		return writeAt(s.file.fd, w.data, w.Span.Offset)
	}
	from, to := w.Span.Offset, w.Span.Offset
	if n, err := unix.CopyFileRange(*w.source, &from, s.file.fd, &to, int(w.Span.Length), 0); err == nil && int64(n) == w.Span.Length {
		return nil
	}
	content := s.buffer[:w.Span.Length]
	if err := readAt(*w.source, content, w.Span.Offset); err != nil {
		return fmt.Errorf("read its source: %w", err)
	}
	return writeAt(s.file.fd, content, w.Span.Offset)
}

func (f *incoming) punch(hole span) error {
	if err := hole.check(math.MaxInt64); err != nil {
		return err
	}
	if err := f.sums.forget(hole); err != nil {
		return err
	}
	return punch(f.fd, hole)
}

// settle gives the file its size and its metadata. That is for the stream that has opened it.
func (s *stream) settle(f *incoming) error {
	if f.joined {
		return nil
	}
	if f.size != f.open.Size {
		if err := unix.Ftruncate(f.fd, f.open.Size); err != nil {
			return err
		}
	}
	apply := s.apply
	if f.open.Keep {
		apply = s.reapply
	}
	if err := apply(&f.open.Metadata, copied{handle: handle{fd: f.fd}, parent: f.parent, name: f.open.Name}); err != nil {
		return err
	}
	return s.remember(f)
}

// remember notes the finished file's stamp with its sums, and as verified if the sender allows that.
func (s *stream) remember(f *incoming) error {
	if f.open.Stamp == nil && f.sums == nil {
		return nil
	}
	var stat unix.Stat_t
	if err := unix.Fstat(f.fd, &stat); err != nil {
		return err
	}
	if f.open.Stamp != nil {
		s.Verified.add(proofOf(*f.open.Stamp, stampOf(&stat)))
	}
	return f.sums.seal(stampOf(&stat))
}

//go:build linux

package mirror

import (
	"errors"
	"iter"
	"math"

	"golang.org/x/sys/unix"
)

func (s span) end() int64 { return s.Offset + s.Length }

// blocks counts from the span's own start. The last may be short.
func (s span) blocks() int64 { return (s.Length + blockSize - 1) / blockSize }

func (s span) check(longest int64) error {
	lengthFits := s.Length > 0 && s.Length <= longest
	offsetFits := s.Offset >= 0 && s.Offset <= math.MaxInt64-s.Length
	if !lengthFits || !offsetFits {
		return violation("%d bytes at %d are no part of a file", s.Length, s.Offset)
	}
	return nil
}

// cut returns the start of the span, up to the next multiple of size. So all pieces but the first are aligned.
func (s span) cut(size int64) span {
	return span{s.Offset, min(s.Length, size-s.Offset%size)}
}

// pieces yields all of the span, cut at the multiples of size.
func (s span) pieces(size int64) iter.Seq[span] {
	return func(yield func(span) bool) {
		for s.Length > 0 {
			piece := s.cut(size)
			if !yield(piece) {
				return
			}
			s = span{piece.end(), s.Length - piece.Length}
		}
	}
}

// layout tells the holes of a file from its data, in order.
type layout struct {
	fd int
	// rest has yet to be returned. Up to dataEnd it is known to be data.
	rest    span
	dataEnd int64
}

// next returns a hole and the data behind it, of at most partSize. Either may be empty, and at the end both are.
func (l *layout) next() (hole, data span, err error) {
	start, end := l.rest.Offset, l.rest.end()
	if start >= l.dataEnd && start < end {
		if start, l.dataEnd, err = nextData(l.fd, l.rest); err != nil {
			return span{}, span{}, err
		}
	}
	hole = span{l.rest.Offset, start - l.rest.Offset}
	data = span{start, max(l.dataEnd-start, 0)}.cut(partSize)
	l.rest = span{data.end(), end - data.end()}
	return hole, data, nil
}

// nextData finds the first run of data within a span. If there is none, it returns the span's end twice.
func nextData(fd int, within span) (start, end int64, err error) {
	start, err = unix.Seek(fd, within.Offset, unix.SEEK_DATA)
	if err == nil {
		end, err = unix.Seek(fd, start, unix.SEEK_HOLE)
	}
	if errors.Is(err, unix.ENXIO) {
		return within.end(), within.end(), nil
	}
	return min(start, within.end()), min(end, within.end()), err
}

// punch writes zeros where the filesystem cannot make a hole.
func punch(fd int, hole span) error {
	err := unix.Fallocate(fd, unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, hole.Offset, hole.Length)
	if !errors.Is(err, unix.ENOTSUP) {
		return err
	}
	for l := (layout{fd: fd, rest: hole}); l.rest.Length > 0; {
		_, data, err := l.next()
		if err == nil {
			err = writeAt(fd, make([]byte, data.Length), data.Offset)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// readAt fills the buffer, with zeros where the file has shrunk meanwhile.
func readAt(fd int, buffer []byte, offset int64) error {
	for len(buffer) > 0 {
		n, err := unix.Pread(fd, buffer, offset)
		if errors.Is(err, unix.EINTR) {
			continue
		} else if err != nil || n == 0 {
			clear(buffer)
			return err
		}
		buffer, offset = buffer[n:], offset+int64(n)
	}
	return nil
}

func writeAt(fd int, data []byte, offset int64) error {
	for len(data) > 0 {
		n, err := unix.Pwrite(fd, data, offset)
		if errors.Is(err, unix.EINTR) {
			continue
		} else if err != nil {
			return err
		}
		data, offset = data[n:], offset+int64(n)
	}
	return nil
}

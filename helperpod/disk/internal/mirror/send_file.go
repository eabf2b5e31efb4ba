//go:build linux

package mirror

import (
	"context"
	"errors"
	"io/fs"
	"time"

	"golang.org/x/sys/unix"

	"github.com/anynode-storage/anynode/helperpod/disk/internal/tree"
)

// offered is what the receiver had of a file that was offered with this size.
type offered struct {
	have
	size int64
}

// offer gathers files, so that one round trip settles many.
func (w *worker) offer(ctx context.Context, parent *tree.Dir, name string, stat *unix.Stat_t) error {
	if w.offers = append(w.offers, offer{Name: name, Stamp: stampOf(stat)}); len(w.offers) < batchSize {
		return nil
	}
	return w.sendOffered(ctx, parent)
}

func (w *worker) sendOffered(ctx context.Context, parent *tree.Dir) error {
	offers := w.offers
	if w.offers = nil; len(offers) == 0 {
		return nil
	}
	files, err := w.askAbout(&request{Offer: offers}, len(offers))
	for i, file := range files {
		if file.Equal {
			w.seenBytes.Add(offers[i].Stamp.Size)
		} else if _, err := w.sendUnlessDir(ctx, parent, offers[i].Name, &offered{file, offers[i].Stamp.Size}); err != nil {
			return err
		}
	}
	return err
}

func (w *worker) askAbout(r *request, files int) ([]have, error) {
	answer, err := w.call(r)
	if err == nil && len(answer.Files) != files {
		return nil, violation("it answered for %d files, not %d", len(answer.Files), files)
	}
	return answer.Files, err
}

// outgoing is a file that is being sent.
type outgoing struct {
	parent *tree.Dir
	open
	stat *unix.Stat_t
	// fd is open for reading if the file is a regular one.
	fd int
	// sum, if set, is that of all of the receiver's file.
	sum *sum
}

func (o *outgoing) wrap(err error) error { return o.parent.Wrap("read", o.Name, err) }

// sendUnlessDir passes over a file that has vanished.
func (w *worker) sendUnlessDir(ctx context.Context, parent *tree.Dir, name string, known *offered) (isDir bool, err error) {
	file, err := pin(parent, name)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	defer file.close()
	o := &outgoing{parent: parent, stat: &file.stat, open: open{Name: name, Size: file.stat.Size, Device: file.stat.Rdev}}
	if file.stat.Nlink > 1 {
		o.Links, o.Names = &tree.ID{Device: file.stat.Dev, Inode: file.stat.Ino}, uint64(file.stat.Nlink) //nolint:unconvert // Nlink has 32 bits on arm64.
	}
	switch kindOf(file.stat.Mode) {
	case unix.S_IFDIR:
		return true, nil
	case unix.S_IFREG:
		return false, w.sendRegular(ctx, file, o, known)
	case unix.S_IFLNK:
		n, err := unix.Readlinkat(file.fd, "", w.buffer[:unix.PathMax])
		if err != nil {
			return false, o.wrap(err)
		}
		o.Target = string(w.buffer[:n])
	}
	_, err = w.open(o, handle{fd: file.fd, onlyPins: true})
	return false, err
}

// open says whether the receiver now waits for content.
func (w *worker) open(o *outgoing, h handle) (waits bool, err error) {
	if o.Metadata, err = readMetadata(h, o.stat); err != nil {
		return false, o.wrap(err)
	}
	if o.Links == nil {
		return true, w.tell(&request{Open: &o.open})
	}
	files, err := w.askAbout(&request{Open: &o.open}, 1)
	if err != nil {
		return false, err
	}
	o.Keep = files[0].Usable
	return !files[0].Equal, nil
}

func (w *worker) sendRegular(ctx context.Context, file *pinned, o *outgoing, known *offered) (err error) {
	if o.fd, err = file.open(unix.O_RDONLY); err != nil {
		return o.wrap(err)
	}
	defer func() { _ = unix.Close(o.fd) }()
	if known != nil && o.Links == nil {
		if o.Keep = known.Usable; known.size == o.Size {
			o.sum = known.Sum
		}
	}
	if o.Links == nil && time.Unix(o.stat.Ctim.Unix()).Before(w.Settled) {
		o.Stamp = new(stampOf(o.stat))
	}
	if waits, err := w.open(o, handle{fd: o.fd}); !waits || err != nil {
		return err
	}
	if shared, err := w.share(o); err != nil {
		return err
	} else if shared {
		w.seenBytes.Add(o.Size)
	} else if err := w.sendContent(ctx, o); err != nil {
		return err
	}
	return w.tell(&request{Close: true})
}

func (w *worker) share(o *outgoing) (bool, error) {
	if o.Size == 0 || !w.canShare.Load() {
		return false, nil
	}
	files, err := w.askAbout(&request{share: &o.fd}, 1)
	if err != nil {
		return false, err
	}
	if !files[0].Equal && !files[0].Usable {
		w.canShare.Store(false)
	}
	return files[0].Equal, nil
}

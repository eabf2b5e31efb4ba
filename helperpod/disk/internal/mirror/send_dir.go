//go:build linux

package mirror

import (
	"context"
	"errors"
	"io/fs"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/anynode-storage/anynode/helperpod/disk/internal/btrfs"
	"github.com/anynode-storage/anynode/helperpod/disk/internal/tree"
)

// deepestHandOver bounds the path that a Visit has to walk.
const deepestHandOver = 32

// worker sends one subtree at a time over its link, and hands subdirectories to workers that are idle.
type worker struct {
	*Sender
	link
	summer summer
	buffer []byte

	// path leads from the top of the source to where the worker is.
	path []string
	// empty says, for each directory that the worker is in, whether the receiver had nothing there.
	empty []bool
	// offers are files of the innermost directory that have yet to be offered.
	offers []offer
}

func (w *worker) call(r *request) (reply, error) {
	if err := w.ask(r); err != nil {
		return reply{}, err
	}
	return w.answer()
}

// work sends a subtree, and then has the worker idle.
func (w *worker) work(ctx context.Context, top *tree.Dir, path []string) {
	w.path, w.empty, w.offers = path, nil, nil
	if err := w.sendTree(ctx, top); err != nil {
		w.fail(err)
	}
	w.idle <- w
}

func (w *worker) sendTree(ctx context.Context, top *tree.Dir) error {
	if err := w.begin(top, &request{Visit: &visit{Path: w.path}}); err != nil {
		return err
	}
	err := top.Walk(tree.Visitor{
		Entry:   func(parent *tree.Dir, name string) (bool, error) { return w.entry(ctx, parent, name) },
		Entered: w.enter,
		Listed:  func(dir *tree.Dir) error { return w.leave(ctx, dir) },
	})
	if errors.Is(err, tree.ErrMoved) {
		w.moved.Store(true)
	} else if err != nil {
		return err
	}
	_, err = w.call(&request{Wait: true})
	return err
}

func (w *worker) isEmpty() bool { return w.empty[len(w.empty)-1] }

func (w *worker) enter(dir *tree.Dir, name string) error {
	w.path = append(w.path, name)
	if !w.isEmpty() {
		return w.begin(dir, &request{Enter: &enter{Name: name}})
	}
	w.empty = append(w.empty, true)
	return w.tell(&request{Enter: &enter{Name: name, New: true}})
}

// begin has the receiver go to a directory, and remove what the source lacks, which makes room for the rest.
func (w *worker) begin(dir *tree.Dir, goThere *request) error {
	listing, err := w.call(goThere)
	w.empty = append(w.empty, len(listing.Names) == 0 && !listing.More)
	for err == nil {
		var gone []string
		if gone, err = missingFrom(dir, listing.Names); err != nil || len(gone) == 0 && !listing.More {
			break
		}
		listing, err = w.call(&request{Prune: &prune{Gone: gone}})
	}
	return err
}

func missingFrom(dir *tree.Dir, names []string) (missing []string, err error) {
	for _, name := range names {
		if err := checkName(name); err != nil {
			return nil, err
		}
		if stat, err := lstat(dir, name); err != nil {
			return nil, err
		} else if stat.Mode == 0 {
			missing = append(missing, name)
		}
	}
	return missing, nil
}

func (w *worker) leave(ctx context.Context, dir *tree.Dir) error {
	if err := w.sendOffered(ctx, dir); err != nil {
		return err
	}
	m, err := readDirMetadata(dir)
	if err != nil {
		return err
	}
	if len(w.path) > 0 {
		if m.Subvolume, err = btrfs.IsSubvolume(dir); err != nil {
			return err
		}
	}
	if w.empty = w.empty[:len(w.empty)-1]; len(w.empty) > 0 {
		w.path = w.path[:len(w.path)-1]
	}
	return w.tell(&request{Leave: &m})
}

func (w *worker) entry(ctx context.Context, parent *tree.Dir, name string) (enter bool, err error) {
	if err := context.Cause(ctx); err != nil {
		return false, err
	}
	w.seenFiles.Add(1)
	if !w.isEmpty() {
		stat, err := lstat(parent, name)
		if err != nil {
			return false, err
		}
		if kindOf(stat.Mode) == unix.S_IFREG && stat.Nlink == 1 {
			return false, w.offer(ctx, parent, name, &stat)
		}
	}
	if isDir, err := w.sendUnlessDir(ctx, parent, name, nil); !isDir || err != nil {
		return false, err
	}
	if err := w.sendOffered(ctx, parent); err != nil {
		return false, err
	}
	handed, err := w.handOver(ctx, parent, name)
	return !handed, err
}

// handOver says whether the subdirectory is taken care of.
func (w *worker) handOver(ctx context.Context, parent *tree.Dir, name string) (bool, error) {
	if len(w.path) >= deepestHandOver || len(w.idle) == 0 {
		return false, nil
	}
	dir, err := parent.Sub(name)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, tree.ErrNotDir) {
		return true, nil
	} else if err != nil {
		return false, err
	}
	// This worker makes it, since that changes the times of the parent, which it is about to set.
	if _, err := w.call(&request{MakeDir: &name}); err != nil {
		dir.Close()
		return false, err
	}
	select {
	case other := <-w.idle:
		path := append(slices.Clone(w.path), name)
		w.busy.Go(func() {
			defer dir.Close()
			other.work(ctx, dir, path)
		})
		return true, nil
	default:
		dir.Close()
		return false, nil
	}
}

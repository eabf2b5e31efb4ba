//go:build linux

package mirror

import (
	"context"
	"errors"
	"io"
	"sync"
	"sync/atomic"

	"github.com/anynode-storage/anynode/helperpod/disk/internal/tree"
	"github.com/anynode-storage/anynode/helperpod/task"
)

// Receiver changes a target for one pass. It syncs nothing.
type Receiver struct {
	Target   *tree.Dir
	Verified Verified
	// Sums, if set, is a directory in which the passes of one copy keep the sums of large files, so as to read only
	// the source of one that has changed. It starts out empty, and is closed to the volume's users. After a restart
	// of the node it may be used only if it and the target were synced when the last pass had ended.
	Sums *tree.Dir
	// Withheld are the privileges that this helper was not given.
	Withheld task.Privileges
	// Proceed, if set, is called before each step, by several streams at once. An error ends the pass.
	Proceed func() error

	key      sumKey
	summer   summer
	links    hardLinks
	split    splitFiles
	losses   losses
	finished atomic.Pointer[finish]
}

var errFinished = errors.New("the pass is finished")

// Serve does what a Sender says over these connections, and closes them. It returns what the sender has counted.
func (r *Receiver) Serve(conns []io.ReadWriteCloser) (task.Copied, error) {
	defer r.close()
	defer closeAll(conns)
	if err := r.begin(); err != nil {
		return task.Copied{}, err
	}
	ctx, stop := context.WithCancelCause(context.Background())
	defer stop(nil)
	defer context.AfterFunc(ctx, func() { closeAll(conns) })()

	var others sync.WaitGroup
	for _, conn := range conns[1:] {
		others.Go(func() { stop(r.serve(conn)) })
	}
	stop(r.serve(conns[0]))
	others.Wait()
	// The sender hangs up on all streams once it has the reply to Finish.
	if err := context.Cause(ctx); r.finished.Load() == nil || !errors.Is(err, errFinished) && !errors.Is(err, ErrInterrupted) {
		return task.Copied{}, err
	}
	return r.finished.Load().Copied, r.complete()
}

func (r *Receiver) begin() (err error) {
	if r.key, err = r.loadKey(); err == nil {
		r.summer, err = newSummer(r.key)
	}
	return err
}

// serve returns why the stream has ended.
func (r *Receiver) serve(conn io.ReadWriter) error {
	s, w, buffer := r.newStream(), newWire(conn), make([]byte, chunkSize)
	defer s.close()
	for {
		request, err := w.next(buffer)
		if err != nil {
			return err
		}
		answer, err := s.handle(request)
		if err == nil && answer != nil {
			err = w.respond(answer)
		}
		if err != nil {
			return err
		} else if request.Finish != nil {
			return errFinished
		}
	}
}

// complete runs once no stream changes the target any more.
func (r *Receiver) complete() error {
	if err := r.links.remove(r.Target); err != nil {
		return err
	}
	if err := r.applyToDir(&r.finished.Load().Top, r.Target); err != nil {
		return err
	}
	return r.Verified.flush()
}

func (r *Receiver) close() { r.links.close() }

// stream is the receiver's end of a link.
type stream struct {
	*Receiver
	// buffer is for reading the target.
	buffer []byte

	// cursor is nil before the first Visit. depth counts the Enters since the last.
	cursor *tree.Cursor
	depth  int
	// fromTop says that the last Visit was to the top of the target.
	fromTop bool
	listing listing
	// file is the open one, or nil.
	file *incoming
}

func (r *Receiver) newStream() *stream {
	return &stream{Receiver: r, buffer: make([]byte, chunkSize)}
}

func (s *stream) close() {
	if s.file != nil {
		_ = s.closeFile() // The pass has failed already.
	}
	if s.cursor != nil {
		s.cursor.Close()
	}
	s.cursor = nil
}

// handle returns a reply if the request has one.
func (s *stream) handle(r *request) (*reply, error) {
	if s.Proceed != nil {
		if err := s.Proceed(); err != nil {
			return nil, err
		}
	}
	if s.file != nil {
		return s.handleContent(r)
	}
	return s.handleNames(r)
}

// handleNames is for the requests between two files.
func (s *stream) handleNames(r *request) (_ *reply, err error) {
	switch {
	case r.Begin:
		return &reply{Key: s.key}, nil
	case r.Join != 0:
		s.file, err = s.split.join(r.Join)
		return nil, err
	case r.Wait:
		return &reply{}, nil
	case r.Finish != nil:
		s.finished.Store(r.Finish)
		return &reply{}, nil
	case r.Visit != nil:
		return s.visit(r.Visit)
	case s.cursor == nil:
		return nil, violation("it has named no directory")
	case r.Enter != nil:
		return s.enter(r.Enter)
	case r.Prune != nil:
		return s.prune(r.Prune.Gone)
	case r.MakeDir != nil:
		return &reply{}, s.ensureDir(*r.MakeDir)
	case r.Leave != nil:
		return nil, s.leave(r.Leave)
	case r.Offer != nil:
		return s.lookAt(r.Offer)
	case r.Open != nil:
		return s.open(r.Open)
	}
	return nil, violation("a request needs an open file, or is empty")
}

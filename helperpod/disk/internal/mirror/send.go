//go:build linux

package mirror

import (
	"context"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/anynode-storage/anynode/helperpod/disk/internal/tree"
	"github.com/anynode-storage/anynode/helperpod/task"
)

// maxRounds ends the race with a process that keeps moving directories.
const maxRounds = 10

// Sender reads a source for one pass.
type Sender struct {
	Source *tree.Dir
	// Verify has the receiver read back all that it writes, and check its sum. Over connections it always does.
	Verify bool
	// Settled comes from Settle. Files that have not changed since may be remembered as verified.
	Settled time.Time
	// Partial says that another pass will follow, so this one may leave out what moves while it runs.
	Partial bool
	// BytesPerSecond limits the content that is sent. Zero is no limit.
	BytesPerSecond int64
	// Confirm, if set, is called when all has been sent. The pass counts only if it succeeds.
	Confirm func() error

	seenBytes, seenFiles, read, sent atomic.Int64

	limiter *rate.Limiter
	// idle has the workers that can be given a directory, or parts of a large file.
	idle chan *worker
	busy sync.WaitGroup
	// fail ends the work of all workers.
	fail context.CancelCauseFunc
	// moved is set if a directory was moved while a worker was in it.
	moved atomic.Bool
	// canShare holds until a reflink has failed.
	canShare atomic.Bool
}

// Copied says how far the pass is. It may be called at any time.
func (s *Sender) Copied() task.Copied {
	return task.Copied{Seen: task.Size{Bytes: s.seenBytes.Load(), Files: s.seenFiles.Load()}, Read: s.read.Load(), Sent: s.sent.Load()}
}

// CopyTo does the pass within this process, with reflinks where the filesystem has them.
func (s *Sender) CopyTo(r *Receiver) error {
	defer r.close()
	if err := r.begin(); err != nil {
		return err
	}
	links := make([]link, s.Source.Workers())
	for i := range links {
		stream := r.newStream()
		defer stream.close()
		links[i] = &direct{stream: stream}
	}
	s.canShare.Store(true)
	if err := s.run(links, func() {}); err != nil {
		return err
	}
	return r.complete()
}

// SendTo does the pass over connections to a Receiver's Serve, and closes them.
func (s *Sender) SendTo(conns []io.ReadWriteCloser) error {
	defer closeAll(conns)
	links := make([]link, len(conns))
	for i, conn := range conns {
		links[i] = newWire(conn)
	}
	s.Verify = true
	return s.run(links, func() { closeAll(conns) })
}

func closeAll(conns []io.ReadWriteCloser) {
	for _, conn := range conns {
		_ = conn.Close() // All that counts has been answered, or has failed, by then.
	}
}

// run calls hangUp at the first failure, to wake the workers that wait for their links.
func (s *Sender) run(links []link, hangUp func()) error {
	var ctx context.Context
	ctx, s.fail = context.WithCancelCause(context.Background())
	defer s.fail(nil)
	defer context.AfterFunc(ctx, hangUp)()
	if err := s.prepare(links); err != nil {
		return err
	}
	if err := s.walk(ctx); err != nil {
		return err
	}
	top, err := readDirMetadata(s.Source)
	if err == nil && s.Confirm != nil {
		err = s.Confirm()
	}
	if err != nil {
		return err
	}
	_, err = (<-s.idle).call(&request{Finish: &finish{Top: top, Copied: s.Copied()}})
	return err
}

func (s *Sender) prepare(links []link) error {
	begun, err := (&worker{link: links[0]}).call(&request{Begin: true})
	if err != nil {
		return err
	}
	summer, err := newSummer(begun.Key)
	if s.BytesPerSecond > 0 {
		s.limiter = rate.NewLimiter(rate.Limit(s.BytesPerSecond), chunkSize)
		// The limit holds from the first byte.
		s.limiter.AllowN(time.Now(), chunkSize)
	}
	s.idle = make(chan *worker, len(links))
	for _, l := range links {
		s.idle <- &worker{Sender: s, link: l, summer: summer, buffer: make([]byte, chunkSize)}
	}
	return err
}

// walk goes over the source until a round has lost no directory from under it.
func (s *Sender) walk(ctx context.Context) error {
	for range maxRounds {
		s.seenBytes.Store(0)
		s.seenFiles.Store(0)
		(<-s.idle).work(ctx, s.Source, nil)
		s.busy.Wait()
		if err := context.Cause(ctx); err != nil || !s.moved.Swap(false) || s.Partial {
			return err
		}
	}
	return s.Source.Wrap("copy", ".", fmt.Errorf("its directories move faster than they can be read, since %w", tree.ErrStillWritten))
}

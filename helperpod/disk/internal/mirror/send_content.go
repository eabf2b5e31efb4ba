//go:build linux

package mirror

import (
	"context"
	"sync"
)

// parts shares the content of one file out among workers.
type parts struct {
	mu     sync.Mutex
	layout layout

	// ticket is zero until the receiver has been asked to Split the file.
	ticket int
	joined sync.WaitGroup
}

func (p *parts) next() (hole, data span, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.layout.next()
}

func (p *parts) bytesLeft() int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.layout.rest.Length
}

// isOneSolidBlock picks out the files that are not worth a search for holes. One that is to be
// remembered always gets its seek, which waits for a write that is under way.
func (o *outgoing) isOneSolidBlock() bool {
	isSmall := o.Size > 0 && o.Size <= blockSize
	return isSmall && o.stat.Blocks*512 >= o.Size && o.Stamp == nil
}

// sendContent stops at the size that the file had, so one that keeps growing cannot hold it up.
func (w *worker) sendContent(ctx context.Context, o *outgoing) error {
	if o.isOneSolidBlock() {
		return w.sendChunk(ctx, o, span{0, o.Size})
	}
	p := &parts{layout: layout{fd: o.fd, rest: span{0, o.Size}}}
	var err error
	for err == nil && p.bytesLeft() > 0 {
		if err = w.recruit(ctx, o, p); err == nil {
			err = w.sendPart(ctx, o, p)
		}
	}
	if err != nil {
		// That stops the others, who must be done before the file is closed.
		w.fail(err)
	}
	p.joined.Wait()
	return context.Cause(ctx)
}

// recruit has idle workers join in a file that has much left.
func (w *worker) recruit(ctx context.Context, o *outgoing, p *parts) error {
	// A copy within the kernel holds the file's lock throughout, so others would only wait.
	if len(w.idle) == 0 || w.copiesInKernel(o) {
		return nil
	}
	for wanted := p.bytesLeft()/partSize - 1; wanted > 0; wanted-- {
		if p.ticket == 0 {
			answer, err := w.call(&request{Split: true})
			if err != nil {
				return err
			}
			p.ticket = answer.Ticket
		}
		select {
		case other := <-w.idle:
			join := &request{Join: p.ticket}
			p.joined.Go(func() {
				if err := other.joinIn(ctx, join, o, p); err != nil {
					other.fail(err)
				}
				other.idle <- other
			})
		default:
			return nil
		}
	}
	return nil
}

// joinIn returns once the receiver has all the parts that this worker took.
func (w *worker) joinIn(ctx context.Context, join *request, o *outgoing, p *parts) error {
	err := w.tell(join)
	for err == nil && p.bytesLeft() > 0 {
		err = w.sendPart(ctx, o, p)
	}
	if err == nil {
		err = w.tell(&request{Close: true})
	}
	if err == nil {
		_, err = w.call(&request{Wait: true})
	}
	return err
}

func (w *worker) sendPart(ctx context.Context, o *outgoing, p *parts) error {
	hole, data, err := p.next()
	if err != nil {
		return o.wrap(err)
	}
	if o.Keep && hole.Length > 0 {
		if err := w.tell(&request{Punch: &hole}); err != nil {
			return err
		}
	}
	for chunk := range data.pieces(chunkSize) {
		if err := w.sendChunk(ctx, o, chunk); err != nil {
			return err
		}
	}
	return nil
}

// copiesInKernel holds for a new file in a pass that is not verified, which only one within a process can be.
func (w *worker) copiesInKernel(o *outgoing) bool { return !o.Keep && !w.Verify }

func (w *worker) sendChunk(ctx context.Context, o *outgoing, chunk span) error {
	if err := context.Cause(ctx); err != nil {
		return err
	}
	defer w.seenBytes.Add(chunk.Length)
	w.read.Add(chunk.Length)
	if w.copiesInKernel(o) {
		return w.send(ctx, &write{Span: chunk, source: &o.fd})
	}
	isSummed := o.sum != nil && chunk.Length == o.Size
	// Asked first, so that both ends work at once.
	if o.Keep && !isSummed {
		if err := w.ask(&request{Compare: &chunk}); err != nil {
			return err
		}
	}
	content := w.buffer[:chunk.Length]
	if err := readAt(o.fd, content, chunk.Offset); err != nil {
		return o.wrap(err)
	}
	ours := w.summer.ofBlocks(content)
	if !o.Keep {
		return w.write(ctx, content, chunk.Offset, ours)
	}
	if isSummed {
		return w.writeDiffering(ctx, content, chunk.Offset, ours, []sum{*o.sum})
	}
	theirs, err := w.answer()
	if err != nil {
		return err
	}
	return w.writeDiffering(ctx, content, chunk.Offset, ours, theirs.Sums)
}

// writeDiffering sends each run of blocks that differ.
func (w *worker) writeDiffering(ctx context.Context, content []byte, offset int64, ours, theirs []sum) error {
	if len(theirs) != len(ours) {
		return violation("it gave %d sums for %d blocks", len(theirs), len(ours))
	}
	for first := 0; first < len(ours); first++ {
		next := first
		for next < len(ours) && ours[next] != theirs[next] {
			next++
		}
		if next > first {
			run := content[first*blockSize : min(next*blockSize, len(content))]
			if err := w.write(ctx, run, offset+int64(first*blockSize), ours[first:next]); err != nil {
				return err
			}
		}
		first = next
	}
	return nil
}

func (w *worker) write(ctx context.Context, data []byte, offset int64, sums []sum) error {
	change := &write{Span: span{offset, int64(len(data))}, data: data}
	if w.Verify {
		change.Sums = sums
	}
	return w.send(ctx, change)
}

func (w *worker) send(ctx context.Context, change *write) error {
	if w.limiter != nil {
		if err := w.limiter.WaitN(ctx, int(change.Span.Length)); err != nil {
			return err
		}
	}
	w.sent.Add(change.Span.Length)
	return w.tell(&request{Write: change})
}

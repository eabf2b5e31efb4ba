package fill

import (
	"cmp"
	"fmt"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/fill/transfer"
	"github.com/anynode-storage/anynode/provisioner/internal/errcode"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/state/journal"
)

const (
	// reportEvery is also how long a pass may take without costing a write.
	reportEvery = 2 * time.Second
	// firstNews spares a small copy any event, and newsEvery spaces those of a long one.
	firstNews = 8 * time.Second
	newsEvery = time.Minute
)

// Progress is how far all parts of a Work have got together. It is zero while their sources are measured.
type Progress struct {
	Done, Total    task.Size
	BytesPerSecond int64
	// Waiting says why no copying is going on. It is empty for a healthy pass, however slow.
	Waiting string
}

// Stored is the progress as a journal has it.
func (p Progress) Stored() journal.Progress {
	return journal.Progress{Done: p.Done.Bytes, Total: p.Total.Bytes, Rate: p.BytesPerSecond}
}

func (p Progress) String() string {
	if p.Total == (task.Size{}) {
		return "measuring it"
	}
	return fmt.Sprintf("%d of %d MiB, and %d of %d files", p.Done.Bytes>>20, p.Total.Bytes>>20, p.Done.Files, p.Total.Files)
}

// InEvents returns an OnProgress for a copy that has no journal to show its progress. It warns, with the given
// reason, only of a helper that has not started for long: a copy that runs is no trouble, however slow.
func (f *Filler) InEvents(part Part, node, warningReason string) func(Progress) {
	lastAtWork, nextNews, wasStuck := time.Now(), time.Now().Add(firstNews), false
	return func(progress Progress) {
		if progress.Waiting == "" {
			lastAtWork = time.Now()
		}
		isStuck := time.Since(lastAtWork) > f.Dispatcher.SlowHelper()
		if isStuck == wasStuck && time.Now().Before(nextNews) {
			return
		}
		wasStuck, nextNews = isStuck, time.Now().Add(newsEvery)
		if isStuck {
			cause := errcode.HelperSlow.Errorf("cannot copy %s to node %s yet: %s", part.Name, node, progress.Waiting)
			f.Events.Event(part.About, v1.EventTypeWarning, warningReason, errcode.Labelled(cause).Error())
		} else {
			f.Events.Eventf(part.About, v1.EventTypeNormal, names.ReasonCopying, "Copying %s from node %s to node %s: %s", part.Name, part.From.Node, node, progress)
		}
	}
}

// report calls onProgress, which may be nil, until stop has returned.
func report(onProgress func(Progress), current func() Progress) (stop func()) {
	stopped := make(chan struct{})
	var reporting sync.WaitGroup
	reporting.Go(func() {
		for onProgress != nil {
			select {
			case <-stopped:
				return
			case <-time.After(reportEvery):
				onProgress(current())
			}
		}
	})
	return func() { close(stopped); reporting.Wait() }
}

// tally adds up the passes that run side by side.
type tally struct {
	parts []Part

	mu     sync.Mutex
	passes []transfer.Progress
}

func newTally(parts []Part) *tally {
	return &tally{parts: parts, passes: make([]transfer.Progress, len(parts))}
}

func (t *tally) set(part int, now transfer.Progress) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.passes[part] = now
}

func (t *tally) sum() (sum Progress) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for i, pass := range t.passes {
		sum.Done.Bytes += pass.Seen.Bytes
		sum.Done.Files += pass.Seen.Files
		// A source may have grown since it was measured.
		sum.Total.Bytes += max(t.parts[i].Size.Bytes, pass.Seen.Bytes)
		sum.Total.Files += max(t.parts[i].Size.Files, pass.Seen.Files)
		sum.BytesPerSecond += pass.BytesPerSecond
		sum.Waiting = cmp.Or(sum.Waiting, pass.Waiting)
	}
	return sum
}

package transfer

import (
	"context"
	"strings"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/helperpod"
	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
)

const (
	reportEvery = 2 * time.Second
	// slowStart is how long a helper may take to start before the pass counts as waiting.
	slowStart = 20 * time.Second
)

// Progress is how far a pass has got.
type Progress struct {
	task.Copied
	// BytesPerSecond is the rate at which Seen grows.
	BytesPerSecond int64
	// Waiting says why no copying is going on. It is empty for a healthy pass, however slow.
	Waiting string
}

// progress is what is known of a pass's helpers.
type progress struct {
	mu sync.Mutex
	// latest is the helper that was started last, at the time since.
	latest helperpod.Progress
	since  time.Time
	// reader is the running pod that reads the source, and logs how far it is.
	reader string
}

func (p *progress) ofReceiver(now helperpod.Progress) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if now.Pod != p.latest.Pod {
		p.since = time.Now()
	}
	p.latest = now
}

func (p *progress) ofReader(now helperpod.Progress) {
	p.ofReceiver(now)
	p.mu.Lock()
	defer p.mu.Unlock()
	if now.Running {
		p.reader = now.Pod
	}
}

func (p *progress) state(namespace string) (reader, waiting string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.latest.Running && !p.since.IsZero() && time.Since(p.since) > slowStart {
		waiting = (&dispatch.PendingError{Namespace: namespace, Progress: p.latest}).Error()
	}
	return p.reader, waiting
}

// reportProgress calls OnProgress until it is stopped.
func (c *copying) reportProgress(ctx context.Context) (stop func()) {
	if c.OnProgress == nil {
		return func() {}
	}
	ctx, cancel := context.WithCancel(ctx)
	var reporting sync.WaitGroup
	reporting.Go(func() {
		var last task.Copied
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(reportEvery):
			}
			reader, waiting := c.progress.state(c.Namespace)
			logged := c.lastLogged(ctx, reader)
			now := Progress{Waiting: waiting}
			if len(logged) > 0 {
				last = logged[len(logged)-1]
				now.BytesPerSecond = rateOf(logged)
			}
			now.Copied = last
			c.OnProgress(now)
		}
	})
	return func() { cancel(); reporting.Wait() }
}

// lastLogged returns the pod's latest lines of progress. A log that cannot be read stops no copy.
func (c *copying) lastLogged(ctx context.Context, pod string) (logged []task.Copied) {
	if pod == "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, reportEvery)
	defer cancel()
	options := &v1.PodLogOptions{Container: names.HelperContainer, TailLines: new(int64(6))}
	log, _ := c.Client.CoreV1().Pods(c.Namespace).GetLogs(pod, options).DoRaw(ctx)
	for line := range strings.Lines(string(log)) {
		if copied, ok := task.ParseProgress(line); ok {
			logged = append(logged, copied)
		}
	}
	return logged
}

func rateOf(logged []task.Copied) int64 {
	if len(logged) < 2 {
		return 0
	}
	took := time.Duration(len(logged)-1) * task.ProgressEvery
	return int64(float64(logged[len(logged)-1].Seen.Bytes-logged[0].Seen.Bytes) / took.Seconds())
}

package dispatch

import (
	"cmp"
	"slices"
	"time"

	"github.com/anynode-storage/anynode/helperpod"
)

const (
	// lull is the pause that ends a stream of deletes. Kubernetes releases about seven PVs a second.
	lull = 250 * time.Millisecond
	// longestGathering is the most that a delete waits for the stream's end.
	longestGathering = 3 * time.Second
	// companionWait is how long after the latest job its companions may take. The scheduler writes a pod's claims one by one.
	companionWait = 150 * time.Millisecond
)

type laneKey struct {
	node string
	work Work
	// shares has the shared base paths that the jobs mount, one on each line.
	shares string
}

// lane is the queue of one kind of work on one node. It exists, with a goroutine
// that serves it, only while there is work. The dispatcher's mutex guards its fields.
type lane struct {
	laneKey
	queue []*ticket
	// grown tells the lane's goroutine of a new ticket.
	grown chan struct{}
	// since and progress describe the batch that is running.
	since    time.Time
	progress helperpod.Progress
}

// Load is how busy the dispatcher is with one kind of work.
type Load struct {
	Queued, Helpers int
}

// Load returns the jobs that wait for a helper, and the helpers that are under way.
func (d *Dispatcher) Load(work Work) Load {
	d.mu.Lock()
	defer d.mu.Unlock()
	var load Load
	for _, l := range d.lanes {
		if l.work == work {
			load.Queued += len(l.queue)
			load.Helpers++
		}
	}
	return load
}

// enqueue needs the mutex held.
func (d *Dispatcher) enqueue(t *ticket) {
	key := t.laneKey()
	l := d.lanes[key]
	if l == nil {
		l = &lane{laneKey: key, since: time.Now(), grown: make(chan struct{}, 1)}
		d.lanes[key] = l
		if !d.closed {
			d.serving.Go(func() { d.serve(l) })
		}
	}
	l.queue = append(l.queue, t)
	t.lane = l
	select {
	case l.grown <- struct{}{}:
	default:
	}
}

func (d *Dispatcher) serve(l *lane) {
	d.awaitCompanions(l)
	for tickets := d.take(l); len(tickets) > 0; tickets = d.take(l) {
		b := &batch{dispatcher: d, lane: l, tickets: tickets, replace: tickets[0].replace}
		b.run(d.helpers)
		for wait := d.timeToGather(l); wait > 0; wait = d.timeToGather(l) {
			time.Sleep(wait)
		}
	}
}

// awaitCompanions holds a lane's first helper back while the companions of its first job keep coming.
// Those of later jobs have had the time of a helper.
func (d *Dispatcher) awaitCompanions(l *lane) {
	for d.lacksCompanion(l) {
		select {
		case <-l.grown:
		case <-time.After(companionWait):
			return
		}
	}
}

func (d *Dispatcher) lacksCompanion(l *lane) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	isMissing := func(key string) bool { return d.tickets[ticketKey{l.node, key}] == nil }
	return len(l.queue) < l.work.batchSize() && slices.ContainsFunc(l.queue[0].Companions, isMissing)
}

// timeToGather holds the next helper back while deletes keep coming, so that a
// stream of them takes few helpers. Other work has a pod waiting, and is not held.
func (d *Dispatcher) timeToGather(l *lane) time.Duration {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !lanes[l.work].gathers || len(l.queue) == 0 || len(l.queue) >= l.work.batchSize() || d.closed {
		return 0
	}
	oldest, newest := l.queue[0], l.queue[len(l.queue)-1]
	return min(lull-time.Since(newest.queued), longestGathering-time.Since(oldest.queued))
}

// take returns the lane's next batch, or retires the lane.
func (d *Dispatcher) take(l *lane) []*ticket {
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(l.queue) == 0 || d.closed {
		delete(d.lanes, l.laneKey)
		return nil
	}
	n := min(len(l.queue), l.work.batchSize())
	for n > 1 && !fitsOneHelper(l.queue[:n]) {
		n /= 2
	}
	tickets := slices.Clone(l.queue[:n])
	l.queue = slices.Delete(l.queue, 0, n)
	replace := make(chan struct{}, 1)
	for _, t := range tickets {
		t.replace = replace
	}
	l.since, l.progress = time.Now(), helperpod.Progress{}
	return tickets
}

func fitsOneHelper(tickets []*ticket) bool {
	request := (&batch{tickets: tickets}).newRequest()
	request.NotAfter = time.Now()
	_, err := request.Encode()
	return err == nil
}

func (d *Dispatcher) setProgress(l *lane, progress helperpod.Progress) {
	d.mu.Lock()
	defer d.mu.Unlock()
	l.progress = progress
}

// patienceFor counts from the start of the running batch, not of the caller's
// wait: callers stay with a long queue that moves, and leave a stalled one at once.
func (d *Dispatcher) patienceFor(l *lane) (time.Duration, *PendingError) {
	d.mu.Lock()
	defer d.mu.Unlock()
	waited := time.Since(l.since)
	// A delete takes as long as its volume is large.
	isInTime := waited < d.SlowHelper() || (l.progress.Running && l.work.FreesRoom())
	return patience - waited, &PendingError{Namespace: d.config.Namespace, Progress: l.progress, Healthy: isInTime && l.progress.Warning == ""}
}

// SlowHelper is how long a helper may take, as on a busy node or for the pull of its image, before that is worth a warning.
func (d *Dispatcher) SlowHelper() time.Duration {
	return cmp.Or(d.config.StartTimeout, helperpod.DefaultStartTimeout) / 2
}

package dispatch

import (
	"errors"
	"reflect"
	"slices"
	"time"

	"github.com/anynode-storage/anynode/helperpod"
)

type ticketKey struct{ node, key string }

// ticket is a job from when it is queued until its outcome is collected.
type ticket struct {
	// Job is replaced by each new call with the same key while the ticket is queued, and is fixed from then on.
	Job
	lane   *lane
	queued time.Time
	// again says that this ticket repeats an earlier one, whose outcome was stale.
	again bool
	// replace tells the ticket's batch to replace its helper. It is nil while the ticket is queued.
	replace chan struct{}
	// overtaken says that another helper has changed the node's disks since the ticket left the queue.
	overtaken bool

	// These may be read once done is closed.
	done      chan struct{}
	outcome   Outcome
	err       error
	withdrawn bool
}

func (t *ticket) isDone() bool {
	select {
	case <-t.done:
		return true
	default:
		return false
	}
}

// waiter is one caller's wait for a ticket.
type waiter struct {
	job    Job
	ticket *ticket
	// late says that the ticket had already left the queue when the
	// caller joined. overtaken is the ticket's flag at that moment.
	late, overtaken bool
}

// isStale says whether a new run of the job might give the caller another outcome. The ticket must be done.
func (w waiter) isStale() bool {
	t := w.ticket
	switch {
	case !reflect.DeepEqual(w.job.Task, t.Task):
		return true
	case t.withdrawn:
		return w.late
	case t.err != nil:
		return w.overtaken && curedByDelete.In(t.err)
	}
	// A slow scan is repeated only once, or on a busy node it would never be good enough.
	return w.overtaken && t.lane.work.IsReadOnly() && !t.again
}

func (d *Dispatcher) join(job Job, again bool) waiter {
	job = job.withShares()
	d.mu.Lock()
	defer d.mu.Unlock()
	key := ticketKey{job.Node, job.Key}
	t := d.tickets[key]
	switch {
	case t == nil:
		t = &ticket{Job: job, queued: time.Now(), again: again, done: make(chan struct{})}
		d.tickets[key] = t
		d.enqueue(t)
	case t.replace == nil && t.lane.laneKey == job.laneKey():
		t.Job = job
	}
	return waiter{job: job, ticket: t, late: t.replace != nil, overtaken: t.overtaken}
}

// overtake marks the node's other tickets, if the batch of these ones may have changed its disks.
func (d *Dispatcher) overtake(report Report, own []*ticket) {
	if !report.Changed && (report.Work.IsReadOnly() || !errors.Is(report.Err, helperpod.ErrUnknown)) {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	for key, t := range d.tickets {
		if key.node == report.Node && t.replace != nil && !slices.Contains(own, t) {
			t.overtaken = true
		}
	}
}

// finish tells the observers, and then the job's callers.
func (d *Dispatcher) finish(t *ticket, outcome Outcome, err error) {
	for _, observe := range d.finished {
		observe(Finished{Job: t.Job, Took: time.Since(t.queued), Paused: outcome.Paused, Err: err})
	}
	t.outcome, t.err = outcome, err
	close(t.done)
	time.AfterFunc(keepOutcome, func() { d.abandon(t) })
}

// withdraw ends a job whose check has failed. Only current waiters get the error: a later call runs the check again.
func (d *Dispatcher) withdraw(t *ticket, err error) {
	d.forget(t)
	t.err, t.withdrawn = err, true
	close(t.done)
}

// abandon drops an outcome that nobody has used.
func (d *Dispatcher) abandon(t *ticket) {
	if d.forget(t) && t.err == nil {
		for _, observe := range d.abandoned {
			observe(t.Job)
		}
	}
}

// forget says whether the ticket was still waiting to be collected.
func (d *Dispatcher) forget(t *ticket) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	key := ticketKey{t.Node, t.Key}
	if d.tickets[key] != t {
		return false
	}
	delete(d.tickets, key)
	return true
}

// Package instant saves a volume as it is at one instant, in the ledger of its own disk: for a snapshot, or for a clone to be filled from.
//
// It decides which pods a helper may pause, and for how long, and sees to it that none of them stays frozen.
package instant

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/record"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/class"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/cluster"
	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
	"github.com/anynode-storage/anynode/provisioner/internal/errcode"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/period"
)

const (
	// firstRetry is the time between the first two tries. It doubles, up to lastRetry.
	firstRetry = 5 * time.Second
	lastRetry  = time.Minute
	// askInterval is how soon a helper that is still at work is asked again.
	askInterval = time.Second
)

// Config is what a Taker works with.
type Config struct {
	Inventories cluster.Inventories
	Dispatcher  *dispatch.Dispatcher
	Events      record.EventRecorder
	// Namespace is anynode's own.
	Namespace string
	Registry  prometheus.Registerer
}

// Order is an instant that is wanted.
type Order struct {
	Volume *v1.PersistentVolume
	// Attempt names the record on the disk, which also gets Claim and Name.
	Attempt task.Attempt
	Claim   task.Claim
	Name    string
	// For is the snapshot or the claim that wants it, and that is told of each pause.
	For   v1.ObjectReference
	InUse class.InUse
	// Due is the time after which no helper starts. It is zero for never.
	Due time.Time
}

// IsOverdue says whether the deadline has passed.
func (o Order) IsOverdue() bool { return !o.Due.IsZero() && !time.Now().Before(o.Due) }

// Overdue is the error of an order that has failed for good. lastCause is what held it up, with its code, if that is known.
func (o Order) Overdue(lastCause string) error {
	return errcode.Overdue.Errorf("no instant of claim %s could be saved within the deadline of %s; the last cause was: %s",
		o.Claim.Name, period.Format(o.InUse.Deadline), cmp.Or(lastCause, "no helper could start in time, behind other copies on its node or while anynode was down"))
}

// ErrOverdue says that the order's deadline has passed, and that no helper is at work on it.
var ErrOverdue = errors.New("the deadline has passed")

// NotYetError says why there is no instant yet, and when to call Take again.
type NotYetError struct {
	// Cause is nil while a helper is at work, which is no trouble however long it takes.
	Cause error
	After time.Duration
}

func (e *NotYetError) Error() string {
	if e.Cause == nil {
		return "a helper is copying the volume"
	}
	return e.Cause.Error()
}

func (e *NotYetError) Unwrap() error { return e.Cause }

// HasTried says whether err comes from a helper that has been over the whole volume, and has found no instant.
func HasTried(err error) bool {
	return dispatch.HasCause(err, task.InUse, task.TooBusy, task.CannotPause)
}

// Taker runs the helpers. It is safe for concurrent use, with one call for each job at a time.
type Taker struct {
	config  Config
	cluster *cluster.Cluster
	pauses  *pauses

	mu   sync.Mutex
	jobs map[string]*tries
}

// tries is what is known of one job. A restart may lose it.
type tries struct {
	// needsCopy says that the volume has proved to be no btrfs subvolume.
	needsCopy bool
	// current is the try that has not ended, or nil.
	current *try
	// failure is why the latest try failed, and holds until next. wait is the time between the two.
	failure error
	next    time.Time
	wait    time.Duration
}

// New starts to collect work, which Run does.
func New(config Config) (*Taker, error) {
	pauses, err := newPauses(config)
	return &Taker{config: config, cluster: config.Inventories.Cluster, pauses: pauses, jobs: map[string]*tries{}}, err
}

// Run thaws what helpers may have left frozen, an earlier leader's too, until ctx ends.
func (t *Taker) Run(ctx context.Context) { t.pauses.run(ctx) }

// Take starts a try, or rejoins it. Its error is ErrOverdue or a *NotYetError.
func (t *Taker) Take(ctx context.Context, order Order) (task.HeldRecord, error) {
	job := t.triesOf(order.Attempt.Job)
	if job.current == nil && t.mustGiveUp(order) {
		return task.HeldRecord{}, ErrOverdue
	}
	if left := time.Until(job.next); left > 0 {
		return task.HeldRecord{}, &NotYetError{Cause: job.failure, After: left}
	}
	taken, err := t.advance(ctx, order, job)
	pending, isPending := errors.AsType[*dispatch.PendingError](err)
	switch {
	case err == nil:
		t.Forget(order.Attempt.Job)
		return taken, nil
	case isPending && (pending.Running || pending.Healthy):
		return taken, &NotYetError{After: askInterval}
	case isPending:
		return taken, &NotYetError{Cause: err, After: firstRetry}
	case errors.Is(err, ErrOverdue):
		return taken, ErrOverdue
	case errors.Is(err, errPodInUse):
		// This cost no helper, and the volume may be idle for a short time only.
		return taken, &NotYetError{Cause: err, After: firstRetry}
	}
	job.wait = min(max(2*job.wait, firstRetry), lastRetry)
	job.failure, job.next = err, time.Now().Add(job.wait)
	return taken, &NotYetError{Cause: err, After: job.wait}
}

// mustGiveUp never holds for a claim that is being deleted. Its data would go with the failure, and a late copy is better than none.
func (t *Taker) mustGiveUp(order Order) bool {
	claim := t.cluster.ClaimOf(order.Volume)
	return order.IsOverdue() && claim != nil && claim.DeletionTimestamp == nil
}

// advance first asks for what takes no time, in a lane without copies. That also finds a copy that an earlier leader finished.
func (t *Taker) advance(ctx context.Context, order Order, job *tries) (_ task.HeldRecord, err error) {
	for {
		if job.current == nil {
			if job.current, err = t.newTry(ctx, order, job.needsCopy); err != nil {
				return task.HeldRecord{}, err
			}
		}
		current := job.current
		outcome, err := current.join(ctx)
		if !errors.As(err, new(*dispatch.PendingError)) {
			job.current = nil
		}
		switch {
		case errors.Is(err, errPodsChanged):
		case err != nil:
			return task.HeldRecord{}, current.explain(err)
		case len(outcome.Held) == 1 && outcome.Held[0].Taken.Method != "":
			if lost := outcome.Copied.NotKept; lost != "" {
				t.config.Events.Eventf(&order.For, v1.EventTypeWarning, names.ReasonNotKept, "The copy of claim %s has all files, but lacks %s", order.Claim.Name, lost)
			}
			return outcome.Held[0], nil
		case job.needsCopy:
			return task.HeldRecord{}, fmt.Errorf("the helper on node %s has not told of the copy; check that its image is of the controller's release", current.job.Node)
		default:
			job.needsCopy = true
		}
	}
}

func (t *Taker) triesOf(job string) *tries {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.jobs[job] == nil {
		t.jobs[job] = &tries{}
	}
	return t.jobs[job]
}

// Forget is for a job that is no longer wanted, or not in its present place. It stops the job's helper, and leaves its copy to a Discard.
func (t *Taker) Forget(job string) {
	t.mu.Lock()
	known := t.jobs[job]
	delete(t.jobs, job)
	t.mu.Unlock()
	if known != nil && known.current != nil {
		known.current.cancel()
	}
}

package mover

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/provisioner/internal/move"
)

const (
	// littleLeft is about a second's copying. A pass that sent less leaves no more than that for the last.
	littleLeft = 64 << 20
	// shortPause is one that a further pass is not worth.
	shortPause = 10 * time.Second
)

// rehearsal is a pass while the pods run. It reads the files that have changed since the pass before, just as the last one will.
type rehearsal struct {
	sent int64
	// pause is how long the pods would have been stopped, had this been the last pass.
	pause time.Duration
}

// beforeFirstPass is worse than any pass.
var beforeFirstPass = rehearsal{sent: math.MaxInt64, pause: math.MaxInt64}

// rehearsalOf takes out the time that the bandwidth limit has cost, since the last pass has none.
func rehearsalOf(sent int64, took time.Duration, bytesPerSecond int64) rehearsal {
	if bytesPerSecond > 0 && bytesPerSecond < move.AssumedRate {
		timeAt := func(rate int64) time.Duration {
			return time.Duration(float64(sent) / float64(rate) * float64(time.Second))
		}
		took = min(took, max(took-timeAt(bytesPerSecond), 0)+timeAt(move.AssumedRate))
	}
	return rehearsal{sent: sent, pause: took + move.SwitchTime}
}

// callsForAnother holds while passes gain a quarter on the one before. And one slow pass, which may be chance, is not enough to fail the move.
func (r rehearsal) callsForAnother(before rehearsal, maxPause time.Duration) bool {
	sendsLess := r.sent >= littleLeft && r.sent <= before.sent/4*3
	getsShorter := r.pause > min(shortPause, maxPause) && r.pause <= before.pause/4*3
	isNewlyTooLong := r.pause > maxPause && before.pause <= maxPause
	return sendsLess || getsShorter || isNewlyTooLong
}

// maxPause is read anew each time, so that an admin can change it for a move that is under way.
func (j *job) maxPause() (time.Duration, error) {
	var pvs []*v1.PersistentVolume
	for _, v := range j.Entry().Job.Volumes {
		if pv := j.cluster.Volume(v.PV.Name); pv != nil {
			pvs = append(pvs, pv)
		} else {
			pvs = append(pvs, v.PV)
		}
	}
	return move.MaxPauseOf(pvs, j.mover.MaxPause)
}

// longPauseError ends a move before it has stopped a pod.
type longPauseError struct{ expected, limit time.Duration }

func (e *longPauseError) Error() string {
	return fmt.Sprintf("its pods would be stopped for about %s, which is over the limit of %s, so none was; "+
		"move it at a quieter time, or raise --max-pause", e.expected.Round(100*time.Millisecond), e.limit)
}

// hasOverrun counts from when the pods had ended, since an undo would not make their shutdown any shorter.
// It is false where an undo would not get a pod running sooner.
//
// A mount that is left for so long is mostly a bystander's, such as an agent that has the node's root mounted. If it is
// that of a pod which was deleted by force, the successor starts beside it, just as it would have without a move.
func (j *job) hasOverrun() bool {
	e := j.Entry()
	since := e.Job.LeftMount.Since
	switch {
	case e.Phase == move.Finishing:
		since = cmp.Or(since, e.Since)
	case e.Phase != move.Stopping || since.IsZero():
		return false
	}
	limit, _ := j.maxPause() // A limit that cannot be read stands for the standard one.
	keepsAPodDown := e.Job.AwaitsPods || j.isAwaitedByAPod()
	return time.Since(since) > limit && keepsAPodDown && j.canPodsReturn()
}

func (j *job) undoOverrun(ctx context.Context) error {
	limit, _ := j.maxPause()
	reason := fmt.Sprintf("the last changes were not copied within %s; to try again, ask for the move with a higher --max-pause", limit)
	if e := j.Entry(); e.Phase == move.Stopping {
		reason = fmt.Sprintf("it has waited for %s, and %s; then ask for the move again", limit, e.Job.LeftMount.Cause)
	}
	return j.fail(ctx, reason, move.RetryNever)
}

package exchanger

import (
	"context"
	"errors"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/loop"
	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
	"github.com/anynode-storage/anynode/provisioner/internal/move"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/volume/exchange"
	"github.com/anynode-storage/anynode/provisioner/internal/volume/kept"
)

// prepare does all that can be done, and finds all that can go wrong, while the pods run.
func (j *job) prepare(ctx context.Context) error {
	for _, step := range []func(context.Context, int) error{j.hold, j.reserve, j.tryRenames, j.copySnapshot} {
		err := loop.Each(j.Entry().Job.Trades, func(i int, _ trade) error { return step(ctx, i) })
		if isLastingFault(err) {
			return refusedError{err}
		} else if err != nil {
			return err
		}
	}
	return j.Enter(ctx, move.Stopping, func(p *plan) { p.ParkedAt = time.Now() })
}

func isLastingFault(err error) bool {
	return errors.As(err, new(*dispatch.FaultError)) && !dispatch.HasCause(err, task.Postponed, task.Busy, task.Interrupted, task.Unreachable)
}

// hold marks the PVs, which keeps deletes, resizes, moves and the end of a keepDeleted period off them.
func (j *job) hold(ctx context.Context, i int) error {
	t := j.Entry().Job.Trades[i]
	if t.Restore == nil {
		if err := j.mark(ctx, t.Spare, kept.CheckSafe); err != nil {
			return err
		}
	}
	return j.mark(ctx, t.Present, func(*v1.PersistentVolume) error { return nil })
}

func (j *job) mark(ctx context.Context, s side, check func(*v1.PersistentVolume) error) error {
	pv, err := j.cluster.Client.CoreV1().PersistentVolumes().Get(ctx, s.PV.Name, metav1.GetOptions{})
	if err != nil || pv.Annotations[names.Moving] == j.ID {
		return err
	}
	if pv.UID != s.PV.UID || pv.Status.Phase != s.PV.Status.Phase || !pv.Spec.Capacity.Storage().Equal(s.Size) {
		return refuse("PV %s has just changed; run the command again", pv.Name)
	}
	if err := errors.Join(exchange.CheckFree(pv, j.ID), check(pv)); err != nil {
		return refusedError{err}
	}
	return j.cluster.PatchVolume(ctx, pv, func(pv *v1.PersistentVolume) { metav1.SetMetaDataAnnotation(&pv.ObjectMeta, names.Moving, j.ID) })
}

// tryRenames has both nodes show their directories, and that nothing else there has the other's name, as a move's old copy may.
func (j *job) tryRenames(ctx context.Context, i int) error {
	t := j.Entry().Job.Trades[i]
	sides, wanted := []side{t.Present, t.Spare}, []string{t.Spare.PV.Name, t.Present.PV.Name}
	if t.Present.sharesLedgerWith(t.Spare) {
		// Both names are theirs already.
		wanted = []string{t.Present.PV.Name, t.Spare.PV.Name}
	}
	return loop.Each(sides, func(k int, s side) error { return j.rename(ctx, i, s, wanted[k], true) })
}

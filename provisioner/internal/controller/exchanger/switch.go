package exchanger

import (
	"context"
	"errors"
	"fmt"
	"path"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/jobs"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/loop"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/switcher"
	"github.com/anynode-storage/anynode/provisioner/internal/move"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/state/journal"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
	"github.com/anynode-storage/anynode/provisioner/internal/volume/kept"
)

// awaitPlugin is how long a pod may run on under a parked PV before the plugin counts as gone.
const awaitPlugin = 20 * time.Second

// stopPods leaves the stopping to the plugin: the controller may only evict, which a disruption budget can refuse for ever.
func (j *job) stopPods(ctx context.Context) error {
	claimed := j.claimed()
	if err := claimed.Park(ctx); err != nil {
		return err
	}
	firstSeen := map[types.UID]time.Time{}
	err := claimed.StopPods(ctx, j.Entry().Job.ParkedAt, func(_ context.Context, pod *v1.Pod) error {
		if since, seen := firstSeen[pod.UID]; !seen {
			firstSeen[pod.UID] = time.Now()
		} else if time.Since(since) > awaitPlugin {
			return refuse("the command ended before it had stopped pod %s", pod.Name)
		}
		return nil
	})
	if err != nil {
		return err
	}
	if err := j.Update(ctx, func(e *journal.Entry[plan]) { e.Job.Fenced = true }); err != nil {
		return err
	}
	fenced := j.fenceable()
	if err := fenced.Fence(ctx); err != nil || j.IsCancelled() {
		return err
	}
	return j.Enter(ctx, move.Switching, func(p *plan) { p.learnDisks(fenced.Volumes) })
}

// learnDisks takes the disk ids from the fence, which has made a ledger where a replaced provisioner's volume had none.
func (p *plan) learnDisks(fenced []switcher.Volume) {
	for i := range p.Trades {
		for _, s := range []*side{&p.Trades[i].Present, &p.Trades[i].Spare} {
			for _, v := range fenced {
				if v.Directory.Volume == s.Directory.Volume {
					s.Directory.Disk = v.Directory.Disk
				}
			}
		}
	}
}

// switchOver needs only the nodes that the pods will need, so that the other cannot keep them down.
func (j *job) switchOver(ctx context.Context) error {
	trades := j.Entry().Job.Trades
	if err := loop.Each(trades, func(i int, t trade) error { return j.renameSpare(ctx, i, t) }); err != nil {
		return err
	}
	targets := make([]switcher.Target, len(trades))
	for i, t := range trades {
		// An admin may have changed the kept PV since it was checked.
		spare, err := j.cluster.Client.CoreV1().PersistentVolumes().Get(ctx, t.Spare.PV.Name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			spare = t.Spare.PV
		} else if err != nil {
			return err
		}
		targets[i] = switcher.Target{Node: t.Spare.Node, Location: t.Spare.Directory.Location, Point: func(pv *v1.PersistentVolume) {
			t.Spare.describe(pv)
			if t.Restore == nil {
				kept.Inherit(pv, spare)
			}
		}}
	}
	if err := j.claimed().Repoint(ctx, targets); err != nil {
		return err
	}
	spares := j.spares()
	for i, t := range j.Entry().Job.Trades {
		isDisplaced := func(pv *v1.PersistentVolume) bool { return switcher.PointsTo(pv, t.Present.Directory.Location) }
		if err := spares.Replace(ctx, i, isDisplaced, func(pv *v1.PersistentVolume) { j.describeDisplaced(pv, i) }); err != nil {
			return err
		}
	}
	return j.Enter(ctx, move.Moved, nil)
}

// renameSpare waits for a node or a disk that is gone, until the claim is deleted too. Only then does the displaced data get its PV.
func (j *job) renameSpare(ctx context.Context, i int, t trade) error {
	e := j.Entry()
	err := j.rename(ctx, i, t.Spare, t.Present.PV.Name, false)
	switch {
	case !j.fill.GracePeriodExpired(err, e.Since):
		return err
	case j.isClaimDeleted(e.Job.Request.Pairs[i]):
		return nil
	}
	return fmt.Errorf("%w; if it is gone for good, delete the claim, and then undelete PV %s, which gets the data that the claim had", err, t.Spare.PV.Name)
}

// describeDisplaced makes the spare PV that of the data which the claim had.
func (j *job) describeDisplaced(pv *v1.PersistentVolume, i int) {
	present := j.Entry().Job.Trades[i].Present
	present.describe(pv)
	// It names a claim that never was. With the real UID Kubernetes would take it for a mistake, and reserve it for the next claim of that name.
	pv.Spec.ClaimRef = j.claim(i)
	pv.Spec.ClaimRef.UID = uuid.NewUUID()
	kept.Inherit(pv, present.PV)
	kept.OfferToPurge(pv)
	// The keeper would add this only after the job has ended, and that write could make a purge fail.
	kept.ExcludeFromBackups(pv)
	if metadata, found := present.PV.Annotations[names.ClaimMetadata]; found {
		pv.Annotations[names.ClaimMetadata] = metadata
	}
	// It is never Bound, so only its date shows that it is not from a backup.
	delete(pv.Annotations, names.SeenBound)
	*pv = *volume.Redated(pv, time.Now())
}

// finish ends a job that has succeeded.
func (j *job) finish(ctx context.Context) error {
	p := j.Entry().Job
	if !p.Settled {
		return j.settle(ctx)
	}
	if err := j.release(ctx); err != nil {
		return err
	}
	for i, t := range p.Trades {
		j.fill.Events.Eventf(j.claim(i), v1.EventTypeNormal, names.ReasonExchanged,
			"The %s gave the claim %s on node %s. Its former data is kept as PV %s, until it is purged",
			j.Entry().Job.Command(), path.Join(t.Spare.Directory.Base, t.Spare.Directory.Dir), t.Spare.Node, t.Spare.PV.Name)
	}
	return jobs.ErrDone
}

// settle makes plain volumes of both directories.
func (j *job) settle(ctx context.Context) error {
	p := j.Entry().Job
	if err := loop.Each(p.Trades, func(i int, t trade) error { return j.showSize(ctx, i, t) }); err != nil {
		return err
	}
	err := loop.Each(p.Trades, func(i int, t trade) error {
		err := j.rename(ctx, i, t.Present, t.Spare.PV.Name, false)
		settled := []switcher.Volume{{Claim: j.claim(i), Node: t.Spare.Node, Directory: t.Spare.named(t.Present.PV.Name)}}
		if err == nil {
			settled = append(settled, switcher.Volume{Claim: j.claim(i), Node: t.Present.Node, Directory: t.Present.named(t.Spare.PV.Name)})
		}
		return errors.Join(err, (&switcher.Switch{Filler: j.fill, Volumes: settled}).Unfence(ctx))
	})
	if j.fill.GracePeriodExpired(err, j.Entry().Since) {
		j.tell(v1.EventTypeWarning, names.ReasonCopyLeft, "Gave up on a directory, which stays on its disk should that return: %v", err)
	} else if err != nil {
		return err
	}
	return j.Update(ctx, func(e *journal.Entry[plan]) { e.Job.Settled = true })
}

func (j *job) rename(ctx context.Context, i int, s side, name string, isTrial bool) error {
	claim := j.claim(i)
	rename := task.Rename{Held: s.Directory, To: name, Claim: task.Claim{Namespace: claim.Namespace, Name: claim.Name}, Bytes: s.Size.Value(), Trial: isTrial}
	if _, err := j.fill.Do(ctx, s.Node, j.attempt(), fmt.Sprint(s.Directory.Volume, " ", isTrial), task.Task{Rename: &rename}); err != nil {
		return fmt.Errorf("cannot give %s on node %s to PV %s: %w", path.Join(s.Directory.Base, s.Directory.Dir), s.Node, name, err)
	}
	return nil
}

// showSize tells the claim the size of its new data. If that is less than it asks for, it then grows as after any resize.
func (j *job) showSize(ctx context.Context, i int, t trade) error {
	if t.Spare.Size.Equal(t.Present.Size) {
		return nil
	}
	ref := j.claim(i)
	claim, err := j.cluster.Client.CoreV1().PersistentVolumeClaims(ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	} else if err != nil || claim.UID != ref.UID || !claim.Status.Capacity.Storage().Equal(t.Present.Size) {
		return err
	}
	return j.cluster.PatchClaim(ctx, claim, func(claim *v1.PersistentVolumeClaim) { claim.Status.Capacity[v1.ResourceStorage] = t.Spare.Size }, "status")
}

// release frees the PVs, and then tells the plugin.
func (j *job) release(ctx context.Context) error {
	p := j.Entry().Job
	leave := func(int, *v1.PersistentVolume) {}
	if err := errors.Join(j.spares().Release(ctx, false, leave), j.claimed().Release(ctx, !p.ParkedAt.IsZero(), leave)); err != nil {
		return err
	}
	return j.exchanger.report(ctx, p.Request, p.Reason)
}

package exchanger

import (
	"context"
	"errors"
	"fmt"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	storagehelpers "k8s.io/component-helpers/storage/volume"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/fill"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/fill/transfer"
	"github.com/anynode-storage/anynode/provisioner/internal/move"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/state/journal"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
	"github.com/anynode-storage/anynode/provisioner/internal/volume/exchange"
)

// planRestore puts the snapshot's copy on the claim's node, since the pod's other volumes are there.
func (j *job) planRestore(ctx context.Context, pair exchange.Pair, claim *v1.PersistentVolumeClaim, present side) (trade, error) {
	if j.exchanger.config.Snapshots == nil {
		return trade{}, refuse("anynode's snapshots are turned off; set the chart value snapshots.enabled")
	}
	if err := j.checkNameIsFree(ctx, pair.Spare); err != nil {
		return trade{}, err
	}
	found, stored, err := j.exchanger.config.Snapshots.FindReady(ctx, claim.Namespace, pair.Snapshot)
	if err != nil {
		return trade{}, refuse("cannot roll back to snapshot %s: %w", pair.Snapshot, err)
	}
	if found.UID != pair.SourceUID {
		return trade{}, refuse("snapshot %s has been taken again since it was shown", pair.Snapshot)
	}
	from, err := volume.OnlyNode(stored.Affinity, j.cluster.AllNodes())
	if err != nil {
		return trade{}, refuse("snapshot %s is out of reach: %w", pair.Snapshot, err)
	}
	size := present.Size.DeepCopy()
	if size.Value() < stored.Bytes {
		size.Set(stored.Bytes)
	}
	order := fill.Order{Volume: pair.Spare, Claim: claim, Node: j.cluster.Node(present.Node), Size: &size, Leaving: []string{pair.Volume}}
	planned, err := j.planCopy(order, pair.Volume)
	if err != nil {
		return trade{}, refuse("the snapshot cannot be restored on node %s: %w", present.Node, err)
	}
	spare := present.PV.DeepCopy()
	spare.Name = pair.Spare
	move.Withdraw(spare)
	delete(spare.Annotations, names.Exchange)
	return trade{
		Present: present,
		Spare:   side{PV: spare, Node: present.Node, Affinity: planned.Affinity, Size: size},
		Restore: &restore{Node: from.Name, Snapshot: stored.Held().Location, Copy: planned},
	}, nil
}

func (j *job) checkNameIsFree(ctx context.Context, name string) error {
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		return refuse("%q cannot be the name of a PV", name)
	}
	_, err := j.cluster.Client.CoreV1().PersistentVolumes().Get(ctx, name, metav1.GetOptions{})
	if err == nil {
		return refuse("PV %s exists already", name)
	} else if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

func (j *job) planCopy(order fill.Order, presentName string) (planned move.Copy, err error) {
	className := storagehelpers.GetPersistentVolumeClaimClass(order.Claim)
	if order.StorageClass = j.cluster.Class(className); order.StorageClass == nil || order.Node == nil {
		return planned, fmt.Errorf("the node or the claim's class %q is gone", className)
	}
	if order.Class, err = j.fill.Inventories.Classes(order.StorageClass, order.Claim); err != nil {
		return planned, err
	} else if order.Class == nil {
		return planned, fmt.Errorf("anynode does not serve the claim's class %q", className)
	}
	// A pathPattern without the PV's name gives the directory that the claim has now, so the copy gets the default one.
	dir, _ := order.Class.Dir(order.Volume, order.Claim)
	if presentDir, _ := order.Class.Dir(presentName, order.Claim); dir == presentDir {
		order.Class = new(*order.Class)
		order.Class.Pattern = nil
	}
	plan, err := j.fill.Plan(order)
	if err != nil {
		return planned, err
	}
	return plan.Copy(), nil
}

// work is the copy of a trade that has a Restore.
func (j *job) work(ctx context.Context, i int) fill.Work {
	p := j.Entry().Job
	t := p.Trades[i]
	from := transfer.Source{Node: t.Restore.Node, Source: task.Source{Volume: &task.Held{Location: t.Restore.Snapshot}}}
	return fill.Work{
		Attempt: j.attempt(), Node: t.Spare.Node,
		Parts:      []fill.Part{{Name: "snapshot " + p.Request.Pairs[i].Snapshot, About: j.claim(i), From: from, Copy: t.Restore.Copy}},
		OnProgress: func(progress fill.Progress) { j.ShowProgress(ctx, progress.Stored(), progress.Waiting) },
	}
}

func (j *job) reserve(ctx context.Context, i int) error {
	if r := j.Entry().Job.Trades[i].Restore; r == nil || r.Copy.Target != nil {
		return nil
	}
	copies, err := j.fill.Reserve(ctx, j.work(ctx, i))
	if errors.As(err, new(*fill.UnsuitedError)) {
		return refuse("%w. The node needs room for the snapshot's data beside the present data", err)
	} else if err != nil {
		return err
	}
	j.EndWait(ctx)
	return j.Update(ctx, func(e *journal.Entry[plan]) {
		t := &e.Job.Trades[i]
		t.Restore.Copy, t.Spare.Directory = copies[0], task.Held{Location: *copies[0].Target, Attempt: j.attempt()}
	})
}

func (j *job) copySnapshot(ctx context.Context, i int) error {
	if j.Entry().Job.Trades[i].Restore == nil {
		return nil
	}
	// The helpers that were waited for have all answered by now.
	j.EndWait(ctx)
	_, err := j.fill.Copy(ctx, j.work(ctx, i), fill.Pass{Final: true})
	return err
}

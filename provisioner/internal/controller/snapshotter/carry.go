package snapshotter

import (
	"context"
	"errors"
	"fmt"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/fill"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/fill/transfer"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/loop"
	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
	"github.com/anynode-storage/anynode/provisioner/internal/move"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/snapshot"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

// A snapshot on a node or a drive that is being evacuated follows its claim. The new place is first recorded
// as the spare one. Once the copy there is verified, one write swaps the two, and then the spare is removed.

// destination says where a taken snapshot must go now, if anywhere.
func (s *Snapshotter) destination(content *snapshot.Content, stored snapshot.Stored) (_ snapshot.Place, found bool) {
	pv, _ := s.volumeOf(content.Spec.VolumeSnapshotRef.Namespace, stored.Claim)
	to, found := stored.Destination(pv)
	asked := metav1.HasAnnotation(content.ObjectMeta, names.FollowClaim)
	return to, found && (asked || s.isEvacuating(stored.Place)) && !s.isEvacuating(to) && !stored.IsShared(content, s.contents.all())
}

func (s *Snapshotter) isEvacuating(place snapshot.Place) bool {
	node, err := volume.OnlyNode(place.Affinity, s.cluster.AllNodes())
	return err == nil && move.IsEvacuatingPath(node, place.Base)
}

func (s *Snapshotter) mustBeCarried(content *snapshot.Content) bool {
	stored, err := snapshot.Read(content)
	if err != nil {
		return false
	}
	_, found := s.destination(content, stored)
	return found || stored.Spare != nil
}

// carry takes one step. Each ends with a write to the content, which brings the next.
func (s *Snapshotter) carry(ctx context.Context, content *snapshot.Content) error {
	stored, err := snapshot.Read(content)
	if err != nil {
		return err
	}
	switch to, found := s.destination(content, stored); {
	case stored.Spare == nil && !found:
		return nil
	case stored.Spare == nil:
		to.Attempt = max(stored.Attempt, stored.Abandoned) + 1
		stored.Spare = &to
	case found && stored.IsLeaving() && to.Is(*stored.Spare):
		// An adopted snapshot does not know which attempts have ended on that disk, so it tries the next.
		if err := s.arrive(ctx, content, stored); !dispatch.HasCause(err, task.Superseded) {
			return err
		}
		fallthrough
	default:
		if err := s.discardSpare(ctx, content, stored); err != nil {
			return err
		}
		stored.Abandoned, stored.Spare = max(stored.Abandoned, stored.Spare.Attempt), nil
	}
	return s.store(ctx, content, stored)
}

func (s *Snapshotter) arrive(ctx context.Context, content *snapshot.Content, stored snapshot.Stored) error {
	// One at a time, since a claim may have more snapshots than there are workers, and each is a whole copy.
	if !s.carrying.TryLock() {
		s.contentLoop.AddAfter(content.Name, rejoinInterval)
		return nil
	}
	defer s.carrying.Unlock()
	from, to := stored.Place, *stored.Spare
	wanted, stop := loop.Until(ctx, func() bool { return !s.isStillLeaving(content.Name, stored) })
	defer stop()
	if err := s.copyToSpare(wanted, content, stored); ctx.Err() == nil && wanted.Err() != nil {
		// The next step removes the helpers and the unfinished copy.
		s.contentLoop.AddAfter(content.Name, rejoinInterval)
		return nil
	} else if err != nil {
		return fmt.Errorf("cannot copy the snapshot to %s on node %s: %w", to.Base, to.Node, err)
	}
	stored.Place, stored.Spare = to, &from
	patch := stored.Patch()
	patch.Annotations[names.FollowClaim] = nil
	if err := s.API.PatchContent(ctx, content, patch); err != nil {
		return err
	}
	klog.FromContext(ctx).Info("Moved a snapshot", "content", content.Name, "from", from.Node, "node", to.Node, "base", to.Base)
	s.Events.Eventf(&content.Spec.VolumeSnapshotRef, v1.EventTypeNormal, names.ReasonMoved, "The snapshot has followed claim %s to %s on node %s", stored.Claim, to.Base, to.Node)
	return nil
}

// isStillLeaving says whether the content is still there, and must still go to the spare place. It reads only caches.
func (s *Snapshotter) isStillLeaving(name string, stored snapshot.Stored) bool {
	content := s.contents.get(cache.ObjectName{Name: name})
	if content == nil || content.DeletionTimestamp != nil {
		return false
	}
	to, found := s.destination(content, stored)
	return found && to.Is(*stored.Spare)
}

func (s *Snapshotter) copyToSpare(ctx context.Context, content *snapshot.Content, stored snapshot.Stored) error {
	fromNode, fromErr := volume.OnlyNode(stored.Affinity, s.cluster.AllNodes())
	toNode, toErr := volume.OnlyNode(stored.Spare.Affinity, s.cluster.AllNodes())
	if err := errors.Join(fromErr, toErr); err != nil {
		return err
	}
	owner := content.Spec.VolumeSnapshotRef
	from, to := task.Source{Volume: &task.Held{Location: stored.Held().Location}}, stored.Spare.Holding(stored.Name)
	claim := task.Claim{Namespace: owner.Namespace, Name: stored.Claim}
	finish := func() (isComplete bool, err error) {
		outcome, err := s.Filler.Do(ctx, toNode.Name, to.Attempt, "carried", task.Task{Snapshot: &task.Snapshot{
			Of: to.Location, Attempt: to.Attempt, Claim: claim, Name: owner.Name,
			Carried: task.Taken{Name: owner.Name, At: stored.TakenAt, Method: stored.Method},
		}})
		return len(outcome.Held) == 1, err
	}
	// An earlier try may have come this far.
	if isComplete, err := finish(); isComplete || err != nil {
		return err
	}
	pv, err := s.volumeOf(owner.Namespace, stored.Claim)
	if err != nil {
		return err
	}
	part := fill.Part{Name: "snapshot " + owner.Name, About: &owner, From: transfer.Source{Node: fromNode.Name, Source: from}}
	part.Order = &task.Create{Volume: to.Volume, Claim: claim, Bases: []string{to.Base}, Dir: to.Dir, Bytes: stored.Bytes, Overcommit: s.Taker.OvercommitOf(pv)}
	work := fill.Work{Attempt: to.Attempt, Node: toNode.Name, Parts: []fill.Part{part}, OnProgress: s.Filler.InEvents(part, toNode.Name, names.ReasonMoveWaiting)}
	copies, err := s.Filler.Reserve(ctx, work)
	if err != nil {
		return err
	}
	// The place is the one that the content records, so a disk that has been swapped meanwhile is refused.
	work.Parts[0].Size, work.Parts[0].Target = copies[0].Size, &to.Location
	if _, err := s.Filler.Copy(ctx, work, fill.Pass{Final: true, Limited: true}); err != nil {
		return err
	}
	if isComplete, err := finish(); isComplete || err != nil {
		return err
	}
	return errors.New("the copy is not complete")
}

// discardSpare does not wait for a node or a disk that is gone. If that returns, its copy is listed as one without a content.
func (s *Snapshotter) discardSpare(ctx context.Context, content *snapshot.Content, stored snapshot.Stored) error {
	if err := s.Filler.Transfers.End(ctx, stored.Name); err != nil {
		return err
	}
	if err := s.discard(ctx, content, stored, *stored.Spare); err != nil && !isGone(err) {
		return fmt.Errorf("cannot remove the snapshot's spare copy from node %s: %w", stored.Spare.Node, err)
	}
	return nil
}

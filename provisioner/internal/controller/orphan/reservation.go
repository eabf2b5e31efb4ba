package orphan

import (
	"context"
	"fmt"

	v1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
)

// A move or an import may reserve a disk without hearing of it. If that disk is away at the
// next try, the job takes another, and never learns of the first reservation.

// JobLasts says whether a job, such as a move or an import, still has its journal.
type JobLasts func(ctx context.Context, id string) (bool, error)

// JobEnded asks for a scan of these nodes, and wherever a scan has left a reservation to that job.
func (s *Sweeper) JobEnded(id string, nodes ...string) {
	s.Sweep(append(s.waiting.take(id), nodes...)...)
}

// removeIfUnusedReservation frees what a job that has ended had reserved, if nothing was copied there.
// It waits for the end, because a Discard also stops the job's other copies on that base path.
func (s *Sweeper) removeIfUnusedReservation(ctx context.Context, node *v1.Node, found task.HeldRecord, bases []task.Base) error {
	// A snapshot's job has the snapshot's name, and no journal of this kind.
	if !found.Unused || found.Attempt.Job == found.Volume {
		return nil
	}
	// The node joins the wait list first, so that a job that ends just now brings another scan.
	s.waiting.add(found.Attempt.Job, node.Name)
	if lasts, err := s.jobLasts(ctx, found.Attempt.Job); lasts || err != nil {
		return err
	}
	s.waiting.remove(found.Attempt.Job, node.Name)
	_, err := s.dispatcher.Do(ctx, dispatch.Job{
		Node: node.Name, Key: "unreserve " + found.Volume + " " + found.Base, Task: task.Task{Discard: &found.Held}, Bases: bases,
	})
	if err != nil {
		return fmt.Errorf("remove the unused reservation of %s: %w", found.Volume, err)
	}
	claim := klog.KRef(found.Claim.Namespace, found.Claim.Name)
	klog.FromContext(ctx).Info("Removed an unused reservation", "claim", claim, "pv", found.Volume, "node", node.Name, "path", found.Base)
	s.events.Eventf(node, v1.EventTypeNormal, names.ReasonOrphanRemoved,
		"Removed the empty reservation in %s, which a move or an import had made as %s for claim %s", found.Base, found.Volume, claim)
	return nil
}

package mover

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/jobs"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/switcher"
	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
	"github.com/anynode-storage/anynode/provisioner/internal/move"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

// errLastCopy says that a volume has lost its claim, its PV and its new copy, and that anynode did not remove that copy.
var errLastCopy = errors.New("the new copy is lost, and its PV is gone")

// checkSpare fails while the old copy may be the only one, or the one in use.
func (j *job) checkSpare(ctx context.Context, v move.Volume) error {
	pv, err := j.cluster.Client.CoreV1().PersistentVolumes().Get(ctx, v.PV.Name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return j.checkSpareWithoutPV(ctx, v)
	case err != nil:
		return err
	case switcher.PointsTo(pv, *v.Target):
		return j.confirmNewCopy(ctx, v)
	case switcher.PointsTo(pv, v.Source.Location) || !volume.IsNative(pv):
		// The PV was restored from a backup.
		return fmt.Errorf("PV %s points to the old copy again, so that is kept; the newer data is in %s on node %s", pv.Name, v.TargetPath(), j.Entry().Job.To)
	}
	// A later switch has found the new copy, and keeps it by its own rules.
	return nil
}

// confirmNewCopy repeats the commit, which succeeds only if the disk still has the volume's record and its directory.
func (j *job) confirmNewCopy(ctx context.Context, v move.Volume) error {
	if err := j.fill.Commit(ctx, j.copies(ctx, v)); switcher.IsPending(err) {
		return fmt.Errorf("the new copy is checked before the old one is removed: %w", err)
	} else if err != nil {
		return fmt.Errorf("the old copy on node %s is kept, since the new one is in doubt: %w", j.Entry().Job.From, err)
	}
	return nil
}

// checkSpareWithoutPV asks the new copy's disk. A PV also goes when it is dropped with a lost node, or removed by hand.
func (j *job) checkSpareWithoutPV(ctx context.Context, v move.Volume) error {
	job := j.Entry().Job
	if len(j.cluster.ClaimsNaming(v.PV.Name)) > 0 {
		return fmt.Errorf("the old copy on node %s is kept, since claim %s has lost its PV %s", job.From, v.Claim, v.PV.Name)
	}
	err := j.confirmNewCopy(ctx, v)
	if j.fill.GracePeriodExpired(err, j.Entry().Since) {
		return errLastCopy
	}
	if !dispatch.HasCause(err, task.NoRecord) {
		return err
	}
	return j.checkDeletedOnPurpose(ctx, v)
}

// checkDeletedOnPurpose goes by the record, which only a delete or a purge removes from a disk that keeps its id.
func (j *job) checkDeletedOnPurpose(ctx context.Context, v move.Volume) error {
	scan, err := j.fill.Scan(ctx, j.Entry().Job.To, j.attempt(), *v.Target)
	if err != nil {
		return err
	}
	disk := scan.Disks[v.Target.Base]
	if disk.ID != v.Target.Disk.ID || dispatch.DiskUnreadable.Of(disk.Fault) {
		return fmt.Errorf("the old copy is kept, since the disk of the new one, %s, cannot be read", v.Target.Base)
	}
	isNewCopy := func(found task.Location) bool { return found.Volume == v.PV.Name && found.Dir == v.Target.Dir }
	isPlain := slices.ContainsFunc(scan.Volumes, func(found task.Volume) bool { return isNewCopy(found.Location) && found.State != task.Deleting })
	isHeld := slices.ContainsFunc(scan.Held, func(found task.HeldRecord) bool { return isNewCopy(found.Location) })
	if isPlain || isHeld || slices.Contains(disk.Damaged, v.PV.Name) {
		return errLastCopy
	}
	return nil
}

// leaveOldCopies ends the move with its old copies as orphans, which never expire, and which adopt and purge take.
func (j *job) leaveOldCopies(ctx context.Context, cause error) error {
	job := j.Entry().Job
	if err := j.switchOf().Unfence(ctx); err != nil && !j.fill.GracePeriodExpired(err, job.RemoveAt) {
		return err
	}
	for _, v := range job.Volumes {
		j.mover.Events.Eventf(claimReference(job.Namespace, v.Claim, v.ClaimUID), v1.EventTypeWarning, names.ReasonCopyLeft,
			"The old copy stays, as %s on node %s, since %v; see: kubectl anynode orphans", path.Join(v.Source.Base, v.Source.Dir), job.From, cause)
	}
	return jobs.ErrDone
}

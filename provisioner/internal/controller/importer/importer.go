// Package importer copies directories of nodes into the claims that wait for them. An import is a fill and a new PV.
package importer

import (
	"context"
	"errors"
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/fill"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/fill/transfer"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/cluster"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/jobs"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/loop"
	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
	"github.com/anynode-storage/anynode/provisioner/internal/move"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

// awaitClaim is how long a journal may be without the claim that the plugin makes right after it.
const awaitClaim = time.Minute

// Importer runs the imports.
type Importer = jobs.Runner[move.Import, *job]

// New starts to collect work, which Run does. The namespace is anynode's own, which has the journals.
func New(host *jobs.Host, filler *fill.Filler, namespace string) (*Importer, error) {
	view := filler.Inventories.Cluster
	importer := jobs.NewRunner(host, move.Imports(view.Client, namespace), func(stored *jobs.Job[move.Import]) *job {
		return &job{Job: stored, fill: filler, cluster: view}
	})
	return importer, loop.OnChange(view.Claims.Informer(), func(claim *v1.PersistentVolumeClaim) {
		// Anybody can write such a name into a claim, so it only has the controller look for a journal.
		if id, waits := move.AwaitedImport(claim); waits {
			importer.TakeUp(id)
		}
	})
}

// job is one import.
type job struct {
	*jobs.Job[move.Import]
	fill    *fill.Filler
	cluster *cluster.Cluster
}

// Step implements jobs.Worker.
func (j *job) Step(ctx context.Context) error {
	if j.IsCancelled() {
		return j.Enter(ctx, move.Undone, nil)
	}
	switch phase := j.Entry().Phase; phase {
	case move.Checking:
		return j.check(ctx)
	case move.Copying:
		return j.copy(ctx)
	case move.Switching:
		return j.createVolume(ctx)
	case move.Moved:
		return j.commit(ctx)
	case move.Undone:
		return j.discard(ctx)
	default:
		return fmt.Errorf("the journal has the unknown phase %q; upgrade anynode", phase)
	}
}

// IsCancelled implements jobs.Worker.
func (j *job) IsCancelled() bool {
	e := j.Entry()
	hadClaim := e.Job.ClaimUID != "" || e.Cause != ""
	mayYetCome := !hadClaim && time.Since(e.Since) <= awaitClaim
	return move.CanCancel(e.Phase) && j.claim() == nil && !mayYetCome
}

// TellWaiting implements jobs.Worker.
func (j *job) TellWaiting(eventType, cause string) {
	if cause == "" {
		j.tell(eventType, names.ReasonImportWaiting, "The import goes on")
	} else {
		j.tell(eventType, names.ReasonImportWaiting, "The import waits: %s", cause)
	}
}

// Nodes implements jobs.Worker.
func (j *job) Nodes() []string { return []string{j.Entry().Job.To} }

// Close implements jobs.Worker.
func (*job) Close() {}

// claim returns nil unless the claim is there, and waits for this import.
func (j *job) claim() *v1.PersistentVolumeClaim {
	job := j.Entry().Job
	claim, err := j.cluster.Claims.Lister().PersistentVolumeClaims(job.Namespace).Get(job.Claim)
	if err != nil || claim.DeletionTimestamp != nil {
		return nil
	}
	isAnother := job.ClaimUID != "" && claim.UID != job.ClaimUID
	if isAnother || claim.Spec.VolumeName != move.ImportedVolume(j.ID) {
		return nil
	}
	return claim
}

func (j *job) tell(eventType, reason, format string, args ...any) {
	if claim := j.claim(); claim != nil {
		j.fill.Events.Eventf(claim, eventType, reason, format, args...)
	}
}

// check settles all that the class has a say in.
func (j *job) check(ctx context.Context) error {
	job, claim := j.Entry().Job, j.claim()
	if claim == nil {
		loop.Sleep(ctx, loop.LookEvery)
		return nil
	}
	storageClass, err := j.cluster.Classes.Lister().Get(storagehelpers.GetPersistentVolumeClaimClass(claim))
	if err != nil {
		return err
	}
	node, err := j.cluster.Nodes.Lister().Get(job.To)
	if err != nil {
		return err
	}
	class, err := job.Check(j.fill.Inventories.Classes, storageClass, claim, node)
	if err != nil {
		return err
	}
	plan, err := j.fill.Plan(fill.Order{Volume: claim.Spec.VolumeName, Claim: claim, StorageClass: storageClass, Class: class, Node: node})
	if err != nil {
		return fmt.Errorf("cannot create the volume on node %s: %w", job.To, err)
	}
	return j.Enter(ctx, move.Copying, func(job *move.Import) {
		job.ClaimUID, job.Copy, job.PV = claim.UID, plan.Copy(), j.fill.NewPV(plan, task.Location{})
	})
}

// work may be called once check has stored the plan.
func (j *job) work(ctx context.Context) fill.Work {
	job := j.Entry().Job
	return fill.Work{
		Attempt: task.Attempt{Job: j.ID, Number: 1}, Node: job.To,
		Parts: []fill.Part{{
			Name: job.Directory, About: job.PV.Spec.ClaimRef,
			From: transfer.Source{Node: job.From, Source: task.Source{Directory: job.Directory}}, Copy: job.Copy,
		}},
		OnProgress: func(p fill.Progress) { j.ShowProgress(ctx, p.Stored(), p.Waiting) },
	}
}

func (j *job) copy(ctx context.Context) error {
	wanted, stop := j.WhileWanted(ctx)
	defer stop()
	if j.Entry().Job.Target == nil {
		copies, err := j.fill.Reserve(wanted, j.work(ctx))
		if errors.As(err, new(*fill.UnsuitedError)) {
			return fmt.Errorf("cannot create the volume on node %s: %w", j.Entry().Job.To, err)
		} else if err != nil {
			return err
		}
		return j.Update(ctx, func(e *move.ImportEntry) { e.Job.Copy, e.Cause = copies[0], "" })
	}
	if _, err := j.fill.Copy(wanted, j.work(ctx), fill.Pass{Final: true, Limited: true}); err != nil {
		return err
	}
	return j.Enter(ctx, move.Switching, nil)
}

func (j *job) createVolume(ctx context.Context) error {
	job := j.Entry().Job
	pv := job.PV.DeepCopy()
	volume.PointTo(pv, job.To, *job.Target, job.Affinity)
	_, err := j.cluster.Client.CoreV1().PersistentVolumes().Create(ctx, volume.Redated(pv, time.Now()), metav1.CreateOptions{})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("cannot create PV %s: %w", pv.Name, err)
	}
	j.cluster.Rebind(ctx, pv.Spec.ClaimRef, pv.Name)
	return j.Enter(ctx, move.Moved, nil)
}

func (j *job) commit(ctx context.Context) error {
	job := j.Entry().Job
	err := j.fill.Commit(ctx, j.work(ctx))
	if dispatch.HasCause(err, task.NoRecord) && j.cluster.Volume(job.PV.Name) == nil {
		// An earlier commit took effect unheard, and the volume has been deleted with its claim since.
		return jobs.ErrDone
	} else if err != nil && !j.fill.GracePeriodExpired(err, j.Entry().Since) {
		return err
	}
	j.tell(v1.EventTypeNormal, names.ReasonImported, "Copied %s of node %s to %s on node %s. The original is as it was",
		job.Directory, job.From, job.TargetPath(), job.To)
	return jobs.ErrDone
}

func (j *job) discard(ctx context.Context) error {
	if j.Entry().Job.Order == nil {
		return jobs.ErrDone
	}
	if err := j.fill.Discard(ctx, j.work(ctx)); err != nil && !j.fill.GracePeriodExpired(err, j.Entry().Since) {
		return err
	}
	return jobs.ErrDone
}

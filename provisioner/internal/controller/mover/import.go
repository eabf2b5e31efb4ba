package mover

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/fill/transfer"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/loop"
	"github.com/anynode-storage/anynode/provisioner/internal/move"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/state/journal"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

// awaitClaim is how long a journal may be without the claim that the plugin makes right after it.
const awaitClaim = time.Minute

// Importer copies directories of nodes into the claims that wait for them.
type Importer struct {
	Config
	journal journal.Journal[move.Import]
	ids     *loop.Loop[string]
	running sync.WaitGroup
	// started has the ids of the running imports.
	started sync.Map
}

// NewImporter starts to collect work, which Run does.
func NewImporter(config Config) (*Importer, error) {
	i := &Importer{Config: config, journal: move.Imports(config.Cluster.Client, config.Namespace)}
	i.ids = loop.New("imports", i.start)
	return i, loop.OnChange(i.Cluster.Claims.Informer(), func(claim *v1.PersistentVolumeClaim) {
		if id, waits := move.AwaitedImport(claim); waits {
			i.ids.Add(id)
		}
	})
}

// Run works until ctx ends.
func (i *Importer) Run(ctx context.Context) {
	for _, entry := range listOnce(ctx, i.journal) {
		i.ids.Add(entry.ID)
	}
	i.ids.Run(ctx, 1)
	i.running.Wait()
}

func (i *Importer) start(ctx context.Context, id string) error {
	if _, isRunning := i.started.Load(id); isRunning {
		return nil
	}
	entry, err := i.journal.Get(ctx, id)
	if apierrors.IsNotFound(err) {
		// Anybody can write such a name into a claim.
		return nil
	} else if err != nil {
		return err
	}
	i.started.Store(id, true)
	i.running.Go(func() {
		defer i.started.Delete(id)
		j := &importJob{Importer: i, Running: i.journal.Resume(entry), attempt: task.Attempt{Job: id, Number: 1}}
		j.run(klog.NewContext(ctx, klog.FromContext(ctx).WithValues("import", id)))
	})
	return nil
}

// importJob is one import. Only its own goroutine changes it.
type importJob struct {
	*Importer
	*journal.Running[move.Import]
	attempt task.Attempt
}

func (j *importJob) run(ctx context.Context) {
	for backoff := loop.Backoff[struct{}](); ctx.Err() == nil; {
		switch err := j.step(ctx); {
		case errors.Is(err, errEnded):
			return
		case err == nil:
			backoff.Forget(struct{}{})
		case ctx.Err() == nil:
			if !j.isCancelled() {
				j.waitFor(ctx, v1.EventTypeWarning, err.Error())
			}
			sleep(ctx, backoff.When(struct{}{}))
		}
	}
}

// step returns nil once it has stored the next phase.
func (j *importJob) step(ctx context.Context) error {
	if exists, err := j.Settle(ctx); err != nil {
		return err
	} else if !exists {
		return errEnded
	}
	if j.isCancelled() {
		return j.Update(ctx, func(e *move.ImportEntry) { e.Enter(move.Undone) })
	}
	switch phase := j.Entry().Phase; phase {
	case move.Checking:
		return j.check(ctx)
	case move.Copying:
		return j.copy(ctx)
	case move.Switching:
		return j.createVolume(ctx)
	case move.Moved:
		return j.commitCopy(ctx)
	case move.Undone:
		return j.discardAndEnd(ctx)
	default:
		return fmt.Errorf("the journal has the unknown phase %q; upgrade anynode", phase)
	}
}

// claim returns nil unless the claim is there, and waits for this import.
func (j *importJob) claim() *v1.PersistentVolumeClaim {
	e := j.Entry()
	claim, err := j.Cluster.Claims.Lister().PersistentVolumeClaims(e.Job.Namespace).Get(e.Job.Claim)
	if err != nil || claim.DeletionTimestamp != nil || claim.Spec.VolumeName != move.ImportedVolume(e.ID) ||
		e.Job.ClaimUID != "" && claim.UID != e.Job.ClaimUID {
		return nil
	}
	return claim
}

func (j *importJob) isCancelled() bool {
	e := j.Entry()
	return move.CanCancel(e.Phase) && j.claim() == nil && (e.Job.ClaimUID != "" || e.Cause != "" || time.Since(e.Since) > awaitClaim)
}

func (j *importJob) waitFor(ctx context.Context, eventType, cause string) {
	if j.Wait(ctx, cause); cause == "" {
		j.tell(eventType, names.ReasonImportWaiting, "The import goes on")
	} else {
		j.tell(eventType, names.ReasonImportWaiting, "The import waits: %s", cause)
	}
}

func (j *importJob) tell(eventType, reason, format string, args ...any) {
	if claim := j.claim(); claim != nil {
		j.Events.Eventf(claim, eventType, reason, format, args...)
	}
}

// check settles all that the class has a say in.
func (j *importJob) check(ctx context.Context) error {
	job, claim := j.Entry().Job, j.claim()
	if claim == nil {
		sleep(ctx, lookEvery)
		return nil
	}
	storageClass, err := j.Cluster.Classes.Lister().Get(storagehelpers.GetPersistentVolumeClaimClass(claim))
	if err != nil {
		return err
	}
	node, err := j.Cluster.Nodes.Lister().Get(job.To)
	if err != nil {
		return err
	}
	class, bases, err := job.Place(j.Classes, storageClass, claim, node)
	if err != nil {
		return err
	}
	made, err := j.order(node, bases, claim.Spec.VolumeName, claim, class)
	if err != nil {
		return err
	}
	// It gets its place on the disk in createVolume.
	pv := volume.New(volume.Volume{Location: task.Location{Volume: claim.Spec.VolumeName}}, volume.Spec{
		Claim: claim.Spec, HostPath: class.HostPath, MountOptions: storageClass.MountOptions,
		ReclaimPolicy: ptr.Deref(storageClass.ReclaimPolicy, v1.PersistentVolumeReclaimDelete),
	})
	pv.Spec.StorageClassName, pv.Spec.ClaimRef = storageClass.Name, claimReference(claim.Namespace, claim.Name, claim.UID)
	return j.Update(ctx, func(e *move.ImportEntry) {
		e.Enter(move.Copying)
		e.Job.ClaimUID, e.Job.Copy, e.Job.PV = claim.UID, made, pv
	})
}

func (j *importJob) copy(ctx context.Context) error {
	wanted, stop := until(ctx, j.isCancelled)
	defer stop()
	job := j.Entry().Job
	source := task.Source{Directory: job.Directory}
	if job.Target == nil {
		size, err := j.estimate(wanted, job.From, j.attempt, job.PV.Name, source)
		if err != nil {
			return err
		}
		target, _, err := j.reserve(wanted, job.To, j.attempt, *job.Order, size)
		if err != nil {
			return fmt.Errorf("cannot reserve a disk on node %s: %w", job.To, err)
		}
		return j.Update(ctx, func(e *move.ImportEntry) { e.Job.Target, e.Job.Size = target, size })
	}
	progress := showProgress(wanted, j.Running, job.Size.Bytes, 1, j.waitFor)
	_, err := j.Transfers.Run(wanted, transfer.Pass{
		From:  transfer.Source{Node: job.From, Source: source},
		To:    transfer.Target{Node: job.To, Held: task.Held{Location: *job.Target, Attempt: j.attempt}},
		Final: true, BytesPerSecond: j.BytesPerSecond,
		OnProgress: func(p transfer.Progress) { progress.set(0, p) },
	})
	progress.stop()
	if err != nil {
		return fmt.Errorf("cannot copy %s from node %s to node %s: %w", job.Directory, job.From, job.To, err)
	}
	return j.Update(ctx, func(e *move.ImportEntry) { e.Enter(move.Switching) })
}

func (j *importJob) createVolume(ctx context.Context) error {
	job := j.Entry().Job
	pv := job.PV.DeepCopy()
	relocate(pv, job.To, job.Copy)
	_, err := j.Cluster.Client.CoreV1().PersistentVolumes().Create(ctx, volume.Redated(pv, time.Now()), metav1.CreateOptions{})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("cannot create PV %s: %w", pv.Name, err)
	}
	j.rebind(ctx, pv.Spec.ClaimRef, pv.Name)
	return j.Update(ctx, func(e *move.ImportEntry) { e.Enter(move.Moved) })
}

func (j *importJob) commitCopy(ctx context.Context) error {
	job := j.Entry().Job
	err := j.commit(ctx, job.To, &task.Held{Location: *job.Target, Attempt: j.attempt})
	if err != nil && !j.isPastHope(err, j.Entry().Since) {
		return err
	}
	j.tell(v1.EventTypeNormal, names.ReasonImported, "Copied %s of node %s to %s on node %s. The original is as it was",
		job.Directory, job.From, job.TargetPath(), job.To)
	return j.end(ctx)
}

func (j *importJob) discardAndEnd(ctx context.Context) error {
	if job := j.Entry().Job; job.Order != nil {
		if err := j.Transfers.End(ctx, j.attempt.Job); err != nil {
			return err
		}
		if err := j.discardCopy(ctx, job.PV.Spec.ClaimRef, job.To, j.attempt, job.Copy); err != nil && !j.isPastHope(err, j.Entry().Since) {
			return err
		}
	}
	return j.end(ctx)
}

func (j *importJob) end(ctx context.Context) error {
	if err := errors.Join(j.Transfers.End(ctx, j.attempt.Job), j.journal.Delete(ctx, j.attempt.Job)); err != nil {
		return err
	}
	j.OnEnded(j.attempt.Job)
	return errEnded
}

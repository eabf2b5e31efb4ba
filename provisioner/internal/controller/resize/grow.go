package resize

import (
	"context"
	"errors"
	"fmt"

	v1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/class"
	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
	"github.com/anynode-storage/anynode/provisioner/internal/errcode"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

// refusedError marks a failure that a quick retry will not cure: an admin must act, or another volume must be deleted.
type refusedError struct{ error }

func (e refusedError) Unwrap() error { return e.error }

func (r *Resizer) growOnDisk(ctx context.Context, job dispatch.Job) error {
	_, err := r.dispatcher.Do(ctx, job)
	if err == nil {
		return nil
	}
	err = fmt.Errorf("on node %s: %w", job.Node, err)
	// A disk that hangs has refused nothing, and the resize should follow its return at once. Another node may have the share.
	if errors.As(err, new(*dispatch.FaultError)) && !dispatch.HasCause(err, task.Hung, task.NoShare) {
		return refusedError{err}
	}
	return err
}

func (r *Resizer) job(claim *v1.PersistentVolumeClaim, pv *v1.PersistentVolume) (dispatch.Job, error) {
	size := targetOf(claim)
	if !volume.IsNative(pv) {
		return dispatch.Job{}, errcode.ForeignVolume.Errorf("anynode did not make PV %s, so it has no reservation or quota to grow; "+
			"copy the data to a new claim of the size you need", pv.Name)
	}
	if size.Cmp(volume.MaxSize()) > 0 {
		return dispatch.Job{}, errcode.InvalidClaim.Errorf("that is above the limit of %s; ask for less", new(volume.MaxSize()))
	}
	v, err := volume.Read(pv)
	if err != nil {
		return dispatch.Job{}, errcode.UnreadablePV.Wrap(err)
	}
	node, err := r.cluster.HostOf(pv)
	if err != nil {
		return dispatch.Job{}, fmt.Errorf("it was made on node %s, and %w", v.Node, err)
	}
	c, err := r.classOf(claim, pv)
	if err != nil {
		return dispatch.Job{}, errcode.InvalidClass.Wrap(err)
	}
	inventory := r.inventories.Of(node)
	resize := &task.Resize{Location: v.Location, Bytes: size.Value(), Overcommit: c.Overcommit, WithinFilesystem: !c.SetsOvercommit}
	job := dispatch.Job{Node: node.Name, Key: "resize " + pv.Name, Task: task.Task{Resize: resize}}
	if v.Shared {
		job.Bases = inventory.SharesFor(c.Overcommit, v.Base)
	} else {
		job.Bases, job.Beside = inventory.Bases(v.Base), inventory.Beside()
	}
	return job, nil
}

// classOf fails if the class is gone. Treating that as
// unlimited could hand out space that is reserved for other claims.
func (r *Resizer) classOf(claim *v1.PersistentVolumeClaim, pv *v1.PersistentVolume) (*class.Class, error) {
	if storageClass, err := r.cluster.Classes.Lister().Get(pv.Spec.StorageClassName); err == nil {
		if c, err := r.inventories.Classes(storageClass, claim); c != nil || err != nil {
			return c, err
		}
	}
	return nil, fmt.Errorf("its class %q, which says how much may be reserved, is gone or no longer anynode's; create the class again",
		pv.Spec.StorageClassName)
}

func (r *Resizer) servesClassOf(claim *v1.PersistentVolumeClaim, pv *v1.PersistentVolume) bool {
	storageClass, err := r.cluster.Classes.Lister().Get(pv.Spec.StorageClassName)
	if err != nil {
		return false
	}
	c, err := r.inventories.Classes(storageClass, claim)
	return c != nil || err != nil
}

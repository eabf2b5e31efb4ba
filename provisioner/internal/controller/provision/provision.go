// Package provision turns a claim into a directory on a node and the PV for it.
package provision

import (
	"context"
	"errors"
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/client-go/tools/record"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"

	"github.com/anynode-storage/anynode/helperpod"
	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/class"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/cloner"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/clonesource"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/provision/nodepick"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/cluster"
	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
	"github.com/anynode-storage/anynode/provisioner/internal/errcode"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/snapshot"
	"github.com/anynode-storage/anynode/provisioner/internal/state/inventory"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
	"github.com/anynode-storage/anynode/provisioner/internal/volume/kept"
)

// Creator makes volumes.
type Creator struct {
	Cluster    *cluster.Cluster
	Classes    class.Resolver
	Dispatcher *dispatch.Dispatcher
	Cloner     *cloner.Cloner
	Refusals   *Refusals
	Events     record.EventRecorder
	// Snapshots is nil while they are turned off.
	Snapshots *snapshot.Client
}

// Request is a claim that needs a volume.
type Request struct {
	PVName       string
	PVC          *v1.PersistentVolumeClaim
	StorageClass *storagev1.StorageClass
	// SelectedNode is nil until the claim has been given a node.
	SelectedNode *v1.Node
}

// Retry says how to go on after a failure.
type Retry int

const (
	// RetryHere keeps the claim on its node.
	RetryHere Retry = iota
	// RetryElsewhere hands the claim back to the scheduler.
	RetryElsewhere
	// RetryEvenDeleted is for a create that may yet make a directory. It is repeated even
	// if the claim is deleted, so that the directory gets a PV to delete it by.
	RetryEvenDeleted
)

// ErrSkipped is no failure: there is nothing to do for the claim until it changes.
var ErrSkipped = errors.New("the claim is skipped")

// request is a Request that has passed every check that needs no node.
type request struct {
	Request
	class *class.Class
	dir   string
	// source is nil unless the claim is a clone.
	source *clonesource.Source
}

// unsuitedError marks a cause that lies with the node, so that another node may do.
type unsuitedError struct{ error }

func (e unsuitedError) Unwrap() error { return e.error }

// Provision makes the claim's volume. An error's text becomes an event on the claim.
func (c *Creator) Provision(ctx context.Context, wanted Request) (*v1.PersistentVolume, Retry, error) {
	if source := dataSourceOf(wanted.PVC); source.isPopulators() {
		c.Events.Eventf(wanted.PVC, v1.EventTypeNormal, names.ReasonLeftToPopulator,
			"Waiting for the volume populator of %s.%s to fill this claim", source.kind, source.group)
		return nil, RetryHere, fmt.Errorf("%w: it is a populator's", ErrSkipped)
	}
	r, err := c.validate(ctx, wanted)
	if err != nil {
		return nil, RetryHere, err
	}
	if assigned, err := c.assignNode(ctx, r); err != nil {
		return nil, RetryHere, err
	} else if assigned {
		return nil, RetryHere, fmt.Errorf("%w: it has just been given a node", ErrSkipped)
	}

	pv, err := c.create(ctx, r)
	if err == nil {
		return pv, RetryHere, nil
	} else if errors.Is(err, cloner.ErrUnderWay) {
		return nil, RetryHere, fmt.Errorf("%w: %w", ErrSkipped, err)
	}
	retry, err := c.retryPlan(r, err)
	return nil, retry, fmt.Errorf("cannot create the volume on node %s: %w", r.SelectedNode.Name, err)
}

func (c *Creator) validate(ctx context.Context, wanted Request) (r request, err error) {
	r.Request = wanted
	if err := checkClaim(r.PVC); err != nil {
		return request{}, err
	}
	if r.class, err = c.Classes(r.StorageClass, r.PVC); err != nil {
		return request{}, errcode.InvalidClass.Wrap(err)
	} else if r.class == nil {
		return request{}, fmt.Errorf("%w: its class is not anynode's to serve", ErrSkipped)
	}
	if r.dir, err = r.class.Dir(r.PVName, r.PVC); err != nil {
		return request{}, errcode.InvalidDirectory.Wrap(err)
	}
	r.source, err = clonesource.Find(ctx, c.Cluster, c.Snapshots, r.PVC)
	return r, err
}

func (c *Creator) create(ctx context.Context, r request) (*v1.PersistentVolume, error) {
	node := r.SelectedNode
	if err := c.checkNode(r, node); err != nil {
		return nil, unsuitedError{err}
	}
	affinity, err := c.affinity(r, node)
	if err != nil {
		return nil, unsuitedError{err}
	}
	job, err := c.job(r)
	if err != nil {
		return nil, err
	}
	job.Companions = c.companions(r)
	logger := klog.FromContext(ctx).WithValues("claim", klog.KObj(r.PVC), "pv", r.PVName, "node", node.Name)
	logger.Info("Creating a volume", "class", r.StorageClass.Name, "size", r.PVC.Spec.Resources.Requests.Storage())
	location, placed, err := c.fill(ctx, r, job)
	err = c.withKeptSpace(node, err)
	if dispatch.TryElsewhere.In(err) {
		c.Refusals.Remember(node.Name, r.PVC.UID, err)
		return nil, unsuitedError{err}
	} else if err != nil {
		return nil, err
	}

	made := volume.Volume{Node: node.Name, ProvisionedAt: time.Now(), Location: location}
	logger.Info("Created the directory", "path", made.Path())
	if placed.BesideSibling {
		c.Events.Eventf(r.PVC, v1.EventTypeWarning, names.ReasonSharedDisk, "On node %s, %s shares its disk with a sibling claim, "+
			"so they would fail together; add a disk, or set spread: required to wait for one", node.Name, made.Path())
	}
	if placed.InMemory {
		c.Events.Eventf(r.PVC, v1.EventTypeWarning, names.ReasonVolumeInMemory, "On node %s, %s is in RAM, so its data is lost when the node "+
			"restarts; if a disk should be there, mount it, make the claim again, and set requireMount in the class", node.Name, made.Path())
	}
	if r.source != nil && r.source.CopiedInUse {
		c.Events.Eventf(r.PVC, v1.EventTypeWarning, names.ReasonCopiedInUse,
			"The source, %s, was copied file by file while in use. A database starts from it only if it was in backup mode", r.source)
	}
	pv := volume.New(made, volume.Spec{
		Claim:         r.PVC.Spec,
		Affinity:      affinity,
		HostPath:      r.class.HostPath,
		ReclaimPolicy: ptr.Deref(r.StorageClass.ReclaimPolicy, v1.PersistentVolumeReclaimDelete),
		MountOptions:  r.StorageClass.MountOptions,
	})
	// At once, since the class and the claim may both be gone before the PV is next seen.
	kept.Record(pv, r.StorageClass, r.PVC)
	return pv, nil
}

func (c *Creator) job(r request) (dispatch.Job, error) {
	inventories := cluster.Inventories{Cluster: c.Cluster, Classes: c.Classes}
	order := inventory.Order{Volume: r.PVName, Claim: r.PVC, Class: r.class, Dir: r.dir, Leaving: c.leaving(r.SelectedNode, r.PVC)}
	return inventories.Of(r.SelectedNode).CreateJob(order)
}

// fill makes the directory, with the files of the claim's source if it has one.
func (c *Creator) fill(ctx context.Context, r request, job dispatch.Job) (task.Location, task.Placement, error) {
	if r.source != nil {
		made, err := c.Cloner.Copy(ctx, cloner.Order{Claim: r.PVC, Source: r.source, Create: job})
		return made.Location, made.Placement, err
	}
	outcome, err := c.Dispatcher.Do(ctx, job)
	if err != nil {
		return task.Location{}, task.Placement{}, err
	}
	return job.Task.Create.LocationAt(*outcome.Placement), *outcome.Placement, nil
}

// retryPlan says how to go on after a failure, and adds that to the error.
func (c *Creator) retryPlan(r request, err error) (Retry, error) {
	var pending *dispatch.PendingError
	switch {
	case errors.As(err, &pending), errors.Is(err, helperpod.ErrUnknown):
		return RetryEvenDeleted, err
	case !errors.As(err, new(unsuitedError)):
		return RetryHere, err
	}
	if tie := nodepick.WhyTied(c.Cluster, r.PVC, r.SelectedNode); tie != "" {
		return RetryHere, fmt.Errorf("%w. No other node will do: %s", err, tie)
	}
	return RetryElsewhere, fmt.Errorf("%w. The claim is rescheduled", err)
}

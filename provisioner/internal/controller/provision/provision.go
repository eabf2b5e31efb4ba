// Package provision turns a claim into a directory on a node and the PV for it.
package provision

import (
	"context"
	"errors"
	"fmt"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/client-go/tools/record"
	"k8s.io/klog/v2"

	"github.com/anynode-storage/anynode/helperpod"
	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/class"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/clone"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/fill"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/provision/nodepick"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/reclaim/rebind"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/cluster"
	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
	"github.com/anynode-storage/anynode/provisioner/internal/errcode"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/snapshot"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

// Creator makes volumes.
type Creator struct {
	Cluster  *cluster.Cluster
	Classes  class.Resolver
	Filler   *fill.Filler
	Cloner   *clone.Cloner
	Refusals *Refusals
	Restored rebind.Judge
	Events   record.EventRecorder
	// Snapshots is nil while they are turned off.
	Snapshots *snapshot.Client
	// Takeover is the provisioner that anynode replaces, or empty.
	Takeover string

	tries tries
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
	// source is nil unless the claim is a clone.
	source *clone.Source
}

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
	if err := c.checkNoneRestored(ctx, r.PVC); err != nil {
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
	} else if errors.Is(err, clone.ErrUnwanted) {
		return nil, RetryHere, fmt.Errorf("%w: %w", ErrSkipped, err)
	}
	retry, explained := c.retryPlan(r, err)
	if retry == RetryElsewhere && c.sendElsewhere(ctx, r, err) {
		return nil, RetryHere, fmt.Errorf("%w: it has just been given another node", ErrSkipped)
	}
	return nil, retry, fmt.Errorf("cannot create the volume on node %s: %w", r.SelectedNode.Name, explained)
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
	if _, err := r.class.Dir(r.PVName, r.PVC); err != nil {
		return request{}, errcode.InvalidDirectory.Wrap(err)
	}
	if isFilled, err := c.isFilledByVelero(ctx, r.PVC); isFilled || err != nil {
		return r, err
	}
	r.source, err = clone.Find(ctx, c.Cluster, c.Snapshots, r.PVC)
	return r, err
}

func (c *Creator) create(ctx context.Context, r request) (*v1.PersistentVolume, error) {
	node := r.SelectedNode
	if err := c.checkNode(r, node); err != nil {
		return nil, unsuitedError{err}
	}
	plan, err := c.Filler.Plan(fill.Order{
		Volume: r.PVName, Claim: r.PVC, StorageClass: r.StorageClass, Class: r.class, Node: node, Leaving: c.leaving(node, r.PVC),
		StartsEmpty: r.source == nil,
	})
	if errors.As(err, new(*fill.UnsuitedError)) {
		return nil, c.refuse(r, err)
	} else if err != nil {
		return nil, err
	}

	logger := klog.FromContext(ctx).WithValues("claim", klog.KObj(r.PVC), "pv", r.PVName, "node", node.Name)
	logger.Info("Creating a volume", "class", r.StorageClass.Name, "size", plan.Size)
	var location task.Location
	if r.source == nil {
		location, err = c.Filler.CreateEmpty(ctx, plan, c.companions(r))
	} else {
		location, err = c.Cloner.Fill(ctx, plan, r.source)
	}
	if err = c.withKeptSpace(node, err); dispatch.TryElsewhere.In(err) {
		return nil, c.refuse(r, err)
	} else if err != nil {
		return nil, err
	}
	pv := c.Filler.NewPV(plan, location)
	logger.Info("Created the directory", "path", volume.PathOf(pv))
	return pv, nil
}

// refuse remembers why the claim's node will not do. Otherwise an Immediate claim would be given that node again at once.
func (c *Creator) refuse(r request, cause error) error {
	c.Refusals.Remember(r.SelectedNode.Name, r.PVC.UID, cause)
	return unsuitedError{cause}
}

// unsuitedError marks a cause for which the claim should leave its node. A disk's refusal is that only if another node could cure it.
type unsuitedError struct{ error }

func (e unsuitedError) Unwrap() error { return e.error }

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

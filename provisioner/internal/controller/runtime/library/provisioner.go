package library

import (
	"context"
	"errors"

	v1 "k8s.io/api/core/v1"
	"sigs.k8s.io/sig-storage-lib-external-provisioner/v10/controller"

	"github.com/anynode-storage/anynode/provisioner/internal/controller/provision"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/reclaim"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
)

// provisioner is what the library calls. It translates between the library's types and the handlers'.
// An error's text becomes an event, unless it is an IgnoredError, which is not retried either.
type provisioner struct {
	*Handlers
	failures failures
}

var (
	_ controller.BlockProvisioner = provisioner{}
	_ controller.Qualifier        = provisioner{}
)

var errStopping = &controller.IgnoredError{Reason: "the controller is stopping"}

var states = map[provision.Retry]controller.ProvisioningState{
	provision.RetryHere:        controller.ProvisioningFinished,
	provision.RetryElsewhere:   controller.ProvisioningReschedule,
	provision.RetryEvenDeleted: controller.ProvisioningInBackground,
}

func newProvisioner(handlers *Handlers) provisioner {
	return provisioner{Handlers: handlers, failures: newFailures()}
}

// SupportsBlock says yes only so that the Creator gets to refuse, with a remedy.
func (provisioner) SupportsBlock(context.Context) bool { return true }

// ShouldProvision comes before all that the library does to a claim.
func (p provisioner) ShouldProvision(_ context.Context, claim *v1.PersistentVolumeClaim) bool {
	return p.Takeover == nil || p.Takeover.Admits(claim)
}

// Provision returns the PV for the library to save.
func (p provisioner) Provision(ctx context.Context, options controller.ProvisionOptions) (*v1.PersistentVolume, controller.ProvisioningState, error) {
	pv, retry, err := p.Creator.Provision(ctx, provision.Request{
		PVName: options.PVName, PVC: options.PVC, StorageClass: options.StorageClass, SelectedNode: options.SelectedNode,
	})
	switch {
	case err == nil:
		return pv, controller.ProvisioningFinished, nil
	case ctx.Err() != nil:
		return nil, controller.ProvisioningInBackground, errStopping
	case errors.Is(err, provision.ErrSkipped):
		return nil, controller.ProvisioningFinished, &controller.IgnoredError{Reason: err.Error()}
	}
	return nil, states[retry], p.failures.report(p.Events, options.PVC, names.ReasonProvisioningFailed, err)
}

// Delete removes the PV's data. When it returns nil, the library deletes the PV.
func (p provisioner) Delete(ctx context.Context, pv *v1.PersistentVolume) error {
	err := p.deleteData(ctx, pv)
	switch {
	case ctx.Err() != nil:
		return errStopping
	case errors.Is(err, reclaim.ErrNotDue):
		// The cache was behind, and the change that it missed will bring the PV here again.
		return &controller.IgnoredError{Reason: err.Error()}
	case err != nil:
		return p.failures.report(p.Events, pv, names.ReasonVolumeFailedDelete, err)
	}
	return nil
}

func (p provisioner) deleteData(ctx context.Context, pv *v1.PersistentVolume) error {
	if p.Takeover != nil {
		if err := p.Takeover.CheckDelete(ctx, pv); err != nil {
			return err
		}
	}
	if held, err := p.Keeper.Hold(ctx, pv); err != nil {
		return err
	} else if held {
		return reclaim.ErrNotDue
	}
	return p.Deleter.Delete(ctx, pv)
}

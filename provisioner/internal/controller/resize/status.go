package resize

import (
	"context"
	"errors"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/retry"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
	"github.com/anynode-storage/anynode/provisioner/internal/errcode"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
)

func requestOf(claim *v1.PersistentVolumeClaim) resource.Quantity {
	return *claim.Spec.Resources.Requests.Storage()
}

// targetOf is the size to grow to. A resize that has begun may have changed the disk, so it ends before another request counts.
func targetOf(claim *v1.PersistentVolumeClaim) resource.Quantity {
	if allocated := *claim.Status.AllocatedResources.Storage(); allocated.Cmp(*claim.Status.Capacity.Storage()) > 0 {
		return allocated
	}
	return requestOf(claim)
}

// allocate fails if the claim has changed since it was read, so it records no size that is no longer asked for.
func (r *Resizer) allocate(ctx context.Context, claim *v1.PersistentVolumeClaim) error {
	if claim.Status.AllocatedResources.Storage().Equal(targetOf(claim)) {
		return nil
	}
	return r.cluster.PatchClaim(ctx, claim, func(claim *v1.PersistentVolumeClaim) {
		claim.Status.AllocatedResources = v1.ResourceList{v1.ResourceStorage: targetOf(claim)}
	}, "status")
}

// isUnsettled says whether a bound claim asks for more than it has, or still carries a
// refusal. The kubelet may write the new size and leave the refusal's condition in place.
func isUnsettled(claim *v1.PersistentVolumeClaim) bool {
	return claim.Status.Phase == v1.ClaimBound &&
		(claim.Status.Capacity.Storage().Cmp(targetOf(claim)) < 0 || slices.ContainsFunc(claim.Status.Conditions, isRefusal))
}

func isRefusal(condition v1.PersistentVolumeClaimCondition) bool {
	return condition.Type == v1.PersistentVolumeClaimControllerResizeError
}

func (r *Resizer) succeed(ctx context.Context, claim *v1.PersistentVolumeClaim, size resource.Quantity) error {
	err := r.patchStatus(ctx, claim, func(status *v1.PersistentVolumeClaimStatus) {
		// The PV that the size came from may be a cached one, from before the last resize.
		if status.Capacity.Storage().Cmp(size) < 0 {
			status.Capacity = v1.ResourceList{v1.ResourceStorage: size}
		}
		if status.AllocatedResources.Storage().Cmp(size) < 0 {
			status.AllocatedResources = v1.ResourceList{v1.ResourceStorage: size}
		}
		status.Conditions = slices.DeleteFunc(status.Conditions, isRefusal)
	})
	if err == nil {
		r.events.Eventf(claim, v1.EventTypeNormal, names.ReasonResized, "The volume has grown to %s", &size)
	}
	return err
}

// fail tells the claim's owner, and sets the pace of the next try.
func (r *Resizer) fail(ctx context.Context, claim *v1.PersistentVolumeClaim, cause error) error {
	if ctx.Err() != nil {
		return cause
	}
	if pending, isPending := errors.AsType[*dispatch.PendingError](cause); isPending && pending.Healthy {
		r.events.Event(claim, v1.EventTypeNormal, names.ReasonWaitingForHelper, pending.Awaited())
		return cause
	}
	message := errcode.Labelled(fmt.Errorf("cannot grow the volume to %s: %w", new(targetOf(claim)), cause)).Error()
	r.events.Event(claim, v1.EventTypeWarning, names.ReasonResizeFailed, message)
	if !errors.As(cause, new(refusedError)) {
		return cause
	}
	r.loop.AddAfter(cache.MetaObjectToName(claim), retryRefusal)
	return r.patchStatus(ctx, claim, func(status *v1.PersistentVolumeClaimStatus) {
		// Only this refusal shows that no earlier helper has grown the volume, so that a lower request may be served.
		if dispatch.HasCause(cause, task.NoRoom) {
			status.AllocatedResources = status.Capacity
		}
		if !slices.ContainsFunc(status.Conditions, isRefusal) {
			status.Conditions = append(status.Conditions, v1.PersistentVolumeClaimCondition{
				Type: v1.PersistentVolumeClaimControllerResizeError, Status: v1.ConditionTrue,
				Reason: names.ReasonResizeFailed, LastTransitionTime: metav1.Now(),
			})
		}
		status.Conditions[slices.IndexFunc(status.Conditions, isRefusal)].Message = message
	})
}

// patchStatus reads the claim anew: a helper has run since it was read, and the kubelet writes this status too.
func (r *Resizer) patchStatus(ctx context.Context, claim *v1.PersistentVolumeClaim, change func(*v1.PersistentVolumeClaimStatus)) error {
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		live, err := r.cluster.Client.CoreV1().PersistentVolumeClaims(claim.Namespace).Get(ctx, claim.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if live.UID != claim.UID {
			return errors.New("the claim has been replaced")
		}
		return r.cluster.PatchClaim(ctx, live, func(claim *v1.PersistentVolumeClaim) { change(&claim.Status) }, "status")
	})
}

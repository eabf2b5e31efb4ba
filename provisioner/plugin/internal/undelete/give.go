package undelete

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/retry"

	"github.com/anynode-storage/anynode/provisioner/internal/state/nodefit"
	"github.com/anynode-storage/anynode/provisioner/internal/volume/kept"
)

// giveTimeout leaves a database time to shut down.
const giveTimeout = 10 * time.Minute

// Give carries out handovers together, so that a pod with several claims stops once and never starts with a mix.
//
// Each PV is reserved for its claim name before any claim is deleted. Kubernetes binds a new claim to a
// reserved PV before it asks for a new volume, so it does not matter whether Give or a StatefulSet makes the claim.
func Give(ctx context.Context, client kubernetes.Interface, handovers ...Handover) error {
	for _, step := range []func(Handover, context.Context, kubernetes.Interface) error{
		Handover.reserve, Handover.keepDisplaced, Handover.deleteDisplaced,
	} {
		for _, h := range handovers {
			if err := step(h, ctx, client); err != nil {
				return err
			}
		}
	}
	pending := slices.Clone(handovers)
	err := wait.PollUntilContextTimeout(ctx, pollInterval, giveTimeout, true, func(ctx context.Context) (_ bool, failures error) {
		pending = slices.DeleteFunc(pending, func(h Handover) bool {
			done, err := h.advance(ctx, client)
			if !isOvertaken(err) {
				failures = errors.Join(failures, err)
			}
			return done
		})
		return len(pending) == 0, failures
	})
	if err != nil {
		return fmt.Errorf("%w. Nothing is lost; to go on, run: kubectl anynode undelete %s", err, pending[0].Volume.Name)
	}
	return nil
}

// isOvertaken holds for the errors that mean that somebody else changed the object first.
func isOvertaken(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err)
}

// reserve leaves the PV's policy at Retain until it is Bound, so that no step can lose the data.
func (h Handover) reserve(ctx context.Context, client kubernetes.Interface) error {
	return change(ctx, client, h.Volume, func(pv *v1.PersistentVolume) error {
		if pv.Spec.ClaimRef.UID != "" && pv.Spec.PersistentVolumeReclaimPolicy != v1.PersistentVolumeReclaimRetain {
			if !isAboutToBeKept(pv) {
				return fmt.Errorf("PV %s has been handed over for deletion since it was shown", pv.Name)
			}
			kept.KeepUntilPurged(pv)
		}
		pv.Spec.ClaimRef = &v1.ObjectReference{APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: h.Claim.Namespace, Name: h.Claim.Name}
		return nil
	})
}

func (h Handover) keepDisplaced(ctx context.Context, client kubernetes.Interface) error {
	if h.Displaced == nil {
		return nil
	}
	return change(ctx, client, h.DisplacedVolume, func(pv *v1.PersistentVolume) error {
		kept.RememberClaim(pv, h.Displaced)
		// Not keepDeleted's period: that would rest on the controller, and on a class that may change.
		kept.KeepUntilPurged(pv)
		return nil
	})
}

// change saves an edit of a PV, provided that it is still the same PV, with the same claim.
func change(ctx context.Context, client kubernetes.Interface, shown *v1.PersistentVolume, edit func(*v1.PersistentVolume) error) error {
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		pv, err := client.CoreV1().PersistentVolumes().Get(ctx, shown.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if pv.UID != shown.UID || pv.DeletionTimestamp != nil || pv.Spec.ClaimRef == nil || pv.Spec.ClaimRef.UID != shown.Spec.ClaimRef.UID {
			return fmt.Errorf("PV %s has changed since it was shown; run the command again", pv.Name)
		}
		if err := edit(pv); err != nil {
			return err
		}
		_, err = client.CoreV1().PersistentVolumes().Update(ctx, pv, metav1.UpdateOptions{})
		return err
	})
}

func (h Handover) deleteDisplaced(ctx context.Context, client kubernetes.Interface) error {
	if h.Displaced == nil {
		return nil
	}
	err := client.CoreV1().PersistentVolumeClaims(h.Claim.Namespace).Delete(ctx, h.Claim.Name, *metav1.NewPreconditionDeleteOptions(string(h.Displaced.UID)))
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// advance takes the next step towards a claim that is bound to the PV.
func (h Handover) advance(ctx context.Context, client kubernetes.Interface) (done bool, err error) {
	// The pods are read first. If the claim is still the displaced one afterwards, none of them has the new volume.
	var pods []v1.Pod
	if h.Displaced != nil {
		if pods, err = podsHolding(ctx, client, h.Displaced); err != nil {
			return false, err
		}
	}
	claims := client.CoreV1().PersistentVolumeClaims(h.Claim.Namespace)
	claim, err := claims.Get(ctx, h.Claim.Name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		_, err = claims.Create(ctx, h.Claim, metav1.CreateOptions{})
	case err != nil:
	case h.Displaced != nil && claim.UID == h.Displaced.UID:
		err = h.stopPods(ctx, client, pods)
	case claim.DeletionTimestamp != nil: // It is made again once it has gone.
	case claim.Spec.VolumeName == "":
		// Kubernetes would find the PV by itself, but only at its next resync, and not for a larger request.
		claim.Spec.VolumeName = h.Volume.Name
		_, err = claims.Update(ctx, claim, metav1.UpdateOptions{})
	case claim.Spec.VolumeName != h.Volume.Name:
		err = fmt.Errorf("claim %s has got PV %s meanwhile", claim.Name, claim.Spec.VolumeName)
	default:
		return claim.Status.Phase == v1.ClaimBound, nil
	}
	return false, err
}

// stopPods gives each pod its whole grace period. It stops only those that were shown, and their successors.
func (h Handover) stopPods(ctx context.Context, client kubernetes.Interface, pods []v1.Pod) error {
	for _, pod := range pods {
		if pod.DeletionTimestamp != nil {
			continue
		}
		if !slices.ContainsFunc(h.Pods, func(shown v1.Pod) bool { return nodefit.MakerOf(&shown) == nodefit.MakerOf(&pod) }) {
			return fmt.Errorf("pod %s has come to use claim %s since the plan was shown", pod.Name, h.Claim.Name)
		}
		err := client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, *metav1.NewPreconditionDeleteOptions(string(pod.UID)))
		if err != nil && !apierrors.IsNotFound(err) {
			return err
		}
	}
	return nil
}

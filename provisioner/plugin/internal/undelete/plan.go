package undelete

import (
	"context"
	"fmt"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/anynode-storage/anynode/provisioner/internal/state"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
	"github.com/anynode-storage/anynode/provisioner/internal/volume/exchange"
	"github.com/anynode-storage/anynode/provisioner/internal/volume/kept"
)

// Undelete is the plan that gives a PV's data back to the name of its claim.
type Undelete struct {
	Volume *v1.PersistentVolume
	// Claim is the claim as it was. It is created if no other has the name by then.
	Claim *v1.PersistentVolumeClaim

	// Present is the claim that has the name now, or nil. PresentVolume is nil unless that claim is bound.
	Present       *v1.PersistentVolumeClaim
	PresentVolume *v1.PersistentVolume
	// Pods use the present claim, and must stop.
	Pods []v1.Pod
}

// IsExchange says whether a claim with other data has the name, and stays. The controller then does the work, and not Give.
func (u Undelete) IsExchange() bool { return u.PresentVolume != nil && !u.IsTerminating() }

// IsTerminating says whether the claim that has the name is on its way out, and so can only be made again.
func (u Undelete) IsTerminating() bool { return u.Present != nil && u.Present.DeletionTimestamp != nil }

// Plan reads what has the claim's name now, and refuses what cannot work. It changes nothing.
func Plan(ctx context.Context, client kubernetes.Interface, pv *v1.PersistentVolume) (u Undelete, err error) {
	u.Volume = pv
	if u.Present, err = claimOfName(ctx, client, pv); err != nil {
		return u, err
	}
	if isLosing(pv, u.Present) {
		pv = pv.DeepCopy()
		kept.RememberClaim(pv, u.Present)
	}
	u.Claim = kept.Claim(pv)
	switch {
	case u.Present == nil:
		return u, u.tryCreate(ctx, client)
	case u.IsTerminating():
		return u, u.planRemoval(ctx, client)
	case u.Present.Spec.VolumeName == pv.Name:
		return u, nil
	case u.Present.Spec.VolumeName == "":
		return u, exchange.CheckFits(ctx, client, u.Present, pv)
	}
	return u, u.planExchange(ctx, client)
}

// tryCreate finds a namespace that is gone or Terminating, and a policy that refuses the claim.
func (u *Undelete) tryCreate(ctx context.Context, client kubernetes.Interface) error {
	claim := u.Claim.DeepCopy()
	claim.OwnerReferences, claim.ManagedFields = nil, nil
	_, err := client.CoreV1().PersistentVolumeClaims(claim.Namespace).Create(ctx, claim, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("claim %s cannot be made again: %w", cache.MetaObjectToName(claim), err)
	}
	return nil
}

func (u *Undelete) planRemoval(ctx context.Context, client kubernetes.Interface) (err error) {
	if name := u.Present.Spec.VolumeName; name != "" {
		pv, err := client.CoreV1().PersistentVolumes().Get(ctx, name, metav1.GetOptions{})
		if err != nil && !apierrors.IsNotFound(err) {
			return err
		}
		if err == nil && volume.IsBoundTo(pv, u.Present) {
			u.PresentVolume = pv
		}
	}
	u.Pods, err = podsHolding(ctx, client, u.Present)
	return err
}

func (u *Undelete) planExchange(ctx context.Context, client kubernetes.Interface) (err error) {
	if u.PresentVolume, err = client.CoreV1().PersistentVolumes().Get(ctx, u.Present.Spec.VolumeName, metav1.GetOptions{}); err != nil {
		return fmt.Errorf("claim %s exists, and its PV cannot be read (%w); if the claim is of no use, delete it first", u.Present.Name, err)
	}
	if err := exchange.CheckClaim(u.Present, u.PresentVolume, ""); err != nil {
		return err
	}
	if err := exchange.CheckFits(ctx, client, u.Present, u.Volume); err != nil {
		return err
	}
	u.Pods, err = exchange.Pods(ctx, client, state.UsersOf(u.Present))
	return err
}

// podsHolding returns the pods that keep a claim from going. One that has ended does, and one without a node does not.
func podsHolding(ctx context.Context, client kubernetes.Interface, claim *v1.PersistentVolumeClaim) ([]v1.Pod, error) {
	users := state.UsersOf(claim)
	users.WithEnded = true
	return exchange.Pods(ctx, client, users)
}

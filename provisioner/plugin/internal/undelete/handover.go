package undelete

import (
	"context"
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/anynode-storage/anynode/provisioner/internal/state/nodefit"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
	"github.com/anynode-storage/anynode/provisioner/internal/volume/kept"
)

const pollInterval = 200 * time.Millisecond

// Handover gives a PV to a claim name. Undelete and rollback both end with it.
type Handover struct {
	Volume *v1.PersistentVolume
	// Claim is created, unless its workload is quicker.
	Claim *v1.PersistentVolumeClaim

	// Displaced is the bound claim that has the name now, or nil. It is deleted, and its PV is kept.
	Displaced       *v1.PersistentVolumeClaim
	DisplacedVolume *v1.PersistentVolume
	// Pods use the displaced claim, and must stop for it to go.
	Pods []v1.Pod
}

// Plan returns the handover that gives a PV back to the claim that it had.
func Plan(ctx context.Context, client kubernetes.Interface, pv *v1.PersistentVolume) (Handover, error) {
	h := Handover{Volume: pv, Claim: kept.Claim(pv)}
	claims := client.CoreV1().PersistentVolumeClaims(h.Claim.Namespace)
	present, err := claims.Get(ctx, h.Claim.Name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		if _, err := claims.Create(ctx, h.Claim, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}); err != nil && !apierrors.IsAlreadyExists(err) {
			return Handover{}, fmt.Errorf("claim %s cannot be made again: %w", cache.MetaObjectToName(h.Claim), err)
		}
		return h, nil
	case err != nil:
		return Handover{}, err
	case present.Spec.VolumeName == "" || present.Spec.VolumeName == pv.Name:
		return h, nil
	}
	return h, h.Displace(ctx, client, present)
}

// Displace adds to the handover what it costs to replace a claim that has a PV.
func (h *Handover) Displace(ctx context.Context, client kubernetes.Interface, claim *v1.PersistentVolumeClaim) (err error) {
	h.Displaced = claim
	if h.DisplacedVolume, err = client.CoreV1().PersistentVolumes().Get(ctx, claim.Spec.VolumeName, metav1.GetOptions{}); err != nil {
		return fmt.Errorf("claim %s exists, and its PV cannot be read (%w); if the claim is of no use, delete it first", claim.Name, err)
	}
	switch pv := h.DisplacedVolume; {
	case pv.Spec.ClaimRef == nil || pv.Spec.ClaimRef.UID != claim.UID:
		return fmt.Errorf("claim %s exists, and names PV %s, which is not bound to it; delete the claim first", claim.Name, pv.Name)
	case volume.IsMoving(pv):
		return fmt.Errorf("claim %s is being moved; wait, or run: kubectl anynode move %[1]s --cancel", claim.Name)
	}
	h.Pods, err = podsHolding(ctx, client, claim)
	return err
}

// podsHolding returns the pods that keep a claim from going. One without a node does not, and waits for the next claim.
func podsHolding(ctx context.Context, client kubernetes.Interface, claim *v1.PersistentVolumeClaim) ([]v1.Pod, error) {
	pods, err := client.CoreV1().Pods(claim.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(pods.Items, func(pod v1.Pod) bool {
		return pod.Spec.NodeName == "" || !slices.Contains(nodefit.ClaimsOf(&pod), cache.MetaObjectToName(claim))
	}), nil
}

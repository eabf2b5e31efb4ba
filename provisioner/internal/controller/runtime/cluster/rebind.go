package cluster

import (
	"context"
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"

	"github.com/anynode-storage/anynode/provisioner/internal/names"
)

// bindTimeout is how long Kubernetes gets to notice a new PV before the job goes on without waiting.
const bindTimeout = 5 * time.Second

// Rebind has Kubernetes look at a claim as soon as it knows the claim's new PV.
// By itself it does so only every 15 seconds, so a failure here costs no more than that.
func (c *Cluster) Rebind(ctx context.Context, claim *v1.ObjectReference, pvName string) {
	core := c.Client.CoreV1()
	err := wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, bindTimeout, true, func(ctx context.Context) (bool, error) {
		pv, err := core.PersistentVolumes().Get(ctx, pvName, metav1.GetOptions{})
		return err == nil && pv.Status.Phase != "" && pv.Status.Phase != v1.VolumePending, err
	})
	if err == nil {
		patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, names.Swapped, time.Now().UTC().Format(time.RFC3339Nano))
		_, err = core.PersistentVolumeClaims(claim.Namespace).Patch(ctx, claim.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	}
	if err != nil {
		klog.FromContext(ctx).V(1).Info("Leaving the claim for Kubernetes to bind", "claim", klog.KRef(claim.Namespace, claim.Name), "cause", err)
	}
}

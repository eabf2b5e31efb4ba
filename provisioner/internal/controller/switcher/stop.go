package switcher

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/loop"
	"github.com/anynode-storage/anynode/provisioner/internal/move"
	"github.com/anynode-storage/anynode/provisioner/internal/state"
)

const (
	// slowStop is how long a pod may take to end, or be overdue, before the job says that it waits.
	slowStop = 10 * time.Second
	// restartKubelet is the cure for a kubelet that started while a running pod's PV was parked, and never unmounts it.
	restartKubelet = "if the kubelet has just restarted, it may never unmount the volume, and needs another restart"
)

// StopPods returns once no pod uses the parked PVs. It calls stop for each that is not ending yet, and goes on
// doing so, since the scheduler may have placed a pod just before it saw the parked PV.
func (s *Switch) StopPods(ctx context.Context, parkedAt time.Time, stop func(context.Context, *v1.Pod) error) error {
	// The pods are stopped first, so that they shut down while Kubernetes binds the claims.
	if _, err := s.stopOnce(ctx, parkedAt, stop); err != nil {
		return err
	}
	s.rebindClaims(ctx)
	for start := time.Now(); ; loop.Sleep(ctx, min(100*time.Millisecond+time.Since(start)/20, 2*time.Second)) {
		pods, err := s.stopOnce(ctx, parkedAt, stop)
		if err = errors.Join(err, ctx.Err()); err != nil || len(pods) == 0 {
			return err
		}
		if pod := pods[0]; pod.DeletionTimestamp != nil && time.Since(pod.DeletionTimestamp.Time) > slowStop {
			s.WaitFor(ctx, v1.EventTypeWarning, fmt.Sprintf("pod %s should have ended by now; check node %s: %s", pod.Name, pod.Spec.NodeName, restartKubelet))
		} else if time.Since(start) > slowStop {
			s.WaitFor(ctx, v1.EventTypeNormal, fmt.Sprintf("pod %s is shutting down", pod.Name))
		}
	}
}

// stopOnce returns the pods that are still there.
func (s *Switch) stopOnce(ctx context.Context, parkedAt time.Time, stop func(context.Context, *v1.Pod) error) ([]v1.Pod, error) {
	pods, err := s.pods(ctx)
	pods = slices.DeleteFunc(pods, func(pod v1.Pod) bool { return move.IsPinnedSuccessor(&pod, parkedAt) })
	for _, pod := range pods {
		if pod.DeletionTimestamp == nil {
			err = errors.Join(err, stop(ctx, &pod))
		}
	}
	return pods, err
}

// pods reads live which pods use the claims on the nodes that have their data.
func (s *Switch) pods(ctx context.Context) ([]v1.Pod, error) {
	claimsOn := map[string][]string{}
	for _, v := range s.Volumes {
		claimsOn[v.Node] = append(claimsOn[v.Node], v.Claim.Name)
	}
	var all []v1.Pod
	for node, claims := range claimsOn {
		pods, err := state.Users{Namespace: s.Volumes[0].Claim.Namespace, Claims: claims, Node: node}.List(ctx, s.cluster().Client)
		if err != nil {
			return nil, err
		}
		all = append(all, pods...)
	}
	return all, nil
}

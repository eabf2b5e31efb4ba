package mover

import (
	"context"
	"errors"
	"fmt"
	"maps"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/cluster"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/loop"
	"github.com/anynode-storage/anynode/provisioner/internal/move"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

// UsageRecorder writes on PVs which claims a pod uses together, for a move at a time when there is no pod.
// Every pod is pending before it runs, so the cache of pending pods shows it all of them.
type UsageRecorder struct {
	cluster  *cluster.Cluster
	takeover string
	queue    *loop.Loop[move.Usage]
}

// NewUsageRecorder starts to collect work, which Run does.
func NewUsageRecorder(config Config) (*UsageRecorder, error) {
	r := &UsageRecorder{cluster: config.Cluster, takeover: config.Takeover}
	r.queue = loop.New("claim usage", r.record)
	return r, loop.OnChange(r.cluster.PendingPods.Informer(), func(pod *v1.Pod) {
		// A pod without a node may never run, and its claims may not be bound yet.
		if pod.Spec.NodeName != "" {
			r.queue.Add(move.UsageOf(pod))
		}
	})
}

// Run works until ctx ends.
func (r *UsageRecorder) Run(ctx context.Context) { r.queue.Run(ctx, 1) }

func (r *UsageRecorder) record(ctx context.Context, usage move.Usage) error {
	var problems []error
	for _, name := range usage.Claims() {
		if claim := r.cluster.Claim(cache.NewObjectName(usage.Namespace, name)); claim != nil && usage.Tells(claim) {
			problems = append(problems, r.recordFor(ctx, claim, usage))
		}
	}
	return errors.Join(problems...)
}

func (r *UsageRecorder) recordFor(ctx context.Context, claim *v1.PersistentVolumeClaim, usage move.Usage) error {
	pv := r.cluster.VolumeOf(cache.MetaObjectToName(claim))
	if pv == nil {
		return fmt.Errorf("claim %s is not seen to be bound yet", claim.Name)
	}
	if !move.IsOurs(pv, r.takeover) {
		return nil
	}
	exists := func(name string) bool { return r.cluster.Claim(cache.NewObjectName(claim.Namespace, name)) != nil }
	recorded := pv.DeepCopy()
	usage.Record(recorded, claim.Name, exists)
	switch {
	case maps.Equal(recorded.Annotations, pv.Annotations):
		return nil
	case volume.IsMoving(pv):
		return fmt.Errorf("PV %s is being moved", pv.Name)
	}
	return r.cluster.PatchVolume(ctx, pv, func(pv *v1.PersistentVolume) { pv.Annotations = recorded.Annotations })
}

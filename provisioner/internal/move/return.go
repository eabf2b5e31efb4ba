package move

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"
	storagehelpers "k8s.io/component-helpers/storage/volume"

	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/state"
	"github.com/anynode-storage/anynode/provisioner/internal/state/nodefit"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

// GoBackAfter is how long a pod may fail to be scheduled on the new copies before the move goes back to the old ones.
const GoBackAfter = time.Minute

// Return is the latest try of a committed move to go back to its old copies.
type Return struct {
	// Number counts the tries. Each is an attempt of its own on the target, whose earlier ones have ended there.
	Number int `json:"number,omitempty"`
	// Asked says that an admin has given up what was written to the new copies. Otherwise they must be unchanged.
	Asked    bool      `json:"asked,omitempty"`
	ParkedAt time.Time `json:"parkedAt,omitzero"`
	// Abandoned says why the volumes stay on the new copies after all.
	Abandoned string `json:"abandoned,omitempty"`
	// Committed says that the old copies are the truth again.
	Committed bool `json:"committed,omitempty"`
	// TargetLost says that the new copies could not be fenced, and so are never removed.
	TargetLost bool `json:"targetLost,omitempty"`
}

// Origin is how a PV said where its data was before the move.
type Origin struct {
	Source      v1.PersistentVolumeSource `json:"source"`
	Affinity    *v1.VolumeNodeAffinity    `json:"affinity,omitempty"`
	Annotations map[string]string         `json:"annotations,omitempty"`
}

// placeAnnotations are those that a move writes when it points the PV to its new copy.
var placeAnnotations = []string{
	names.Format, names.BasePath, names.DiskID, names.DiskRoot, names.Node, names.ProvisionedAt, names.Quota, names.MovedBy,
	storagehelpers.AnnDynamicallyProvisioned,
}

// OriginOf takes a PV that has not been parked.
func OriginOf(pv *v1.PersistentVolume) *Origin {
	origin := &Origin{Source: pv.Spec.PersistentVolumeSource, Affinity: pv.Spec.NodeAffinity, Annotations: map[string]string{}}
	for _, key := range placeAnnotations {
		if value, has := pv.Annotations[key]; has {
			origin.Annotations[key] = value
		}
	}
	return origin
}

// Restore points the PV to its origin, and changes nothing else. A replaced provisioner's PV is that provisioner's again.
func (o *Origin) Restore(pv *v1.PersistentVolume) {
	for _, key := range placeAnnotations {
		delete(pv.Annotations, key)
	}
	maps.Copy(pv.Annotations, o.Annotations)
	pv.Spec.PersistentVolumeSource, pv.Spec.NodeAffinity = o.Source, o.Affinity
}

// IsAtTarget says whether the PV points to the volume's new copy.
func (v Volume) IsAtTarget(pv *v1.PersistentVolume) bool {
	return v.Target != nil && volume.PathOf(pv) == v.TargetPath() && pv.Annotations[names.DiskID] == v.Target.Disk.ID
}

// CheckReturn says why a move in the phase Moved cannot go back to its old copies, as far as the API server knows.
func CheckReturn(e *Entry, view *state.View) error {
	from := view.Node(e.Job.From)
	if from == nil {
		return fmt.Errorf("node %s, which has the old copy, is gone", e.Job.From)
	}
	if _, isDown := nodefit.DownSince(from); isDown {
		return fmt.Errorf("node %s, which has the old copy, is not ready", from.Name)
	}
	var problems []error
	for _, v := range e.Job.Volumes {
		if why := v.whyNoReturn(e, view); why != "" {
			problems = append(problems, fmt.Errorf("claim %s %s", v.Claim, why))
		}
	}
	return errors.Join(problems...)
}

// CheckPodsReturn says why going back would leave a workload down. A cordon or another passing state of the node is no reason.
func (w *World) CheckPodsReturn(ctx context.Context, job Job, allowsLoss bool) error {
	n, err := w.namespace(ctx, job.Namespace)
	if err != nil {
		return err
	}
	from := w.Node(job.From).DeepCopy()
	from.Spec.Taints = slices.DeleteFunc(from.Spec.Taints, nodefit.IsPassing)
	g := &Group{From: from, namespace: n}
	for _, claim := range job.Claims() {
		g.addUsersOf(claim)
	}
	for _, pod := range g.Running() {
		if loss := g.LossOf(pod); loss.Why != "" && !allowsLoss {
			return Loss{Why: loss.Why}.refusal(pod)
		}
	}
	for _, pod := range slices.Concat(g.Returning(), g.Future) {
		if err := g.checkAdmits(ctx, pod, from); err != nil {
			return fmt.Errorf("node %s has the old copy, and %w; change that first", from.Name, err)
		}
	}
	return nil
}

func (v Volume) whyNoReturn(e *Entry, view *state.View) string {
	moveItBack := "; to return it with its present data, use: kubectl anynode move " + v.Claim + " --to " + e.Job.From
	switch pv := view.VolumeOf(cache.NewObjectName(e.Job.Namespace, v.Claim)); {
	case pv == nil || pv.Name != v.PV.Name:
		return "has been deleted, or has lost its PV"
	case v.Origin == nil:
		return "was moved by an earlier release, which did not record the way back" + moveItBack
	case volume.IsMoving(pv) && pv.Annotations[names.Moving] != e.ID:
		return "is being moved again; cancel that first"
	case !v.IsAtTarget(pv):
		return "has been moved again since" + moveItBack
	case pv.Spec.Capacity.Storage().Value() != v.Order.Bytes:
		return "has grown since, and its old copy has not" + moveItBack
	}
	return ""
}

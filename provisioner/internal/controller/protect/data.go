package protect

import (
	"context"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"
	storagehelpers "k8s.io/component-helpers/storage/volume"

	"github.com/anynode-storage/anynode/provisioner/internal/move"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/snapshot"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
	"github.com/anynode-storage/anynode/provisioner/internal/volume/kept"
)

func (p *Protector) nodesWithVolumes() sets.Set[string] {
	nodes := sets.New[string]()
	for _, node := range p.cluster.AllNodes() {
		if slices.ContainsFunc(p.cluster.VolumesOn(node), p.holdsData) {
			nodes.Insert(node.Name)
		}
	}
	// The affinity of a parked PV admits no node.
	for _, pv := range p.cluster.AllVolumes() {
		if volume.IsMoving(pv) {
			nodes.Insert(pv.Annotations[names.Node])
		}
	}
	return nodes
}

// holdsData is false for a volume that goes with its pod, or is about to be removed.
func (p *Protector) holdsData(pv *v1.PersistentVolume) bool {
	isTakenOver := p.config.Takeover != "" && pv.Annotations[storagehelpers.AnnDynamicallyProvisioned] == p.config.Takeover
	switch {
	// Without an affinity, or on a share, it would hold every node.
	case pv.Spec.NodeAffinity == nil, volume.IsShared(pv), !volume.IsNative(pv) && !isTakenOver:
		return false
	case outlivesClaim(pv), pv.Spec.ClaimRef == nil, pv.Spec.ClaimRef.UID == "":
		return true
	}
	// Once its claim is gone, it waits only for its removal, or for a snapshot that holds the node itself.
	claim := p.cluster.Claim(cache.NewObjectName(pv.Spec.ClaimRef.Namespace, pv.Spec.ClaimRef.Name))
	return claim != nil && !volume.IsEphemeral(claim)
}

func outlivesClaim(pv *v1.PersistentVolume) bool {
	willBeKept := metav1.HasAnnotation(pv.ObjectMeta, names.KeepDeleted) && !kept.HasBegun(pv)
	return pv.Spec.PersistentVolumeReclaimPolicy != v1.PersistentVolumeReclaimDelete || willBeKept || volume.AwaitsClaim(pv)
}

// nodesWithCopies returns those with a snapshot, or with a directory of a move or an import.
func (p *Protector) nodesWithCopies(ctx context.Context) (sets.Set[string], error) {
	nodes, err := p.nodesWithSnapshots(ctx)
	if err != nil {
		return nil, err
	}
	moves, err := move.Journal(p.cluster.Client, p.config.Namespace).List(ctx)
	if err != nil {
		return nil, err
	}
	for _, entry := range moves {
		nodes.Insert(entry.Job.From, entry.Job.To)
	}
	imports, err := move.Imports(p.cluster.Client, p.config.Namespace).List(ctx)
	for _, entry := range imports {
		nodes.Insert(entry.Job.From, entry.Job.To)
	}
	return nodes, err
}

func (p *Protector) nodesWithSnapshots(ctx context.Context) (sets.Set[string], error) {
	nodes := sets.New[string]()
	if p.config.Snapshots == nil {
		return nodes, nil
	}
	contents, err := p.config.Snapshots.Contents(ctx)
	if err != nil && !apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("list the snapshots: %w", err)
	}
	places := map[string]snapshot.Place{}
	for _, content := range contents {
		if stored, err := snapshot.Read(content); err == nil {
			places[stored.Node] = stored.Place
			if stored.Spare != nil {
				places[stored.Spare.Node] = *stored.Spare
			}
		}
	}
	all := p.cluster.AllNodes()
	for name, place := range places {
		// The disks may have gone to a node of another name.
		if node, err := volume.OnlyNode(place.Affinity, all); err == nil {
			name = node.Name
		}
		nodes.Insert(name)
	}
	return nodes, nil
}

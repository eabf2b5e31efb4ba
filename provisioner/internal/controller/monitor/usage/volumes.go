package usage

import (
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/state/share"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

// Volume is a bound claim's volume, with its last figures.
type Volume struct {
	Claim      *v1.PersistentVolumeClaim
	PV         *v1.PersistentVolume
	Node, Base string
	// NodeReady is false for a node that is gone too.
	NodeReady bool
	// Usage is nil until a helper has looked.
	Usage *task.Usage
	// Age is that of the figures. While there are none, it is how long they have been awaited.
	Age time.Duration
}

// Volumes has at most one entry for each claim.
func (m *Monitor) Volumes() (volumes []Volume) {
	located := map[string]Volume{}
	for _, node := range m.cluster.AllNodes() {
		for _, t := range m.targetsOn(node) {
			located[t.Volume] = Volume{Node: node.Name, Base: t.Base, NodeReady: isReady(node)}
		}
	}
	for _, pv := range m.cluster.SharedVolumes() {
		located[pv.Name] = Volume{Node: share.AnyNode, Base: pv.Annotations[names.BasePath], NodeReady: true}
	}
	for _, claim := range m.cluster.AllClaims() {
		pv := m.cluster.Volume(claim.Spec.VolumeName)
		if !volume.IsBoundTo(pv, claim) {
			continue
		}
		v, hasNode := located[pv.Name]
		if !hasNode {
			recorded, err := volume.Read(pv)
			if err != nil {
				continue
			}
			// No node matches the PV. Its node is gone, or has lost a label, or a move has parked the PV.
			node, err := m.cluster.Nodes.Lister().Get(recorded.Node)
			v = Volume{Node: recorded.Node, Base: recorded.Base, NodeReady: err == nil && isReady(node)}
		}
		v.Claim, v.PV = claim, pv
		v.Usage, v.Age = m.lastOf(pv)
		volumes = append(volumes, v)
	}
	return volumes
}

func (m *Monitor) lastOf(pv *v1.PersistentVolume) (usage *task.Usage, age time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	r := m.readings[pv.UID]
	if r.counted.IsZero() {
		return r.Usage, min(time.Since(m.started), time.Since(pv.CreationTimestamp.Time))
	}
	return r.Usage, time.Since(r.counted)
}

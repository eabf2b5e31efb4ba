package survey

import (
	"errors"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

var errIdleControlPlane = errors.New("it is a tainted node of the control plane, and has no volume; to look at it, name it")

// SkipIdleControlPlane has scans leave out the nodes that are kept for the control plane, unless they have data or are all that there is.
// A class's base paths are not expected there.
func (s *Survey) SkipIdleControlPlane() {
	s.skipsIdleControlPlane = slices.ContainsFunc(s.Nodes, func(node *v1.Node) bool { return !isKeptForControlPlane(node) })
}

func (s *Survey) skips(node *v1.Node, pvs []*v1.PersistentVolume) bool {
	if !s.skipsIdleControlPlane || !isKeptForControlPlane(node) {
		return false
	}
	isOnTheNode := func(pv *v1.PersistentVolume) bool { return s.isOurs(pv) && !volume.IsShared(pv) }
	return !slices.ContainsFunc(pvs, isOnTheNode) && len(s.snapshotPathsOn(node)) == 0
}

func isKeptForControlPlane(node *v1.Node) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(t v1.Taint) bool {
		isRole := t.Key == "node-role.kubernetes.io/control-plane" || t.Key == "node-role.kubernetes.io/master"
		return isRole && t.Effect != v1.TaintEffectPreferNoSchedule
	})
}

package volume

import (
	"errors"

	v1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/provisioner/internal/names"
)

// ErrShared is why a shared volume is not copied, moved or given other data. All of these rest on what one node can see.
var ErrShared = errors.New("the volume is on a shared filesystem and belongs to no node, so no node can prove that nothing writes to it; " +
	"to copy it, use the file server's snapshots or a pod that mounts both claims")

// IsShared says whether anynode made the PV on a shared filesystem.
func IsShared(pv *v1.PersistentVolume) bool {
	return pv.Annotations[names.Shared] == "true"
}

// NodeOf returns the one node that has the PV's data. Its errors include ErrNoNode and ErrShared.
func NodeOf(pv *v1.PersistentVolume, nodes []*v1.Node) (*v1.Node, error) {
	if IsShared(pv) {
		return nil, ErrShared
	}
	return OnlyNode(pv.Spec.NodeAffinity, nodes)
}

// SharedAffinity admits the nodes of a class's allowedTopologies.
func SharedAffinity(topologies []v1.TopologySelectorTerm) *v1.VolumeNodeAffinity {
	var terms []v1.NodeSelectorTerm
	for _, topology := range topologies {
		var term v1.NodeSelectorTerm
		for _, label := range topology.MatchLabelExpressions {
			term.MatchExpressions = append(term.MatchExpressions, v1.NodeSelectorRequirement{Key: label.Key, Operator: v1.NodeSelectorOpIn, Values: label.Values})
		}
		terms = append(terms, term)
	}
	if len(terms) == 0 {
		// The API server refuses a local volume without an affinity.
		terms = []v1.NodeSelectorTerm{{MatchExpressions: []v1.NodeSelectorRequirement{
			{Key: v1.LabelOSStable, Operator: v1.NodeSelectorOpNotIn, Values: []string{string(v1.Windows)}},
		}}}
	}
	return &v1.VolumeNodeAffinity{Required: &v1.NodeSelector{NodeSelectorTerms: terms}}
}

// Package taint tells the taints that come and go from those that reserve a node.
package taint

import (
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
)

var (
	passingKeys = []string{
		"cloud.google.com/impending-node-termination",
		"DeletionCandidateOfClusterAutoscaler",
		"karpenter.sh/disrupted",
		"karpenter.sh/unregistered",
		"NodeWithImpairedVolumes",
		"ToBeDeletedByClusterAutoscaler",
	}
	passingPrefixes = []string{
		"ignore-taint.cluster-autoscaler.kubernetes.io/",
		"node.cloudprovider.kubernetes.io/",
		"node.kubernetes.io/",
		"startup-taint.cluster-autoscaler.kubernetes.io/",
	}
)

// IsPassing says whether the taint marks a state of the node, such as a cordon,
// and not a purpose that an admin gave it.
func IsPassing(taint v1.Taint) bool {
	return slices.Contains(passingKeys, taint.Key) ||
		slices.ContainsFunc(passingPrefixes, func(prefix string) bool { return strings.HasPrefix(taint.Key, prefix) })
}

// Repels says whether the taint keeps off a pod that does not tolerate it.
func Repels(taint v1.Taint) bool {
	return taint.Effect != v1.TaintEffectPreferNoSchedule
}

// Package nodefit says where a pod or a volume may go: by taints, topology and affinity.
package nodefit

import v1 "k8s.io/api/core/v1"

// IsPassing says whether the taint marks a state of the node, such as a cordon,
// and not a purpose that an admin gave it.
func IsPassing(taint v1.Taint) bool {
	_, known := StateOf(taint)
	return known
}

// Repels says whether the taint keeps off a pod that does not tolerate it.
func Repels(taint v1.Taint) bool {
	return taint.Effect != v1.TaintEffectPreferNoSchedule
}

package helperpod

import (
	"slices"

	v1 "k8s.io/api/core/v1"
)

// Tolerations returns one toleration for each taint, which tolerates that taint alone.
//
// A taint without a value gets the operator Exists, the usual spelling, which
// also covers any value that the same key and effect may take.
func Tolerations(taints []v1.Taint) []v1.Toleration {
	var tolerations []v1.Toleration
	for _, taint := range taints {
		operator := v1.TolerationOpEqual
		if taint.Value == "" {
			operator = v1.TolerationOpExists
		}
		tolerations = append(tolerations, v1.Toleration{
			Key: taint.Key, Operator: operator, Value: taint.Value, Effect: taint.Effect,
		})
	}
	return tolerations
}

// CheckNode returns a *TaintError if the runner would start no pod on the node.
func (r *Runner) CheckNode(node *v1.Node) error {
	for _, taint := range node.Spec.Taints {
		down := taint.Key == v1.TaintNodeUnreachable || taint.Key == v1.TaintNodeOutOfService
		if down || slices.Contains(r.ForbiddenTaints, taint.Key) {
			return &TaintError{Taint: taint, NodeDown: down}
		}
	}
	return nil
}

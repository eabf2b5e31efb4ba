package nodefit

import (
	"time"

	v1 "k8s.io/api/core/v1"
)

// DownSince says whether the node is not ready or out of service, and since when. The time is zero if nothing records it.
func DownSince(node *v1.Node) (since time.Time, isDown bool) {
	for _, condition := range node.Status.Conditions {
		if condition.Type == v1.NodeReady && condition.Status != v1.ConditionTrue {
			return condition.LastTransitionTime.Time, true
		}
	}
	for _, taint := range node.Spec.Taints {
		switch taint.Key {
		case v1.TaintNodeUnreachable, v1.TaintNodeNotReady, v1.TaintNodeOutOfService:
			if taint.TimeAdded != nil {
				since = taint.TimeAdded.Time
			}
			return since, true
		}
	}
	return time.Time{}, false
}

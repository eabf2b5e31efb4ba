package nodefit

import (
	"cmp"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// RunsLinux says whether a helper could run on the node at all.
func RunsLinux(node *v1.Node) bool {
	return cmp.Or(node.Labels[v1.LabelOSStable], "linux") == "linux"
}

// InTopology says whether a class's allowedTopologies admit the node.
func InTopology(node *v1.Node, topologies []v1.TopologySelectorTerm) bool {
	nodeLabels := labels.Set(node.Labels)
	return len(topologies) == 0 || slices.ContainsFunc(topologies, func(term v1.TopologySelectorTerm) bool {
		fails := func(r v1.TopologySelectorLabelRequirement) bool {
			return !nodeLabels.Has(r.Key) || !slices.Contains(r.Values, nodeLabels[r.Key])
		}
		return len(term.MatchLabelExpressions) > 0 && !slices.ContainsFunc(term.MatchLabelExpressions, fails)
	})
}

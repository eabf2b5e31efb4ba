package volume

import (
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
)

// Locator finds the nodes of many PVs among a fixed set. It is not safe for concurrent use.
type Locator struct {
	nodes      []*v1.Node
	byAffinity map[string][]*v1.Node
}

// NewLocator returns a locator for these nodes.
func NewLocator(nodes []*v1.Node) *Locator {
	return &Locator{nodes: nodes, byAffinity: map[string][]*v1.Node{}}
}

// NodesOf returns the nodes that the PV's affinity admits. The caller must not change the slice.
func (l *Locator) NodesOf(pv *v1.PersistentVolume) []*v1.Node {
	key := pv.Spec.NodeAffinity.String()
	nodes, known := l.byAffinity[key]
	if !known {
		admits := Matcher(pv.Spec.NodeAffinity)
		nodes = slices.DeleteFunc(slices.Clone(l.nodes), func(node *v1.Node) bool { return !admits(node) })
		l.byAffinity[key] = nodes
	}
	return nodes
}

// DescribeAffinity puts an affinity in the words of a label selector.
func DescribeAffinity(affinity *v1.VolumeNodeAffinity) string {
	if affinity == nil || affinity.Required == nil {
		return "any labels"
	}
	var terms []string
	for _, term := range affinity.Required.NodeSelectorTerms {
		var parts []string
		for _, r := range slices.Concat(term.MatchExpressions, term.MatchFields) {
			if r.Operator == v1.NodeSelectorOpIn && len(r.Values) == 1 {
				parts = append(parts, r.Key+"="+r.Values[0])
			} else {
				parts = append(parts, fmt.Sprintf("%s %s (%s)", r.Key, strings.ToLower(string(r.Operator)), strings.Join(r.Values, ",")))
			}
		}
		terms = append(terms, strings.Join(parts, ","))
	}
	return strings.Join(terms, " or ")
}

package nodepick

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/provisioner/internal/errcode"
	"github.com/anynode-storage/anynode/provisioner/internal/state/nodefit"
)

// ForImmediate picks a node for a claim that waits for no pod. It picks at random,
// which spreads a burst without any state. unfit says why a node cannot take the claim.
func ForImmediate(nodes []*v1.Node, topologies []v1.TopologySelectorTerm, unfit func(*v1.Node) error) (*v1.Node, error) {
	nodes = slices.DeleteFunc(slices.Clone(nodes), func(node *v1.Node) bool { return !nodefit.InTopology(node, topologies) })
	if len(nodes) == 0 {
		return nil, errcode.NoNode.Errorf("no node fits the class's allowedTopologies; label a node, or change the class")
	}
	// If allowedTopologies admits only tainted nodes, the admin means those to be used.
	asksForReserved := len(topologies) > 0 && !slices.ContainsFunc(nodes, func(node *v1.Node) bool { return whyReserved(node) == nil })

	var candidates []*v1.Node
	var refused, reserved []string
	var codes []errcode.Code
	for _, node := range nodes {
		if err := whyReserved(node); err != nil && !asksForReserved {
			reserved = append(reserved, fmt.Sprintf("On node %s: %v", node.Name, err))
		} else if err := cmp.Or(whyUnavailable(node), unfit(node)); err != nil {
			refused = append(refused, fmt.Sprintf("On node %s: %v", node.Name, err))
			codes = append(codes, errcode.Of(err)...)
		} else {
			candidates = append(candidates, node)
		}
	}
	if len(candidates) > 0 {
		return candidates[rand.IntN(len(candidates))], nil
	}
	// A node's own error code is more useful than NoNode. The first in
	// alphabetical order is taken, so that each retry gives the same event.
	code := errcode.NoNode
	if codes = slices.DeleteFunc(codes, func(c errcode.Code) bool { return c == errcode.Other }); len(codes) > 0 {
		code = slices.Min(codes)
	}
	return nil, code.Errorf("none of the class's %d nodes can take the volume. %s",
		len(nodes), strings.Join(slices.Concat(first(2, refused), first(1, reserved)), ". "))
}

// ForShare is ForImmediate for a shared volume. Only its helper has to run on the node, so a taint that reserves the node does not count.
func ForShare(nodes []*v1.Node, topologies []v1.TopologySelectorTerm, unfit func(*v1.Node) error) (*v1.Node, error) {
	open := make([]*v1.Node, len(nodes))
	for i, node := range nodes {
		open[i] = new(*node)
		open[i].Spec.Taints = slices.DeleteFunc(slices.Clone(node.Spec.Taints), func(t v1.Taint) bool { return !nodefit.IsPassing(t) })
	}
	return ForImmediate(open, topologies, func(node *v1.Node) error { return unfit(nodes[slices.Index(open, node)]) })
}

// first sorts, so that each retry gives the same text and counts as the same event.
func first(n int, causes []string) []string {
	slices.Sort(causes)
	return causes[:min(n, len(causes))]
}

func whyReserved(node *v1.Node) error {
	for _, t := range node.Spec.Taints {
		if nodefit.Repels(t) && !nodefit.IsPassing(t) {
			return fmt.Errorf("the taint %s keeps ordinary pods off; use volumeBindingMode WaitForFirstConsumer, "+
				"or select only such nodes in allowedTopologies", t.ToString())
		}
	}
	return nil
}

func whyUnavailable(node *v1.Node) error {
	if !nodefit.RunsLinux(node) {
		return errors.New("the node does not run Linux")
	}
	for _, t := range node.Spec.Taints {
		if nodefit.Repels(t) && nodefit.IsPassing(t) {
			return fmt.Errorf("the taint %s keeps pods off for now", t.ToString())
		}
	}
	ready := slices.ContainsFunc(node.Status.Conditions, func(c v1.NodeCondition) bool {
		return c.Type == v1.NodeReady && c.Status == v1.ConditionTrue
	})
	if !ready || node.Spec.Unschedulable {
		return errors.New("the node is cordoned or not ready")
	}
	return nil
}

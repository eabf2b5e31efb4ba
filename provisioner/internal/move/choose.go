package move

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/state/inventory"
	"github.com/anynode-storage/anynode/provisioner/internal/state/nodefit"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

// nodesExplained keeps the message of a large cluster readable.
const nodesExplained = 4

// ErrUnfit marks what speaks against the node that was named, and may not against another.
var ErrUnfit = errors.New("will not do")

// choose returns the node that is asked for, or the best of the other nodes.
func (w *World) choose(ctx context.Context, p Plan, to string, refuses func(*v1.Node) error) (*v1.Node, error) {
	check := func(node *v1.Node) error {
		if err := w.checkNode(ctx, p, node); err != nil || refuses == nil {
			return err
		}
		return refuses(node)
	}
	if to != names.AnyNode {
		node := w.Node(to)
		if node == nil {
			return nil, fmt.Errorf("there is no node %q; list them with: kubectl get nodes", to)
		}
		if err := check(node); err != nil {
			return nil, fmt.Errorf("node %s %w: %w", to, ErrUnfit, err)
		}
		return node, nil
	}

	var causes []string
	for _, node := range w.ranked(p) {
		err := cmp.Or(check(node), p.checkUnknownPods(node))
		if err == nil {
			return node, nil
		}
		causes = append(causes, fmt.Sprintf("On %s: %v", node.Name, err))
	}
	if len(causes) == 0 {
		return nil, errors.New("the cluster has no other node; add one")
	}
	slices.Sort(causes)
	if hidden := len(causes) - nodesExplained; hidden > 0 {
		causes = append(causes[:nodesExplained], fmt.Sprintf("Name one of the %d other nodes to see its reason", hidden))
	}
	return nil, errors.New("no other node will do. " + strings.Join(causes, ". "))
}

// ranked puts nodes with few siblings first, since those belong apart, and then nodes with little reserved.
func (w *World) ranked(p Plan) []*v1.Node {
	group := inventory.SiblingGroup(p.Members[0].Claim)
	isSibling := map[cache.ObjectName]bool{}
	for _, claim := range w.Claims {
		isSibling[cache.MetaObjectToName(claim)] = group != "" && inventory.SiblingGroup(claim) == group
	}
	siblings, reserved := map[string]int{}, map[string]int64{}
	locator := volume.NewLocator(w.nodes)
	for _, pv := range w.Volumes {
		homes := locator.NodesOf(pv)
		if len(homes) != 1 || pv.Spec.ClaimRef == nil {
			continue
		}
		claim := cache.NewObjectName(pv.Spec.ClaimRef.Namespace, pv.Spec.ClaimRef.Name)
		node := cmp.Or(w.arriving[claim], homes[0].Name)
		reserved[node] += pv.Spec.Capacity.Storage().Value()
		if isSibling[claim] {
			siblings[node]++
		}
	}
	others := filter(w.nodes, func(node *v1.Node) bool { return node.Name != p.From.Name })
	slices.SortFunc(others, func(a, b *v1.Node) int {
		return cmp.Or(cmp.Compare(siblings[a.Name], siblings[b.Name]), cmp.Compare(reserved[a.Name], reserved[b.Name]), cmp.Compare(a.Name, b.Name))
	})
	return others
}

// checkUnknownPods keeps a volume without a pod from a node that its next pod may not tolerate.
func (p Plan) checkUnknownPods(node *v1.Node) error {
	if len(p.Pods) > 0 {
		return nil
	}
	for _, taint := range node.Spec.Taints {
		if nodefit.Repels(taint) && !slices.ContainsFunc(p.From.Spec.Taints, func(t v1.Taint) bool { return t.ToString() == taint.ToString() }) {
			return fmt.Errorf("no pod is there to show that the workload tolerates the taint %s; name the node if it does", taint.ToString())
		}
	}
	return nil
}

func (w *World) checkNode(ctx context.Context, p Plan, node *v1.Node) error {
	switch _, isDown := nodefit.DownSince(node); {
	case !nodefit.RunsLinux(node):
		return errors.New("it does not run Linux")
	case isDown:
		return errors.New("it is not ready")
	case IsEvacuating(node):
		return errors.New("it is being evacuated")
	case node.Spec.Unschedulable:
		return errors.New("it is cordoned")
	}
	for _, m := range p.Members {
		if _, err := m.BasesOn(node, p.From); err != nil {
			return err
		}
		affinity, err := volume.Affinity(node, m.Class.NodeAffinityKeys)
		if err == nil {
			_, err = volume.OnlyNode(affinity, w.nodes)
		}
		if err != nil {
			return err
		}
	}
	return w.checkPodsFit(ctx, p, node)
}

// BasesOn returns the base paths of the node that the member may be moved to, or why there is none.
func (m Member) BasesOn(node, from *v1.Node) ([]string, error) {
	if !nodefit.InTopology(node, m.topologies) {
		return nil, fmt.Errorf("it is outside the allowedTopologies of class %s", m.Class.Name)
	}
	bases := m.Class.PathsOn(node)
	if len(bases) == 0 {
		return nil, fmt.Errorf("class %s has no base path there", m.Class.Name)
	}
	if wanted := RequestOf(m.PV).ToPath; wanted != "" {
		if !slices.Contains(bases, wanted) {
			return nil, fmt.Errorf("%s is not among the base paths of class %s there (%s); name one of them, or add it to the class",
				wanted, m.Class.Name, strings.Join(bases, ", "))
		}
		bases = []string{wanted}
	}
	if node.Name != from.Name {
		return bases, nil
	}
	current := m.PV.Annotations[names.BasePath]
	if bases = filter(bases, func(base string) bool { return base != current }); len(bases) == 0 {
		return nil, fmt.Errorf("claim %s is in %s there already; name another node, or another base path of class %s", m.Claim.Name, current, m.Class.Name)
	}
	return bases, nil
}

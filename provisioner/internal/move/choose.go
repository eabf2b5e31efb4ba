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
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/klog/v2"

	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/state/inventory"
	"github.com/anynode-storage/anynode/provisioner/internal/state/nodefit"
)

// nodesExplained keeps the message of a large cluster readable.
const nodesExplained = 4

// ErrUnfit marks what speaks against the node that was named, and may not against another.
var ErrUnfit = errors.New("will not do")

// Choice is the node that a group is to go to.
type Choice struct {
	// To is a node, or names.AnyNode.
	To string
	// Refuses says what else is known against a node. It may be nil.
	Refuses func(*v1.Node) error
	// OnCrowded may be nil. It is told of each node that was passed over only after its pods had been listed,
	// so that a move which waits can refuse that node for a while, and does not list them at every try.
	OnCrowded func(node string, cause error)
}

// Choose returns the node that is asked for, or the best of the other nodes. Only its disks can still refuse the group.
func (w *World) Choose(ctx context.Context, g *Group, choice Choice) (*v1.Node, error) {
	if choice.To == names.AnyNode {
		return w.chooseAny(ctx, g, choice)
	}
	node := w.Node(choice.To)
	if node == nil {
		return nil, fmt.Errorf("there is no node %q; list them with: kubectl get nodes", choice.To)
	}
	switch err := w.checkNode(ctx, g, node, choice); {
	case errors.As(err, new(*readError)):
		return nil, err
	case err != nil:
		return nil, fmt.Errorf("node %s %w: %w", node.Name, ErrUnfit, err)
	}
	return node, nil
}

func (w *World) chooseAny(ctx context.Context, g *Group, choice Choice) (*v1.Node, error) {
	var causes []string
	for _, node := range w.ranked(g) {
		switch err := w.checkNode(ctx, g, node, choice); {
		case err == nil:
			return node, nil
		case errors.As(err, new(*readError)):
			return nil, err
		default:
			causes = append(causes, fmt.Sprintf("On %s: %v", node.Name, err))
		}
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
// An operator gives each replica's claims labels of their own, so here a shared owner makes siblings too.
func (w *World) ranked(g *Group) []*v1.Node {
	first := g.Members[0].Claim
	group := inventory.SiblingGroup(first)
	isSibling := map[cache.ObjectName]bool{}
	for _, claim := range w.ClaimsIn(first.Namespace) {
		hasSameLabels := group != "" && inventory.SiblingGroup(claim) == group
		isSibling[cache.MetaObjectToName(claim)] = hasSameLabels || shareAnOwner(claim, first)
	}
	siblings, reserved := map[string]int{}, map[string]int64{}
	for _, home := range w.AllNodes() {
		for _, pv := range w.VolumesOn(home) {
			if pv.Spec.ClaimRef == nil || pv.Spec.NodeAffinity == nil {
				continue
			}
			claim := cache.NewObjectName(pv.Spec.ClaimRef.Namespace, pv.Spec.ClaimRef.Name)
			node := cmp.Or(w.arriving[claim], home.Name)
			reserved[node] += pv.Spec.Capacity.Storage().Value()
			if isSibling[claim] {
				siblings[node]++
			}
		}
	}
	others := filter(w.AllNodes(), func(node *v1.Node) bool { return node.Name != g.From.Name })
	slices.SortFunc(others, func(a, b *v1.Node) int {
		return cmp.Or(cmp.Compare(siblings[a.Name], siblings[b.Name]), cmp.Compare(reserved[a.Name], reserved[b.Name]), cmp.Compare(a.Name, b.Name))
	})
	return others
}

// checkNode begins with what needs no request.
func (w *World) checkNode(ctx context.Context, g *Group, node *v1.Node, choice Choice) error {
	if err := w.checkVolumesFit(g, node); err != nil {
		return err
	}
	if choice.To == names.AnyNode {
		if err := g.checkUnknownPods(ctx, node); err != nil {
			return err
		}
	}
	if choice.Refuses != nil {
		if err := choice.Refuses(node); err != nil {
			return err
		}
	}
	if err := w.checkPodsAdmit(ctx, g, node); err != nil {
		return err
	}
	err := w.checkNeighbours(ctx, g, node)
	if isCrowded := err != nil && !errors.As(err, new(*readError)); isCrowded && choice.OnCrowded != nil {
		choice.OnCrowded(node.Name, err)
	}
	return err
}

// checkUnknownPods keeps a volume whose next pod is not known from a node which that pod may not tolerate.
// A pod that will not come back by itself is the best guess at the one that its owner will make.
func (g *Group) checkUnknownPods(ctx context.Context, node *v1.Node) error {
	if len(g.Returning())+len(g.Future) > 0 {
		return nil
	}
	for _, taint := range node.Spec.Taints {
		tolerates := func(pod *Pod) bool {
			return schedulinghelpers.TolerationsTolerateTaint(klog.FromContext(ctx), pod.Spec.Tolerations, &taint, true)
		}
		if nodefit.Repels(taint) && !hasTaint(g.From, taint) && !slices.ContainsFunc(g.Pods, tolerates) {
			return fmt.Errorf("no pod shows that the workload tolerates the taint %s; name the node if it does", taint.ToString())
		}
	}
	return nil
}

func hasTaint(node *v1.Node, taint v1.Taint) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(t v1.Taint) bool { return t.ToString() == taint.ToString() })
}

func (w *World) checkVolumesFit(g *Group, node *v1.Node) error {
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
	for _, m := range g.Members {
		if _, err := m.BasesOn(node, g.From); err != nil {
			return err
		}
		if _, err := inventory.SoleAffinity(node, m.Class, w.AllNodes()); err != nil {
			return err
		}
	}
	return nil
}

// BasesOn returns the base paths of the node that the member may be moved to, or why there is none.
func (m Member) BasesOn(node, from *v1.Node) ([]string, error) {
	if err := inventory.CheckSite(node, m.StorageClass, m.Class); err != nil {
		return nil, err
	}
	bases := m.Class.PathsOn(node)
	if wanted := RequestOf(m.PV).ToPath; wanted != "" {
		if !slices.Contains(bases, wanted) {
			return nil, fmt.Errorf("%s is not among the base paths of class %s there (%s); name one of them, or add it to the class",
				wanted, m.Class.Name, strings.Join(bases, ", "))
		}
		bases = []string{wanted}
	}
	if bases = nodefit.OpenPaths(node, bases); len(bases) == 0 {
		return nil, fmt.Errorf("%s is being evacuated there", RequestOf(m.PV).ToPath)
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

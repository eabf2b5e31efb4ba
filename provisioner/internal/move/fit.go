package move

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"

	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/state/nodefit"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

// The checks of this file, affinity.go and spread.go ask what the scheduler will ask of the pods that come after
// the move, but for devices. Once the volumes are on a node, those pods can run nowhere else.

// arrivals returns the pods that must be able to run on the node. A change of drive makes no difference to a future pod.
func (g *Group) arrivals(node *v1.Node) []*Pod {
	if node.Name == g.From.Name {
		return g.Returning()
	}
	return slices.Concat(g.Returning(), g.Future)
}

// checkPodsAdmit looks at the rules that need no pod of another namespace.
func (w *World) checkPodsAdmit(ctx context.Context, g *Group, node *v1.Node) error {
	arrivals := g.arrivals(node)
	for _, pod := range arrivals {
		if err := cmp.Or(g.checkAdmits(ctx, pod, node), w.checkOtherVolumes(g, pod, node)); err != nil {
			return err
		}
	}
	if len(arrivals) == 0 || node.Name == g.From.Name {
		return nil
	}
	existing, future := g.others(g.namespace.pods), g.others(g.namespace.future)
	all := slices.Concat(existing, future)
	// The other future pods may come before these or long after, so the spread must hold either way.
	return cmp.Or(w.checkRepulsions(arrivals, all, node), w.checkSpread(ctx, arrivals, existing, node), w.checkSpread(ctx, arrivals, all, node))
}

func (g *Group) checkAdmits(ctx context.Context, pod *Pod, node *v1.Node) error {
	repels := func(taint *v1.Taint) bool {
		// Admission may add tolerations that a template lacks, so a taint that the pod has lived with counts as tolerated.
		isFamiliar := pod.future != "" && hasTaint(g.From, *taint) && !nodefit.IsPassing(*taint)
		return nodefit.Repels(*taint) && !isFamiliar
	}
	if taint, repelled := schedulinghelpers.FindMatchingUntoleratedTaint(klog.FromContext(ctx), node.Spec.Taints, pod.Spec.Tolerations, repels, true); repelled {
		return fmt.Errorf("%s does not tolerate its taint %s", pod, taint.ToString())
	}
	if pod.pinnedTo != "" && pod.pinnedTo != node.Name {
		return fmt.Errorf("the spec.nodeName of %s rules it out", pod)
	}
	if !pod.selects(node) {
		return fmt.Errorf("the node selector or node affinity of %s rules it out", pod)
	}
	return nil
}

func (p *Pod) selects(node *v1.Node) bool {
	matches, err := nodeaffinity.GetRequiredNodeAffinity(p.Pod).Match(node)
	return matches && err == nil
}

func (w *World) checkOtherVolumes(g *Group, pod *Pod, node *v1.Node) error {
	for _, name := range pod.claims {
		claim, pv := w.Claim(name), w.VolumeOf(name)
		if claim == nil || pv == nil {
			continue
		}
		staysBehind := !volume.IsEphemeral(claim) && !g.Has(pv.Name)
		if staysBehind && !volume.Matcher(pv.Spec.NodeAffinity)(node) {
			return fmt.Errorf("%s also uses claim %s, which does not move with it and which the node cannot reach", pod, name.Name)
		}
	}
	return nil
}

// SharesNeededOn returns the base paths of the shared volumes that the group's pods will mount on the node.
// Such a PV admits a node that lacks its share, so only a helper can tell whether the pods would start.
func (w *World) SharesNeededOn(g *Group, node string) []string {
	if node == g.From.Name {
		return nil
	}
	bases := sets.New[string]()
	for _, pod := range slices.Concat(g.Returning(), g.Future) {
		for _, claim := range pod.claims {
			if pv := w.VolumeOf(claim); pv != nil && (volume.IsShared(pv) || w.isOnInheritedShare(pv)) {
				bases.Insert(pv.Annotations[names.BasePath])
			}
		}
	}
	return sets.List(bases)
}

// isOnInheritedShare holds for a replaced provisioner's PV that names no node. The takeover has written its base path on it.
func (w *World) isOnInheritedShare(pv *v1.PersistentVolume) bool {
	if pv.Spec.NodeAffinity != nil || pv.Annotations[names.BasePath] == "" || !IsOurs(pv, w.Takeover) {
		return false
	}
	_, err := w.NodeOf(pv)
	return err != nil
}

// others leaves out the pods that use one of the group's claims.
func (g *Group) others(pods []*Pod) []*Pod {
	isMember := map[cache.ObjectName]bool{}
	for _, m := range g.Members {
		isMember[cache.MetaObjectToName(m.Claim)] = true
	}
	return filter(pods, func(pod *Pod) bool {
		return !slices.ContainsFunc(pod.claims, func(claim cache.ObjectName) bool { return isMember[claim] })
	})
}

// checkNeighbours looks at the rules that need the node's pods.
func (w *World) checkNeighbours(ctx context.Context, g *Group, node *v1.Node) error {
	arrivals := g.arrivals(node)
	if len(arrivals) == 0 || node.Name == g.From.Name {
		return nil
	}
	known, err := w.podsAround(ctx, g, node)
	if err != nil {
		return err
	}
	known = g.others(known)
	if err := cmp.Or(w.checkRepulsions(arrivals, known, node), w.checkAttractions(arrivals, known, node)); err != nil {
		return err
	}
	// The controller's cache has no node's resources.
	if node.Status.Allocatable == nil {
		if node, err = w.Client.CoreV1().Nodes().Get(ctx, node.Name, metav1.GetOptions{}); err != nil {
			return &readError{err}
		}
	}
	return checkRoom(arrivals, filter(known, func(pod *Pod) bool { return w.takesUp(pod, sets.New(node.Name)) }), node)
}

// podsAround returns the pods that exist in the group's namespace or on the node, and those that other moves are bringing there.
func (w *World) podsAround(ctx context.Context, g *Group, node *v1.Node) ([]*Pod, error) {
	hasAffinity := func(pod *Pod) bool { return slices.ContainsFunc(attractionsOf(pod), reachesOtherNamespaces) }
	if !w.hasAllPods && slices.ContainsFunc(g.arrivals(node), hasAffinity) {
		// The pod that it asks for may be anywhere, and not to see it would refuse every node.
		if err := w.ReadAllPods(ctx); err != nil {
			return nil, err
		}
	}
	if w.hasAllPods {
		return w.allPods, nil
	}
	pods, err := w.podsOn(ctx, node.Name)
	if err != nil {
		return nil, err
	}
	whole := sets.New(g.namespace.name)
	for claim, to := range w.arriving {
		if to == node.Name {
			whole.Insert(claim.Namespace)
		}
	}
	pods = filter(pods, func(pod *Pod) bool { return !whole.Has(pod.Namespace) })
	for _, name := range sets.List(whole) {
		n, err := w.namespace(ctx, name)
		if err != nil {
			return nil, err
		}
		pods = append(pods, n.pods...)
	}
	return pods, nil
}

// hostOf is the node that the pod will be on once the moves under way have ended, or "".
func (w *World) hostOf(pod *Pod) string {
	for _, claim := range pod.claims {
		if node := w.arriving[claim]; node != "" {
			return node
		}
	}
	if pod.Spec.NodeName != "" {
		return pod.Spec.NodeName
	}
	// A pod without a node can only go to its volumes.
	for _, claim := range pod.claims {
		if pv := w.VolumeOf(claim); pv != nil && IsOurs(pv, w.Takeover) {
			if node, err := w.NodeOf(pv); err == nil {
				return node.Name
			}
		}
	}
	return ""
}

// takesUp counts a pod that is being moved on both its nodes, since either move may end first.
func (w *World) takesUp(pod *Pod, nodes sets.Set[string]) bool {
	return nodes.Has(pod.Spec.NodeName) || nodes.Has(w.hostOf(pod))
}

func checkRoom(arriving, present []*Pod, node *v1.Node) error {
	needed, taken := totalRequests(arriving), totalRequests(present)
	for _, name := range slices.Sorted(maps.Keys(needed)) {
		need, free := needed[name], node.Status.Allocatable[name].DeepCopy()
		free.Sub(taken[name])
		if !need.IsZero() && need.Cmp(free) > 0 {
			return fmt.Errorf("it has too little %s left for %s, which needs %s", name, arriving[0], &need)
		}
	}
	for _, pod := range arriving {
		for _, port := range pod.ports {
			if slices.ContainsFunc(present, func(other *Pod) bool { return slices.Contains(other.ports, port) }) {
				return fmt.Errorf("the host port %d of %s is taken", port.HostPort, pod)
			}
		}
	}
	return nil
}

func totalRequests(pods []*Pod) v1.ResourceList {
	total := v1.ResourceList{v1.ResourcePods: *resource.NewQuantity(int64(len(pods)), resource.DecimalSI)}
	for _, pod := range pods {
		for name, quantity := range pod.requests {
			sum := total[name]
			sum.Add(quantity)
			total[name] = sum
		}
	}
	return total
}

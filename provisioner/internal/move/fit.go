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
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/klog/v2"

	"github.com/anynode-storage/anynode/provisioner/internal/state/nodefit"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

// checkPodsFit asks what the scheduler will ask of the pods' successors, but for topology spread
// constraints and devices. Once the volumes are on the node, the pods can run nowhere else.
func (w *World) checkPodsFit(ctx context.Context, p Plan, node *v1.Node) error {
	returning := filter(p.Pods, func(pod *Pod) bool { return pod.DeletionTimestamp == nil && pod.WhyLost() == "" })
	for _, pod := range returning {
		if err := cmp.Or(checkAdmits(ctx, pod, node), w.checkOtherVolumes(p, pod, node)); err != nil {
			return err
		}
	}
	if len(returning) == 0 || node.Name == p.From.Name {
		return nil
	}
	others := filter(w.pods, func(pod *Pod) bool { return !slices.Contains(p.Pods, pod) })
	for _, pod := range returning {
		if err := w.checkAffinities(pod, others, returning, node); err != nil {
			return err
		}
	}
	return checkRoom(returning, filter(others, func(pod *Pod) bool { return w.hostOf(pod) == node.Name }), node)
}

func checkAdmits(ctx context.Context, pod *Pod, node *v1.Node) error {
	taint, repelled := schedulinghelpers.FindMatchingUntoleratedTaint(klog.FromContext(ctx), node.Spec.Taints, pod.Spec.Tolerations,
		func(t *v1.Taint) bool { return nodefit.Repels(*t) }, true)
	if repelled {
		return fmt.Errorf("pod %s does not tolerate its taint %s", pod.Name, taint.ToString())
	}
	successor := *pod.Pod
	if successor.Spec.NodeName = ""; !nodefit.MayRunOn(ctx, &successor, node) {
		return fmt.Errorf("the node selector or node affinity of pod %s rules it out", pod.Name)
	}
	return nil
}

func (w *World) checkOtherVolumes(p Plan, pod *Pod, node *v1.Node) error {
	for _, claim := range pod.claims {
		pv := w.Volume(claim)
		if pv == nil || IsEphemeral(w.Claim(claim)) || slices.ContainsFunc(p.Members, func(m Member) bool { return m.PV == pv }) {
			continue
		}
		if !volume.Matcher(pv.Spec.NodeAffinity)(node) {
			return fmt.Errorf("pod %s also uses claim %s, which anynode cannot move and the node cannot reach", pod.Name, claim.Name)
		}
	}
	return nil
}

// hostOf is the node that the pod is on, or that another move is taking it to.
func (w *World) hostOf(pod *Pod) string {
	for _, claim := range pod.claims {
		if node := w.arriving[claim]; node != "" {
			return node
		}
	}
	return pod.Spec.NodeName
}

func checkRoom(arriving, present []*Pod, node *v1.Node) error {
	needed, taken := totalRequests(arriving), totalRequests(present)
	for _, name := range slices.Sorted(maps.Keys(needed)) {
		need, free := needed[name], node.Status.Allocatable[name].DeepCopy()
		if free.Sub(taken[name]); !need.IsZero() && need.Cmp(free) > 0 {
			return fmt.Errorf("it has too little %s left for pod %s, which needs %s", name, arriving[0].Name, &need)
		}
	}
	for _, pod := range arriving {
		for _, port := range pod.ports {
			if slices.ContainsFunc(present, func(other *Pod) bool { return slices.Contains(other.ports, port) }) {
				return fmt.Errorf("the host port %d of pod %s is taken", port.HostPort, pod.Name)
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

// checkAffinities tests the pod's required terms, and those that the pods which stay have against it.
func (w *World) checkAffinities(pod *Pod, staying, moving []*Pod, node *v1.Node) error {
	for _, term := range repulsionsOf(pod) {
		if other := w.findNear(node, term, pod, staying); other != nil {
			return fmt.Errorf("the anti-affinity of pod %s keeps it from pod %s", pod.Name, other.Name)
		}
	}
	for _, other := range staying {
		for _, term := range repulsionsOf(other) {
			if selector(term, other)(pod) && w.domainOf(node, term.TopologyKey).Has(w.hostOf(other)) {
				return fmt.Errorf("the anti-affinity of pod %s keeps pod %s away", other.Name, pod.Name)
			}
		}
	}
	if affinity := pod.Spec.Affinity; affinity != nil && affinity.PodAffinity != nil {
		for _, term := range affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution {
			// The scheduler lets the first of a group that attracts itself go anywhere.
			selects := selector(term, pod)
			bringsItsOwn := slices.ContainsFunc(moving, selects) && !slices.ContainsFunc(staying, selects)
			if !bringsItsOwn && w.findNear(node, term, pod, staying) == nil {
				return fmt.Errorf("the affinity of pod %s asks for a pod that is not there", pod.Name)
			}
		}
	}
	return nil
}

func repulsionsOf(pod *Pod) []v1.PodAffinityTerm {
	if affinity := pod.Spec.Affinity; affinity != nil && affinity.PodAntiAffinity != nil {
		return affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	return nil
}

// findNear returns a pod that the owner's term selects in the node's topology domain, or nil.
func (w *World) findNear(node *v1.Node, term v1.PodAffinityTerm, owner *Pod, pods []*Pod) *Pod {
	selects, domain := selector(term, owner), w.domainOf(node, term.TopologyKey)
	return find(pods, func(pod *Pod) bool { return domain.Has(w.hostOf(pod)) && selects(pod) })
}

// domainOf returns the names of the nodes that share the node's value of a label.
func (w *World) domainOf(node *v1.Node, key string) sets.Set[string] {
	domain := sets.New[string]()
	value, has := node.Labels[key]
	for _, other := range w.nodes {
		if theirs, hasToo := other.Labels[key]; has && hasToo && theirs == value {
			domain.Insert(other.Name)
		}
	}
	return domain
}

// selector takes a namespace selector to select every namespace, whose labels anynode may not read.
func selector(term v1.PodAffinityTerm, owner *Pod) func(*Pod) bool {
	byLabels, err := metav1.LabelSelectorAsSelector(term.LabelSelector)
	return func(pod *Pod) bool {
		inScope := term.NamespaceSelector != nil || slices.Contains(term.Namespaces, pod.Namespace) ||
			len(term.Namespaces) == 0 && pod.Namespace == owner.Namespace
		return err == nil && inScope && byLabels.Matches(labels.Set(pod.Labels))
	}
}

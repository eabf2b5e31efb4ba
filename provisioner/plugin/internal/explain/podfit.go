package explain

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	storagehelpers "k8s.io/component-helpers/storage/volume"

	"github.com/anynode-storage/anynode/provisioner/internal/state/nodefit"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/explain/kubectl"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/view"
)

// podFit is a pod with the nodes that it could run on if they had no taints.
type podFit struct {
	pod *v1.Pod
	// selected are the nodes that the pod's own spec admits, and usable those that its claims admit too.
	selected, usable []*v1.Node
	// narrowedByAntiAffinity says that anti-affinity has taken some of the usable nodes away.
	narrowedByAntiAffinity bool
	// ties are the bound claims that admit some nodes and not others.
	ties []*v1.PersistentVolumeClaim
}

func (w *world) fitOf(pod *v1.Pod) podFit {
	p := podFit{pod: pod, selected: w.selectedBy(pod)}
	p.usable = p.selected
	for _, claim := range w.claimsOf(pod) {
		admitted := w.nodesFor(claim)
		// A claim that admits no node at all has a cause of its own.
		if len(admitted) == 0 || len(admitted) == len(w.nodes) {
			continue
		}
		p.usable = intersect(p.usable, admitted)
		if w.boundVolume(claim) != nil {
			p.ties = append(p.ties, claim)
		}
	}
	// If anti-affinity leaves no node, no taint is to blame, and the scheduler's own event gives the cause.
	if left := w.allowedByAntiAffinity(pod, p.usable); len(left) > 0 {
		p.usable, p.narrowedByAntiAffinity = left, len(left) < len(p.usable)
	}
	return p
}

func (w *world) selectedBy(pod *v1.Pod) []*v1.Node {
	affinity := nodeaffinity.GetRequiredNodeAffinity(pod)
	return filter(w.nodes, func(node *v1.Node) bool {
		if pod.Spec.NodeName != "" {
			return node.Name == pod.Spec.NodeName
		}
		matches, _ := affinity.Match(node) // As in the scheduler, what cannot be parsed matches nothing.
		return matches
	})
}

// nodesFor returns the nodes on which the claim has its volume, or could get one.
func (w *world) nodesFor(claim *v1.PersistentVolumeClaim) []*v1.Node {
	if pv := w.boundVolume(claim); pv != nil {
		return w.nodesOf(pv)
	}
	if name := claim.Annotations[storagehelpers.AnnSelectedNode]; name != "" {
		return filter(w.nodes, func(node *v1.Node) bool { return node.Name == name })
	}
	if paired, isStatic := w.pairs[keyOf(claim)]; isStatic {
		return paired.nodes
	}
	storageClass := w.classOf(claim)
	if storageClass == nil || claim.Status.Phase == v1.ClaimBound {
		return w.nodes
	}
	ours, _ := w.Install.Resolve(storageClass, claim) // An invalid class has a rule of its own.
	return filter(w.nodes, func(node *v1.Node) bool {
		return nodefit.InTopology(node, storageClass.AllowedTopologies) && (ours == nil || len(ours.PathsOn(node)) > 0)
	})
}

func intersect(a, b []*v1.Node) []*v1.Node {
	return filter(a, func(node *v1.Node) bool { return slices.Contains(b, node) })
}

func volumesOnTwoNodes(w *world, p podFit) []Finding {
	common := w.nodes
	for _, claim := range p.ties {
		common = intersect(common, w.nodesFor(claim))
	}
	if len(p.ties) < 2 || len(common) > 0 {
		return nil
	}
	f := problem(VolumesOnTwoNodes, "The pod's volumes are on different nodes.")
	for _, claim := range p.ties {
		f = f.detail("%s", w.whereIs(claim))
		f.Nodes = append(f.Nodes, nodeNames(w.nodesFor(claim))...)
	}
	return one(f.fix(kubectl.Say("Choose the node to keep, and bring the other volumes there with: kubectl anynode move CLAIM --to NODE")))
}

func noNodeFits(w *world, p podFit) []Finding {
	if len(p.usable) > 0 || !w.Saw(view.Nodes) {
		return nil
	}
	showLabels := kubectl.Run("Compare with the nodes' labels, and correct the one or the other:", "get", "nodes", "--show-labels")
	switch {
	case len(p.selected) == 0:
		return one(problem(NoNodeFits, "No node matches the pod's nodeName, nodeSelector and node affinity.").fix(showLabels))
	case len(p.ties) == 0:
		return one(problem(NoNodeFits, "The pod's claims can get no volume on the nodes that the pod selects.").on(p.selected...).
			detail("A class limits its nodes with allowedTopologies and nodePaths, and a hand-written PV with its node affinity.").fix(showLabels))
	}
	f := problem(NoNodeFits, "The pod's selectors or its other claims rule out the node that holds its volume.")
	for _, claim := range p.ties {
		f = f.detail("%s", w.whereIs(claim))
	}
	return one(f.fix(kubectl.Say("Let the pod's nodeName, nodeSelector and node affinity, and the classes of its other claims, admit that node."),
		moveStep("Or move the volume to a node that they admit.", p.ties[0])))
}

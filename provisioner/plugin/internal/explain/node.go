package explain

import (
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/state/nodefit"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/console"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/explain/kubectl"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/view"
)

const thaw = "If the filesystem is frozen, thaw it on the node with fsfreeze --unfreeze. Otherwise read the node's kernel log. Then confirm with:"

// nodeOf returns the node that has a local PV's directory, or nil if there is not exactly one.
func (w *world) nodeOf(pv *v1.PersistentVolume) *v1.Node {
	if pv == nil || volume.PathOf(pv) == "" || volume.IsShared(pv) {
		return nil
	}
	if pv.Spec.NodeAffinity == nil || len(w.nodesOf(pv)) != 1 {
		return nil
	}
	return w.nodesOf(pv)[0]
}

// locate adds where a local PV is.
func (w *world) locate(f Finding, pv *v1.PersistentVolume) Finding {
	if node := w.nodeOf(pv); node != nil {
		f.Nodes = append(f.Nodes, node.Name)
	}
	if volume.PathOf(pv) == "" {
		return f
	}
	return f.detail("PV %s is at %s on %s.", pv.Name, volume.PathOf(pv), w.describeNodesOf(pv))
}

func nodeGone(w *world, pv *v1.PersistentVolume) []Finding {
	if volume.PathOf(pv) == "" || !w.Saw(view.Nodes) || len(w.nodesOf(pv)) > 0 {
		return nil
	}
	label := volume.DescribeAffinity(pv.Spec.NodeAffinity)
	if volume.IsShared(pv) {
		return one(problem(NodeGone, "The volume is on a shared filesystem, for nodes with %s, and there is none.", label).
			fix(kubectl.Say("Give those labels to a node that has the share mounted. The data is safe.")))
	}
	if madeOn := filter(w.nodes, func(node *v1.Node) bool { return node.Name == pv.Annotations[names.Node] }); len(madeOn) > 0 {
		return one(problem(NodeGone, "The volume was made on node %s, but no node has %s any more.", madeOn[0].Name, label).on(madeOn...).fix(
			kubectl.Say("Give that label back to the node that has the disk, and nothing is lost.")))
	}
	return one(problem(NodeGone, "The volume is on a node that is gone: none has %s.", label).
		fix(kubectl.Say("If the node or its disk comes back, give it that label, and nothing is lost.")).
		fix(w.release(pv, "If it is gone for good, give up the data, so that the pod can start elsewhere with an empty volume:")...))
}

// release is the step that gives up a PV's claim, if it has one.
func (w *world) release(pv *v1.PersistentVolume, text string) []kubectl.Step {
	claim := w.boundClaim(pv)
	if claim == nil {
		return nil
	}
	return []kubectl.Step{kubectl.Run(text, "anynode", "release", "-n", claim.Namespace).For(claim.Name)}
}

func volumeNodeDown(w *world, pv *v1.PersistentVolume) []Finding {
	node := w.nodeOf(pv)
	if node == nil {
		return nil
	}
	since, isDown := nodefit.DownSince(node)
	if !isDown {
		return nil
	}
	// The fix leaves out the command that deletes the node, so that pasting it whole costs no data: release then refuses.
	return one(problem(NodeDown, "Node %s, which holds the volume, has been down%s.", node.Name, console.Since(since, w.Taken)).on(node).
		detail("A pod there may still show as Running or Terminating: that is only what the node last reported.").
		fix(kubectl.Say("To keep the data, bring the node back and wait. The pod starts again there, and can start nowhere else.")).
		fix(w.release(pv, "Only if the node is gone for good: first delete it, with kubectl delete node "+node.Name+". "+
			"Then give up the data, so that the pod starts elsewhere with an empty volume:")...))
}

// diskHung goes by the Node's latest event about the volume's base path.
func diskHung(w *world, pv *v1.PersistentVolume) []Finding {
	node, base := w.nodeOf(pv), pv.Annotations[names.BasePath]
	if node == nil || base == "" {
		return nil
	}
	for _, event := range slices.Backward(w.events[node.UID]) {
		if !isFromController(event) || !strings.HasPrefix(event.Message, base+" ") {
			continue
		}
		switch event.Reason {
		case names.ReasonDiskBack:
			return nil
		case names.ReasonDiskHung:
			return one(problem(DiskHung, "%s on node %s, which holds the volume, does not answer.", base, node.Name).on(node).
				detail("A pod that reads or writes there hangs too. This was last reported %s ago.", w.age(lastSeen(event))).
				fix(kubectl.Run(thaw, "anynode", "disks").For(node.Name)))
		}
	}
	return nil
}

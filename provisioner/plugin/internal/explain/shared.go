package explain

import (
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/errcode"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/explain/kubectl"
)

// notShared is for a pod that cannot join another on the node of a claim which asks for many nodes. A move would only take the volume from that other.
func notShared(w *world, p podFit) []Finding {
	for _, claim := range p.ties {
		node := w.nodeOf(w.boundVolume(claim))
		if node == nil || !asksForManyNodes(claim) || !w.isKeptOff(p, node) {
			continue
		}
		holders := filter(w.users[keyOf(claim)], func(pod *v1.Pod) bool { return pod != p.pod && takesUpNode(pod) && pod.Spec.NodeName == node.Name })
		if len(holders) == 0 || w.recreate(p.pod, holders) != nil {
			continue
		}
		return one(problem(NotShared, "The claim's class is not shared, so ReadWriteMany and ReadOnlyMany mean many pods on one node, and this pod cannot run there.").
			on(node).detail("%s", w.whereIs(claim)).detail("Pod %s uses it there.", holders[0].Name).
			fix(kubectl.Say("Let both pods run on that node."),
				kubectl.Say(`Or mount one filesystem, such as NFS, on all the nodes, give a class its path and shared: "true", and copy the data into a claim of that class.`)))
	}
	return nil
}

func asksForManyNodes(claim *v1.PersistentVolumeClaim) bool {
	return slices.Contains(claim.Spec.AccessModes, v1.ReadWriteMany) || slices.Contains(claim.Spec.AccessModes, v1.ReadOnlyMany)
}

// isKeptOff holds if the pod's own spec or the scheduler rules the node out. A taint does not count, since a toleration would cure that.
func (w *world) isKeptOff(p podFit, node *v1.Node) bool {
	return !slices.Contains(p.selected, node) || volumeNodeRuledOut(w, p) != nil
}

// recognizeForVolume is recognize for a delete or a resize. On a share those try the PV's nodes in turn, so the message names only the last.
func (w *world) recognizeForVolume(message string) []Finding {
	codes, words := errcode.Read(message)
	if !slices.Equal(codes, []errcode.Code{errcode.Code(task.NoShare)}) {
		return w.recognize(message)
	}
	return one(problem(DiskNotMounted, "The volume is on a shared filesystem, and anynode has yet to find a node that has it mounted.").detail("%s", words).
		fix(kubectl.Run("Mount the share on any one of the PV's nodes; anynode tries them in turn. This shows which have it:", "anynode", "check")))
}

// shareNotMounted is the finding for a shared volume whose directory the kubelet does not see.
func shareNotMounted(pv *v1.PersistentVolume) Finding {
	return problem(PathNotVisible, "The volume is on a shared filesystem, and the pod's node does not seem to have that mounted.").
		detail("The node has no %s.", volume.PathOf(pv)).
		fix(kubectl.Run("Mount the share there, or keep the pod off that node. This shows which nodes have it:", "anynode", "check"))
}

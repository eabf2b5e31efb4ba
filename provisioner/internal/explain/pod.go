package explain

import (
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/provisioner/internal/explain/kubectl"
	"github.com/anynode-storage/anynode/provisioner/internal/snapshot"
)

// rejectedForTaint is the kubelet's reason for failing a pod that names its node.
const rejectedForTaint = "TaintToleration"

func (w *world) isStuck(pod *v1.Pod) bool {
	switch {
	case pod.DeletionTimestamp != nil:
		return w.Taken.Sub(pod.DeletionTimestamp.Time) > settlingTime
	case pod.Status.Phase == v1.PodFailed:
		// A workload replaces a rejected pod, and is itself explained as long as it lacks one.
		return pod.Status.Reason == rejectedForTaint && len(pod.OwnerReferences) == 0
	}
	return pod.Status.Phase == v1.PodPending &&
		!slices.ContainsFunc(pod.Status.InitContainerStatuses, func(status v1.ContainerStatus) bool { return status.State.Running != nil })
}

// explainPod gives each claim's cause and the pod's own, so that one fix does not just uncover the next.
func (w *world) explainPod(pod *v1.Pod) []Finding {
	var found []Finding
	witnesses := []witness{{podTarget(pod), pod}}
	for _, claim := range w.claimsOf(pod) {
		found = append(found, affecting(w.causeOf(claim), podTarget(pod), claimTarget(claim))...)
		if claim.Status.Phase != v1.ClaimBound {
			witnesses = append(witnesses, witness{claimTarget(claim), claim})
		}
	}
	own := firstOf(w, w.place(pod), missingClaim, nodeDown, volumesOnTwoNodes, noNodeFits, taints, pathNotVisible)
	if len(found)+len(own) == 0 {
		own = one(w.noRuleFits(witnesses...))
	}
	for _, witness := range witnesses {
		affecting(own, witness.Target)
	}
	return append(found, own...)
}

func missingClaim(w *world, p placement) []Finding {
	var found []Finding
	for _, v := range p.pod.Spec.Volumes {
		source := v.PersistentVolumeClaim
		if source == nil || !w.Saw(snapshot.Claims) || w.claims[key{p.pod.Namespace, source.ClaimName}] != nil {
			continue
		}
		found = append(found, problem(MissingClaim, "The pod names a claim that does not exist.").
			detail("Namespace %s has no claim %s.", p.pod.Namespace, source.ClaimName).
			fix(kubectl.Run("Create the claim, or correct claimName. These exist:", "get", "pvc", "-n", p.pod.Namespace)))
	}
	return found
}

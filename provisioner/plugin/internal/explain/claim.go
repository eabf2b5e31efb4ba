package explain

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/utils/ptr"

	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/explain/kubectl"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/view"
)

// causeOf returns what keeps a pod from using the claim, whether or not one waits for it.
func (w *world) causeOf(claim *v1.PersistentVolumeClaim) []Finding {
	if found := firstOf(w, claim, jobRules); found != nil {
		return found
	}
	found := claimTerminating(w, claim)
	if pv := w.boundVolume(claim); pv != nil {
		return append(firstOf(w, pv, volumeRules), found...)
	}
	if found != nil || claim.Status.Phase == v1.ClaimBound {
		return found
	}
	return firstOf(w, claim, unboundRules)
}

// troublesOf returns what is wrong with a bound claim, and holds up no pod.
func (w *world) troublesOf(claim *v1.PersistentVolumeClaim) []Finding {
	pv := w.boundVolume(claim)
	if pv == nil {
		return nil
	}
	ahead := moveAhead(w, claim, pv)
	if volume.IsMoving(pv) {
		return ahead
	}
	return slices.Concat(ahead, affecting(volumeTerminating(w, pv), volumeTarget(pv)), notGrown(w, claim), notWritable(w, claim), overSize(w, claim))
}

// explainClaim gives the claim's own causes. Those of its stuck pods are explainPod's.
func (w *world) explainClaim(claim *v1.PersistentVolumeClaim) []Finding {
	found := w.causeOf(claim)
	if len(found) == 0 && claim.Status.Phase != v1.ClaimBound && len(w.waiting[keyOf(claim)]) == 0 {
		if found = noPodYet(w, claim); found == nil {
			found = one(w.noRuleFits("The claim is "+string(claim.Status.Phase), eventSource{claimTarget(claim), claim}))
		}
	}
	for _, pod := range filter(w.users[keyOf(claim)], takesUpNode) {
		affecting(found, podTarget(pod))
	}
	return affecting(append(found, w.troublesOf(claim)...), claimTarget(claim))
}

func noPodYet(w *world, claim *v1.PersistentVolumeClaim) []Finding {
	if !w.Saw(view.Pods) || !w.awaitsScheduler(claim) {
		return nil
	}
	var f Finding
	pv := w.volumeLeftBy(claim.Namespace, claim.Name)
	hasEarlierData := pv != nil && pv.Spec.ClaimRef.UID != claim.UID
	switch {
	case hasEarlierData && volume.IsRestoredByVelero(claim):
		f = problem(NoVolume, "Velero has restored the claim without its data, and its former volume is still there.")
	case claim.Spec.DataSource != nil:
		return one(normal(NoPodYet, "Nothing has been copied into the claim yet, so it is no backup: its class makes the copy once a pod has a node."))
	case hasEarlierData:
		f = normal(NoPodYet, "No pod uses the claim yet. One would get an empty volume, and the data of an earlier claim of this name is still there.")
	default:
		return one(normal(NoPodYet, "No pod uses the claim yet. This is normal: its class makes the volume once a pod has a node."))
	}
	return one(f.detail("PV %s has the earlier data of claim %s.", pv.Name, claim.Name).
		fix(kubectl.Run("To give the claim that data:", "anynode", "undelete", "-n", claim.Namespace).For(claim.Name)))
}

// awaitsScheduler says whether nobody is meant to act on the claim until a pod is given a node.
func (w *world) awaitsScheduler(claim *v1.PersistentVolumeClaim) bool {
	if claim.Spec.VolumeName != "" || hasSelectedNode(claim) {
		return false
	}
	if storageClass := w.classOf(claim); storageClass != nil {
		return ptr.Deref(storageClass.VolumeBindingMode, "") == storagev1.VolumeBindingWaitForFirstConsumer
	}
	// Whoever may not read classes still sees what Kubernetes made of this one.
	return !w.Saw(view.Classes) && w.hasEvent(claim, "WaitForFirstConsumer")
}

// isDue says whether a provisioner should be at work on the claim.
func (w *world) isDue(claim *v1.PersistentVolumeClaim) bool {
	return claim.Spec.VolumeName == "" && (!w.awaitsScheduler(claim) ||
		slices.ContainsFunc(w.waiting[keyOf(claim)], func(pod *v1.Pod) bool { return pod.Spec.NodeName != "" }))
}

// noProvisioner is for a claim that Kubernetes has handed to another provisioner, which has never said a word.
func noProvisioner(w *world, claim *v1.PersistentVolumeClaim) []Finding {
	storageClass := w.classOf(claim)
	handedOver := w.lastOf(claim, "ExternalProvisioning")
	answered := slices.ContainsFunc(w.events[claim.UID], func(event *v1.Event) bool { return event.Source.Component != "persistentvolume-controller" })
	if storageClass == nil || w.isOurs(claim) || !w.isDue(claim) || handedOver == nil || answered || !w.isSettled(handedOver.FirstTimestamp.Time) {
		return nil
	}
	return one(problem(NoProvisioner, "The class's provisioner, %q, does not answer.", storageClass.Provisioner).
		detail("anynode's own name is %s.", names.Provisioner).
		fix(kubectl.Say("Start that provisioner, or create the class again with the right name. To have anynode replace it, set the chart's takeover.provisioner.")))
}

func namedVolumeMissing(w *world, claim *v1.PersistentVolumeClaim) []Finding {
	if claim.Spec.VolumeName == "" || !w.Saw(view.Volumes) || w.objects.Volume(claim.Spec.VolumeName) != nil {
		return nil
	}
	return one(problem(NoVolume, "The claim names a PV that does not exist.").
		detail("Claim %s names PV %s.", claim.Name, claim.Spec.VolumeName).
		fix(kubectl.Run("Create that PV. If anynode made it, its directory may still be there to adopt:", "anynode", "orphans")))
}

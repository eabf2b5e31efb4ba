package explain

import (
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/provisioner/internal/state/nodefit"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/view"
)

// The functions here answer a question about one named object. They always return a finding,
// and call the object healthy only if everything that this rests on could be read.

func (w *world) askedAboutPod(pod *v1.Pod) []Finding {
	var found []Finding
	if w.isStuck(pod) || pod.Status.Reason == rejectedForTaint {
		found = w.explainPod(pod)
	} else {
		found = affecting(w.aboutStartedPod(pod), podTarget(pod))
	}
	for _, claim := range w.claimsOf(pod) {
		found = append(found, affecting(w.troublesOf(claim), podTarget(pod), claimTarget(claim))...)
	}
	return withoutOK(found)
}

// aboutStartedPod is for a pod that waits for neither a node nor a volume.
func (w *world) aboutStartedPod(pod *v1.Pod) []Finding {
	var found []Finding
	claims := w.claimsOf(pod)
	for _, claim := range claims {
		found = append(found, affecting(w.causeOf(claim), claimTarget(claim))...)
	}
	if len(found) == 0 {
		found = firstOf(w, w.fitOf(pod), startedRules)
	}
	if len(found) > 0 {
		return found
	}
	f := normal(NotStuck, "The pod is ready, its node is up, and no fault of its volumes has been reported.")
	if pod.Status.Phase == v1.PodSucceeded {
		f = normal(NotStuck, "The pod has run to its end.")
	}
	if pod.DeletionTimestamp != nil {
		f = normal(InProgress, "The pod is being stopped.")
	}
	if len(claims) < len(nodefit.ClaimsOf(pod)) {
		f = normal(NotChecked, "The pod is %s, and not all its claims were seen.", pod.Status.Phase)
	}
	return one(w.withChecksMade(f, claims...))
}

func (w *world) askedAboutClaim(claim *v1.PersistentVolumeClaim) []Finding {
	var found []Finding
	for _, pod := range w.waiting[keyOf(claim)] {
		found = append(found, w.explainPod(pod)...)
	}
	found = slices.Concat(found, w.explainClaim(claim), w.explainSnapshotsOf(claim))
	if len(found) == 0 {
		found = affecting(one(w.withChecksMade(normal(NotStuck, "The claim is bound, and no fault of its volume or its node has been reported."), claim)), claimTarget(claim))
	}
	return found
}

func (w *world) askedAboutVolume(pv *v1.PersistentVolume) []Finding {
	if claim := w.boundClaim(pv); claim != nil {
		return affecting(w.askedAboutClaim(claim), volumeTarget(pv))
	}
	if found := w.explainReleased(pv); len(found) > 0 {
		return found
	}
	for _, claim := range pointers(w.Claims) {
		if paired := w.pairs[keyOf(claim)]; paired.pv == pv && len(paired.mismatches) > 0 {
			return affecting(volumeMismatch(w, claim), volumeTarget(pv), claimTarget(claim))
		}
	}
	if found := append(firstOf(w, pv, volumeRules), volumeTerminating(w, pv)...); len(found) > 0 {
		return affecting(found, volumeTarget(pv))
	}
	f := normal(NotStuck, "The PV is %s, and its reclaim policy is %s.", pv.Status.Phase, pv.Spec.PersistentVolumeReclaimPolicy)
	switch {
	case pv.Status.Phase == v1.VolumeFailed:
		f = w.noRuleFits("The PV has failed", eventSource{volumeTarget(pv), pv})
	case isToBeDeleted(pv) || pv.DeletionTimestamp != nil:
		f = normal(InProgress, "The PV is being deleted, and no failure was reported.")
	case pv.Status.Phase == v1.VolumeBound:
		f = normal(NotChecked, "The PV is Bound, and its claim was not seen.")
	}
	return affecting(one(w.locate(w.withChecksMade(f), pv)), volumeTarget(pv))
}

// withChecksMade adds to a finding what was checked of the claims. If the user
// may not read something that an OK rests on, the finding is no longer an OK.
func (w *world) withChecksMade(f Finding, claims ...*v1.PersistentVolumeClaim) Finding {
	unseenVolume := slices.ContainsFunc(claims, func(claim *v1.PersistentVolumeClaim) bool { return w.boundVolume(claim) == nil })
	if f.Cause == NotStuck && (unseenVolume || !w.Saw(view.Nodes, view.Events, view.NodeEvents)) {
		f = normal(NotChecked, "Nothing that was seen is wrong, but the volume, its node or their events were not seen.")
	}
	for _, claim := range claims {
		f = f.detail("%s", w.whereIs(claim))
		if pv := w.boundVolume(claim); pv != nil && volume.IsNative(pv) {
			f = f.detail("explain does not look at disks. For free space and health, run: kubectl anynode volumes --usage -n %s", claim.Namespace)
		}
	}
	return f
}

// withoutOK drops an OK that stands beside anything else.
func withoutOK(found []Finding) []Finding {
	if others := filter(found, func(f Finding) bool { return f.Cause != NotStuck }); len(others) > 0 {
		return others
	}
	return found
}

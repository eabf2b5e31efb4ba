package explain

import (
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/storage/ephemeral"
	"k8s.io/utils/ptr"

	"github.com/anynode-storage/anynode/provisioner/internal/volume"
	"github.com/anynode-storage/anynode/provisioner/internal/volume/kept"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/explain/kubectl"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/view"
)

// The rules here are for claims that a pod needs, and that do not exist.

func missingClaim(w *world, p podFit) []Finding {
	var found []Finding
	for _, v := range p.pod.Spec.Volumes {
		source := v.PersistentVolumeClaim
		if source == nil || !w.Saw(view.Claims) || w.claim(p.pod.Namespace, source.ClaimName) != nil {
			continue
		}
		if pv := w.volumeLeftBy(p.pod.Namespace, source.ClaimName); pv != nil {
			found = append(found, problem(MissingClaim, "The pod's claim was deleted, and its data is still there.").
				detail("PV %s has the data of claim %s.", pv.Name, source.ClaimName).
				fix(kubectl.Run("A new claim would be empty. To get the claim back with its data:", "anynode", "undelete", "-n", p.pod.Namespace).For(source.ClaimName)))
			continue
		}
		found = append(found, problem(MissingClaim, "The pod names a claim that does not exist.").
			detail("Namespace %s has no claim %s.", p.pod.Namespace, source.ClaimName).
			fix(kubectl.Run("Create the claim, or correct claimName. These exist:", "get", "pvc", "-n", p.pod.Namespace)))
	}
	return found
}

// volumeLeftBy returns a PV of a deleted claim that undelete can give back, now or once its move is undone, or nil.
func (w *world) volumeLeftBy(namespace, claim string) *v1.PersistentVolume {
	for _, pv := range pointers(w.Volumes) {
		ref := pv.Spec.ClaimRef
		wasItsClaim := ref != nil && ref.UID != "" && ref.Namespace == namespace && ref.Name == claim
		if wasItsClaim && volume.PathOf(pv) != "" && (kept.CheckSafe(pv) == nil || volume.IsParked(pv)) {
			return pv
		}
	}
	return nil
}

// claimNotOwned is for an ephemeral volume whose claim's name is taken.
func claimNotOwned(w *world, p podFit) []Finding {
	for _, name := range ephemeralClaims(p.pod) {
		if claim := w.claim(name.namespace, name.name); claim != nil && claim.DeletionTimestamp == nil && ephemeral.VolumeIsForPod(p.pod, claim) != nil {
			return one(problem(ClaimNotOwned, "The claim of the pod's ephemeral volume cannot be made, since another claim has its name.").
				detail("Claim %s was not made for pod %s.", claim.Name, p.pod.Name).
				fix(kubectl.Say("Rename the pod or its volume, or delete that claim if its data is not needed.")))
		}
	}
	return nil
}

// claimNotCreated is for an ephemeral volume whose claim the API server refuses.
func claimNotCreated(w *world, p podFit) []Finding {
	failure := w.lastOf(p.pod, "FailedBinding")
	for _, name := range ephemeralClaims(p.pod) {
		if failure != nil && w.Saw(view.Claims) && w.claim(name.namespace, name.name) == nil {
			return one(claimRefused(failure))
		}
	}
	return nil
}

// setLacksClaim is for a StatefulSet that makes no pod, since the API server refuses that pod's claim.
func (w *world) setLacksClaim(set *appsv1.StatefulSet) []Finding {
	failure := w.lastOf(set, "FailedCreate", "SuccessfulCreate")
	if failure == nil || failure.Type != v1.EventTypeWarning || set.Status.Replicas >= ptr.Deref(set.Spec.Replicas, 1) ||
		!strings.Contains(failure.Message, "failed to create PVC") && !strings.HasPrefix(strings.ToLower(failure.Message), "create claim") {
		return nil
	}
	return affecting(one(claimRefused(failure)), kubectl.Target{Kind: "statefulset", Namespace: set.Namespace, Name: set.Name})
}

func claimRefused(failure *v1.Event) Finding {
	return problem(ClaimRefused, "The API server refuses to create the pod's claim.").detail("%s", failure.Message).
		fix(kubectl.Run("Correct the claim's template, or the quota, limit or policy that the message names. This shows the first two:",
			"describe", "resourcequota,limitrange", "-n", failure.Namespace))
}

func ephemeralClaims(pod *v1.Pod) []key {
	var claims []key
	for _, v := range pod.Spec.Volumes {
		if v.Ephemeral != nil {
			claims = append(claims, key{pod.Namespace, ephemeral.VolumeClaimName(pod, &v)})
		}
	}
	return claims
}

package volume

import v1 "k8s.io/api/core/v1"

// IsBoundTo says whether the PV and the claim name each other. Either may be nil.
// The claim's word is not enough: anybody can write another's PV into a claim of their own.
func IsBoundTo(pv *v1.PersistentVolume, claim *v1.PersistentVolumeClaim) bool {
	if pv == nil || claim == nil {
		return false
	}
	ref := pv.Spec.ClaimRef
	return ref != nil && ref.UID == claim.UID && claim.Spec.VolumeName == pv.Name
}

package state

import (
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
)

// VolumeAt returns the PV that is meant by a snapshot or a clone which was asked of a claim at that time, or nil.
// That is the one which the claim had then, even if the claim has gone since, or another has taken its name.
func (v *View) VolumeAt(name cache.ObjectName, asked metav1.Time) *v1.PersistentVolume {
	if claim := v.Claim(name); claim != nil && !asked.Before(&claim.CreationTimestamp) {
		return v.VolumeOf(name)
	}
	for _, pv := range v.AllVolumes() {
		if v.HasOutlived(pv, name) && wasBoundAt(pv, asked) {
			return pv
		}
	}
	return v.VolumeOf(name)
}

// HasOutlived says whether the PV was bound to a claim of this name that is gone.
func (v *View) HasOutlived(pv *v1.PersistentVolume, claim cache.ObjectName) bool {
	ref := pv.Spec.ClaimRef
	if ref == nil || ref.UID == "" || cache.NewObjectName(ref.Namespace, ref.Name) != claim {
		return false
	}
	present := v.Claim(claim)
	return present == nil || present.UID != ref.UID
}

func wasBoundAt(pv *v1.PersistentVolume, at metav1.Time) bool {
	if at.Before(&pv.CreationTimestamp) {
		return false
	}
	// The phase lags behind the claim's deletion.
	if pv.Status.Phase == v1.VolumeBound {
		return true
	}
	released := pv.Status.LastPhaseTransitionTime
	return released != nil && !released.Before(&at)
}

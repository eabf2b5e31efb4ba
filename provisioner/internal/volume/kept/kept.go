// Package kept is how a PV records that its data outlives its claim.
//
// A kept PV is Released with policy Retain, so that no provisioner deletes it, and says
// until when. Its policy goes back to Delete at that time, or when it is Bound again.
package kept

import (
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/anynode-storage/anynode/provisioner/internal/class"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/period"
)

// untilPurged stands in place of the time for a volume that does not expire.
const untilPurged = "purged"

// undecided stands in place of the period while the class cannot be read. To correct
// a class may mean to delete it, and until it is back only the PV can hold the delete.
const undecided = "undecided"

// afterMistake is the period of a volume whose delete was held, if its class then turns out to name none.
// Whoever corrects a misspelt key may well remove it first, and add the right one afterwards.
const afterMistake = 24 * time.Hour

// Period returns how long the PV's data is to outlive its claim. The class decides if it says
// anything. If it is silent, or nil because it is gone, the PV's own annotation does.
func Period(pv *v1.PersistentVolume, storageClass *storagev1.StorageClass) (time.Duration, error) {
	if isEphemeral(pv) {
		return 0, nil
	}
	if storageClass != nil {
		if length, set, err := class.KeepDeleted(storageClass); set || err != nil {
			return length, err
		}
	}
	value, set := pv.Annotations[names.KeepDeleted]
	switch {
	case value == undecided && storageClass == nil:
		return 0, fmt.Errorf("class %q could not be read and is gone, so create the class again, or set the PV's %s to a time or to none",
			pv.Spec.StorageClassName, names.KeepDeleted)
	case value == undecided && pv.Status.Phase == v1.VolumeReleased:
		return afterMistake, nil
	case value == undecided || !set:
		return 0, nil
	}
	length, err := class.ParseKeepDeleted(value)
	if err != nil {
		return 0, fmt.Errorf("the PV has %s %.80q, which %w", names.KeepDeleted, value, err)
	}
	return length, nil
}

// Record writes on the PV what must outlast its class and its claim, either of which may be nil.
// A PV whose data goes with its claim gets nothing.
func Record(pv *v1.PersistentVolume, storageClass *storagev1.StorageClass, claim *v1.PersistentVolumeClaim) {
	if claim != nil {
		markIfEphemeral(pv, storageClass, claim)
	}
	switch length, err := Period(pv, storageClass); {
	case err != nil && metav1.HasAnnotation(pv.ObjectMeta, names.KeepDeleted): // A mistake takes no protection away.
	case err != nil:
		metav1.SetMetaDataAnnotation(&pv.ObjectMeta, names.KeepDeleted, undecided)
	case length == 0:
		delete(pv.Annotations, names.KeepDeleted)
	default:
		metav1.SetMetaDataAnnotation(&pv.ObjectMeta, names.KeepDeleted, period.Format(length))
	}
	if claim != nil && OutlivesClaim(pv) {
		RememberClaim(pv, claim)
	}
}

// OutlivesClaim says whether the PV records that its data is to stay when its claim is deleted.
func OutlivesClaim(pv *v1.PersistentVolume) bool {
	return metav1.HasAnnotation(pv.ObjectMeta, names.KeepDeleted) || pv.Spec.PersistentVolumeReclaimPolicy == v1.PersistentVolumeReclaimRetain
}

// Is says whether the PV is being kept, as opposed to retained by a person's or a class's choice.
func Is(pv *v1.PersistentVolume) bool {
	return pv.Spec.PersistentVolumeReclaimPolicy == v1.PersistentVolumeReclaimRetain && metav1.HasAnnotation(pv.ObjectMeta, names.KeptUntil)
}

// Until returns when a kept PV expires. One whose time cannot be read never does.
func Until(pv *v1.PersistentVolume) (until time.Time, expires bool) {
	until, err := time.Parse(time.RFC3339, pv.Annotations[names.KeptUntil])
	return until, err == nil
}

// HasBegun says whether the PV has been kept for the claim that it names, now or earlier.
// The mark is that claim's UID, so each deletion gets one period, and only one.
func HasBegun(pv *v1.PersistentVolume) bool {
	ref := pv.Spec.ClaimRef
	return ref != nil && ref.UID != "" && pv.Annotations[names.KeptFor] == string(ref.UID)
}

// Begin keeps a PV that has a claimRef. Until is a time in RFC 3339.
func Begin(pv *v1.PersistentVolume, until string) {
	pv.Spec.PersistentVolumeReclaimPolicy = v1.PersistentVolumeReclaimRetain
	metav1.SetMetaDataAnnotation(&pv.ObjectMeta, names.KeptFor, string(pv.Spec.ClaimRef.UID))
	metav1.SetMetaDataAnnotation(&pv.ObjectMeta, names.KeptUntil, until)
}

// KeepUntilPurged makes a PV that has a claimRef safe from that claim's deletion. One with a Retain of its own stays as it is.
func KeepUntilPurged(pv *v1.PersistentVolume) {
	if !hasPlainRetain(pv) {
		Begin(pv, untilPurged)
	}
}

func hasPlainRetain(pv *v1.PersistentVolume) bool {
	return pv.Spec.PersistentVolumeReclaimPolicy == v1.PersistentVolumeReclaimRetain && !Is(pv)
}

// IsRetainedByChoice says whether a person or a class has given the PV the policy Retain, whether or not it is also being kept.
func IsRetainedByChoice(pv *v1.PersistentVolume) bool {
	return hasPlainRetain(pv) || Is(pv) && metav1.HasAnnotation(pv.ObjectMeta, names.KeptRetained)
}

// OfferToPurge is KeepUntilPurged for a PV that purge must take even if it has a Retain of its own. Revive gives that back.
func OfferToPurge(pv *v1.PersistentVolume) {
	if hasPlainRetain(pv) {
		metav1.SetMetaDataAnnotation(&pv.ObjectMeta, names.KeptRetained, "true")
	}
	Begin(pv, untilPurged)
}

// Expire hands a kept PV over to be deleted. The time goes, so that a Retain that is set afterwards holds.
func Expire(pv *v1.PersistentVolume) {
	pv.Spec.PersistentVolumeReclaimPolicy = v1.PersistentVolumeReclaimDelete
	delete(pv.Annotations, names.KeptUntil)
	delete(pv.Annotations, names.KeptRetained)
}

// Revive makes a kept PV an ordinary one again.
func Revive(pv *v1.PersistentVolume) {
	retained := IsRetainedByChoice(pv)
	Expire(pv)
	IncludeInBackups(pv)
	delete(pv.Annotations, names.KeptFor)
	if retained {
		pv.Spec.PersistentVolumeReclaimPolicy = v1.PersistentVolumeReclaimRetain
	}
}

// Waits says whether the PV is kept and its claim is gone.
func Waits(pv *v1.PersistentVolume) bool {
	return Is(pv) && pv.Status.Phase == v1.VolumeReleased && HasBegun(pv)
}

// Inherit gives a PV the protection of another, whose data it now has. It takes none away.
func Inherit(pv, from *v1.PersistentVolume) {
	if IsRetainedByChoice(from) {
		Revive(pv)
		pv.Spec.PersistentVolumeReclaimPolicy = v1.PersistentVolumeReclaimRetain
	}
	if period, set := from.Annotations[names.KeepDeleted]; set && !metav1.HasAnnotation(pv.ObjectMeta, names.KeepDeleted) {
		metav1.SetMetaDataAnnotation(&pv.ObjectMeta, names.KeepDeleted, period)
	}
}

// CheckSafe fails for a PV without a claim whose data may be on its way out, so that no claim may be given it.
func CheckSafe(pv *v1.PersistentVolume) error {
	period, err := Period(pv, nil)
	// This holds from a claim's deletion until the controller, which may be down, has seen it.
	isAboutToBeKept := err == nil && period > 0 && !HasBegun(pv)
	switch {
	case pv.DeletionTimestamp != nil:
		return fmt.Errorf("PV %s is being deleted; once it is gone, look for its data with: kubectl anynode orphans", pv.Name)
	case pv.Spec.PersistentVolumeReclaimPolicy != v1.PersistentVolumeReclaimRetain && !isAboutToBeKept:
		return fmt.Errorf("PV %s has reclaim policy Delete, so its data may be on its way out. To save it if that has not begun, run this "+
			`and try again: kubectl patch pv %[1]s -p '{"spec":{"persistentVolumeReclaimPolicy":"Retain"}}'`, pv.Name)
	}
	return nil
}

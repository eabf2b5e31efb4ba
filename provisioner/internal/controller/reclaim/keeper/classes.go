package keeper

import (
	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/anynode-storage/anynode/provisioner/internal/class"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
)

// warnIfInvalid tells of a mistake when it is made, and not only once a claim comes or goes.
// A replaced provisioner's class gets the takeover's verdict instead.
func (k *Keeper) warnIfInvalid(storageClass *storagev1.StorageClass) {
	_, err := class.Native(storageClass, nil)
	if err == nil {
		return
	}
	effect := "No volume of this class is made"
	if _, _, unreadable := class.KeepDeleted(storageClass); unreadable != nil {
		effect += " or deleted"
	}
	k.events.Eventf(storageClass, v1.EventTypeWarning, names.ReasonInvalidClass, "%s: %v", effect, err)
}

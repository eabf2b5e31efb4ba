package explain

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/explain/kubectl"
)

// The rules here go by what the controller tells a claim while monitoring is on.

// Within each list of reasons, a later event cancels an earlier one.
var (
	healthReasons = []string{names.ReasonVolumeUnavailable, names.ReasonVolumeNotWritable, names.ReasonQuotaLost, names.ReasonVolumeRecovered}
	sizeReasons   = []string{names.ReasonVolumeOverSize, names.ReasonVolumeWithinSize}
)

func volumeUnavailable(w *world, pv *v1.PersistentVolume) []Finding {
	claim := w.boundClaim(pv)
	if claim == nil || w.boundVolume(claim) != pv {
		return nil
	}
	return w.ifMeasured(claim, names.ReasonVolumeUnavailable, healthReasons, problem(VolumeUnavailable, "The volume's directory cannot be opened on its node."))
}

func notWritable(w *world, claim *v1.PersistentVolumeClaim) []Finding {
	return w.ifMeasured(claim, names.ReasonVolumeNotWritable, healthReasons,
		problem(NotWritable, "The volume takes no more writes: its disk or its quota is full, or the disk is read-only."))
}

func overSize(w *world, claim *v1.PersistentVolumeClaim) []Finding {
	return w.ifMeasured(claim, names.ReasonVolumeOverSize, sizeReasons, problem(OverSize, "The volume holds more than its size."))
}

// ifMeasured returns the finding if the claim's last event among these has the reason. It adds the event's age
// and a way to look again, because a controller that has restarted takes no earlier warning back.
func (w *world) ifMeasured(claim *v1.PersistentVolumeClaim, reason string, among []string, f Finding) []Finding {
	last := w.lastOf(claim, among...)
	if last == nil || last.Reason != reason {
		return nil
	}
	return one(w.locate(f, w.boundVolume(claim)).detail("%s. This was reported %s ago.", last.Message, w.age(lastSeen(last))).
		fix(kubectl.Run("This looks at the volume now:", "anynode", "volumes", "--usage", "-n", claim.Namespace)))
}

// notLookedAt is empty where no claim of anynode's has a volume.
func (w *world) notLookedAt() string {
	hasVolume := func(claim v1.PersistentVolumeClaim) bool {
		return claim.Status.Phase == v1.ClaimBound && w.isOurs(&claim)
	}
	if !slices.ContainsFunc(w.Claims, hasVolume) {
		return ""
	}
	const look = " To look now, run: kubectl anynode disks"
	switch {
	case w.Install.Deployment == nil:
		return "The disks were not looked at, so one that is full or unmounted may not show here." + look
	case w.Install.MonitoringInterval == 0:
		return "The disks were not looked at, and monitoring is off, so one that is full or unmounted does not show here." + look
	}
	return "The disks were not looked at. Monitoring reports on them every " + duration.HumanDuration(w.Install.MonitoringInterval) + "." + look
}

package usage

import (
	"fmt"
	"math"
	"time"

	v1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

const (
	// repeatWarning renews an event well within the hour for which Kubernetes keeps it by default.
	repeatWarning = 30 * time.Minute
	// quotaFull is below 100 percent, since a filesystem refuses the write that would cross the limit.
	quotaFull = 99
)

// notice is an event for a claim.
type notice struct {
	eventType, reason, message string
}

// alarm turns repeated notices about one condition of a volume into
// few events. The plugin's explain reads the latest of those.
type alarm struct {
	// raised is the reason of the current warning, if there is one.
	raised string
	told   time.Time
}

// update returns the notice if it is a new warning, renews an old one, or takes one back. Otherwise it returns nil.
func (a *alarm) update(n notice) *notice {
	was := a.raised
	if a.raised = ""; n.eventType == v1.EventTypeWarning {
		a.raised = n.reason
	}
	if a.raised == was && (was == "" || time.Since(a.told) < repeatWarning) {
		return nil
	}
	a.told = time.Now()
	return &n
}

func healthOf(t target, usage task.Usage, disk task.Disk) notice {
	warning := func(reason, format string, args ...any) notice {
		return notice{v1.EventTypeWarning, reason, fmt.Sprintf(format, args...)}
	}
	switch {
	case usage.Fault != nil:
		return warning(names.ReasonVolumeUnavailable, "The volume cannot be opened on its node: %v", &dispatch.FaultError{Faults: []task.Fault{*usage.Fault}})
	case disk.Fault != nil && disk.Fault.Cause == task.NoRoom:
		return warning(names.ReasonVolumeNotWritable, "Writes to the volume fail, since %s; remove data from that disk, enlarge it, or move a volume off it", disk.Fault.Detail)
	case dispatch.DiskBroken.Of(disk.Fault):
		return warning(names.ReasonVolumeNotWritable, "Writes to the volume fail, since %v", &dispatch.FaultError{Faults: []task.Fault{*disk.Fault}})
	case usage.Unlimited != "":
		return warning(names.ReasonQuotaLost, "Nothing holds the volume to its size: %s. On a disk that enforces quotas, "+
			"it gets its limit again with: kubectl anynode move", usage.Unlimited)
	case t.Quota && percentUsed(t.pv, usage) >= quotaFull:
		return warning(names.ReasonVolumeNotWritable, "Writes to the volume fail or soon will, since it has used up its quota of %s; "+
			"remove data, or raise the claim's request", t.pv.Spec.Capacity.Storage())
	}
	return notice{v1.EventTypeNormal, names.ReasonVolumeRecovered, "The volume can be used again"}
}

func sizeOf(pv *v1.PersistentVolume, usage task.Usage) notice {
	if size := pv.Spec.Capacity.Storage(); usage.Bytes > size.Value() {
		return notice{v1.EventTypeWarning, names.ReasonVolumeOverSize, fmt.Sprintf("The volume holds %.0f%% of its size of %s, and takes room that "+
			"other volumes on its disk may need; remove data, or raise the claim's request", math.Ceil(percentUsed(pv, usage)), size)}
	}
	return notice{v1.EventTypeNormal, names.ReasonVolumeWithinSize, "The volume is within its size again"}
}

func percentUsed(pv *v1.PersistentVolume, usage task.Usage) float64 {
	return 100 * float64(usage.Bytes) / pv.Spec.Capacity.Storage().AsApproximateFloat64()
}

// tellClaim records the notice as an event on the PV's claim. A nil notice does nothing.
func (m *Monitor) tellClaim(pv *v1.PersistentVolume, n *notice) {
	if n == nil {
		return
	}
	for _, claim := range m.cluster.ClaimsNaming(pv.Name) {
		if volume.IsBoundTo(pv, claim) {
			m.events.Event(claim, n.eventType, n.reason, n.message)
		}
	}
}

package usage

import (
	"time"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

// reading is what is known of one volume.
type reading struct {
	// Usage is nil until a helper has opened the volume, or failed to.
	*task.Usage
	counted time.Time
	// The two alarms are apart, because a volume that outgrows its size often fills its disk too.
	health, size alarm
}

// note keeps the earlier figures, and their age, if a walk was cut short. Disk is the state of the volume's base path.
func (m *Monitor) note(t target, usage task.Usage, disk task.Disk) {
	// The PV is read again, because a move may have begun while the helper ran. A move renames the directory.
	pv, err := m.cluster.Volumes.Lister().Get(t.pv.Name)
	if err != nil || pv.UID != t.pv.UID || usage.Fault != nil && volume.IsMoving(pv) {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	r := m.readings[pv.UID]
	if usage.Counted {
		r.counted = time.Now()
	}
	if usage.Counted || usage.Fault != nil || r.Usage == nil || r.Fault != nil {
		r.Usage = &usage
	}
	m.tellClaim(pv, r.health.update(healthOf(t, usage, disk)))
	if usage.Counted {
		m.tellClaim(pv, r.size.update(sizeOf(pv, usage)))
	}
	m.readings[pv.UID] = r
}

package usage

import (
	"context"
	"slices"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

// hostsPerRound is how many nodes may lack a share before its volumes are reported as unavailable.
const hostsPerRound = 3

// sharedTargets returns the volumes of each share, by its disk id.
func (m *Monitor) sharedTargets() map[string][]target {
	byShare := map[string][]target{}
	for _, pv := range m.cluster.SharedVolumes() {
		if v, err := volume.Read(pv); err == nil {
			byShare[v.Disk.ID] = append(byShare[v.Disk.ID], target{Location: v.Location, pv: pv})
		}
	}
	return byShare
}

// measureShare walks the share from one node only.
func (m *Monitor) measureShare(ctx context.Context, id string, targets []target) {
	if _, isBusy := m.busy.LoadOrStore(id, true); isBusy {
		return
	}
	defer m.busy.Delete(id)
	var bases []task.Base
	for _, t := range targets {
		if !slices.ContainsFunc(bases, func(base task.Base) bool { return base.Path == t.Base }) {
			bases = append(bases, task.Base{Path: t.Base, Known: []task.Identity{t.Disk}, Shared: true})
		}
	}
	for try := 1; try <= hostsPerRound; try++ {
		host, err := m.cluster.HostOf(targets[0].pv)
		if err != nil {
			return
		}
		job := dispatch.Job{Node: host.Name, Key: "measure " + id, Bases: bases}
		counts := func(outcome dispatch.Outcome) bool {
			return try == hostsPerRound || !dispatch.DiskUnreadable.Of(outcome.Disks[targets[0].Base].Fault)
		}
		if m.walk(ctx, job, targets, counts) {
			return
		}
	}
}

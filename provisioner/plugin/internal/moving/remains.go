package moving

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"path"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
	"github.com/anynode-storage/anynode/provisioner/internal/move"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/survey"
)

// Remains describes all that would be lost with the node or the drive, each with what to do about it. The world must be read after the scan.
func (e Evacuation) Remains(world *move.World, scan survey.Scan) []string {
	var remains []string
	volumes := e.Volumes(world)
	for _, pv := range volumes {
		remains = append(remains, fmt.Sprintf("PV %s in %s %s", pv.Name, volume.PathOf(pv), whyLeft(world, pv)))
	}
	remains = append(remains, e.volumesOfNoNode(world)...)
	for _, found := range scan.Volumes {
		dir := path.Join(found.Base, found.Dir)
		if e.Covers(dir) && !found.Shared && !slices.ContainsFunc(volumes, func(pv *v1.PersistentVolume) bool { return volume.PathOf(pv) == dir }) {
			remains = append(remains, fmt.Sprintf("%s has no PV; see: kubectl anynode orphans %s", dir, e.Node.Name))
		}
	}
	for _, held := range scan.Held {
		switch {
		case !e.Covers(held.Base):
		case held.Kind == task.SnapshotRecord:
			remains = append(remains, fmt.Sprintf("%s has the snapshot %s/%s, which cannot follow claim %s; restore it into a claim of that name, or delete it; "+
				"see: kubectl anynode snapshots %s", held.Base, held.Claim.Namespace, held.Taken.Name, held.Claim.Name, e.Node.Name))
		default:
			remains = append(remains, fmt.Sprintf("%s has %s of claim %s/%s", held.Base, describe(held), held.Claim.Namespace, held.Claim.Name))
		}
	}
	if scan.Err != nil {
		return append(remains, fmt.Sprintf("The disks could not be read: %v", scan.Err))
	}
	for _, base := range slices.Sorted(maps.Keys(scan.Disks)) {
		if why := e.whyDiskIsNeeded(scan, base); why != "" && e.Covers(base) {
			remains = append(remains, why)
		}
	}
	return remains
}

// whyDiskIsNeeded is empty unless the base path may hold data that the scan does not list as the node's.
func (e Evacuation) whyDiskIsNeeded(scan survey.Scan, base string) string {
	disk := scan.Disks[base]
	// If a class that is not shared has the path too, only the records tell.
	isShare := disk.Shared || slices.ContainsFunc(scan.Volumes, func(found task.Volume) bool { return found.Shared && found.Base == base })
	switch {
	case isShare && isAddressOf(e.Node, disk.Server):
		return fmt.Sprintf("the node serves the share %s itself, so the other nodes would lose it; serve it from another machine first", base)
	case disk.Shared && isOffTheNode(disk):
		return ""
	case dispatch.DiskUnreadable.Of(disk.Fault):
		return fmt.Sprintf("%s could not be read: %s", base, disk.Fault.Detail)
	case isShare && !isOffTheNode(disk):
		return fmt.Sprintf("the share %s seems to be on the node's own disk (%s), so the other nodes would lose it; serve it from another machine first", base, disk.Type)
	case len(disk.Damaged) > 0:
		return fmt.Sprintf("%s has %d records that cannot be read; look at its directories", base, len(disk.Damaged))
	}
	return ""
}

func isAddressOf(node *v1.Node, address netip.Addr) bool {
	return address.IsLoopback() || slices.ContainsFunc(node.Status.Addresses, func(own v1.NodeAddress) bool { return own.Address == address.String() })
}

// isOffTheNode says whether the node lacks the share, or is only its client. BadShare is a fault of a client's mount.
func isOffTheNode(share task.Disk) bool {
	if share.Fault != nil && (share.Fault.Cause == task.NoShare || share.Fault.Cause == task.BadShare) {
		return true
	}
	return task.IsNetworkType(share.Type)
}

// volumesOfNoNode describes the PVs in a drive's path that belong to no one node. The drive may be their share.
func (e Evacuation) volumesOfNoNode(world *move.World) (remains []string) {
	if e.Path == "" {
		return nil
	}
	for _, pv := range world.VolumesOn(e.Node) {
		dir := volume.PathOf(pv)
		_, err := world.NodeOf(pv)
		if isUntied := err != nil && !errors.Is(err, volume.ErrNoNode); isUntied && e.Covers(dir) {
			remains = append(remains, fmt.Sprintf("PV %s in %s cannot be moved: %v", pv.Name, dir, err))
		}
	}
	slices.Sort(remains)
	return remains
}

func whyLeft(world *move.World, pv *v1.PersistentVolume) string {
	claim := world.ClaimOf(pv)
	switch {
	case !move.IsOurs(pv, world.Takeover):
		return "is not anynode's; copy it with: kubectl anynode import"
	case claim == nil:
		return "has no claim, and is retained or kept; give it a claim to move it, or delete it if it is not needed"
	case volume.IsEphemeral(claim):
		return fmt.Sprintf("belongs to the ephemeral claim %s/%s, which goes with its pod; drain the node", claim.Namespace, claim.Name)
	}
	return fmt.Sprintf("is still bound to claim %s/%s; see: kubectl anynode moves -A", claim.Namespace, claim.Name)
}

func describe(held task.HeldRecord) string {
	switch held.Kind {
	case task.Fenced:
		return "the old copy that the move " + held.Attempt.Job + " left"
	case task.Incoming:
		return "an unfinished copy, by the job " + held.Attempt.Job + ","
	}
	return fmt.Sprintf("the %s %s", held.Kind, held.Volume)
}

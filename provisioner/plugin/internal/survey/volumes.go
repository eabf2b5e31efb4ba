package survey

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"
	storagehelpers "k8s.io/component-helpers/storage/volume"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/state/nodefit"
	"github.com/anynode-storage/anynode/provisioner/internal/state/share"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
	"github.com/anynode-storage/anynode/provisioner/internal/volume/exchange"
	"github.com/anynode-storage/anynode/provisioner/internal/volume/kept"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/console"
)

// Volume is a PV that anynode made, or has taken over.
type Volume struct {
	Namespace string `json:"namespace"`
	Claim     string `json:"claim"`
	Volume    string `json:"volume"`
	Class     string `json:"class"`
	Node      string `json:"node"`
	Path      string `json:"path"`
	// BasePath is empty for another provisioner's volume.
	BasePath string `json:"basePath,omitempty"`
	Bytes    int64  `json:"bytes"`
	// UsedBytes and UsedPercent are nil unless the volume was measured.
	UsedBytes     *int64                           `json:"usedBytes,omitempty"`
	UsedPercent   *int                             `json:"usedPercent,omitempty"`
	ReclaimPolicy v1.PersistentVolumeReclaimPolicy `json:"reclaimPolicy"`
	// KeptUntil is set for the kept volume of a deleted claim: a time, or "purged".
	KeptUntil string `json:"keptUntil,omitempty"`
	Verdict

	// recorded is nil for another provisioner's volume, and when the node is down or not known.
	recorded *task.Location
	// host is the node on which it is measured.
	host string
	// hasJob says that a move, a rollback or an undelete holds it.
	hasJob bool
}

// Volumes returns the volumes of a namespace's claims, or all for "". Later scans look at each of their shares from one node, and at no other share.
func (s *Survey) Volumes(namespace string) []Volume {
	s.SkipShares()
	rows, released, exchanges := []Volume{}, s.countReleased(), s.exchangeStatuses()
	for _, pv := range s.view.AllVolumes() {
		if volume.PathOf(pv) == "" {
			continue
		}
		ref := cmp.Or(pv.Spec.ClaimRef, &v1.ObjectReference{})
		inScope := namespace == "" || ref.Namespace == namespace
		if !inScope || !s.isOurs(pv) {
			continue
		}
		rows = append(rows, s.volume(pv, ref, released, exchanges))
	}
	slices.SortFunc(rows, func(a, b Volume) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Claim, b.Claim), cmp.Compare(a.Volume, b.Volume))
	})
	return rows
}

func (s *Survey) isOurs(pv *v1.PersistentVolume) bool {
	return volume.IsNative(pv) || s.Install.Serves(pv.Annotations[storagehelpers.AnnDynamicallyProvisioned])
}

func (s *Survey) volume(pv *v1.PersistentVolume, claim *v1.ObjectReference, released releasedCounts, exchanges map[string]string) Volume {
	read, err := volume.Read(pv)
	row := Volume{
		Namespace: claim.Namespace, Claim: claim.Name, Volume: pv.Name, Class: pv.Spec.StorageClassName, Path: volume.PathOf(pv), BasePath: read.Base,
		Bytes: pv.Spec.Capacity.Storage().Value(), ReclaimPolicy: pv.Spec.PersistentVolumeReclaimPolicy, Verdict: fine(string(pv.Status.Phase)),
	}
	switch held := s.whyDeleteIsHeld(pv); {
	case kept.Waits(pv):
		row.KeptUntil, row.Status = pv.Annotations[names.KeptUntil], "Kept"
		row.Detail = fmt.Sprintf("claim %s is kept until %s; to get it back, run: kubectl anynode undelete %s -n %s",
			row.claimName(), row.KeptUntil, released.undeleteOperand(pv), row.Namespace)
	case held != nil:
		row.mark("DeleteHeld", "the data of claim %s stays, since it is not known how long to keep it: %v", row.claimName(), held)
	case pv.Status.Phase == v1.VolumeFailed:
		row.Problem = true
	case volume.IsMoving(pv):
		// A move replaces the PV and renames its directory, so neither of these is a fault.
		row.Status, row.hasJob = cmp.Or(exchanges[pv.Annotations[names.Moving]], "Moving"), true
	case pv.Status.Phase == v1.VolumeBound && pv.DeletionTimestamp != nil:
		row.mark("Terminating", "the PV of claim %s is deleted, and goes when the claim does; see: kubectl anynode explain pvc/%s -n %s",
			row.claimName(), row.Claim, row.Namespace)
	}
	switch nodes := s.locator.NodesOf(pv); {
	case read.Shared:
		row.Node, row.host, row.recorded = share.AnyNode, s.hostOf(pv, read.Location), &read.Location
	case len(nodes) == 0:
		row.Node, row.Verdict = read.Node, Verdict{Problem: true, State: "NodeGone", Status: "NodeGone"}
	case len(nodes) == 1:
		row.Node, row.host = nodes[0].Name, nodes[0].Name
		if since, isDown := nodefit.DownSince(nodes[0]); isDown {
			row.mark("NodeDown", "the node is down%s; see: kubectl anynode explain", console.Since(since, time.Now()))
		} else if err == nil {
			row.recorded = &read.Location
		}
	}
	if err != nil && volume.IsNative(pv) {
		row.Verdict = faulty("Unreadable", "PV %s, of claim %s: %v", pv.Name, row.claimName(), err).withState(err.Error())
	}
	return row
}

// whyDeleteIsHeld returns what is wrong with the keepDeleted of a PV that would otherwise be deleted now.
func (s *Survey) whyDeleteIsHeld(pv *v1.PersistentVolume) error {
	isReleased := pv.Status.Phase == v1.VolumeReleased || pv.Status.Phase == v1.VolumeFailed
	if !isReleased || pv.Spec.PersistentVolumeReclaimPolicy != v1.PersistentVolumeReclaimDelete || kept.HasBegun(pv) {
		return nil
	}
	_, err := kept.Period(pv, s.view.Class(pv.Spec.StorageClassName))
	return err
}

// exchangeStatuses has the status for the volumes of each rollback and undelete, by the job's id.
func (s *Survey) exchangeStatuses() map[string]string {
	statuses := map[string]string{}
	for _, pv := range s.view.AllVolumes() {
		switch request, _ := exchange.RequestOf(pv); {
		case request == nil:
		case request.IsRollback():
			statuses[request.ID] = "RollingBack"
		default:
			statuses[request.ID] = "Undeleting"
		}
	}
	return statuses
}

func (v *Volume) claimName() string { return v.Namespace + "/" + v.Claim }

// releasedCounts has the number of released volumes of each claim's name.
type releasedCounts map[cache.ObjectName]int

func (s *Survey) countReleased() releasedCounts {
	counts := releasedCounts{}
	for _, pv := range s.view.AllVolumes() {
		if ref := pv.Spec.ClaimRef; ref != nil && pv.Status.Phase == v1.VolumeReleased {
			counts[cache.NewObjectName(ref.Namespace, ref.Name)]++
		}
	}
	return counts
}

// undeleteOperand is the name of the PV's claim, unless that name has another released volume too.
func (r releasedCounts) undeleteOperand(pv *v1.PersistentVolume) string {
	ref := pv.Spec.ClaimRef
	if r[cache.NewObjectName(ref.Namespace, ref.Name)] > 1 {
		return pv.Name
	}
	return ref.Name
}

// mark notes a problem that leaves the PV in its phase.
func (v *Volume) mark(status, format string, args ...any) {
	v.Verdict = faulty(status, format, args...).withState(v.State)
}

// OnNodes returns the rows of the nodes with these names, or all for none. A node that is gone is known by its volumes.
func (s *Survey) OnNodes(rows []Volume, names []string) ([]Volume, error) {
	if len(names) == 0 {
		return rows, nil
	}
	kept := []Volume{}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		there := slices.DeleteFunc(slices.Clone(rows), func(row Volume) bool { return row.Node != strings.TrimPrefix(name, "node/") })
		if _, err := s.Select([]string{name}); err != nil && len(there) == 0 {
			return nil, err
		}
		kept = append(kept, there...)
	}
	return kept, nil
}

// NodesOf returns the nodes on which these volumes can be measured.
func (s *Survey) NodesOf(rows []Volume) []*v1.Node {
	return slices.DeleteFunc(slices.Clone(s.Nodes), func(node *v1.Node) bool {
		return !slices.ContainsFunc(rows, func(row Volume) bool { return row.recorded != nil && row.host == node.Name })
	})
}

// AddUsage fills in what scans with Usage found, and marks the volumes that they did not find.
func AddUsage(rows []Volume, scans []Scan) {
	for _, scan := range scans {
		for i := range rows {
			if row := &rows[i]; row.recorded != nil && row.host == scan.Node.Name {
				row.measure(scan)
			}
		}
	}
}

func (v *Volume) measure(scan Scan) {
	if misplaced, found := scan.misplaced(*v.recorded); found {
		v.Verdict = misplaced.withState("Missing: " + misplaced.Detail)
		return
	}
	found, isThere := scan.find(*v.recorded)
	if isThere {
		v.UsedBytes, v.UsedPercent = &found.Used, new(percent(found.Used, v.Bytes))
	}
	disk := scan.Disks[v.recorded.Base]
	switch fault, claim := disk.Fault, v.claimName(); {
	case scan.Err != nil:
		v.Verdict = faulty("NotMeasured", "%v", scan.Err).withState(v.State + ", not measured: " + scan.Err.Error())
	case fault != nil && (isThere || fault.Cause == task.Hung):
		v.Verdict = ofFault(fault).withState(v.State)
	case fault != nil:
		v.Verdict = ofFault(fault).withState("Missing: " + ofFault(fault).Detail)
	case !isThere && v.State == string(v1.VolumeBound) && !v.hasJob:
		v.Verdict = faulty("Missing", "%s, the directory of claim %s, is not on the disk", v.Path, claim).withState("Missing: its directory is not on the disk")
	case found.Used > v.Bytes && !found.Quota:
		v.mark("OverSize", "claim %s holds %s more than the %s that it asks for, and no quota stops it from filling the disk; ask for more, or remove data",
			claim, console.Bytes(found.Used-v.Bytes), console.Bytes(v.Bytes))
	case found.Quota && *v.UsedPercent >= almostFull:
		v.mark("AlmostFull", "claim %s has used %d%% of its quota, and writes fail at 100%%; ask for more, or remove data", claim, *v.UsedPercent)
	case usedPercent(disk) >= almostFull:
		v.mark("AlmostFull", "%s is %d%% full, and at 100%% writes fail in each of its volumes; remove data, enlarge the disk, or move a volume off it",
			v.recorded.Base, usedPercent(disk))
	}
}

// find returns the record of a volume whose directory exists.
func (s Scan) find(location task.Location) (task.Volume, bool) {
	for _, found := range s.Volumes {
		if found.Volume == location.Volume && found.Disk.ID == location.Disk.ID && found.State != task.Unfinished {
			return found, true
		}
	}
	return task.Volume{}, false
}

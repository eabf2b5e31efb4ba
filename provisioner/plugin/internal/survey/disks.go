package survey

import (
	"cmp"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

// Disk is one filesystem of a node, or a base path or a node that could not be read.
type Disk struct {
	Node          string   `json:"node"`
	Paths         []string `json:"paths"`
	Filesystem    string   `json:"filesystem,omitempty"`
	Device        string   `json:"device,omitempty"`
	System        bool     `json:"system"`
	Shared        bool     `json:"shared,omitempty"`
	Bytes         int64    `json:"bytes"`
	FreeBytes     int64    `json:"freeBytes"`
	UsedPercent   int      `json:"usedPercent"`
	ReservedBytes int64    `json:"reservedBytes"`
	Volumes       []string `json:"volumes"`
	// Snapshots are handles, and SnapshotBytes is their part of ReservedBytes.
	Snapshots     []string `json:"snapshots,omitempty"`
	SnapshotBytes int64    `json:"snapshotBytes,omitempty"`
	Verdict

	damaged bool
	// shareID tells a share from others, on whichever node it was seen.
	shareID string
}

// IsRead says whether Volumes has all that is on the disk.
func (d Disk) IsRead() bool { return d.Bytes > 0 && !d.damaged }

// Disks returns the disks that scans with Volumes found.
func Disks(scans []Scan) []Disk {
	rows := []Disk{}
	for _, scan := range scans {
		if scan.Err != nil {
			rows = append(rows, Disk{Node: scan.Node.Name, Verdict: scan.failure()})
		}
		for _, paths := range scan.byFilesystem() {
			rows = append(rows, scan.disk(paths))
		}
	}
	return withSharesOnce(rows)
}

// byFilesystem keeps a path apart that lacks its disk: its figures are those of another, whose own paths may be healthy.
func (s Scan) byFilesystem() [][]string {
	hasItsDisk := func(path string) bool {
		disk := s.Disks[path]
		return isPresent(disk) && (disk.Fault == nil || disk.Fault.Cause != task.OtherDisk) && s.lacksMount(path) == nil
	}
	var groups [][]string
	for _, path := range s.paths() {
		i := slices.IndexFunc(groups, func(group []string) bool {
			return s.Disks[group[0]].Device == s.Disks[path].Device && hasItsDisk(group[0]) && hasItsDisk(path)
		})
		if i < 0 {
			i, groups = len(groups), append(groups, nil)
		}
		groups[i] = append(groups[i], path)
	}
	return groups
}

// lacksMount has the verdict of a class that needs a disk of its own at the path, where there is none.
func (s Scan) lacksMount(path string) []Verdict {
	for _, c := range s.classes {
		if verdicts := s.unmounted(c, path); verdicts != nil {
			return verdicts
		}
	}
	return nil
}

func usedPercent(disk task.Disk) int { return percent(disk.Size-disk.Free, disk.Size) }

func isPresent(disk task.Disk) bool {
	return disk.Device != "" && (disk.Fault == nil || disk.Fault.Cause != task.Unmounted)
}

func (s Scan) disk(paths []string) Disk {
	row := Disk{Node: s.Node.Name, Paths: paths, Volumes: []string{}}
	if first := s.Disks[paths[0]]; first.Shared {
		row.Shared, row.shareID = true, cmp.Or(first.ID, paths[0])
	}
	if first := s.Disks[paths[0]]; isPresent(first) {
		row.Filesystem, row.Device, row.System, row.Bytes, row.FreeBytes = first.Type, first.Device, first.System, first.Size, first.Free
		row.UsedPercent = usedPercent(first)
	}
	s.countRecords(&row)
	var problems []Verdict
	for _, path := range paths {
		problems = append(problems, s.problemsOf(path)...)
		row.damaged = row.damaged || len(s.Disks[path].Damaged) > 0
	}
	if row.UsedPercent >= almostFull && !slices.ContainsFunc(problems, func(v Verdict) bool { return v.Status == string(task.NoRoom) }) {
		problems = append(problems, row.almostFull())
	}
	row.Verdict = together(problems)
	return row
}

// countRecords goes by the records, since two base paths may be one directory, which a scan lists once.
func (s Scan) countRecords(row *Disk) {
	for _, found := range s.Volumes {
		if slices.Contains(row.Paths, found.Base) {
			row.Volumes = append(row.Volumes, found.Volume)
			row.ReservedBytes += found.Bytes
		}
	}
	for _, held := range s.Held {
		if !slices.Contains(row.Paths, held.Base) {
			continue
		}
		row.ReservedBytes += held.Reserved()
		if held.Kind == task.SnapshotRecord {
			row.Snapshots = append(row.Snapshots, held.Volume)
			row.SnapshotBytes += held.Reserved()
		}
	}
}

func (d Disk) almostFull() Verdict {
	look := "kubectl anynode volumes -A --usage"
	if !d.Shared {
		look += " --node " + d.Node
	}
	if len(d.Snapshots) > 0 {
		look += "; kubectl anynode snapshots " + d.Node
	}
	return faulty("AlmostFull", "%s is %d%% full; see what fills it with: %s", d.Paths[0], d.UsedPercent, look)
}

func (s Scan) problemsOf(path string) []Verdict {
	if misplaced, found := s.misplacedDiskOf(path); found {
		return []Verdict{misplaced}
	}
	disk := s.Disks[path]
	if disk.Fault != nil {
		return []Verdict{ofFault(disk.Fault)}
	}
	problems := s.lacksMount(path)
	if len(disk.Damaged) > 0 {
		problems = append(problems, faulty("Damaged", "%s has records that cannot be read (%s)", path, strings.Join(disk.Damaged, ", ")))
	}
	for _, pv := range s.pvs {
		if v, err := volume.Read(pv); err == nil && v.Base == path && pv.Status.Phase == v1.VolumeBound && !volume.IsMoving(pv) {
			if _, isThere := s.find(v.Location); !isThere {
				problems = append(problems, faulty("Missing", "%s, the directory of claim %s, is missing", volume.PathOf(pv), claimOf(pv)))
			}
		}
	}
	return problems
}

func claimOf(pv *v1.PersistentVolume) string {
	ref := cmp.Or(pv.Spec.ClaimRef, &v1.ObjectReference{})
	return ref.Namespace + "/" + ref.Name
}

// Package rescue is what only a person may decide: the fate of a directory
// that has no PV, and of a claim that has no node.
package rescue

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/state"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/survey"
)

// Directory is a volume as its disk records it.
type Directory struct {
	Volume string `json:"volume"`
	Node   string `json:"node"`
	Path   string `json:"path"`
	// Namespace and Claim are those that it was made for.
	Namespace string `json:"namespace"`
	Claim     string `json:"claim"`
	Bytes     int64  `json:"bytes"`
	// UsedBytes is known only after a scan with Usage.
	UsedBytes int64      `json:"usedBytes,omitempty"`
	State     task.State `json:"state"`
	// TwinOf is set by Orphans. It names a PV that has the same record in another place.
	TwinOf string `json:"twinOf,omitempty"`
	// LeftBy is the job whose copy this is. Its files may lie in the ledger, and Path is then the volume's.
	LeftBy string `json:"leftBy,omitempty"`

	node     *v1.Node
	location task.Location
	// misplaced is set for a PV's volume whose disk is mounted at another base path, and says so.
	misplaced string
	// held is set for a job's copy.
	held *task.Held
	// namesakes are the other volumes with data that were made for the same claim name. Pick sets them.
	namesakes []string
}

// Directories returns all that the scans found. One on a share comes once, with the first node that has seen it.
func Directories(scans []survey.Scan) []Directory {
	all := []Directory{}
	type record struct{ disk, volume string }
	onShares := map[record]bool{}
	for _, scan := range scans {
		for _, found := range scan.Volumes {
			if found.Shared {
				if onShares[record{found.Disk.ID, found.Volume}] {
					continue
				}
				onShares[record{found.Disk.ID, found.Volume}] = true
			}
			d := directoryOf(scan.Node, found)
			d.misplaced = scan.Misplaced(found.Location)
			all = append(all, d)
		}
	}
	return all
}

func directoryOf(node *v1.Node, found task.Volume) Directory {
	return Directory{
		Volume: found.Volume, Node: node.Name, Path: path.Join(found.Base, found.Dir),
		Namespace: found.Claim.Namespace, Claim: claimMeant(found.Claim.Name),
		Bytes: found.Bytes, UsedBytes: found.Used, State: found.State,
		node: node, location: found.Location,
	}
}

func tidy(nameOrPath string) string { return path.Clean(strings.TrimPrefix(nameOrPath, "pv/")) }

func matching(all []Directory, nameOrPath string) []Directory {
	wanted := tidy(nameOrPath)
	return slices.DeleteFunc(slices.Clone(all), func(d Directory) bool { return d.Volume != wanted && d.Path != wanted })
}

// Pick returns the one directory with this PV name or path.
func Pick(all []Directory, nameOrPath string) (Directory, error) {
	wanted, found := tidy(nameOrPath), matching(all, nameOrPath)
	switch len(found) {
	case 0:
		return Directory{}, fmt.Errorf("no disk has a record of %s; list what there is with: kubectl anynode orphans; "+
			"give --paths for a base path that no class or PV names", wanted)
	case 1:
		d := found[0]
		for _, other := range all {
			if other.Namespace == d.Namespace && other.Claim == d.Claim && other.Volume != d.Volume && other.State == task.Filled {
				d.namesakes = append(d.namesakes, other.Path+" on "+other.Node)
			}
		}
		return d, nil
	}
	return Directory{}, fmt.Errorf("%s is both %s on %s and %s on %s; give its path and --node",
		wanted, found[0].Path, found[0].Node, found[1].Path, found[1].Node)
}

// CheckOnlyOfItsClaim fails if the disks cannot tell that this is the volume that its claim had last.
func (d Directory) CheckOnlyOfItsClaim() error {
	if len(d.namesakes) == 0 {
		return nil
	}
	return fmt.Errorf("claim %s/%s has also had %s, as after a delete or a rollback; look at their files, and adopt the right one with --claim %[2]s -n %[1]s",
		d.Namespace, d.Claim, strings.Join(d.namesakes, " and "))
}

// holders are the claims and PVs of the whole cluster.
type holders struct {
	// claims are indexed by the PV that each names or waits for.
	claims map[string]*v1.PersistentVolumeClaim
	view   *state.View
}

// readHolders must follow the scan. It relies on the claims being read first: a PV is made
// before its claim is bound, so the other order could miss both the PV and the claim's wait.
func readHolders(ctx context.Context, client kubernetes.Interface) (holders, error) {
	view, err := state.Read(ctx, client)
	if err != nil {
		return holders{}, err
	}
	h := holders{claims: map[string]*v1.PersistentVolumeClaim{}, view: view}
	for _, claim := range view.AllClaims() {
		h.claims[cmp.Or(claim.Spec.VolumeName, volume.NameFor(claim))] = claim
	}
	return h, nil
}

// checkOrphan says why the directory is no orphan. A twin passes, so its removal needs proveDistinct as well.
func (h holders) checkOrphan(d Directory) error {
	if d.misplaced != "" {
		return fmt.Errorf("%s is in use: it is the directory of PV %s, and %s", d.Path, d.Volume, d.misplaced)
	}
	switch pv, use := h.view.UserOf(volume.Recorded(d.node, d.location), ""); use {
	case volume.Own:
		return cmp.Or(CheckNotRetained(pv), fmt.Errorf("%s is in use: it is the directory of PV %s", d.Path, pv.Name))
	case volume.Overlapping:
		return fmt.Errorf("%s is in use: PV %s points into it", d.Path, pv.Name)
	case volume.Unused, volume.Twin:
	}
	if claim := h.claims[d.Volume]; claim != nil && claim.Spec.VolumeName == "" {
		return fmt.Errorf("%s is in use: it is being made for claim %s/%s", d.Path, claim.Namespace, claim.Name)
	}
	return nil
}

// CheckNotRetained fails for a PV that has lost its claim and keeps its data, and says what can be done with it.
func CheckNotRetained(pv *v1.PersistentVolume) error {
	if pv.Status.Phase != v1.VolumeReleased || pv.Spec.PersistentVolumeReclaimPolicy != v1.PersistentVolumeReclaimRetain {
		return nil
	}
	return fmt.Errorf("%s is the directory of PV %s, which is Released and has the policy Retain; to get it back, run: kubectl anynode undelete %[2]s; "+
		`to have its data deleted, run: kubectl patch pv %[2]s -p '{"spec":{"persistentVolumeReclaimPolicy":"Delete"}}'`, volume.PathOf(pv), pv.Name)
}

// Orphans returns those of the directories that have no PV, and are not about to get one.
func Orphans(ctx context.Context, client kubernetes.Interface, all []Directory) ([]Directory, error) {
	h, err := readHolders(ctx, client)
	if err != nil {
		return nil, err
	}
	orphans := slices.DeleteFunc(all, func(d Directory) bool { return h.checkOrphan(d) != nil })
	for i, d := range orphans {
		if twins := h.twinsOf(d); len(twins) > 0 {
			orphans[i].TwinOf = twins[0].Name
		}
	}
	return orphans, nil
}

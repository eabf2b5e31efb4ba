// Package inventory knows the base paths and PVs of one node, and so which base paths a helper is offered and shown.
// The choice among them is the helper's, made under the disks' locks.
package inventory

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"

	v1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/class"
	"github.com/anynode-storage/anynode/provisioner/internal/errcode"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/state/mounts"
	"github.com/anynode-storage/anynode/provisioner/internal/state/nodefit"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

// Inventory is what the API server knows about one node's storage.
type Inventory struct {
	node *v1.Node
	// classes and known leave out the shared classes and PVs, so that a helper of a local volume mounts no share.
	classes []*class.Class
	// occupied are the directories of all PVs, other provisioners' and static ones too.
	occupied []occupant
	known    map[string][]task.Identity
	// shares has each base path of a shared class or PV, with the disks that those PVs place there.
	shares map[string][]task.Identity
	// history is nil unless WithHistory has set it.
	history *mounts.History
}

type occupant struct {
	pv   *v1.PersistentVolume
	path string
}

// New takes the PVs that admit the node, and the classes that anynode serves.
func New(node *v1.Node, volumes []*v1.PersistentVolume, classes []*class.Class) *Inventory {
	inventory := &Inventory{node: node, known: map[string][]task.Identity{}, shares: map[string][]task.Identity{}}
	for _, c := range classes {
		if !c.Shared {
			inventory.classes = append(inventory.classes, c)
			continue
		}
		for _, base := range c.Paths {
			inventory.shares[base] = nil
		}
	}
	for _, pv := range volumes {
		if dir := volume.PathOf(pv); dir != "" {
			inventory.occupied = append(inventory.occupied, occupant{pv: pv, path: dir})
		}
		if !volume.IsNative(pv) {
			continue
		}
		known := inventory.known
		if volume.IsShared(pv) {
			known = inventory.shares
		}
		if v, err := volume.Read(pv); err == nil && !slices.Contains(known[v.Base], v.Disk) {
			known[v.Base] = append(known[v.Base], v.Disk)
		}
	}
	return inventory
}

// Bases returns these base paths, each with the disks that PVs place there.
func (i *Inventory) Bases(paths ...string) []task.Base {
	bases := make([]task.Base, len(paths))
	for n, base := range paths {
		bases[n] = task.Base{Path: base, Known: slices.DeleteFunc(slices.Clone(i.known[base]), i.isReplaced)}
		bases[n].Sighting = i.sighting(bases[n])
	}
	return bases
}

// isReplaced says whether an admin has declared the disk gone, so that its path is judged as a new one.
func (i *Inventory) isReplaced(disk task.Identity) bool {
	replaced, _ := strconv.ParseBool(i.node.Annotations[names.ReplacedDiskPrefix+disk.ID])
	return replaced
}

// AllBases returns every base path that a class or a PV has on the node, but for the Shares. Space and
// siblings count per filesystem, so a helper that weighs them must see all of these.
func (i *Inventory) AllBases() []task.Base {
	paths := slices.Collect(maps.Keys(i.known))
	for _, c := range i.classes {
		for _, base := range c.PathsOn(i.node) {
			if _, taken := i.holderOf(base); !taken {
				paths = append(paths, base)
			}
		}
	}
	slices.Sort(paths)
	return i.Bases(slices.Compact(paths)...)
}

// holderOf finds a volume that the base path lies in. Whoever uses that volume
// could make the path a symlink, and the kubelet would follow it.
func (i *Inventory) holderOf(base string) (occupant, bool) {
	return i.find(func(o occupant) bool { return task.Within(base, o.path) })
}

func (i *Inventory) find(matches func(occupant) bool) (occupant, bool) {
	if n := slices.IndexFunc(i.occupied, matches); n >= 0 {
		return i.occupied[n], true
	}
	return occupant{}, false
}

// offer returns the base paths that may hold the directory, or why none may.
func (i *Inventory) offer(order Order) ([]string, error) {
	open := nodefit.OpenPaths(i.node, order.Bases)
	if len(open) == 0 && len(order.Bases) > 0 {
		return nil, errEvacuated(i.node, order.Bases[0])
	}
	var offered []string
	var passedOver error
	for _, base := range open {
		if holder, taken := i.holderOf(base); taken {
			passedOver = fmt.Errorf("base path %s lies inside %s, the directory of PV %s; give the class a path outside every volume",
				base, holder.path, holder.pv.Name)
			continue
		}
		// Only the helper knows which of the two it will be.
		for _, wanted := range []string{path.Join(base, order.Dir), path.Join(base, task.PrivateDir, order.Dir)} {
			if other, taken := i.find(func(o occupant) bool { return task.Overlap(wanted, o.path) }); taken {
				return nil, errcode.Code(task.Occupied).Wrap(other.overlapError(wanted, order.Claim))
			}
		}
		offered = append(offered, base)
	}
	if len(offered) == 0 {
		return nil, errcode.Code(task.Occupied).Wrap(passedOver)
	}
	return offered, nil
}

// overlapError leads a claim to its own earlier volume, if that is what has the directory that it wants.
func (o occupant) overlapError(wanted string, claim *v1.PersistentVolumeClaim) error {
	switch ref := o.pv.Spec.ClaimRef; {
	case wanted != o.path || ref == nil || ref.Namespace != claim.Namespace || ref.Name != claim.Name || ref.UID == claim.UID:
		return fmt.Errorf("%s would overlap %s, the directory of PV %s; make the class's pathPattern unique with {{ .PVName }}", wanted, o.path, o.pv.Name)
	case o.pv.Spec.PersistentVolumeReclaimPolicy == v1.PersistentVolumeReclaimDelete:
		return fmt.Errorf("%s still holds this claim's earlier volume, PV %s; if this lasts, see that PV's events", wanted, o.pv.Name)
	}
	return fmt.Errorf("%s holds this claim's earlier volume, PV %s; to get its data back, run: kubectl anynode undelete %s -n %s",
		wanted, o.pv.Name, claim.Name, claim.Namespace)
}

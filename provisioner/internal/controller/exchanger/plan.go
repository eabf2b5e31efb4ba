package exchanger

import (
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/move"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
	"github.com/anynode-storage/anynode/provisioner/internal/volume/exchange"
)

// plan is what the journal holds. It goes through a move's phases, without Finishing.
type plan struct {
	exchange.Summary
	// Trades has an entry for each pair of the request, from the end of Checking on.
	Trades []trade `json:"trades,omitempty"`
	// ParkedAt is set before the first PV is replaced.
	ParkedAt time.Time `json:"parkedAt,omitzero"`
	// Fenced is set before the first directory is fenced, and cleared once all are back.
	Fenced bool `json:"fenced,omitempty"`
	// Settled is set once both directories are plain volumes under their new names. Another job may then take them.
	Settled bool `json:"settled,omitempty"`
}

// trade is the two directories of one claim, by the names that they had at the start.
type trade struct {
	Present side `json:"present"`
	Spare   side `json:"spare"`
	// Restore is set for a rollback, whose spare directory is yet to be made, and has no PV until the end.
	Restore *restore `json:"restore,omitempty"`
}

// side is a directory, and the PV that has its name.
type side struct {
	// PV is the PV as last seen. It is made again from this, also after a crash that left none.
	PV        *v1.PersistentVolume   `json:"pv"`
	Node      string                 `json:"node"`
	Affinity  *v1.VolumeNodeAffinity `json:"affinity"`
	Directory task.Held              `json:"directory"`
	Size      resource.Quantity      `json:"size"`
}

// restore is the copy of a snapshot.
type restore struct {
	Node     string        `json:"node"`
	Snapshot task.Location `json:"snapshot"`
	Copy     move.Copy     `json:"copy"`
}

// named returns the directory as it is known once it has been renamed.
func (s side) named(name string) task.Held {
	held := s.Directory
	held.Volume, held.Foreign = name, false
	return held
}

// describe writes on a PV all that belongs to the directory. The rest, such as the reclaim policy, stays with the PV.
func (s side) describe(pv *v1.PersistentVolume) {
	delete(pv.Annotations, names.Quota)
	volume.PointTo(pv, s.Node, s.named(pv.Name).Location, s.Affinity)
	pv.Spec.Capacity = v1.ResourceList{v1.ResourceStorage: s.Size}
}

// sharesLedgerWith holds for two directories of one base path.
func (s side) sharesLedgerWith(other side) bool {
	mine, theirs := s.Directory, other.Directory
	hasSameDisk := mine.Disk.ID != "" && mine.Disk.ID == theirs.Disk.ID
	return s.Node == other.Node && (mine.Base == theirs.Base || hasSameDisk)
}

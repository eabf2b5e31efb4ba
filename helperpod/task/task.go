// Package task is the wire format between the controller and the helper that
// it runs on a node: a Request goes in, an Answer comes out.
//
// Every task can be repeated, also after a crash at any step, so a caller that
// did not get an answer simply asks again.
package task

// Task is one piece of work. Exactly one field is set.
type Task struct {
	Create        *Create        `json:"create,omitempty"`
	Resize        *Resize        `json:"resize,omitempty"`
	Assign        *Assign        `json:"assign,omitempty"`
	Delete        *Location      `json:"delete,omitempty"`
	Prune         *Location      `json:"prune,omitempty"`
	DeleteForeign *DeleteForeign `json:"deleteForeign,omitempty"`
	Scan          *Scan          `json:"scan,omitempty"`
	Measure       *Measure       `json:"measure,omitempty"`
	Mark          *Mark          `json:"mark,omitempty"`
	Snapshot      *Snapshot      `json:"snapshot,omitempty"`
	Thaw          *Thaw          `json:"thaw,omitempty"`

	// These are the steps of a job, such as a move.
	Estimate *Source `json:"estimate,omitempty"`
	Copy     *Copy   `json:"copy,omitempty"`
	Fence    *Held   `json:"fence,omitempty"`
	Unfence  *Held   `json:"unfence,omitempty"`
	Rename   *Rename `json:"rename,omitempty"`
	Commit   *Held   `json:"commit,omitempty"`
	Discard  *Held   `json:"discard,omitempty"`
}

// Create makes a volume's directory on one of the offered base paths.
type Create struct {
	Volume string `json:"volume"`
	Claim  Claim  `json:"claim"`
	// Bases are the offered base paths. One that the request does not mount is skipped.
	Bases []string `json:"bases"`
	Dir   string   `json:"dir"`
	Bytes int64    `json:"bytes"`

	Owner uint32 `json:"owner,omitempty"`
	Group uint32 `json:"group,omitempty"`
	// Mode is in chmod's notation: up to 07777.
	Mode uint32 `json:"mode"`

	// Siblings names a group of volumes that belong on different filesystems.
	Siblings      string `json:"siblings,omitempty"`
	RequireSpread bool   `json:"requireSpread,omitempty"`
	// Leaving are volumes that are about to be deleted, and so count as nobody's siblings.
	Leaving []string `json:"leaving,omitempty"`
	// UsedWith are the volumes that a pod uses together with this one. A filesystem with few of them is preferred.
	UsedWith []string `json:"usedWith,omitempty"`
	// Overcommit caps a filesystem's reservations at this multiple of its size. Zero is no cap.
	Overcommit   float64 `json:"overcommit,omitempty"`
	RequireMount bool    `json:"requireMount,omitempty"`
	Quota        bool    `json:"quota,omitempty"`
	// Subvolume makes the directory a subvolume, if its filesystem is btrfs.
	Subvolume bool `json:"subvolume,omitempty"`
	// AutoMount stands in for RequireMount where the system disk may be meant.
	AutoMount *AutoMount `json:"autoMount,omitempty"`
	// Private puts Dir below PrivateDir, if the base path is open to the node's users.
	Private bool `json:"private,omitempty"`
	// Shared is that of the volume's Location.
	Shared bool `json:"shared,omitempty"`

	// Source is a volume on the same node, which is measured in place of Reserve.Needs. The result has its Size.
	Source *Location `json:"source,omitempty"`
	// Reserve leaves the volume unfinished, for a Copy to fill.
	Reserve *Reserve `json:"reserve,omitempty"`
}

// LocationAt is where the volume is, once a helper has answered with this placement.
func (c *Create) LocationAt(placed Placement) Location {
	dir := c.Dir
	if placed.Private {
		dir = PrivateDir + "/" + dir
	}
	return Location{Volume: c.Volume, Base: c.Bases[placed.Base], Dir: dir, Disk: placed.Disk, Quota: c.Quota, Shared: c.Shared}
}

// Claim is the claim that a volume was made for.
type Claim struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

// Location is a volume as its PV records it.
//
// As a Delete it removes the volume with its data. As a Prune it removes the
// volume only if its directory is empty or was never finished.
type Location struct {
	Volume string   `json:"volume"`
	Base   string   `json:"base"`
	Dir    string   `json:"dir"`
	Disk   Identity `json:"disk"`
	// Quota says that the volume has a hard limit, which takes more privilege to change.
	Quota bool `json:"quota,omitempty"`
	// Shared says that the volume is on a shared filesystem, and belongs to no node.
	Shared bool `json:"shared,omitempty"`
}

// Identity tells a disk from whatever else may later appear at its path.
type Identity struct {
	// ID is the random id in the base path's ledger.
	ID string `json:"id"`
	// Root is the base path's place in its filesystem: /vols for /mnt/disk1/vols.
	Root string `json:"root"`
}

// Resize grows a volume's reservation and its quota. It never shrinks them.
type Resize struct {
	Location
	Bytes      int64   `json:"bytes"`
	Overcommit float64 `json:"overcommit,omitempty"`
	// WithinFilesystem refuses a size above that of the whole filesystem, unless the volume has reached that already.
	WithinFilesystem bool `json:"withinFilesystem,omitempty"`
}

// DeleteForeign removes a directory that another provisioner made, and that
// therefore has no record. The caller answers for whose it is.
type DeleteForeign struct {
	Base string `json:"base"`
	Dir  string `json:"dir"`
}

// Scan reports on every base path of the request. It makes no ledger.
type Scan struct {
	// Volumes lists the records as well.
	Volumes bool `json:"volumes,omitempty"`
	// Usage measures each listed volume, which reads its whole tree.
	Usage bool `json:"usage,omitempty"`
	// Probe tries on each base path all that a create and a delete do, and asks whether it enforces quotas.
	Probe bool `json:"probe,omitempty"`
}

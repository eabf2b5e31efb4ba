package task

import (
	"slices"
	"strings"
)

// The causes of faults that only a shared filesystem has.
const (
	// NoShare: the node does not have the share at the base path. That says nothing about its volumes, since another node may have it.
	NoShare Cause = "NoShare"
	// BadShare: the share is there, and is exported or mounted in a way that helpers cannot work with.
	BadShare Cause = "BadShare"
)

var networkTypes = []string{"nfs", "nfs4", "ceph", "virtiofs", "9p", "cifs", "smb3", "lustre", "gpfs", "beegfs", "gfs2", "ocfs2", "fuse"}

// CanBeShare says whether the mount shows that the base path is not what a missing share leaves behind, which is
// a directory in whichever local filesystem holds the mount point. That need not be the system disk.
func (d Disk) CanBeShare() bool {
	family, _, _ := strings.Cut(d.Type, ".")
	return !d.System && (d.Root == "/" || slices.Contains(networkTypes, family))
}

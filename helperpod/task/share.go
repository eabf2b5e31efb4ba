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

// IsNetworkType says whether a filesystem of this type, such as nfs4 or fuse.glusterfs, is taken to keep its data off the node.
func IsNetworkType(filesystem string) bool {
	family, _, _ := strings.Cut(filesystem, ".")
	return slices.Contains(networkTypes, family)
}

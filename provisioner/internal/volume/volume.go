// Package volume is the PV: how it is written, and how it is read back.
// A PV carries all that a delete needs, since its class may be gone by then.
package volume

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
)

const (
	format = "1"
	// formatIfShared keeps an earlier release from taking a share for a node's own disk.
	formatIfShared = "2"
	quotaEnforced  = "enforce"
)

// MaxSize is the largest volume. It leaves room to add up a disk's reservations in an int64.
func MaxSize() resource.Quantity { return resource.MustParse("1Pi") }

// CheckSize refuses a size above MaxSize.
func CheckSize(size *resource.Quantity) error {
	if size.Cmp(MaxSize()) > 0 {
		return fmt.Errorf("the size %s is above the limit of %s, so ask for less", size, new(MaxSize()))
	}
	return nil
}

// Volume is what a PV's annotations and source record.
type Volume struct {
	task.Location
	// Node is the node's name when the volume was made. It is for people to read:
	// the PV's affinity is what finds the node.
	Node          string
	ProvisionedAt time.Time
}

// Spec is what a PV needs beside its Volume.
type Spec struct {
	Claim         v1.PersistentVolumeClaimSpec
	Affinity      *v1.VolumeNodeAffinity
	HostPath      bool
	ReclaimPolicy v1.PersistentVolumeReclaimPolicy
	MountOptions  []string
}

// Path is the volume's directory on its node.
func (v Volume) Path() string {
	return path.Join(v.Base, v.Dir)
}

// New returns the PV of a volume, without its class and claim reference.
func New(v Volume, spec Spec) *v1.PersistentVolume {
	pv := &v1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: v.Volume, Annotations: map[string]string{
			names.Format:        format,
			names.BasePath:      v.Base,
			names.DiskID:        v.Disk.ID,
			names.DiskRoot:      v.Disk.Root,
			names.Node:          v.Node,
			names.ProvisionedAt: v.ProvisionedAt.UTC().Format(time.RFC3339),
		}},
		Spec: v1.PersistentVolumeSpec{
			Capacity:                      v1.ResourceList{v1.ResourceStorage: *spec.Claim.Resources.Requests.Storage()},
			AccessModes:                   spec.Claim.AccessModes,
			VolumeMode:                    new(v1.PersistentVolumeFilesystem),
			NodeAffinity:                  spec.Affinity,
			PersistentVolumeReclaimPolicy: spec.ReclaimPolicy,
			MountOptions:                  spec.MountOptions,
		},
	}
	if v.Quota {
		pv.Annotations[names.Quota] = quotaEnforced
	}
	if v.Shared {
		pv.Annotations[names.Format], pv.Annotations[names.Shared] = formatIfShared, "true"
	}
	if spec.HostPath {
		// Not DirectoryOrCreate: with its disk missing, a pod would get an empty directory on another.
		pv.Spec.HostPath = &v1.HostPathVolumeSource{Path: v.Path(), Type: new(v1.HostPathDirectory)}
	} else {
		pv.Spec.Local = &v1.LocalVolumeSource{Path: v.Path()}
	}
	return pv
}

// PointTo changes where the PV's data is, and nothing else. A replaced provisioner's PV becomes anynode's.
func PointTo(pv *v1.PersistentVolume, node string, location task.Location, affinity *v1.VolumeNodeAffinity) {
	at := Volume{Location: location, Node: node, ProvisionedAt: time.Now()}
	if old, err := Read(pv); err == nil {
		at.ProvisionedAt = old.ProvisionedAt
	}
	moved := New(at, Spec{Affinity: affinity, HostPath: pv.Spec.HostPath != nil})
	maps.Copy(pv.Annotations, moved.Annotations)
	pv.Annotations[storagehelpers.AnnDynamicallyProvisioned] = names.Provisioner
	pv.Spec.PersistentVolumeSource, pv.Spec.NodeAffinity = moved.Spec.PersistentVolumeSource, moved.Spec.NodeAffinity
}

// ClaimRef is how a PV or an event names the claim.
func ClaimRef(claim *v1.PersistentVolumeClaim) *v1.ObjectReference {
	return &v1.ObjectReference{APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID}
}

// IsNative says whether anynode made the PV, under whichever provisioner name.
func IsNative(pv *v1.PersistentVolume) bool {
	return metav1.HasAnnotation(pv.ObjectMeta, names.Format)
}

// Read returns the Volume of a PV that anynode made.
func Read(pv *v1.PersistentVolume) (Volume, error) {
	expected := format
	if IsShared(pv) {
		expected = formatIfShared
	}
	switch found := pv.Annotations[names.Format]; {
	case !IsNative(pv):
		return Volume{}, fmt.Errorf("the PV lacks the annotation %s, so anynode did not make it; "+
			"remove the PV and its directory by hand", names.Format)
	case found != expected:
		return Volume{}, fmt.Errorf("the PV has format %q, and this release reads format %s; upgrade anynode", found, expected)
	}
	v := Volume{Node: pv.Annotations[names.Node], Location: task.Location{
		Volume: pv.Name,
		Base:   pv.Annotations[names.BasePath],
		Disk:   task.Identity{ID: pv.Annotations[names.DiskID], Root: pv.Annotations[names.DiskRoot]},
		Quota:  pv.Annotations[names.Quota] == quotaEnforced,
		Shared: IsShared(pv),
	}}
	var below bool
	var timeErr error
	v.Dir, below = strings.CutPrefix(PathOf(pv), v.Base+"/")
	v.ProvisionedAt, timeErr = time.Parse(time.RFC3339, pv.Annotations[names.ProvisionedAt])

	var err error
	switch {
	case !path.IsAbs(v.Base) || !below || task.CheckDir(v.Dir) != nil:
		err = fmt.Errorf("its path %q is not below %s %q", PathOf(pv), names.BasePath, v.Base)
	case v.Disk.ID == "":
		err = errors.New(names.DiskID + " is missing")
	case timeErr != nil:
		err = fmt.Errorf("%s: %w", names.ProvisionedAt, timeErr)
	default:
		return v, nil
	}
	return Volume{}, fmt.Errorf("the PV's annotations are damaged: %w; restore them, or remove the PV and its directory by hand", err)
}

// PathOf returns the directory of any local or hostPath PV, and "" for other kinds.
func PathOf(pv *v1.PersistentVolume) string {
	switch {
	case pv.Spec.Local != nil:
		return path.Clean(pv.Spec.Local.Path)
	case pv.Spec.HostPath != nil:
		return path.Clean(pv.Spec.HostPath.Path)
	}
	return ""
}

package clone

import (
	"context"
	"errors"
	"fmt"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/fill/transfer"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/cluster"
	"github.com/anynode-storage/anynode/provisioner/internal/errcode"
	"github.com/anynode-storage/anynode/provisioner/internal/snapshot"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

// Source is the volume or the snapshot that a claim is filled from.
type Source struct {
	// Claim is nil if no pod can use the source: it is a snapshot, or a volume whose claim has gone.
	Claim *v1.PersistentVolumeClaim
	// One of these two is set.
	ClaimName string
	Snapshot  string
	// Volume is the PV of that claim.
	Volume *v1.PersistentVolume
	// CopiedInUse says that the copy's files may be from different moments.
	CopiedInUse bool
	// whyUnsaved is set for a volume in use whose disk has no room for an instant.
	whyUnsaved error

	Node     *v1.Node
	Location task.Location
}

// String names the source in a message.
func (s *Source) String() string {
	if s.Snapshot != "" {
		return "snapshot " + s.Snapshot
	}
	return "claim " + s.ClaimName
}

func (s *Source) tree() transfer.Source {
	from := task.Source{Volume: &task.Held{Location: s.Location}, MayChange: s.CopiedInUse, InUse: s.whyUnsaved != nil}
	return transfer.Source{Node: s.Node.Name, Source: from}
}

// SourceName returns the claim that this one is a clone of, or "".
func SourceName(claim *v1.PersistentVolumeClaim) string {
	source := claim.Spec.DataSource
	if source == nil || source.Kind != "PersistentVolumeClaim" || ptr.Deref(source.APIGroup, "") != "" {
		return ""
	}
	return source.Name
}

// Find returns the claim's source, nil if it has none, or why that cannot be copied. snapshots is nil while they are turned off.
func Find(ctx context.Context, c *cluster.Cluster, snapshots *snapshot.Client, claim *v1.PersistentVolumeClaim) (source *Source, err error) {
	if name := snapshot.NamedBy(claim); name != "" {
		if source, err = findSnapshot(ctx, c, snapshots, claim); err != nil {
			return nil, errcode.CloneSource.Errorf("cannot restore snapshot %s: %w", name, err)
		}
	} else if name := SourceName(claim); name != "" {
		if source, err = findClaim(c, claim); err != nil {
			return nil, errcode.CloneSource.Errorf("cannot clone claim %s: %w", name, err)
		}
	}
	return source, nil
}

var errNotBound = errors.New("it is not Bound; the clone starts once it is")

func findClaim(c *cluster.Cluster, claim *v1.PersistentVolumeClaim) (*Source, error) {
	name := cache.NewObjectName(claim.Namespace, SourceName(claim))
	// The PV must name the claim in turn: anybody can write another's PV into a claim of their own.
	pv := c.VolumeAt(name, claim.CreationTimestamp)
	if pv == nil && c.Claim(name) == nil {
		return nil, errSourceGone(claim)
	} else if pv == nil {
		return nil, errNotBound
	}
	original := c.ClaimOf(pv)
	if original != nil && original.Status.Phase != v1.ClaimBound {
		return nil, errNotBound
	}
	if !volume.IsNative(pv) {
		return nil, errors.New("anynode did not make its volume; copy the data with a pod that mounts both claims")
	}
	if volume.IsShared(pv) {
		return nil, volume.ErrShared
	}
	if err := checkFits(pv.Spec.Capacity.Storage(), claim); err != nil {
		return nil, err
	}
	v, err := volume.Read(pv)
	if err != nil {
		return nil, err
	}
	node, err := c.NodeOf(pv)
	if err != nil {
		return nil, err
	}
	return &Source{Claim: original, ClaimName: name.Name, Volume: pv, Node: node, Location: v.Location}, nil
}

func checkFits(size *resource.Quantity, claim *v1.PersistentVolumeClaim) error {
	if asked := claim.Spec.Resources.Requests.Storage(); size.Cmp(*asked) > 0 {
		return fmt.Errorf("it has %s, and this claim asks for only %s; ask for at least as much", size, asked)
	}
	return nil
}

// fromBackup is the way out for a claim that comes back from a backup, with the dataSource that it was first made from.
const fromBackup = "If this claim comes from a backup, create it again without dataSource and dataSourceRef, and restore its files"

func errSourceGone(clone *v1.PersistentVolumeClaim) error {
	return fmt.Errorf("it does not exist in namespace %s, and nothing has been copied. If it was deleted, try: kubectl anynode undelete %s -n %[1]s. %[3]s",
		clone.Namespace, SourceName(clone), fromBackup)
}

package inventory

import (
	"crypto/sha256"
	"encoding/hex"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/class"
	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
)

// Order is a volume that is wanted.
type Order struct {
	Volume string
	Claim  *v1.PersistentVolumeClaim
	Class  *class.Class
	Dir    string
	// Bases, if set, are the only ones of the class's base paths that may take it.
	Bases []string
	// Leaving are the volumes that no longer count as siblings.
	Leaving []string
	// UsedWith are the volumes that a pod uses together with this one.
	UsedWith []string
}

// CreateJob returns the job that makes the volume on the inventory's node.
// The class must have base paths there.
func (i *Inventory) CreateJob(order Order) (dispatch.Job, error) {
	c := order.Class
	pool := c.PathsOn(i.node)
	if order.Bases == nil {
		order.Bases = pool
	}
	offered, err := i.offer(order)
	if err != nil {
		return dispatch.Job{}, err
	}
	mount := c.MountRule(pool)
	create := &task.Create{
		Volume:        order.Volume,
		Claim:         task.Claim{Namespace: order.Claim.Namespace, Name: order.Claim.Name},
		Bases:         offered,
		Dir:           order.Dir,
		Bytes:         order.Claim.Spec.Resources.Requests.Storage().Value(),
		Owner:         c.Owner,
		Group:         c.Group,
		Mode:          c.Mode,
		Siblings:      SiblingGroup(order.Claim),
		Leaving:       order.Leaving,
		UsedWith:      order.UsedWith,
		RequireSpread: c.RequireSpread,
		Overcommit:    c.Overcommit,
		RequireMount:  mount.Required,
		AutoMount:     mount.Auto,
		Private:       !c.KeepsLayout,
		Quota:         c.Quota,
		Subvolume:     c.Subvolume,
		Shared:        c.Shared,
	}
	job := dispatch.Job{Node: i.node.Name, Key: CreateKey(create.Volume), Task: task.Task{Create: create}}
	if c.Shared {
		job.Bases = i.SharesFor(c.Overcommit, offered...)
		return job, nil
	}
	job.Bases, job.Others = i.Bases(job.Task.BasePaths()...), i.AllBases
	// With nothing to weigh, other classes' disks are not worth a mount that may fail.
	if len(pool) > 1 || c.Overcommit > 0 || c.RequireSpread {
		job.Beside = i.Beside(offered...)
		return job, nil
	}
	// The provisioner's own directory is taken unless the class or the history objects, so a node's first claim needs only one helper.
	own := job.Bases[0]
	job.MakesPath = class.IsStockPath(own.Path) && own.Sighting == nil && !mount.Required && !c.Quota
	return job, nil
}

// SiblingGroup names the claims that belong on different disks: those of one
// namespace with the same labels, as a StatefulSet's are, or else the same owner.
// Records store the name, so the way it is made must not change.
func SiblingGroup(claim *v1.PersistentVolumeClaim) string {
	var shared string
	switch owner := metav1.GetControllerOf(claim); {
	case len(claim.Labels) > 0:
		shared = "labels " + labels.Set(claim.Labels).String()
	case owner != nil:
		shared = "owner " + string(owner.UID)
	case len(claim.OwnerReferences) > 0:
		shared = "owner " + string(claim.OwnerReferences[0].UID)
	default:
		return ""
	}
	sum := sha256.Sum256([]byte(claim.Namespace + " " + shared))
	return hex.EncodeToString(sum[:12])
}

// CreateKey returns the key of the job that makes a volume.
func CreateKey(volume string) string {
	return "create " + volume
}

package cloner

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/fill/transfer"
	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

// leftovers is the key, among the names of volumes, that stands for what an earlier leader has left.
const leftovers = "leftovers"

// follow wakes the claim of a copy that has ended, and cleans up once the claim is bound or deleted.
func (c *Cloner) follow(ctx context.Context, name string) error {
	if name == leftovers {
		return c.findLeftovers(ctx)
	}
	known, state := c.stateOf(name)
	if known == nil || state.awaited {
		return nil
	}
	claim, err := c.cluster.Claims.Lister().PersistentVolumeClaims(state.claim.Namespace).Get(state.claim.Name)
	isDeleted := err != nil || claim.UID != state.claim.UID
	if !isDeleted && claim.Spec.VolumeName == "" {
		return c.wakeIfEnded(ctx, claim, state.try)
	}

	state.try.stop()
	if err := c.Transfers.End(ctx, name); err != nil {
		return err
	}
	// The try may have reserved a place as it was stopped.
	if _, state = c.stateOf(name); state.awaited {
		return nil
	}
	for _, target := range state.reserved {
		if isDeleted && state.delivered == nil && !state.inherited {
			err = c.remove(ctx, state.claim, target)
			if errors.As(err, new(*dispatch.PendingError)) || dispatch.HasCause(err, task.NotEmpty) {
				return err
			} else if err == nil {
				continue
			}
		}
		if state.delivered == nil || target != *state.delivered {
			c.Sweep(target.Node)
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if !known.awaited && known.try == state.try {
		delete(c.clones, name)
	}
	return nil
}

func (c *Cloner) stateOf(name string) (known *clone, state clone) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if known = c.clones[name]; known != nil {
		state = *known
	}
	return known, state
}

// wakeIfEnded changes the claim, which is the only way to have the provisioner library look at it again.
func (c *Cloner) wakeIfEnded(ctx context.Context, claim *v1.PersistentVolumeClaim, t *try) error {
	if t == nil || !t.isDone() {
		return nil
	}
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, names.CopyEndedAt, time.Now().UTC().Format(time.RFC3339Nano))
	_, err := c.cluster.Client.CoreV1().PersistentVolumeClaims(claim.Namespace).Patch(ctx, claim.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// remove deletes a copy whose claim was deleted while it waited. No pod has seen it, even if it is complete.
func (c *Cloner) remove(ctx context.Context, claim *v1.PersistentVolumeClaim, target transfer.Target) error {
	node, err := c.cluster.Nodes.Lister().Get(target.Node)
	if err != nil {
		return err
	}
	_, err = c.Dispatcher.Do(ctx, dispatch.Job{
		Node: target.Node, Key: "unwanted clone " + target.Volume + " " + target.Base, Task: task.Task{Delete: &target.Location},
		Bases: c.Inventories.Of(node).Bases(target.Base), Expires: true,
		Check: func(ctx context.Context) error {
			// A person may have adopted it.
			if _, use := c.cluster.UserOf(volume.Recorded(node, target.Location), ""); use != volume.Unused {
				return errors.New("a PV uses its directory")
			}
			if _, err := c.cluster.Client.CoreV1().PersistentVolumes().Get(ctx, target.Volume, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
				return errors.Join(errors.New("it may have a PV"), err)
			}
			return nil
		},
	})
	if err == nil {
		dir := path.Join(target.Base, target.Dir)
		klog.FromContext(ctx).Info("Removed the copy of a deleted claim", "claim", klog.KObj(claim), "pv", target.Volume, "node", node.Name, "path", dir)
		c.Events.Eventf(node, v1.EventTypeNormal, names.ReasonOrphanRemoved,
			"Removed %s, which never had a PV; it was being copied as %s for claim %s, which has been deleted", dir, target.Volume, klog.KObj(claim))
	}
	return err
}

// findLeftovers takes charge of the helpers and keys that an earlier leader has left to clones.
func (c *Cloner) findLeftovers(ctx context.Context) error {
	jobs, err := c.Transfers.Jobs(ctx)
	claims := c.cluster.AllClaims()
	c.mu.Lock()
	defer c.mu.Unlock()
	for name, targets := range jobs {
		if !strings.HasPrefix(name, volume.NamePrefix) || c.clones[name] != nil {
			continue
		}
		// A claim without a name is never found, and so counts as deleted.
		known := &clone{claim: &v1.PersistentVolumeClaim{}, reserved: targets, inherited: true}
		if i := slices.IndexFunc(claims, func(claim *v1.PersistentVolumeClaim) bool { return volume.NameFor(claim) == name }); i >= 0 {
			known.claim, known.inherited = claims[i], claims[i].Spec.VolumeName != ""
		}
		c.clones[name] = known
		c.loop.Add(name)
	}
	return err
}

package clone

import (
	"context"
	"errors"
	"path"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/fill/transfer"
	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

// leftovers is the key, among the names of volumes, that stands for what an earlier leader has left.
const leftovers = "leftovers"

// trace is what the copies for one claim may have left on the nodes.
type trace struct {
	// claim gives only the name and the UID.
	claim *v1.PersistentVolumeClaim
	// fillingOn is the node of the Fill that is running, if any.
	fillingOn string
	// reserved are the places that have begun to be filled.
	reserved []transfer.Target
	// delivered is the place that was given out for a PV, if any.
	delivered *transfer.Target
	// inherited says that the claim was bound or deleted before this leader saw it wait, so a pod may have used the copy.
	inherited bool
	// hasInstant says that the source may have been saved for this clone.
	hasInstant bool
}

func (t *trace) addReserved(target transfer.Target) {
	if !slices.Contains(t.reserved, target) {
		t.reserved = append(t.reserved, target)
	}
}

func (c *Cloner) note(name string, change func(*trace)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	t := c.traces[name]
	change(&t)
	c.traces[name] = t
}

func (c *Cloner) traceOf(name string) (t trace, known bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	t, known = c.traces[name]
	return t, known
}

// Run cleans up until ctx ends.
func (c *Cloner) Run(ctx context.Context) {
	c.cleanUps.Add(leftovers)
	c.cleanUps.Run(ctx, 4)
}

// cleanUp removes what the copies for a claim have left, once it is bound or deleted.
func (c *Cloner) cleanUp(ctx context.Context, name string) error {
	if name == leftovers {
		return c.findLeftovers(ctx)
	}
	t, known := c.traceOf(name)
	if !known {
		return nil
	}
	claim := c.cluster.Claim(cache.MetaObjectToName(t.claim))
	isDeleted := claim == nil || claim.UID != t.claim.UID
	if !isDeleted && claim.Spec.VolumeName == "" {
		return nil
	}
	// From here on no Fill begins a copy. One that is running comes back here when it has stopped.
	if t, _ = c.traceOf(name); t.fillingOn != "" {
		return nil
	}
	if err := c.fill.Transfers.End(ctx, name); err != nil {
		return err
	}
	isUnseen := isDeleted && t.delivered == nil && !t.inherited
	for _, target := range t.reserved {
		if isUnseen {
			err := c.remove(ctx, t.claim, target)
			if err == nil {
				continue
			} else if errors.As(err, new(*dispatch.PendingError)) || dispatch.HasCause(err, task.NotEmpty) {
				return err
			}
		}
		if t.delivered == nil || target != *t.delivered {
			c.sweep(target.Node)
		}
	}
	if t.hasInstant {
		if err := c.removeInstant(ctx, name); err != nil {
			return err
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.traces[name].fillingOn == "" {
		delete(c.traces, name)
	}
	return nil
}

// remove deletes a copy whose claim was deleted while it waited. No pod has seen it, even if it is complete.
func (c *Cloner) remove(ctx context.Context, claim *v1.PersistentVolumeClaim, target transfer.Target) error {
	node, err := c.cluster.Nodes.Lister().Get(target.Node)
	if err != nil {
		return err
	}
	_, err = c.fill.Dispatcher.Do(ctx, dispatch.Job{
		Node: target.Node, Key: "unwanted clone " + target.Volume + " " + target.Base, Task: task.Task{Delete: &target.Location},
		Bases: c.fill.Inventories.Of(node).Bases(target.Base), Expires: true,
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
		c.fill.Events.Eventf(node, v1.EventTypeNormal, names.ReasonOrphanRemoved,
			"Removed %s, which never had a PV; it was being copied as %s for claim %s, which has been deleted", dir, target.Volume, klog.KObj(claim))
	}
	return err
}

// findLeftovers takes charge of the helpers, keys and instants that an earlier leader has left to clones.
func (c *Cloner) findLeftovers(ctx context.Context) error {
	jobs, err := c.fill.Transfers.Jobs(ctx)
	for name, targets := range jobs {
		if !strings.HasPrefix(name, volume.NamePrefix) {
			continue
		}
		c.inherit(name, func(t *trace) {
			for _, target := range targets {
				t.addReserved(target)
			}
		})
	}
	instants, listErr := c.instants.List(ctx)
	for _, entry := range instants {
		c.inherit(entry.ID, func(t *trace) { t.hasInstant = true })
	}
	return errors.Join(err, listErr)
}

func (c *Cloner) inherit(name string, change func(*trace)) {
	// A claim without a name is never found, and so counts as deleted.
	claim, inherited := &v1.PersistentVolumeClaim{}, true
	claims := c.cluster.AllClaims()
	if i := slices.IndexFunc(claims, func(claim *v1.PersistentVolumeClaim) bool { return volume.NameFor(claim) == name }); i >= 0 {
		claim, inherited = claims[i], claims[i].Spec.VolumeName != ""
	}
	c.note(name, func(t *trace) {
		if t.claim == nil {
			t.claim, t.inherited = claim, inherited
		}
		change(t)
	})
	c.cleanUps.Add(name)
}

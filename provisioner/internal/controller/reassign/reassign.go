// Package reassign corrects a volume's record when its PV is bound to another claim than it was made for, as by
// an admin, a populator or adopt --claim. After the loss of the cluster, only the record says whose the data is.
package reassign

import (
	"context"
	"errors"
	"fmt"
	"path"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/class"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/cluster"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/loop"
	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/state/inventory"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

const (
	// retryRefusal spares a disk that is away a helper every few seconds.
	retryRefusal = 5 * time.Minute
	// workers is enough for the volumes of one node to share a helper.
	workers = 16
)

// Assigner starts no helper for a volume that is still its first claim's.
type Assigner struct {
	cluster    *cluster.Cluster
	dispatcher *dispatch.Dispatcher
	loop       *loop.Loop[string]
}

// New starts to collect work, which Run does.
func New(c *cluster.Cluster, dispatcher *dispatch.Dispatcher) (*Assigner, error) {
	a := &Assigner{cluster: c, dispatcher: dispatcher}
	a.loop = loop.New("reassigned volumes", a.reconcile)
	consider := func(pv *v1.PersistentVolume) {
		if pv != nil && mayHaveChangedHands(pv) {
			a.loop.Add(pv.Name)
		}
	}
	return a, errors.Join(
		loop.OnChange(c.Volumes.Informer(), consider),
		loop.OnChange(c.Claims.Informer(), func(claim *v1.PersistentVolumeClaim) { consider(c.Volume(claim.Spec.VolumeName)) }),
	)
}

// Run works until ctx ends.
func (a *Assigner) Run(ctx context.Context) { a.loop.Run(ctx, workers) }

// mayHaveChangedHands is false if the PV shows that its record names the claim that it is bound to.
func mayHaveChangedHands(pv *v1.PersistentVolume) bool {
	ref := pv.Spec.ClaimRef
	if !volume.IsNative(pv) || pv.Status.Phase != v1.VolumeBound || ref == nil || volume.IsMoving(pv) {
		return false
	}
	if recorded, isSet := pv.Annotations[names.RecordedClaim]; isSet {
		return recorded != cache.NewObjectName(ref.Namespace, ref.Name).String()
	}
	claim := &v1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: ref.Namespace, Name: ref.Name, UID: ref.UID}}
	// A claim that was restored or undeleted has another UID, but the directory may tell its name.
	defaultDir, _ := class.Default("").Dir(pv.Name, claim)
	return pv.Name != volume.NameFor(claim) && path.Base(volume.PathOf(pv)) != defaultDir
}

func (a *Assigner) reconcile(ctx context.Context, name string) error {
	// The cache may lack the mark that the last call has just set.
	pv, err := a.cluster.Client.CoreV1().PersistentVolumes().Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	} else if err != nil || !mayHaveChangedHands(pv) {
		return err
	}
	claim := a.cluster.ClaimOf(pv)
	v, unreadable := volume.Read(pv)
	if claim == nil || unreadable != nil {
		return nil //nolint:nilerr // A change of either brings the PV here again.
	}
	node, err := a.cluster.HostOf(pv)
	if err != nil {
		return a.retryLater(ctx, pv, err)
	}
	assign := &task.Assign{Location: v.Location, Claim: task.Claim{Namespace: claim.Namespace, Name: claim.Name}, Siblings: inventory.SiblingGroup(claim)}
	_, err = a.dispatcher.Do(ctx, dispatch.Job{
		Node: node.Name, Key: "assign " + pv.Name, Task: task.Task{Assign: assign}, Bases: []task.Base{{Path: v.Base}},
	})
	// A job gives up its record a moment after its mark on the PV.
	if errors.As(err, new(*dispatch.FaultError)) && !dispatch.HasCause(err, task.Busy) {
		return a.retryLater(ctx, pv, err)
	} else if err != nil {
		return fmt.Errorf("record the claim on node %s: %w", node.Name, err)
	}
	// The helper took a while, in which a PV that has just been bound gets other marks.
	if now := a.cluster.Volume(name); now != nil && now.UID == pv.UID {
		pv = now
	}
	return a.cluster.PatchVolume(ctx, pv, func(pv *v1.PersistentVolume) {
		metav1.SetMetaDataAnnotation(&pv.ObjectMeta, names.RecordedClaim, cache.MetaObjectToName(claim).String())
	})
}

func (a *Assigner) retryLater(ctx context.Context, pv *v1.PersistentVolume, cause error) error {
	klog.FromContext(ctx).Info("Cannot record a volume's new claim yet", "pv", pv.Name, "cause", cause)
	a.loop.AddAfter(pv.Name, retryRefusal)
	return nil
}

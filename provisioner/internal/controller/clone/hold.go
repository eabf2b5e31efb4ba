package clone

import (
	"context"
	"errors"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/retry"
	storagehelpers "k8s.io/component-helpers/storage/volume"

	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/cluster"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/loop"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
)

// hold keeps the source from being deleted. Call it just before the copy starts.
func (s *Source) hold(ctx context.Context, c *cluster.Cluster) error {
	if s.Claim == nil {
		return nil // The snapshot-controller holds a snapshot that a Pending claim names.
	}
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		live, err := c.Client.CoreV1().PersistentVolumeClaims(s.Claim.Namespace).Get(ctx, s.Claim.Name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return nil
		} else if err != nil {
			return err
		}
		// A claim that is being deleted takes no new finalizer. The Guard then keeps its volume.
		if live.UID != s.Claim.UID || live.DeletionTimestamp != nil || isHeld(live) {
			return nil
		}
		return c.PatchClaim(ctx, live, func(claim *v1.PersistentVolumeClaim) {
			claim.Finalizers = append(claim.Finalizers, names.CloneSourceFinalizer)
		})
	})
	if err != nil {
		return fmt.Errorf("cannot clone claim %s: %w", s.Claim.Name, err)
	}
	return nil
}

// Finalizers takes the finalizer off each source once no copy of it is under way. It goes by
// the claims alone, so a restart cannot strand a source.
type Finalizers struct {
	cluster *cluster.Cluster
	loop    *loop.Loop[cache.ObjectName]
}

// NewFinalizers starts to collect work, which Run does.
func NewFinalizers(c *cluster.Cluster) (*Finalizers, error) {
	r := &Finalizers{cluster: c}
	r.loop = loop.New("clone sources", r.removeIfUnused)
	changed := func(claim *v1.PersistentVolumeClaim) {
		if isHeld(claim) {
			r.loop.Add(cache.MetaObjectToName(claim))
		}
		if source := SourceName(claim); source != "" {
			r.loop.Add(cache.NewObjectName(claim.Namespace, source))
		}
	}
	return r, errors.Join(loop.OnChange(c.Claims.Informer(), changed), loop.OnDelete(c.Claims.Informer(), changed))
}

// Run works until ctx ends.
func (r *Finalizers) Run(ctx context.Context) { r.loop.Run(ctx, 1) }

func (r *Finalizers) removeIfUnused(ctx context.Context, name cache.ObjectName) error {
	claims := r.cluster.Claims.Lister().PersistentVolumeClaims(name.Namespace)
	source, err := claims.Get(name.Name)
	if err != nil || !isHeld(source) {
		return nil //nolint:nilerr // A source that is gone has no finalizer.
	}
	neighbours, err := claims.List(labels.Everything())
	if err != nil {
		return err
	}
	if slices.ContainsFunc(neighbours, func(claim *v1.PersistentVolumeClaim) bool {
		return SourceName(claim) == source.Name && claim.Spec.VolumeName == "" &&
			metav1.HasAnnotation(claim.ObjectMeta, storagehelpers.AnnSelectedNode)
	}) {
		return nil
	}
	return r.cluster.PatchClaim(ctx, source, func(claim *v1.PersistentVolumeClaim) {
		claim.Finalizers = slices.DeleteFunc(claim.Finalizers, func(f string) bool { return f == names.CloneSourceFinalizer })
	})
}

func isHeld(claim *v1.PersistentVolumeClaim) bool {
	return slices.Contains(claim.Finalizers, names.CloneSourceFinalizer)
}

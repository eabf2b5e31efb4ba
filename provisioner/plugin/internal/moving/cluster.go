// Package moving asks the controller for moves, and reads how they go. It moves nothing itself.
package moving

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/retry"

	"github.com/anynode-storage/anynode/provisioner/internal/move"
	"github.com/anynode-storage/anynode/provisioner/internal/state/journal"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/install"
)

// Cluster is a cluster with anynode in it.
type Cluster struct {
	Client  kubernetes.Interface
	Install install.Install
	Moves   journal.Journal[move.Job]
	Imports journal.Journal[move.Import]
}

// New fails if there is no controller to do the work.
func New(client kubernetes.Interface, installed install.Install) (*Cluster, error) {
	if installed.Deployment == nil {
		return nil, errors.New("anynode's controller, which does the copying, was not found; install it, or correct --install-namespace")
	}
	namespace := installed.Deployment.Namespace
	return &Cluster{Client: client, Install: installed, Moves: move.Journal(client, namespace), Imports: move.Imports(client, namespace)}, nil
}

// World reads all that a plan is made from.
func (c *Cluster) World(ctx context.Context) (*move.World, error) {
	all := metav1.ListOptions{}
	volumes, volumesErr := c.Client.CoreV1().PersistentVolumes().List(ctx, all)
	claims, claimsErr := c.Client.CoreV1().PersistentVolumeClaims(metav1.NamespaceAll).List(ctx, all)
	classes, classesErr := c.Client.StorageV1().StorageClasses().List(ctx, all)
	if err := cmp.Or(volumesErr, claimsErr, classesErr); err != nil {
		return nil, err
	}
	world := &move.World{
		Volumes: pointers(volumes.Items), Claims: pointers(claims.Items), Classes: pointers(classes.Items),
		Resolve: c.Install.Resolve, Takeover: c.Install.Takeover,
	}
	return world, world.Read(ctx, c.Client)
}

func pointers[T any](items []T) []*T {
	all := make([]*T, len(items))
	for i := range items {
		all[i] = &items[i]
	}
	return all
}

// EditVolume changes a PV. A move may be replacing it just then, so one that is missing is tried again.
func (c *Cluster) EditVolume(ctx context.Context, name string, edit func(*v1.PersistentVolume)) error {
	volumes := c.Client.CoreV1().PersistentVolumes()
	passes := func(err error) bool { return apierrors.IsConflict(err) || apierrors.IsNotFound(err) }
	err := retry.OnError(wait.Backoff{Steps: 20, Duration: 100 * time.Millisecond}, passes, func() error {
		pv, err := volumes.Get(ctx, name, metav1.GetOptions{})
		if err == nil {
			edit(pv)
			_, err = volumes.Update(ctx, pv, metav1.UpdateOptions{})
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("annotate PV %s: %w", name, err)
	}
	return nil
}

// SetEvacuating gives a node the taint that has its volumes moved away, or takes it off.
func (c *Cluster) SetEvacuating(ctx context.Context, name string, evacuating bool) error {
	nodes := c.Client.CoreV1().Nodes()
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		node, err := nodes.Get(ctx, name, metav1.GetOptions{})
		if err != nil || move.IsEvacuating(node) == evacuating {
			return err
		}
		if node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, move.IsEvacuateTaint); evacuating {
			node.Spec.Taints = append(node.Spec.Taints, move.EvacuateTaint())
		}
		_, err = nodes.Update(ctx, node, metav1.UpdateOptions{})
		return err
	})
}

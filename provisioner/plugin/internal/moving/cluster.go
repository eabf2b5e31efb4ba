// Package moving asks the controller for moves, and reads how they go. It moves nothing itself.
package moving

import (
	"context"
	"errors"
	"fmt"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/retry"

	"github.com/anynode-storage/anynode/provisioner/internal/move"
	"github.com/anynode-storage/anynode/provisioner/internal/state"
	"github.com/anynode-storage/anynode/provisioner/internal/state/journal"
	"github.com/anynode-storage/anynode/provisioner/internal/volume/exchange"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/install"
)

// Cluster is a cluster with anynode in it.
type Cluster struct {
	Client  kubernetes.Interface
	Install install.Install
	Moves   journal.Journal[move.Job]
	Imports journal.Journal[move.Import]
	// Exchanges are the rollbacks and the undeletes. They are only read.
	Exchanges journal.Journal[exchange.Summary]
}

// New fails if there is no controller to do the work.
func New(client kubernetes.Interface, installed install.Install) (*Cluster, error) {
	if installed.Deployment == nil {
		return nil, errors.New("anynode's controller, which does the copying, was not found; install it, or correct --install-namespace")
	}
	namespace := installed.Deployment.Namespace
	return &Cluster{
		Client: client, Install: installed, Moves: move.Journal(client, namespace), Imports: move.Imports(client, namespace),
		Exchanges: journal.Open[exchange.Summary](client, namespace, exchange.JournalKind),
	}, nil
}

// World reads the view that a plan is made from.
func (c *Cluster) World(ctx context.Context) (*move.World, error) {
	view, err := state.Read(ctx, c.Client)
	if err != nil {
		return nil, err
	}
	return &move.World{View: view, Client: c.Client, Resolve: c.Install.Resolve, Takeover: c.Install.Takeover}, nil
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

// EditNode changes a node, and writes nothing if edit does not.
func (c *Cluster) EditNode(ctx context.Context, name string, edit func(*v1.Node)) error {
	nodes := c.Client.CoreV1().Nodes()
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		node, err := nodes.Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		edited := node.DeepCopy()
		edit(edited)
		if !equality.Semantic.DeepEqual(node, edited) {
			_, err = nodes.Update(ctx, edited, metav1.UpdateOptions{})
		}
		return err
	})
}

// Package library runs sig-storage-lib-external-provisioner, which watches claims and PVs,
// asks for volumes to be made and deleted, and saves and removes the PVs.
// No other package imports it, so all that adapts it or works around it is here.
package library

import (
	"context"
	"errors"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/record"
	"k8s.io/klog/v2"
	"sigs.k8s.io/sig-storage-lib-external-provisioner/v10/controller"

	"github.com/anynode-storage/anynode/provisioner/internal/controller/clone"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/provision"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/reclaim"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/reclaim/keeper"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/cluster"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/loop"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
)

// workers is the most claims, and the most PVs, that can wait for helpers at once.
// It is above what one node's burst takes, so that other nodes are served meanwhile. Clones may keep a quarter of them for their whole copy.
const workers = 4 * clone.MaxWorkers

// Handlers do the work that the library asks for.
type Handlers struct {
	Creator *provision.Creator
	Keeper  *keeper.Keeper
	Deleter *reclaim.Deleter
	Events  record.EventRecorder
	// Takeover is nil if no provisioner is being replaced.
	Takeover Takeover
}

// Takeover has a say in the claims and PVs of a provisioner that anynode replaces.
type Takeover interface {
	// Admits says whether work on the claim may begin.
	Admits(*v1.PersistentVolumeClaim) bool
	// Hides says whether the PV must be left entirely alone.
	Hides(*v1.PersistentVolume) bool
	// CheckDelete says why the PV's data must be kept.
	CheckDelete(context.Context, *v1.PersistentVolume) error
}

// Controller is the library's controller. Its life has three steps: New, Connect and Run.
type Controller struct {
	library  *controller.ProvisionController
	handlers Handlers
	// subscriptions are the event handlers that the library has asked for.
	subscriptions []func() error
}

// New must be called before any cache, Lease or other user of client-go has started. The library's
// constructor writes to client-go's global scheme, which has no lock, and every response is decoded with it.
// oldName is the provisioner that anynode replaces, or empty.
func New(ctx context.Context, view *cluster.Cluster, oldName string) *Controller {
	c := &Controller{}
	var oldNames []string
	if oldName != "" {
		oldNames = []string{oldName}
	}
	c.library = controller.NewProvisionController(klog.FromContext(ctx),
		savingClient{view.Client, &c.handlers}, names.Provisioner, newProvisioner(&c.handlers),
		controller.AdditionalProvisionerNames(oldNames),
		controller.ClaimsInformer(deferredInformer{view.Claims.Informer(), c}),
		controller.VolumesInformer(volumeInformer{deferredInformer{view.Volumes.Informer(), c}, &c.handlers}),
		controller.ClassesInformer(view.Classes.Informer()),
		controller.NodesLister(view.Nodes.Lister()),
		controller.ResyncPeriod(0),
		controller.Threadiness(workers),
		// The library's own leader election exits the process when it stops, and would not cover anynode's other controllers.
		controller.LeaderElection(false),
		// Without the finalizer, a PV that is deleted before its claim would leak its directory.
		controller.AddFinalizer(true),
		// Zero is "never give up".
		controller.FailedProvisionThreshold(0),
		controller.FailedDeleteThreshold(0),
		controller.RateLimiter(loop.Backoff[any]()),
		// Selects the store that retries for ever. The default one deletes the volume
		// after five failed saves, even if one of them took effect.
		controller.CreateProvisionedPVLimiter(loop.Backoff[any]()),
	)
	return c
}

// Connect gives the library its handlers, which only a leader has, and starts to queue claims and PVs.
func (c *Controller) Connect(handlers Handlers) error {
	c.handlers = handlers
	var err error
	for _, subscribe := range c.subscriptions {
		err = errors.Join(err, subscribe())
	}
	return err
}

// Run works until ctx ends. It does not wait for its workers, since the library offers no way to.
func (c *Controller) Run(ctx context.Context) { c.library.Run(ctx) }

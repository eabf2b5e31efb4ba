package provisioner

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"

	snapshotclient "github.com/kubernetes-csi/external-snapshotter/client/v8/clientset/versioned/typed/volumesnapshot/v1"
	"github.com/prometheus/client_golang/prometheus"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/record"

	"github.com/anynode-storage/anynode/helperpod"
	"github.com/anynode-storage/anynode/provisioner/internal/class"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/capacity"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/clone"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/fill"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/fill/instant"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/fill/transfer"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/monitor/hung"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/monitor/metrics"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/monitor/mountlog"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/monitor/usage"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/nodeloss"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/orphan"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/protect"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/provision"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/provision/nodepick"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/reassign"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/reclaim"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/reclaim/keeper"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/reclaim/rebind"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/resize"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/cluster"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/direct"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/jobs"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/library"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/takeover"
	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
)

// controllers is all that runs on the leader.
type controllers struct {
	options   Options
	namespace string
	cluster   *cluster.Cluster
	snapshots snapshotclient.SnapshotV1Interface
	registry  prometheus.Registerer
	library   *library.Controller

	// build makes these, for any feature to use.
	owners      []metav1.OwnerReference
	events      record.EventRecorder
	dispatcher  *dispatch.Dispatcher
	transfers   *transfer.Runner
	inventories cluster.Inventories
	filler      *fill.Filler
	taker       *instant.Taker
	jobs        *jobs.Host
	removals    reclaim.Planner
	restored    rebind.Judge
	sweeper     *orphan.Sweeper

	parts []part
}

// addFeatures has one line for each feature. A feature that an option turns on has a method, like addCapacity.
func (c *controllers) addFeatures() error {
	return errors.Join(
		c.addMetrics(),
		c.add(nodepick.NewPinnedPods(c.cluster, c.inventories.Classes)),
		c.add(clone.NewFinalizers(c.cluster)),
		c.add(resize.New(c.inventories, c.dispatcher, c.events)),
		c.add(reassign.New(c.cluster, c.dispatcher)),
		c.addCapacity(),
		c.addNodeLoss(),
		c.addNodeProtection(),
		c.add(hung.NewWatcher(c.inventories, c.dispatcher, c.events), nil),
		c.addMoves(),
		c.addExchanges(),
		c.addSnapshots(),
		c.add(clone.NewNotices(c.inventories, c.events)),
		c.add(rebind.NewBinder(c.cluster, c.restored, c.events)),
	)
}

// build makes what the features share, and then the features. No helper starts once mayStart fails.
func (c *controllers) build(ctx context.Context, mayStart func() error) (err error) {
	if err := c.readDeployment(ctx); err != nil {
		return err
	}
	c.events = newRecorder(ctx, c.cluster.Client)
	shortcut, err := c.shortcut(ctx)
	if err != nil {
		return err
	}
	replica, err := os.Hostname()
	if err != nil {
		return fmt.Errorf("name this replica: %w", err)
	}
	c.dispatcher = dispatch.New(ctx, c.cluster.Client, dispatch.Config{
		Settings: c.options.helper, Namespace: c.namespace, StartedBy: names.ByController, Owners: c.owners, Shortcut: shortcut,
		Replica: replica, MayStart: mayStart,
	})
	c.transfers = &transfer.Runner{Client: c.cluster.Client, Namespace: c.namespace, Dispatcher: c.dispatcher, Owners: c.owners}
	history := mountlog.Config{Namespace: c.namespace, Owners: c.owners, GracePeriod: c.options.goneGracePeriod}
	if err := c.add(mountlog.New(ctx, c.cluster, c.dispatcher, history)); err != nil {
		return err
	}
	if err := c.addVolumes(ctx); err != nil {
		return err
	}
	return c.addFeatures()
}

// addVolumes adds the creating and deleting of volumes, and settles which classes are served.
func (c *controllers) addVolumes(ctx context.Context) error {
	handlers := library.Handlers{Events: c.events}
	classes, plan := class.Resolver(class.Native), reclaim.Native(c.cluster)
	c.filler = &fill.Filler{
		Dispatcher: c.dispatcher, Transfers: c.transfers, Events: c.events,
		GoneGracePeriod: c.options.goneGracePeriod, BytesPerSecond: c.options.moves.bandwidthLimit.Value(),
	}
	c.restored = rebind.Native
	var guards []reclaim.Guard
	if c.options.takeover != "" {
		old, err := takeover.New(ctx, takeover.Config{Provisioner: c.options.takeover, Namespace: c.namespace, Cluster: c.cluster, Events: c.events})
		if err := c.add(old, err); err != nil {
			return err
		}
		handlers.Takeover, classes, plan, guards = old, old.Resolver(classes), old.Planner(plan), []reclaim.Guard{old.Guard}
		c.filler.Mark, c.restored = old.Mark, old.Judge(c.restored)
	}
	if c.options.snapshots {
		classes = classes.WithSubvolumes()
	}
	c.inventories, c.removals = cluster.Inventories{Cluster: c.cluster, Classes: classes}, plan
	c.filler.Inventories = c.inventories
	taker, err := instant.New(instant.Config{Inventories: c.inventories, Dispatcher: c.dispatcher, Events: c.events, Namespace: c.namespace, Registry: c.registry})
	if err := c.add(taker, err); err != nil {
		return err
	}
	c.taker = taker

	clones, err := c.addSweeperAndCloner()
	if err != nil {
		return err
	}
	refusals := &provision.Refusals{}
	c.dispatcher.Observe(refusals.Observe)
	handlers.Creator = &provision.Creator{
		Cluster: c.cluster, Classes: classes, Filler: c.filler, Cloner: clones, Refusals: refusals, Restored: c.restored, Events: c.events,
		Snapshots: c.snapshotAPI(), Takeover: c.options.takeover,
	}
	removals, err := reclaim.NewRemovals(c.cluster, c.dispatcher, c.events)
	if err := c.add(removals, err); err != nil {
		return err
	}
	handlers.Deleter = &reclaim.Deleter{
		Cluster: c.cluster, Plan: plan, Guards: append(guards, c.sourceGuards()...), Removals: removals, Dispatcher: c.dispatcher, Events: c.events,
		GracePeriod: c.options.goneGracePeriod,
	}
	handlers.Keeper, err = keeper.New(c.cluster, c.events, c.options.takeover)
	return errors.Join(c.add(handlers.Keeper, err), c.add(c.library, c.library.Connect(handlers)))
}

func (c *controllers) addSweeperAndCloner() (clones *clone.Cloner, err error) {
	c.jobs = &jobs.Host{Transfers: c.transfers}
	c.sweeper, err = orphan.NewSweeper(c.inventories, c.dispatcher, c.events, c.jobs.Lasts)
	if err := c.add(c.sweeper, err); err != nil {
		return nil, err
	}
	c.jobs.OnEnded = c.sweeper.JobEnded
	c.parts = append(c.parts, c.jobs)
	clones, err = clone.New(c.filler, c.taker, c.namespace, c.sweeper.Sweep)
	return clones, c.add(clones, err)
}

func (c *controllers) shortcut(ctx context.Context) (helperpod.Shortcut, error) {
	if !c.options.answerIP.IsValid() {
		return nil, nil
	}
	return direct.Listen(ctx, netip.AddrPortFrom(c.options.answerIP, direct.Port), c.cluster.Client.CoreV1().Secrets(c.namespace))
}

// addMetrics also adds the monitor that keeps them current, if that is turned on.
func (c *controllers) addMetrics() error {
	var monitor *usage.Monitor
	if c.options.monitoringInterval > 0 {
		monitor = usage.New(c.inventories, c.dispatcher, c.events, usage.Config{Interval: c.options.monitoringInterval, Takeover: c.options.takeover})
		c.parts = append(c.parts, monitor)
	}
	return metrics.Register(c.registry, c.dispatcher, c.inventories, c.sweeper, monitor)
}

func (c *controllers) addNodeLoss() error {
	if !c.options.recreateOnNodeLoss {
		return nodeloss.WarnOfClasses(c.cluster, c.events)
	}
	return c.add(nodeloss.New(c.cluster, c.events, c.options.goneGracePeriod))
}

func (c *controllers) addNodeProtection() error {
	if !c.options.protectNodes {
		return nil
	}
	return c.add(protect.New(c.cluster, c.dispatcher, protect.Config{Namespace: c.namespace, Takeover: c.options.takeover, Snapshots: c.snapshotAPI()}))
}

func (c *controllers) addCapacity() error {
	if !c.options.publishCapacity {
		return nil
	}
	config := capacity.Config{Namespace: c.namespace, Owners: c.owners, Recheck: c.options.monitoringInterval}
	return c.add(capacity.New(c.inventories, c.dispatcher, c.events, config))
}

// readDeployment finds the helpers' owner and their image.
func (c *controllers) readDeployment(ctx context.Context) error {
	if c.options.deployment == "" {
		return nil
	}
	deployment, err := c.cluster.Client.AppsV1().Deployments(c.namespace).Get(ctx, c.options.deployment, metav1.GetOptions{})
	if err != nil {
		return fmt.Errorf("cannot read --deployment %s in namespace %s: %w", c.options.deployment, c.namespace, err)
	}
	c.options.helper.FollowImage(deployment)
	c.owners = []metav1.OwnerReference{{
		APIVersion: appsv1.SchemeGroupVersion.String(), Kind: "Deployment", Name: deployment.Name, UID: deployment.UID,
	}}
	return nil
}

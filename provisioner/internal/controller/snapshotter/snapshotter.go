// Package snapshotter serves VolumeSnapshots in the place of a CSI driver and its sidecar.
//
// It makes a snapshot's content, takes the snapshot once the cluster's snapshot-controller has bound
// the two, and removes the data when the content is deleted. The content is the job's whole journal.
package snapshotter

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilcache "k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"
	"k8s.io/klog/v2"

	"github.com/anynode-storage/anynode/provisioner/internal/controller/fill"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/fill/instant"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/cluster"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/loop"
	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
	"github.com/anynode-storage/anynode/provisioner/internal/move"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/snapshot"
)

const (
	// crdInterval is how often a cluster without the CRDs is asked for them again.
	crdInterval = 10 * time.Second
	// contentWorkers lets the snapshots of a whole workload ride in one helper.
	contentWorkers = 32
)

// Config is what a Snapshotter works with.
type Config struct {
	API         snapshot.Client
	Inventories cluster.Inventories
	Dispatcher  *dispatch.Dispatcher
	Filler      *fill.Filler
	Taker       *instant.Taker
	Events      record.EventRecorder
	// GracePeriod is how long a deleted content waits for a node or a disk that is gone.
	GracePeriod time.Duration
}

// Snapshotter has one loop for the snapshots that need a content, one for the contents, and one for the deleted claims that they hold.
type Snapshotter struct {
	Config
	cluster *cluster.Cluster

	snapshots watched[snapshot.Snapshot]
	contents  watched[snapshot.Content]
	classes   watched[snapshot.Class]

	snapshotLoop *loop.Loop[cache.ObjectName]
	contentLoop  *loop.Loop[string]
	claimLoop    *loop.Loop[cache.ObjectName]
	// recentlyShown has the names of the contents whose cause for waiting has just been written.
	recentlyShown *utilcache.Expiring
	// carrying is held while a snapshot is copied to another disk.
	carrying sync.Mutex
}

// New starts to collect work, which Run does.
func New(config Config) (*Snapshotter, error) {
	s := &Snapshotter{Config: config, cluster: config.Inventories.Cluster, recentlyShown: utilcache.NewExpiring()}
	s.snapshotLoop, s.contentLoop = loop.New("snapshots", s.reconcileSnapshot), loop.New("snapshot contents", s.reconcileContent)
	s.claimLoop = loop.New("snapshot sources", s.releaseDeletedClaim)
	err := errors.Join(
		s.snapshots.init(listWatch(s.API, s.API.VolumeSnapshots(metav1.NamespaceAll)), &snapshot.Snapshot{}),
		s.contents.init(listWatch(s.API, s.API.VolumeSnapshotContents()), &snapshot.Content{}),
		s.classes.init(listWatch(s.API, s.API.VolumeSnapshotClasses()), &snapshot.Class{}),
	)
	return s, errors.Join(err,
		loop.OnChange(s.snapshots.informer, s.snapshotChanged),
		loop.OnDelete(s.snapshots.informer, s.snapshotChanged),
		loop.OnChange(s.contents.informer, func(content *snapshot.Content) {
			s.contentLoop.Add(content.Name)
			if stored, err := snapshot.Read(content); err == nil {
				s.claimLoop.Add(cache.NewObjectName(content.Spec.VolumeSnapshotRef.Namespace, stored.Claim))
			}
		}),
		loop.OnChange(s.classes.informer, func(*snapshot.Class) {
			for _, waiting := range s.snapshots.all() {
				s.snapshotChanged(waiting)
			}
		}),
		loop.OnChange(s.cluster.Volumes.Informer(), func(pv *v1.PersistentVolume) {
			if claim := pv.Spec.ClaimRef; claim != nil {
				s.contentsChanged(s.contents.in(claim.Namespace))
			}
		}),
		s.watchNodes(),
		loop.OnChange(s.cluster.Claims.Informer(), func(claim *v1.PersistentVolumeClaim) {
			if isHeldAfterDeletion(claim) {
				s.claimLoop.Add(cache.MetaObjectToName(claim))
			}
			for _, waiting := range s.snapshotsWaitingFor(claim) {
				s.snapshotChanged(waiting)
			}
		}),
	)
}

// watchNodes heeds a node that comes or goes, is labelled or is evacuated. It ignores every other change, of which a large cluster has many.
func (s *Snapshotter) watchNodes() error {
	_, err := s.cluster.Nodes.Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(any) { s.contentsChanged(s.contents.all()) },
		DeleteFunc: func(any) { s.contentsChanged(s.contents.all()) },
		UpdateFunc: func(oldObject, newObject any) {
			before, now := oldObject.(*v1.Node), newObject.(*v1.Node)
			hasSameDrives := before.Annotations[names.EvacuatePaths] == now.Annotations[names.EvacuatePaths]
			hasSameEvacuation := hasSameDrives && move.IsEvacuating(before) == move.IsEvacuating(now)
			if !hasSameEvacuation || !maps.Equal(before.Labels, now.Labels) {
				s.contentsChanged(s.contents.all())
			}
		},
	})
	return err
}

func (s *Snapshotter) contentsChanged(contents []*snapshot.Content) {
	for _, content := range contents {
		s.contentLoop.Add(content.Name)
	}
}

func (s *Snapshotter) snapshotChanged(changed *snapshot.Snapshot) {
	s.snapshotLoop.Add(cache.MetaObjectToName(changed))
	s.contentLoop.Add(snapshot.ContentName(changed))
	s.contentLoop.Add(snapshot.ContentOf(changed))
	s.claimLoop.Add(claimOf(changed))
}

// snapshotsWaitingFor returns the claim's snapshots that are still wanted, and may yet be taken.
func (s *Snapshotter) snapshotsWaitingFor(claim *v1.PersistentVolumeClaim) (waiting []*snapshot.Snapshot) {
	for _, other := range s.snapshots.in(claim.Namespace) {
		if !isAskedOf(other, claim.Name) {
			continue
		}
		if content := s.contents.get(cache.ObjectName{Name: snapshot.ContentName(other)}); content == nil || needsSource(content) {
			waiting = append(waiting, other)
		}
	}
	return waiting
}

// Run works until ctx ends. It holds up nothing else while the cluster lacks the CRDs.
func (s *Snapshotter) Run(ctx context.Context) {
	if !s.awaitCRDs(ctx) {
		return
	}
	var running sync.WaitGroup
	defer running.Wait()
	var synced []cache.InformerSynced
	for _, informer := range []cache.SharedIndexInformer{s.snapshots.informer, s.contents.informer, s.classes.informer} {
		running.Go(func() { informer.RunWithContext(ctx) })
		synced = append(synced, informer.HasSynced)
	}
	if cache.WaitForCacheSync(ctx.Done(), synced...) {
		running.Go(func() { s.snapshotLoop.Run(ctx, 4) })
		running.Go(func() { s.claimLoop.Run(ctx, 1) })
		s.contentLoop.Run(ctx, contentWorkers)
	}
}

func (s *Snapshotter) awaitCRDs(ctx context.Context) bool {
	var told sync.Once
	return nil == wait.PollUntilContextCancel(ctx, crdInterval, true, func(ctx context.Context) (bool, error) {
		_, err := s.API.VolumeSnapshotClasses().List(ctx, metav1.ListOptions{})
		if err != nil {
			told.Do(func() { klog.FromContext(ctx).Info("Snapshots wait for the VolumeSnapshot CRDs", "cause", err) })
		}
		return err == nil, nil
	})
}

func (s *Snapshotter) warn(about *v1.ObjectReference, cause error) {
	s.Events.Event(about, v1.EventTypeWarning, names.ReasonSnapshotWaits, labelled(cause))
}

// Package orphan looks for directories that have no PV, where there is reason to
// expect one. It removes those that hold nothing, and reports the others.
package orphan

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"

	"k8s.io/klog/v2"

	"golang.org/x/sync/errgroup"
	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/record"
	storagehelpers "k8s.io/component-helpers/storage/volume"

	"github.com/anynode-storage/anynode/helperpod"
	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/cluster"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/loop"
	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/state/inventory"
	"github.com/anynode-storage/anynode/provisioner/internal/state/share"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

// Sweeper scans a node when there is a reason to.
type Sweeper struct {
	cluster     *cluster.Cluster
	inventories cluster.Inventories
	dispatcher  *dispatch.Dispatcher
	events      record.EventRecorder
	jobLasts    JobLasts
	loop        *loop.Loop[string]
	// shares scans a node's shares, with workers of its own, which one that hangs may use up.
	shares  *loop.Loop[string]
	looks   *loop.Loop[string]
	waiting waitList
	absent  absentDisks
	tallies tallies

	mu sync.Mutex
	// orphans are the paths that the last scan of each node left alone. Those on shares are under share.AnyNode.
	orphans map[string][]string
}

// NewSweeper starts to collect work, which Run does.
func NewSweeper(inventories cluster.Inventories, dispatcher *dispatch.Dispatcher, events record.EventRecorder, jobLasts JobLasts) (*Sweeper, error) {
	s := &Sweeper{cluster: inventories.Cluster, inventories: inventories, dispatcher: dispatcher, events: events, jobLasts: jobLasts, orphans: map[string][]string{}}
	s.tallies = tallies{onQuiet: s.sweepIfTallyChanged, byNode: map[string]*tally{}}
	s.loop, s.looks = loop.New("orphans", s.sweep), loop.New("absent disks", s.lookForDisks)
	s.shares = loop.New("orphans on shares", s.sweepShares)
	s.absent.absences = map[nodePath]absence{}
	s.awaitReturningDisks()
	dispatcher.Observe(s.tallies.note)
	dispatcher.Observe(func(report dispatch.Report) {
		if report.Work.MakesVolumes() && mayHaveRun(report.Err) {
			s.Sweep(report.Node)
		}
	})
	// The node's next create does not wait for that scan.
	dispatcher.OnFinished(func(job dispatch.Finished) {
		if job.Task.Create != nil && mayHaveRun(job.Err) {
			s.cluster.Mounts.NoteUnanswered(job.Node, job.Task.BasePaths())
		}
	})
	dispatcher.OnAbandoned(func(job dispatch.Job) {
		if job.Task.Create != nil {
			s.Sweep(job.Node)
		}
	})
	settled := func(claim *v1.PersistentVolumeClaim) { s.Sweep(s.waiting.take(volume.NameFor(claim))...) }
	return s, errors.Join(
		loop.OnDelete(s.cluster.Claims.Informer(), settled),
		loop.OnChange(s.cluster.Claims.Informer(), func(claim *v1.PersistentVolumeClaim) {
			if claim.Spec.VolumeName != "" {
				settled(claim)
			}
		}),
		loop.OnDelete(s.cluster.Nodes.Informer(), func(node *v1.Node) {
			s.absent.forget(node.Name)
			s.tallies.forget(node.Name)
			s.Sweep(node.Name)
		}),
		loop.OnChange(s.cluster.Volumes.Informer(), s.sweepIfAdopted),
		s.sweepReturningNodes(),
	)
}

// mayHaveRun says whether a helper that gave no answer may still have done its work. That includes a pod that was
// given up while the kubelet was retrying its image or container, since it can start just as it is being deleted.
func mayHaveRun(err error) bool {
	start, ok := errors.AsType[*helperpod.StartError](err)
	return errors.Is(err, helperpod.ErrUnknown) || ok && (start.Stage == helperpod.StageImage || start.Stage == helperpod.StageContainer)
}

// Sweep asks for the nodes to be scanned.
func (s *Sweeper) Sweep(nodes ...string) {
	for _, node := range nodes {
		s.loop.Add(node)
		s.shares.Add(node)
	}
}

// SweepInterrupted asks for a scan wherever a claim is waiting for its volume. At
// start-up, those are nodes on which an earlier process may have been cut short.
func (s *Sweeper) SweepInterrupted() {
	for _, claim := range s.cluster.AllClaims() {
		storageClass, err := s.cluster.Classes.Lister().Get(storagehelpers.GetPersistentVolumeClaimClass(claim))
		node := claim.Annotations[storagehelpers.AnnSelectedNode]
		if err != nil || node == "" || claim.Spec.VolumeName != "" {
			continue
		}
		if c, _ := s.inventories.Classes(storageClass, claim); c != nil {
			s.Sweep(node)
			if chosen := s.cluster.Node(node); chosen != nil {
				s.cluster.Mounts.NoteUnanswered(node, c.PathsOn(chosen))
			}
		}
	}
}

// Counts returns how many orphans each node had at its last scan.
func (s *Sweeper) Counts() map[string]int {
	s.mu.Lock()
	defer s.mu.Unlock()
	counts := make(map[string]int, len(s.orphans))
	for node, orphans := range s.orphans {
		counts[node] = len(orphans)
	}
	return counts
}

// sweepIfAdopted scans a node again when one of its orphans gets a PV, so that the metric stops counting it.
func (s *Sweeper) sweepIfAdopted(pv *v1.PersistentVolume) {
	s.mu.Lock()
	defer s.mu.Unlock()
	node, dir := pv.Annotations[names.Node], volume.PathOf(pv)
	if slices.Contains(s.orphans[node], dir) || slices.Contains(s.orphans[share.AnyNode], dir) {
		s.Sweep(node)
	}
}

// Run works until ctx ends.
func (s *Sweeper) Run(ctx context.Context) {
	var looking sync.WaitGroup
	looking.Go(func() { s.looks.Run(ctx, 4) })
	looking.Go(func() { s.shares.Run(ctx, 2) })
	s.loop.Run(ctx, 4)
	looking.Wait()
}

func (s *Sweeper) sweep(ctx context.Context, nodeName string) error {
	node, err := s.cluster.Nodes.Lister().Get(nodeName)
	if err != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.orphans, nodeName)
		return nil // A node that is gone has no orphans.
	}
	inventory := s.inventories.Of(node)
	return s.sweepBases(ctx, node, inventory, inventory.AllBases(), nodeName)
}

func (s *Sweeper) sweepShares(ctx context.Context, nodeName string) error {
	node := s.cluster.Node(nodeName)
	if node == nil {
		return nil
	}
	inventory := s.inventories.Of(node)
	if shares := inventory.Shares(); len(shares) > 0 {
		return s.sweepBases(ctx, node, inventory, shares, share.AnyNode)
	}
	return nil
}

// sweepBases counts the orphans that it leaves as those of the owner.
func (s *Sweeper) sweepBases(ctx context.Context, node *v1.Node, inventory *inventory.Inventory, bases []task.Base, owner string) error {
	scan, err := s.dispatcher.Do(ctx, dispatch.Job{
		Node: node.Name, Key: "orphans of " + owner, Task: task.Task{Scan: &task.Scan{Volumes: true}}, Bases: bases,
	})
	if err != nil {
		return fmt.Errorf("scan: %w", err)
	}

	// The limit lets the removals fill one helper. More at once would
	// crowd out other API requests, including the Lease's renewal.
	kept, problems := make([]bool, len(scan.Volumes)), make([]error, len(scan.Volumes))
	nodes := s.cluster.AllNodes()
	var removing errgroup.Group
	removing.SetLimit(task.MaxTasks)
	for i, found := range scan.Volumes {
		if pv, err := s.cluster.Volumes.Lister().Get(found.Volume); err != nil || volume.Recorded(node, found.Location).UseBy(pv, nodes) != volume.Own {
			removing.Go(func() error {
				kept[i], problems[i] = s.removeIfEmptyOrphan(ctx, node, found, inventory.Bases(found.Base))
				return nil
			})
		}
	}
	_ = removing.Wait() // Each keeps its own error.
	for _, found := range scan.Held {
		problems = append(problems, s.removeIfUnusedReservation(ctx, node, found, inventory.Bases(found.Base)))
	}

	var orphans []string
	var left []task.Volume
	for i, found := range scan.Volumes {
		if kept[i] {
			orphans = append(orphans, path.Join(found.Base, found.Dir))
			left = append(left, found)
		}
	}
	s.tallies.explain(node.Name, left)
	// A node that lacks the shares knows nothing of their orphans.
	if owner == node.Name || slices.ContainsFunc(bases, func(base task.Base) bool { return scan.Disks[base.Path].ID != "" }) {
		s.report(node, owner, orphans, scan.Disks)
	}
	return errors.Join(problems...)
}

// removeIfEmptyOrphan removes the volume if it is an orphan that holds nothing, and says whether an orphan is left.
func (s *Sweeper) removeIfEmptyOrphan(ctx context.Context, node *v1.Node, found task.Volume, bases []task.Base) (kept bool, err error) {
	verdict, err := s.judge(ctx, node, found)
	if err != nil || verdict == inUse {
		return false, err
	}
	if verdict == wanted || found.State != task.Empty && found.State != task.Unfinished {
		return true, nil
	}
	_, err = s.dispatcher.Do(ctx, dispatch.Job{
		Node: node.Name, Key: "prune " + found.Volume + " " + found.Base, Task: task.Task{Prune: &found.Location}, Bases: bases,
		Check: func(ctx context.Context) error {
			verdict, err := s.judge(ctx, node, found)
			if err == nil && verdict != unwanted {
				return errors.New("the volume is wanted after all")
			}
			return err
		},
	})
	if errors.As(err, new(*dispatch.FaultError)) {
		return true, nil
	} else if err != nil {
		return false, fmt.Errorf("remove the empty orphan %s: %w", found.Volume, err)
	}
	dir, claim := path.Join(found.Base, found.Dir), klog.KRef(found.Claim.Namespace, found.Claim.Name)
	klog.FromContext(ctx).Info("Removed an empty orphan", "claim", claim, "pv", found.Volume, "node", node.Name, "path", dir)
	s.events.Eventf(node, v1.EventTypeNormal, names.ReasonOrphanRemoved,
		"Removed %s, which held nothing and had neither a PV nor a claim; it was made as %s for claim %s", dir, found.Volume, claim)
	return false, nil
}

func (s *Sweeper) report(node *v1.Node, owner string, orphans []string, disks map[string]task.Disk) {
	s.mu.Lock()
	s.orphans[owner] = orphans
	s.mu.Unlock()
	if len(orphans) > 0 {
		s.events.Eventf(node, v1.EventTypeWarning, names.ReasonOrphansFound,
			"Directories without a PV are left alone (%d, such as %s); list them with: kubectl anynode orphans",
			len(orphans), strings.Join(orphans[:min(len(orphans), 3)], ", "))
	}
	for base, disk := range disks {
		if len(disk.Damaged) > 0 {
			s.events.Eventf(node, v1.EventTypeWarning, names.ReasonDamagedRecords,
				"Records in %s cannot be read (%d, such as %s), and their volumes are left alone; upgrade anynode if a later release wrote them",
				path.Join(base, task.LedgerDir), len(disk.Damaged), disk.Damaged[0])
		}
	}
}

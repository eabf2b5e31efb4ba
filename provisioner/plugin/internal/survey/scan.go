package survey

import (
	"context"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"
	v1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/class"
	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
	"github.com/anynode-storage/anynode/provisioner/internal/state/inventory"
	"github.com/anynode-storage/anynode/provisioner/internal/state/nodefit"
)

// maxHelpers is how many nodes are scanned at once.
const maxHelpers = 32

// Runner does a job on a node. It is a *dispatch.Dispatcher, or a Limited one.
type Runner interface {
	Wait(context.Context, dispatch.Job) (dispatch.Outcome, error)
}

// Scan is what a helper found on one node.
type Scan struct {
	Node *v1.Node
	// Err says why there is no outcome.
	Err error
	dispatch.Outcome

	pvs     []*v1.PersistentVolume
	classes []*class.Class
}

// Scan runs a helper on each of the nodes that has a base path, and calls done, from any goroutine, after each.
func (s *Survey) Scan(ctx context.Context, runner Runner, nodes []*v1.Node, what task.Scan, done func(Scan)) []Scan {
	scans := make([]Scan, len(nodes))
	var group errgroup.Group
	group.SetLimit(maxHelpers)
	for i, node := range nodes {
		group.Go(func() error {
			scan := Scan{Node: node, pvs: s.view.VolumesOn(node), classes: s.classesOn(node), Err: context.Cause(ctx)}
			if s.skips(node, scan.pvs) {
				scan.Err = errIdleControlPlane
			}
			inventory := inventory.New(node, scan.pvs, slices.Concat(scan.classes, s.snapshotPathsOn(node))).WithHistory(&s.mounts)
			own, shares := inventory.AllBases(), s.sharesToScan(node, inventory.Shares())
			if len(own)+len(shares) > 0 && scan.Err == nil {
				scan.Outcome, scan.Err = scanBoth(ctx, runner, node.Name, what, own, shares)
			}
			scans[i] = scan
			done(scan)
			return nil
		})
	}
	_ = group.Wait() // Each scan keeps its own error.
	return scans
}

// NodesWithPath returns those of the nodes that have a base path above the directory.
func (s *Survey) NodesWithPath(nodes []*v1.Node, dir string) []*v1.Node {
	return slices.DeleteFunc(slices.Clone(nodes), func(node *v1.Node) bool {
		inventory := inventory.New(node, s.view.VolumesOn(node), s.classesOn(node))
		bases := slices.Concat(inventory.AllBases(), inventory.Shares())
		return !slices.ContainsFunc(bases, func(base task.Base) bool { return task.Within(dir, base.Path) })
	})
}

// classesOn leaves out the classes that exclude the node.
func (s *Survey) classesOn(node *v1.Node) []*class.Class {
	var classes []*class.Class
	for _, c := range s.Classes {
		if c.Object == nil || nodefit.InTopology(node, c.Object.AllowedTopologies) {
			classes = append(classes, c.Class)
		}
	}
	return classes
}

func (s Scan) paths() []string {
	return slices.Sorted(maps.Keys(s.Disks))
}

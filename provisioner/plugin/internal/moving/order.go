package moving

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"

	"github.com/anynode-storage/anynode/helperpod"
	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/move"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

// Order is the wish that one claim be moved.
type Order struct {
	Claim cache.ObjectName
	PV    *v1.PersistentVolume
	// Request is zero where a node's taint asks for the move.
	Request move.Request
	// Unmanaged allows the eviction of pods that would not come back.
	Unmanaged bool
	// With is the PV whose order takes this one along, if it has none of its own.
	With string
}

// Write puts the order into its PV's annotations.
func (o Order) Write(pv *v1.PersistentVolume) {
	if o.Request.To != "" {
		o.Request.Ask(pv)
	}
	if o.Unmanaged {
		metav1.SetMetaDataAnnotation(&pv.ObjectMeta, names.MoveUnmanaged, "true")
	}
}

// Step is one move that orders will cause.
type Step struct {
	move.Plan
	// Blocked says why a pod cannot be evicted now. The move then waits.
	Blocked error
}

// Plan returns the moves that the orders cause, or all that speaks against them. It writes the orders into the world's PVs.
func (c *Cluster) Plan(ctx context.Context, world *move.World, orders []Order) ([]Step, error) {
	entries, err := c.Moves.List(ctx)
	if err != nil {
		return nil, err
	}
	for _, e := range entries {
		if !slices.ContainsFunc(orders, func(o Order) bool { return e.Job.Has(o.PV.Name) }) {
			world.ExpectMove(&e)
		}
	}
	for _, o := range orders {
		o.Write(o.PV)
	}
	var steps []Step
	var problems []error
	planned := sets.New[string]()
	for _, o := range orders {
		if planned.Has(o.PV.Name) {
			continue
		}
		step, err := c.plan(ctx, world, o)
		if err != nil {
			problems = append(problems, fmt.Errorf("cannot move claim %s: %w", o.Claim, err))
			continue
		}
		for _, m := range step.Members {
			planned.Insert(m.PV.Name)
			world.Expect(step.To.Name, m.Claim.Namespace, m.Claim.Name)
		}
		steps = append(steps, step)
	}
	return steps, errors.Join(problems...)
}

func (c *Cluster) plan(ctx context.Context, world *move.World, o Order) (Step, error) {
	helpers := &helperpod.Runner{ForbiddenTaints: c.Install.Helper.ForbiddenTaints}
	plan, err := world.Plan(ctx, o.Claim, cmp.Or(o.Request.To, names.AnyNode), helpers.CheckNode)
	if err != nil {
		return Step{}, err
	}
	if err := helpers.CheckNode(plan.From); err != nil {
		return Step{}, fmt.Errorf("its data is out of reach: %w", err)
	}
	step := Step{Plan: plan}
	for _, pod := range plan.Running() {
		step.Blocked = cmp.Or(step.Blocked, move.TryEviction(ctx, c.Client, pod.Pod))
	}
	return step, nil
}

// Evacuation is the emptying of a node, or of the part of it that is below a path.
type Evacuation struct {
	Node *v1.Node
	// Path is empty for the whole node.
	Path string
}

// Covers says whether a directory of the node is to be emptied.
func (e Evacuation) Covers(dir string) bool { return e.Path == "" || task.Within(dir, e.Path) }

// CheckPath refuses a mistyped path, which would otherwise be found empty.
func (e Evacuation) CheckPath(world *move.World) error {
	if e.Path == "" || len(e.Volumes(world)) > 0 {
		return nil
	}
	var bases []string
	for _, storageClass := range world.Classes {
		if c, err := world.Resolve(storageClass, nil); err == nil && c != nil {
			bases = append(bases, c.PathsOn(e.Node)...)
		}
	}
	if slices.ContainsFunc(bases, e.Covers) {
		return nil
	}
	return fmt.Errorf("neither a PV nor a class is in %s on node %s; to look for data there all the same, use: kubectl anynode orphans %s --paths BASE",
		e.Path, e.Node.Name, e.Node.Name)
}

// Volumes returns the PVs, of any provisioner or none, whose data is certainly there.
func (e Evacuation) Volumes(world *move.World) []*v1.PersistentVolume {
	return slices.DeleteFunc(slices.Clone(world.Volumes), func(pv *v1.PersistentVolume) bool {
		if dir := volume.PathOf(pv); dir == "" || !e.Covers(dir) {
			return true
		}
		node, err := world.NodeOf(pv)
		return err != nil || node.Name != e.Node.Name
	})
}

// Orders has one for each of the Volumes that the controller can be asked to move.
func (e Evacuation) Orders(ctx context.Context, world *move.World, unmanaged bool) []Order {
	var orders []Order
	for _, pv := range e.Volumes(world) {
		ref := pv.Spec.ClaimRef
		if ref == nil || !move.IsOurs(pv, world.Takeover) {
			continue
		}
		o := Order{Claim: cache.NewObjectName(ref.Namespace, ref.Name), PV: pv, Unmanaged: unmanaged}
		if claim := world.Claim(o.Claim); world.Volume(o.Claim) != pv || claim.DeletionTimestamp != nil || move.IsEphemeral(claim) {
			continue
		}
		if e.Path != "" {
			o.Request = e.leaveDrive(ctx, world, o)
		}
		orders = append(orders, o)
	}
	return orders
}

// leaveDrive keeps the volume on its node, unless its class has no other drive there.
func (e Evacuation) leaveDrive(ctx context.Context, world *move.World, o Order) move.Request {
	if _, err := world.Plan(ctx, o.Claim, e.Node.Name, nil); errors.Is(err, move.ErrUnfit) {
		return move.Request{To: names.AnyNode}
	}
	return move.Request{To: e.Node.Name}
}

// WithMates adds to the orders the claims that come along with theirs.
func WithMates(orders []Order, steps []Step) []Order {
	all := slices.Clone(orders)
	for _, step := range steps {
		for _, m := range step.Members {
			if !slices.ContainsFunc(all, func(o Order) bool { return o.PV == m.PV }) {
				all = append(all, Order{Claim: cache.MetaObjectToName(m.Claim), PV: m.PV, With: step.Members[0].PV.Name})
			}
		}
	}
	return all
}

// ToCancel returns the PVs whose requests must go, for the orders' claims to stay where they are.
func (c *Cluster) ToCancel(ctx context.Context, orders []Order) ([]string, error) {
	entries, err := c.Moves.List(ctx)
	if err != nil {
		return nil, err
	}
	volumes := sets.New[string]()
	for _, o := range orders {
		isAsked := move.RequestOf(o.PV).To != ""
		for _, e := range entries {
			switch {
			case !e.Job.Has(o.PV.Name) || move.IsOver(e.Phase):
				continue
			case e.Phase == move.Switching:
				return nil, fmt.Errorf("the move of claim %s is committed, and only goes forwards; move it back afterwards", o.Claim.Name)
			case e.Job.Evacuation:
				return nil, fmt.Errorf("claim %s moves because its node is being evacuated; use: kubectl anynode evacuate %s --cancel", o.Claim.Name, e.Job.From)
			}
			isAsked = true
			for _, v := range e.Job.Volumes {
				volumes.Insert(v.PV.Name)
			}
		}
		if volumes.Insert(o.PV.Name); !isAsked {
			return nil, fmt.Errorf("claim %s is not being moved", o.Claim.Name)
		}
	}
	return sets.List(volumes), nil
}

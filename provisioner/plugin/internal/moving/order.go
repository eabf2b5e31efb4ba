package moving

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"

	"github.com/anynode-storage/anynode/helperpod"
	"github.com/anynode-storage/anynode/provisioner/internal/move"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
)

// Order is the wish that one claim be moved.
type Order struct {
	Claim cache.ObjectName
	PV    *v1.PersistentVolume
	// Request is zero where a node's taint asks for the move.
	Request move.Request
	Terms   Terms
	// With is the PV whose order takes this one along, if it has none of its own.
	With string
	// Again is the id of the PV's move, if that has found no node. The cause may have been mended since. Plan sets it.
	Again string
}

// Terms are what an admin allows a move.
type Terms struct {
	// Unmanaged allows the eviction of pods that would not come back.
	Unmanaged bool
	// MaxPause is zero for the controller's limit.
	MaxPause time.Duration
}

// Write puts the order into its PV's annotations.
func (o Order) Write(pv *v1.PersistentVolume) {
	if o.Request.To != "" {
		o.Request.Ask(pv)
	}
	if o.Terms.Unmanaged {
		metav1.SetMetaDataAnnotation(&pv.ObjectMeta, names.MoveUnmanaged, "true")
	}
	if o.Terms.MaxPause > 0 {
		metav1.SetMetaDataAnnotation(&pv.ObjectMeta, names.MoveMaxPause, o.Terms.MaxPause.String())
	}
	if o.Again != "" {
		metav1.SetMetaDataAnnotation(&pv.ObjectMeta, names.MoveAgain, o.Again)
	}
	delete(pv.Annotations, names.MoveFailed)
}

// Step is one move that orders will cause.
type Step struct {
	*move.Group
	To *v1.Node
	// Shares are the base paths that the pods need on that node. Only the move itself looks for them.
	Shares []string
	// Blocked says why a pod cannot be evicted now. The move then waits.
	Blocked  error
	MaxPause time.Duration
	// UnderWay is the move that has begun on these claims and chosen its node, or nil.
	UnderWay *move.Job
}

// Capacity is the size of the step's claims together.
func (s Step) Capacity() (bytes int64) {
	for _, m := range s.Members {
		bytes += m.PV.Spec.Capacity.Storage().Value()
	}
	return bytes
}

// Plan is what orders will cause.
type Plan struct {
	Steps []Step
	// Refusals say why the claims that are in no step cannot be moved.
	Refusals []error
	// Changed are the orders that their PVs do not have yet.
	Changed []Order
}

// Has says whether a step moves the PV of this name.
func (p Plan) Has(pv string) bool {
	return slices.ContainsFunc(p.Steps, func(step Step) bool { return step.Has(pv) })
}

// Plan writes the orders into the world's PVs, and asks what the controller will ask.
func (c *Cluster) Plan(ctx context.Context, world *move.World, orders []Order) (Plan, error) {
	entries, err := c.Moves.List(ctx)
	if err = cmp.Or(err, world.ReadAllPods(ctx)); err != nil {
		return Plan{}, err
	}
	for _, e := range entries {
		switch i := slices.IndexFunc(orders, func(o Order) bool { return e.Job.Has(o.PV.Name) }); {
		case i < 0:
			world.ExpectMove(&e)
		case e.Phase == move.Checking && !e.Job.NoTargetSince.IsZero():
			orders[i].Again = e.ID
		}
	}
	var plan Plan
	for _, o := range orders {
		before := maps.Clone(o.PV.Annotations)
		o.Write(o.PV)
		if o.Request.To != "" || !maps.Equal(before, o.PV.Annotations) {
			plan.Changed = append(plan.Changed, o)
		}
	}
	for _, o := range orders {
		if plan.Has(o.PV.Name) {
			continue
		}
		step, err := c.step(ctx, world, o)
		if err != nil {
			plan.Refusals = append(plan.Refusals, fmt.Errorf("cannot move claim %s: %w", o.Claim, err))
			continue
		}
		if step.UnderWay = underWay(entries, o.PV.Name); step.UnderWay != nil {
			step.To = cmp.Or(world.Node(step.UnderWay.To), step.To)
		}
		for _, m := range step.Members {
			world.Expect(step.To.Name, m.Claim.Namespace, m.Claim.Name)
		}
		plan.Steps = append(plan.Steps, step)
	}
	return plan, nil
}

// underWay returns the move that is taking the PV to a node, or nil.
func underWay(entries []move.Entry, pv string) *move.Job {
	for _, e := range entries {
		isGoingAhead := !move.IsOver(e.Phase) && e.Phase != move.Undoing && e.Phase != move.Returning
		if isGoingAhead && e.Job.To != "" && e.Job.Has(pv) {
			return &e.Job
		}
	}
	return nil
}

func (c *Cluster) step(ctx context.Context, world *move.World, o Order) (Step, error) {
	helpers := &helperpod.Runner{ForbiddenTaints: c.Install.Helper.ForbiddenTaints}
	choice := move.Choice{To: o.Request.To, Refuses: helpers.CheckNode}
	if from, err := world.NodeOf(o.PV); err == nil && choice.To == "" {
		choice.To = move.EvacuationTarget(from)
	}
	group, err := world.Group(ctx, o.Claim, choice.To)
	if err != nil {
		return Step{}, err
	}
	if err := helpers.CheckNode(group.From); err != nil {
		return Step{}, fmt.Errorf("its data is out of reach: %w", err)
	}
	to, err := world.Choose(ctx, group, choice)
	if err != nil {
		return Step{}, err
	}
	maxPause, err := move.MaxPauseOf(group.Volumes(), cmp.Or(c.Install.MaxPause, move.DefaultMaxPause))
	return Step{Group: group, To: to, Shares: world.SharesNeededOn(group, to.Name), Blocked: world.CheckStoppable(ctx, group), MaxPause: maxPause}, err
}

// Moved returns the orders that the plan carries out, and one for each claim that comes along with theirs.
func (p Plan) Moved(orders []Order) []Order {
	all := slices.DeleteFunc(slices.Clone(orders), func(o Order) bool { return !p.Has(o.PV.Name) })
	for _, step := range p.Steps {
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
				return nil, fmt.Errorf("the move of claim %s is committed; once it has ended, use --back", o.Claim.Name)
			case e.Phase == move.Returning:
				return nil, fmt.Errorf("claim %s is going back to its old copy, which cannot be cancelled", o.Claim.Name)
			case e.Job.Evacuation:
				return nil, fmt.Errorf("claim %s moves because its node is being evacuated; use: kubectl anynode evacuate %s --cancel", o.Claim.Name, e.Job.From)
			}
			isAsked = true
			for _, v := range e.Job.Volumes {
				volumes.Insert(v.PV.Name)
			}
		}
		if !isAsked {
			return nil, fmt.Errorf("claim %s is not being moved", o.Claim.Name)
		}
		volumes.Insert(o.PV.Name)
	}
	return sets.List(volumes), nil
}

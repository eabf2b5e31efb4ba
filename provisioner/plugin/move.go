package plugin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/client-go/tools/cache"

	"github.com/anynode-storage/anynode/provisioner/internal/move"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/period"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/console"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/explain"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/moving"
)

// moveFlags are those that move and evacuate share.
type moveFlags struct {
	wait, cancel, back bool
	terms              moving.Terms
}

func (s *session) addMoveFlags(command *cobra.Command, f *moveFlags) {
	command.Flags().BoolVar(&f.wait, "wait", true, "Follow the work to its end. It goes on without this command.")
	command.Flags().BoolVar(&f.cancel, "cancel", false, "Take the request back. What is not yet committed is undone.")
	command.Flags().BoolVar(&f.terms.Unmanaged, "evict-unmanaged", false, "Also evict pods that nothing would bring back.")
	period.Var(command.Flags(), &f.terms.MaxPause, "max-pause", 0, "The longest that a move may keep pods stopped. By default, the chart's moves.maxPause.")
	command.PreRunE = func(command *cobra.Command, _ []string) error {
		if command.Flag("max-pause").Changed && f.terms.MaxPause == 0 {
			return errors.New("--max-pause is 0, and every move has a pause; give a time such as 30s or 1h")
		}
		return nil
	}
	s.addConsent(command)
	command.Flag("dry-run").Usage = "Show the plan, and change nothing."
}

func (s *session) moveCommand() *cobra.Command {
	var flags moveFlags
	var to, toPath string
	command := &cobra.Command{
		Use:   "move CLAIM...",
		Short: "Move claims, with their data, to another node or drive",
		Long: `Move claims, with their data, to another node or to another drive of their node.

The data is copied while the pods run. They are then evicted, the last changes
are copied, and they start again at the new place. To another node, all of a
pod's claims go together. No workload is edited.`,
		Example: `  kubectl anynode move data-db-0
  kubectl anynode move data-db-0 --to worker-4
  kubectl anynode move data-db-0 --to-path /mnt/disk2
  kubectl anynode move data-db-0 --back`,
		Args:              cobra.MinimumNArgs(1),
		ValidArgsFunction: s.completeFrom(claimNames),
		RunE:              func(command *cobra.Command, claims []string) error { return s.move(command, claims, to, toPath, flags) },
	}
	command.Flags().StringVar(&to, "to", "", "The `NODE` to move to. By default, any other that suits the pods and has room.")
	command.Flags().StringVar(&toPath, "to-path", "", "The `BASE` path to move to, one of the class's. Without --to, it is on the claim's own node.")
	completeFlag(command, "to", s.completeFrom(nodeNames))
	s.addMoveFlags(command, &flags)
	command.Flags().BoolVar(&flags.back, "back", false, "Return to the old copy that the last move has kept, and give up all that was written since.")
	command.MarkFlagsMutuallyExclusive("cancel", "back", "to")
	command.MarkFlagsMutuallyExclusive("cancel", "back", "to-path")
	return command
}

// moveCluster connects, and finds the controller.
func (s *session) moveCluster(ctx context.Context) (*moving.Cluster, error) {
	if err := s.connect(); err != nil {
		return nil, err
	}
	installed, err := s.findInstall(ctx)
	if err != nil {
		return nil, err
	}
	return moving.New(s.client, installed)
}

func (s *session) move(command *cobra.Command, claims []string, to, toPath string, flags moveFlags) error {
	ctx := command.Context()
	cluster, err := s.moveCluster(ctx)
	if err != nil {
		return err
	}
	world, err := cluster.World(ctx)
	if err != nil {
		return err
	}
	orders, err := s.ordersFor(world, claims, to, toPath, flags.terms)
	if err != nil {
		return err
	}
	if flags.back {
		return s.moveBack(command, cluster, world, orders, flags.wait)
	}
	if flags.cancel {
		return s.cancelMoves(ctx, cluster, orders, flags.wait)
	}
	for _, o := range orders {
		if volume.IsMoving(o.PV) && move.RequestOf(o.PV) != o.Request {
			return fmt.Errorf("claim %s is being moved already; follow that with kubectl anynode moves, or --cancel it", o.Claim.Name)
		}
	}
	plan, err := cluster.Plan(ctx, world, orders)
	if err = cmp.Or(err, errors.Join(plan.Refusals...)); err != nil {
		return fmt.Errorf("%w\nNothing was changed", err)
	}
	s.showPlan(plan)
	if cluster.Install.Snapshots {
		s.Line(console.Plain, "Snapshots of these claims, if there are any, stay where they are.")
	}
	watch, err := s.order(command, cluster, orders, plan)
	if watch == nil {
		return err
	}
	if !flags.wait {
		s.Line(console.Plain, "The controller has been asked. Follow it with: kubectl anynode moves -n %s", s.namespace)
		return nil
	}
	return s.follow(ctx, watch)
}

// ordersFor takes the claims as people type them.
func (s *session) ordersFor(world *move.World, claims []string, to, toPath string, terms moving.Terms) ([]moving.Order, error) {
	var orders []moving.Order
	for _, typed := range claims {
		name := cache.NewObjectName(s.namespace, typed[strings.Index(typed, "/")+1:])
		if kind, _, hasKind := strings.Cut(typed, "/"); hasKind && kinds[kind] != explain.Claim {
			return nil, fmt.Errorf("%s is not a claim; give its name, and its namespace with -n", typed)
		}
		o := moving.Order{Claim: name, PV: world.VolumeOf(name), Request: move.NewRequest(cmp.Or(to, names.AnyNode), toPath), Terms: terms}
		switch {
		case world.Claim(name) == nil:
			return nil, fmt.Errorf("there is no claim %s in namespace %s; list them with: kubectl anynode volumes -A", name.Name, name.Namespace)
		case o.PV == nil:
			return nil, fmt.Errorf("claim %s is not bound to a PV, so it has no data to move", name.Name)
		}
		if own, err := world.NodeOf(o.PV); err == nil && to == "" && toPath != "" {
			o.Request.To = own.Name
		}
		if !slices.ContainsFunc(orders, func(other moving.Order) bool { return other.PV == o.PV }) {
			orders = append(orders, o)
		}
	}
	return orders, nil
}

// order asks for consent to the plan, and writes the orders. It returns nil unless they were written.
func (s *session) order(command *cobra.Command, cluster *moving.Cluster, orders []moving.Order, plan moving.Plan) (*moving.Watch, error) {
	ctx := command.Context()
	if given, err := s.consent(command, "Go on?"); !given {
		return nil, err
	}
	watch, err := cluster.Watch(ctx, plan.Moved(orders))
	if err != nil {
		return nil, err
	}
	for _, o := range plan.Changed {
		if err := cluster.EditVolume(ctx, o.PV.Name, o.Write); err != nil {
			return nil, err
		}
	}
	return watch, nil
}

// cancelMoves takes back the requests of the claims, and of those that they are moving with.
func (s *session) cancelMoves(ctx context.Context, cluster *moving.Cluster, orders []moving.Order, wait bool) error {
	volumes, err := cluster.ToCancel(ctx, orders)
	if err != nil {
		return err
	}
	if s.dryRun {
		s.Line(console.Plain, "This would withdraw the requests on PV %s. This is a dry run: nothing was changed.", strings.Join(volumes, ", "))
		return nil
	}
	watch, err := cluster.Watch(ctx, orders)
	for _, name := range volumes {
		err = errors.Join(err, cluster.EditVolume(ctx, name, move.Withdraw))
	}
	if err != nil || !wait {
		return err
	}
	return s.followCancelled(ctx, watch)
}

package plugin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/move"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/console"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/moving"
)

func (s *session) evacuateCommand() *cobra.Command {
	var flags moveFlags
	var fromPath, to string
	command := &cobra.Command{
		Use:   "evacuate NODE",
		Short: "Move every volume off a node or a drive",
		Long: `Move every volume off a node, and wait until no data is left there. The node is
cordoned, and gets the taint ` + names.EvacuateTaint + `:NoSchedule. A claim that
cannot move holds up no other.

With --from-path only that drive is emptied, and takes no new volume.`,
		Example: `  kubectl anynode evacuate worker-3
  kubectl anynode evacuate worker-3 --to worker-7
  kubectl anynode evacuate worker-3 --from-path /mnt/disk2`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: s.completeFrom(nodeNames),
		RunE: func(command *cobra.Command, args []string) error {
			return s.evacuate(command, args[0], fromPath, to, flags)
		},
	}
	command.Flags().StringVar(&fromPath, "from-path", "", "Empty only this `BASE` path, or the drive that is mounted there.")
	command.Flags().StringVar(&to, "to", "", "The `NODE` to move everything to. By default, any that suits the pods and has room.")
	completeFlag(command, "to", s.completeFrom(nodeNames))
	s.addMoveFlags(command, &flags)
	command.MarkFlagsMutuallyExclusive("cancel", "to")
	return command
}

func (s *session) evacuate(command *cobra.Command, node, fromPath, to string, flags moveFlags) error {
	ctx := command.Context()
	if command.Flag("from-path").Changed && (!path.IsAbs(fromPath) || strings.Contains(fromPath, ",")) {
		return fmt.Errorf("--from-path %q must be one absolute path, such as /mnt/disk2", fromPath)
	}
	cluster, err := s.moveCluster(ctx)
	if err != nil {
		return err
	}
	world, err := cluster.World(ctx)
	if err != nil {
		return err
	}
	e, err := moving.NewEvacuation(world, node, fromPath, to)
	if err != nil {
		return err
	}
	if err := e.CheckPath(world); err != nil && !e.HasSnapshots(ctx, s.snapshots) {
		return err
	}
	if flags.cancel {
		return s.cancelEvacuation(ctx, cluster, e, e.Orders(ctx, world, flags.terms), flags.wait)
	}
	s.showMarks(e)
	// The plan must see the node as the controller will.
	e.Begin(e.Node)
	orders := e.Orders(ctx, world, flags.terms)
	plan, err := s.planEvacuation(ctx, cluster, world, e, orders)
	if err != nil {
		return fmt.Errorf("%w\nNothing was changed", err)
	}
	var refused error
	if len(plan.Refusals) > 0 {
		refused = errProblem
	}
	watch, err := s.order(command, cluster, orders, plan)
	if watch == nil {
		return cmp.Or(err, refused)
	}
	if err := cluster.EditNode(ctx, e.Node.Name, e.Begin); err != nil {
		return err
	}
	if !flags.wait {
		s.Line(console.Plain, "The controller has been asked. Follow it with: kubectl anynode moves -A")
		return refused
	}
	return s.followEvacuation(ctx, cluster, e, watch, refused)
}

func (s *session) showMarks(e moving.Evacuation) {
	switch {
	case e.Path != "":
		s.Line(console.Plain, "No new volume lands in %s on node %s.", e.Path, e.Node.Name)
	case e.Node.Spec.Unschedulable:
		s.Line(console.Plain, "Node %s stays cordoned, and gets the taint %s.", e.Node.Name, names.EvacuateTaint)
	default:
		s.Line(console.Plain, "Node %s will be cordoned, and gets the taint %s.", e.Node.Name, names.EvacuateTaint)
	}
}

// planEvacuation shows the plan. It fails only if nothing can move: closing the node would then do harm and no good.
func (s *session) planEvacuation(ctx context.Context, cluster *moving.Cluster, world *move.World, e moving.Evacuation, orders []moving.Order) (moving.Plan, error) {
	plan, err := cluster.Plan(ctx, world, orders)
	if err == nil && len(plan.Steps) == 0 {
		err = errors.Join(plan.Refusals...)
	}
	if err != nil {
		return plan, err
	}
	s.showPlan(plan)
	for _, refusal := range plan.Refusals {
		s.Line(console.Bad, "For now, anynode %v.", refusal)
	}
	if !cluster.Install.Snapshots {
		return plan, nil
	}
	snapshots, err := e.Snapshots(ctx, s.snapshots, world, plan)
	for _, snapshot := range snapshots {
		if snapshot.Stays == "" {
			s.Line(console.Plain, "Snapshot %s (%s) follows its claim.", snapshot.Name, console.Bytes(snapshot.Bytes))
		} else {
			s.Line(console.Bad, "Snapshot %s stays, since %s.", snapshot.Name, snapshot.Stays)
		}
	}
	return plan, err
}

// followEvacuation sees the snapshots of the claims that have moved through, even if other claims could not.
func (s *session) followEvacuation(ctx context.Context, cluster *moving.Cluster, e moving.Evacuation, watch *moving.Watch, refused error) error {
	failed := cmp.Or(s.follow(ctx, watch), refused)
	if failed != nil && !errors.Is(failed, errProblem) {
		return failed
	}
	if err := s.awaitSnapshots(ctx, cluster, e); err != nil {
		return err
	}
	if failed != nil {
		// A claim that did not move may have been deleted since, or have moved after all.
		world, err := cluster.World(ctx)
		if err != nil {
			return err
		}
		if watch.HadTrouble || len(e.Orders(ctx, world, moving.Terms{})) > 0 {
			s.Line(console.Bad, "Not every claim has moved. See why with: kubectl anynode moves -A. To give up, repeat this command with --cancel.")
			return failed
		}
	}
	if err := s.awaitOldCopies(ctx, cluster, e); err != nil {
		return err
	}
	return s.showRemains(ctx, cluster, e)
}

// awaitSnapshots waits for the snapshots of the claims that have left to follow them.
func (s *session) awaitSnapshots(ctx context.Context, cluster *moving.Cluster, e moving.Evacuation) error {
	if !cluster.Install.Snapshots {
		return nil
	}
	world, err := cluster.World(ctx)
	if err != nil {
		return err
	}
	return s.poll(ctx, func() (rows []moving.Row, done bool, err error) {
		rows, err = cluster.LeavingSnapshots(ctx, s.snapshots, world, e)
		return rows, err == nil && len(rows) == 0, err
	})
}

func (s *session) awaitOldCopies(ctx context.Context, cluster *moving.Cluster, e moving.Evacuation) error {
	wasThere := func(v move.Volume) bool { return e.Covers(path.Join(v.Source.Base, v.Source.Dir)) }
	return s.poll(ctx, func() (rows []moving.Row, done bool, err error) {
		entries, err := cluster.Moves.List(ctx)
		for _, entry := range entries {
			hasLeftNode := entry.Phase == move.Moved && entry.Job.From == e.Node.Name
			if hasLeftNode && slices.ContainsFunc(entry.Job.Volumes, wasThere) {
				rows = append(rows, moving.MoveRow(entry))
			}
		}
		return rows, err == nil && len(rows) == 0, err
	})
}

// showRemains takes the disks' word that nothing is left.
func (s *session) showRemains(ctx context.Context, cluster *moving.Cluster, e moving.Evacuation) error {
	found, err := s.survey(ctx)
	if err != nil {
		return err
	}
	if e.Path != "" {
		// The PVs tell whether a drive has a share. Whether a node serves one takes a look at it.
		found.SkipShares()
	}
	scans, err := s.scanNamed(ctx, found, []string{e.Node.Name}, task.Scan{Volumes: true})
	if err != nil {
		return err
	}
	if err := s.dropLiveTwins(ctx, found, scans); err != nil {
		return err
	}
	world, err := cluster.World(ctx)
	if err != nil {
		return err
	}
	place := when(e.Path != "", e.Path+" on ") + "node " + e.Node.Name
	remains := e.Remains(world, scans[0])
	for _, invalid := range found.Invalid {
		s.Note("Not seen, unless another class or a PV has its base paths: %v", invalid)
	}
	if len(remains) > 0 {
		s.Line(console.Bad, "It is not safe to remove %s, since this is left:", place)
		for _, remain := range remains {
			s.Line(console.Plain, "  %s", remain)
		}
		return errProblem
	}
	switch {
	case e.Path == "":
		s.Line(console.Good, "No volume is left on %s. It is safe to drain it and switch it off.", place)
	case e.IsInAClass(world):
		s.Line(console.Good, "No volume is left in %s, and it is safe to remove. It takes no new one until you repeat this command with --cancel.", place)
	default:
		s.Line(console.Good, "No volume is left in %s, and no class names it. It is safe to remove.", place)
		return cluster.EditNode(ctx, e.Node.Name, e.End)
	}
	return nil
}

func (s *session) reopenDrive(ctx context.Context, cluster *moving.Cluster, e moving.Evacuation, orders []moving.Order, wait bool) error {
	orders = slices.DeleteFunc(orders, func(o moving.Order) bool { return move.RequestOf(o.PV).To == "" })
	if len(orders) == 0 && !e.IsBegun() {
		return fmt.Errorf("nothing is being moved out of %s on node %s", e.Path, e.Node.Name)
	}
	if s.dryRun {
		s.Line(console.Plain, "This would let new volumes into %s again, and withdraw %d requests. This is a dry run: nothing was changed.", e.Path, len(orders))
		return nil
	}
	if err := cluster.EditNode(ctx, e.Node.Name, e.End); err != nil {
		return err
	}
	s.Line(console.Plain, "New volumes may land in %s on node %s again.", e.Path, e.Node.Name)
	return s.cancelMoves(ctx, cluster, orders, wait)
}

func (s *session) cancelEvacuation(ctx context.Context, cluster *moving.Cluster, e moving.Evacuation, orders []moving.Order, wait bool) error {
	if e.Path != "" {
		return s.reopenDrive(ctx, cluster, e, orders, wait)
	}
	if !e.IsBegun() {
		return fmt.Errorf("node %s is not being evacuated", e.Node.Name)
	}
	marks := "the taint " + names.EvacuateTaint + when(e.Node.Annotations[names.Cordoned] != "", " and the cordon")
	if s.dryRun {
		s.Line(console.Plain, "This would take %s off node %s. This is a dry run: nothing was changed.", marks, e.Node.Name)
		return nil
	}
	// A volume with a request of its own goes on moving.
	orders = slices.DeleteFunc(orders, func(o moving.Order) bool { return move.RequestOf(o.PV).To != "" })
	watch, err := cluster.Watch(ctx, orders)
	if err = cmp.Or(err, cluster.EditNode(ctx, e.Node.Name, e.End)); err != nil {
		return err
	}
	for _, o := range orders {
		// Terms, such as leave to evict a pod for good, must not outlive the evacuation that they were given for.
		if move.HasRequest(o.PV.ObjectMeta) {
			err = errors.Join(err, cluster.EditVolume(ctx, o.PV.Name, move.Withdraw))
		}
	}
	s.Line(console.Plain, "Node %s has lost %s. Volumes that have left it stay where they are.", e.Node.Name, marks)
	if err != nil || !wait {
		return err
	}
	return s.followCancelled(ctx, watch)
}

package plugin

import (
	"fmt"
	"path"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/anynode-storage/anynode/provisioner/internal/move"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/console"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/moving"
)

// moveBack returns claims to the old copies that their moves have kept.
func (s *session) moveBack(command *cobra.Command, cluster *moving.Cluster, world *move.World, orders []moving.Order, wait bool) error {
	ctx := command.Context()
	moves, err := cluster.ToGoBack(ctx, world, orders)
	if err != nil {
		return fmt.Errorf("%w\nNothing was changed", err)
	}
	for _, e := range moves {
		s.showReturn(world, e.Job)
	}
	if given, err := s.consent(command, "Give those writes up?"); !given {
		return err
	}
	for _, e := range moves {
		if err := cluster.AskBack(ctx, e); err != nil {
			return err
		}
	}
	if !wait {
		s.Line(console.Plain, "The controller has been asked. Follow it with: kubectl anynode moves -n %s", s.namespace)
		return nil
	}
	var result error
	for _, e := range moves {
		var refusal string
		err := s.poll(ctx, func() (rows []moving.Row, done bool, err error) {
			rows, refusal, err = cluster.LookAtReturn(ctx, e)
			return rows, err == nil && len(rows) == 0, err
		})
		switch {
		case err != nil:
			return err
		case refusal != "":
			s.Line(console.Bad, "The move of %s did not go back, since %s.", e.Job, refusal)
			result = errProblem
		default:
			s.Line(console.Good, "The data of %s is the old copy on node %s again.", e.Job, e.Job.From)
		}
	}
	return result
}

func (s *session) showReturn(world *move.World, job move.Job) {
	s.Line(console.Plain, "From node %s back to node %s:", job.To, job.From)
	for _, v := range job.Volumes {
		s.Line(console.Plain, "  Claim %s/%s returns to its old copy in %s.", job.Namespace, v.Claim, path.Join(v.Source.Base, v.Source.Dir))
	}
	s.Line(console.Plain, "  Any pod that uses them is evicted, and starts again there.")
	if from := world.Node(job.From); from.Spec.Unschedulable || move.IsEvacuating(from) {
		s.Line(console.Bad, "  They cannot start while node %s is cordoned.", job.From)
	}
	s.Line(console.Bad, "  All that was written since the move stopped the pods, at %s (%s ago), is given up.",
		job.ParkedAt.Local().Format("2006-01-02 15:04:05 MST"), duration.HumanDuration(time.Since(job.ParkedAt)))
	s.Line(console.Plain, "  To keep those writes, move it instead with: --to %s", job.From)
}

package plugin

import (
	"errors"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/snapshot"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/console"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/rollback"
)

func (s *session) rollbackCommand() *cobra.Command {
	var to string
	command := &cobra.Command{
		Use:   "rollback CLAIM --to SNAPSHOT",
		Short: "Put a snapshot's data under a claim's name",
		Long: `Restore a VolumeSnapshot into a new volume while the pods run, then stop them
and give that volume to the claim. The volume that it replaces is kept.`,
		Example:           "  kubectl anynode rollback data-db-0 --to before-upgrade -n shop",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: s.completeFrom(claimNames),
		RunE: func(command *cobra.Command, args []string) error {
			return s.rollback(command, withoutKind(args[0]), withoutKind(to))
		},
	}
	command.Flags().StringVar(&to, "to", "", "`NAME` of the VolumeSnapshot, in the claim's namespace.")
	completeFlag(command, "to", cobra.NoFileCompletions)
	s.addConsent(command)
	return command
}

// withoutKind reads a name as kubectl prints it, such as pvc/data.
func withoutKind(typed string) string { return typed[strings.LastIndex(typed, "/")+1:] }

func (s *session) rollback(command *cobra.Command, claim, to string) error {
	if claim == "" || to == "" {
		return errors.New("name the claim, and the snapshot with --to; list the snapshots with: kubectl get volumesnapshots")
	}
	if err := s.connect(); err != nil {
		return err
	}
	r, err := rollback.Plan(command.Context(), s.client, s.snapshots, s.namespace, claim, to)
	if err != nil {
		return err
	}
	s.Line(console.Plain, "Claim %s/%s gets the data of snapshot %s, taken at %s.", s.namespace, claim, to, r.Stored.TakenAt.UTC().Format(time.RFC3339))
	if of := snapshot.ClaimOf(r.Snapshot); of != "" && of != claim {
		s.Line(console.Bad, "  That is a snapshot of another claim, %s.", of)
	}
	if r.Stored.Method == task.CopiedInUse {
		s.Line(console.Bad, "  It was copied while in use, so a database may not start from it.")
	}
	s.showDisplaced(r.Handover)
	if given, err := s.consent(command, "Roll back?"); !given {
		return err
	}
	_, end := s.Progress("Restoring the snapshot", 1)
	h, err := r.Restore(command.Context(), s.client, func(warning string) { s.Note("%s", warning) })
	end()
	if err == nil {
		err = s.give(command, h)
	}
	if err == nil {
		s.Line(console.Plain, "To undo this, run: kubectl anynode undelete %s\nTo free the replaced volume, run: kubectl anynode purge %[1]s", h.DisplacedVolume.Name)
	}
	return err
}

package plugin

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/console"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/rescue"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/survey"
)

func (s *session) purgeCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "purge (VOLUME | PATH | CLAIM | SNAPSHOT)",
		Short: "Remove an orphan or a kept volume, with its data",
		Long: `Remove an orphan, a copy that a move has left behind, the kept volume of a deleted claim, or an unlisted snapshot, with its data.
It refuses a directory that another PV, a claim or a pod has a use for.`,
		Args: cobra.ExactArgs(1),
		RunE: s.purge,
	}
	s.addPick(command)
	s.addConsent(command)
	return command
}

func (s *session) purge(command *cobra.Command, args []string) error {
	if isSnapshotHandle(args[0]) {
		return s.purgeSnapshot(command, args[0])
	}
	if found, err := s.purgeKept(command, args[0]); found || err != nil {
		return err
	}
	ctx := command.Context()
	found, d, err := s.findToPurge(ctx, args[0])
	if err != nil {
		return err
	}
	d, err = s.measureUnused(ctx, found, d)
	if err != nil {
		return err
	}
	what := "It holds " + console.Bytes(d.UsedBytes)
	if d.LeftBy != "" {
		what = "It is an " + contents[d.State] + " that was left behind"
	}
	s.Line(console.Plain, "This removes %s on node %s, for good.\n%s, and was made for claim %s/%s.", d.Path, d.Node, what, d.Namespace, d.Claim)
	if given, err := s.consent(command, "Remove it?"); !given {
		return err
	}
	runner, err := s.runner(ctx, found, walkTimeout)
	if err != nil {
		return err
	}
	_, end := s.Progress("Removing", 1)
	err = rescue.Purge(ctx, s.client, runner, d)
	end()
	if err != nil {
		return err
	}
	s.Line(console.Plain, "Removed.")
	if err := rescue.RecordPurge(ctx, s.client, d); err != nil {
		s.Note("No event tells of it: %v", err)
	}
	return nil
}

func (s *session) findToPurge(ctx context.Context, nameOrPath string) (*survey.Survey, rescue.Directory, error) {
	found, scans, err := s.scanFor(ctx, nameOrPath)
	if err != nil {
		return nil, rescue.Directory{}, err
	}
	all, err := s.withLeftBehind(ctx, found, scans)
	if err != nil {
		return nil, rescue.Directory{}, err
	}
	d, err := rescue.PickToPurge(ctx, s.client, all, nameOrPath)
	return found, d, err
}

// measureUnused scans the directory's node again, since measuring walks every volume there.
func (s *session) measureUnused(ctx context.Context, found *survey.Survey, d rescue.Directory) (rescue.Directory, error) {
	if err := rescue.CheckUnused(ctx, s.client, d); err != nil || d.LeftBy != "" {
		return d, err
	}
	scans, err := s.scanNamed(ctx, found, []string{d.Node}, task.Scan{Volumes: true, Usage: true})
	if err != nil {
		return d, err
	}
	if scans[0].Err != nil {
		return d, scans[0].Err
	}
	return rescue.Pick(rescue.Directories(scans), d.Path)
}

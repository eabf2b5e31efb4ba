package plugin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	v1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
	"github.com/anynode-storage/anynode/provisioner/internal/volume/exchange"
	"github.com/anynode-storage/anynode/provisioner/internal/volume/kept"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/console"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/rescue"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/survey"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/undelete"
)

func (s *session) purgeCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "purge (VOLUME | PATH | CLAIM | SNAPSHOT)...",
		Short: "Remove orphans or kept volumes, with their data",
		Long: `Remove orphans, copies that a move has left behind, the kept volumes of deleted claims, or unlisted snapshots, with their data.
It refuses a directory that another PV, a claim or a pod has a use for, and then removes nothing.`,
		Args: cobra.MinimumNArgs(1),
		RunE: s.purge,
	}
	s.addPick(command)
	s.addConsent(command)
	return command
}

// removal is one thing that purge has found.
type removal struct {
	// shown says what it is. Two names for one thing give the same text.
	shown  string
	remove func(context.Context) error
}

// purge finds all before it removes any, so that a mistyped name costs nothing.
func (s *session) purge(command *cobra.Command, args []string) error {
	ctx := command.Context()
	var removals []removal
	for _, typed := range args {
		found, err := s.findRemoval(ctx, typed)
		if err != nil {
			return fmt.Errorf("%w\nNothing was removed", err)
		}
		if !slices.ContainsFunc(removals, func(other removal) bool { return other.shown == found.shown }) {
			removals = append(removals, found)
		}
	}
	for _, r := range removals {
		s.Line(console.Plain, "%s", r.shown)
	}
	question := "Remove it?"
	if len(removals) > 1 {
		question = fmt.Sprintf("Remove all %d?", len(removals))
	}
	if given, err := s.consent(command, question); !given {
		return err
	}
	step, end := s.Progress("Removing", len(removals))
	var failures []error
	for _, r := range removals {
		if err := r.remove(ctx); err != nil {
			failures = append(failures, err)
		}
		step()
	}
	end()
	if len(failures) == 0 {
		s.Line(console.Plain, "Removed.")
	} else if len(failures) < len(removals) {
		s.Line(console.Plain, "Removed %d of %d.", len(removals)-len(failures), len(removals))
	}
	return errors.Join(failures...)
}

func (s *session) findRemoval(ctx context.Context, typed string) (removal, error) {
	if isSnapshotHandle(typed) {
		return s.findSnapshotRemoval(ctx, typed)
	}
	// --node picks among orphans, of which one may share its name or path with a kept volume.
	if len(s.nodes) > 0 {
		return s.findOrphanRemoval(ctx, typed)
	}
	if err := s.connect(); err != nil {
		return removal{}, err
	}
	meant, err := undelete.Meant(ctx, s.client, s.namespace, typed)
	if err != nil {
		return removal{}, err
	}
	// The name of a bound PV may mean a copy that its move has left behind, but that of a claim cannot.
	name := undelete.Name(typed)
	isLiveClaim := slices.ContainsFunc(meant, func(pv v1.PersistentVolume) bool {
		return pv.Status.Phase == v1.VolumeBound && pv.Spec.ClaimRef.Name == name && pv.Name != name
	})
	var retained error
	for _, pv := range meant {
		if pv.Spec.ClaimRef.Name == name && pv.Name != name {
			retained = cmp.Or(retained, rescue.CheckNotRetained(&pv))
		}
	}
	if meant = slices.DeleteFunc(meant, func(pv v1.PersistentVolume) bool { return !kept.Waits(&pv) }); len(meant) == 0 {
		if retained != nil {
			return removal{}, retained
		}
		if isLiveClaim {
			return removal{}, fmt.Errorf("claim %s/%s is in use, and no earlier data of it is kept; to remove its data, delete the claim", s.namespace, name)
		}
		return s.findOrphanRemoval(ctx, typed)
	}
	pv, err := undelete.Only(meant, typed)
	if err != nil {
		return removal{}, err
	}
	until, expires := kept.Until(pv)
	return removal{
		shown: fmt.Sprintf("This removes %s on %s, for good.\nIt is PV %s, with earlier data of claim %s/%s%s.",
			volume.PathOf(pv), describeHost(pv), pv.Name, pv.Spec.ClaimRef.Namespace, pv.Spec.ClaimRef.Name,
			when(expires, ", and would be kept until "+until.Format(time.RFC3339))),
		remove: func(ctx context.Context) error { return undelete.Purge(ctx, s.client, pv) },
	}, exchange.CheckFree(pv, "")
}

func (s *session) findOrphanRemoval(ctx context.Context, typed string) (removal, error) {
	found, d, err := s.findToPurge(ctx, typed)
	if err != nil {
		return removal{}, err
	}
	if d, err = s.measureUnused(ctx, found, d); err != nil {
		return removal{}, err
	}
	runner, err := s.runner(ctx, found, lookTimeout)
	if err != nil {
		return removal{}, err
	}
	// Not even a dry run may offer to remove what is another node's live data.
	if err := rescue.ProveNoLiveTwin(ctx, s.client, runner, d); err != nil {
		return removal{}, err
	}
	what := "It holds " + console.Bytes(d.UsedBytes)
	if d.LeftBy != "" {
		what = "It is an " + contents[d.State] + " that was left behind"
	}
	return removal{
		shown:  fmt.Sprintf("This removes %s on node %s, for good.\n%s, and was made for claim %s/%s.", d.Path, d.Node, what, d.Namespace, d.Claim),
		remove: func(ctx context.Context) error { return s.purgeOrphan(ctx, found, d) },
	}, nil
}

func (s *session) purgeOrphan(ctx context.Context, found *survey.Survey, d rescue.Directory) error {
	runner, err := s.runner(ctx, found, walkTimeout)
	if err != nil {
		return err
	}
	if err := rescue.Purge(ctx, s.client, runner, d); err != nil {
		return err
	}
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

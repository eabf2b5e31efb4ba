package plugin

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
	"github.com/anynode-storage/anynode/provisioner/internal/snapshot"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/console"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/rescue"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/survey"
)

func (s *session) snapshotsCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "snapshots [NODE...]",
		Short: "List the snapshots that the disks hold",
		Long: `List the snapshots that the disks hold. One that has lost its VolumeSnapshotContent
is Unlisted, and a retained one that has lost its VolumeSnapshot is Released: give
its handle to adopt, or to purge. One whose data was not found is NodeGone or Missing.`,
		ValidArgsFunction: s.completeFrom(nodeNames),
		RunE: func(command *cobra.Command, nodes []string) error {
			_, rows, complete, err := s.findSnapshots(command.Context(), nodes...)
			if err == nil {
				err = s.showSnapshots(rows)
			}
			if err == nil && !complete {
				return errProblem
			}
			return err
		},
	}
	s.addPaths(command)
	s.addNodes(command)
	s.addTimeout(command)
	s.addOutput(command)
	return command
}

func (s *session) findSnapshots(ctx context.Context, nodes ...string) (_ *survey.Survey, _ []rescue.Snapshot, complete bool, _ error) {
	found, err := s.survey(ctx)
	if err != nil {
		return nil, nil, false, err
	}
	names := slices.Concat(nodes, s.nodes)
	// A node that is gone is known by its snapshots.
	present := slices.DeleteFunc(slices.Clone(names), found.IsGoneWithSnapshots)
	scan := func(nodes []string) ([]survey.Scan, error) {
		return s.scanNamed(ctx, found, nodes, task.Scan{Volumes: true})
	}
	var scans []survey.Scan
	if len(present) > 0 || len(names) == 0 {
		if scans, err = scan(present); err != nil {
			return nil, nil, false, err
		}
	}
	rows, err := rescue.LookTwice(scans, scan, func() ([]rescue.Snapshot, error) {
		rows, err := rescue.Snapshots(ctx, s.snapshots, found, scans)
		if err != nil {
			return nil, err
		}
		return rescue.WithoutInstants(ctx, s.client, journalNamespace(found), rows)
	})
	if len(names) > 0 {
		rows = slices.DeleteFunc(rows, func(r rescue.Snapshot) bool {
			return r.State == rescue.NodeGone && !slices.Contains(names, r.Node) && !slices.Contains(names, "node/"+r.Node)
		})
	}
	return found, rows, s.noteUnseen(found, scans), err
}

func (s *session) showSnapshots(rows []rescue.Snapshot) error {
	type row = rescue.Snapshot
	return showTable(s, rows, "The disks hold no snapshots.", func(r row) bool { return r.State == rescue.Unlisted || r.IsLost() }, []console.Column[row]{
		{Title: "SNAPSHOT", Cell: func(r row) string { return r.Namespace + "/" + r.Name }, Elastic: true},
		{Title: "CLAIM", Cell: func(r row) string { return r.Claim }, Elastic: true},
		{Title: "HANDLE", Cell: func(r row) string { return r.Handle }, Wide: true},
		{Title: "NODE", Cell: func(r row) string { return r.Node }},
		{Title: "DISK", Cell: func(r row) string { return r.BasePath }, Wide: true},
		{Title: "SIZE", Cell: func(r row) string { return console.Bytes(r.Bytes) }},
		{Title: "HOLDS", Cell: func(r row) string { return when(!r.IsLost(), console.Bytes(r.ReservedBytes)) }},
		{Title: "TAKEN", Cell: func(r row) string { return when(r.Method != "", r.TakenAt.UTC().Format(time.RFC3339)) }},
		{Title: "METHOD", Cell: func(r row) string { return string(r.Method) }, Wide: true},
		{Title: "STATE", Cell: func(r row) string { return string(r.State) }},
		{Note: true, Cell: row.Advice},
	}...)
}

// isSnapshotHandle tells a snapshot from a volume or a claim. A handle ends in a UID.
func isSnapshotHandle(typed string) bool {
	uid, found := strings.CutPrefix(typed, snapshot.NamePrefix)
	return found && len(uid) == 36 && strings.Count(uid, "-") == 4
}

func (s *session) pickSnapshot(ctx context.Context, handle string) (*survey.Survey, rescue.Snapshot, error) {
	found, rows, _, err := s.findSnapshots(ctx)
	if err != nil {
		return nil, rescue.Snapshot{}, err
	}
	picked, err := rescue.PickSnapshot(rows, handle)
	return found, picked, err
}

func (s *session) adoptSnapshot(command *cobra.Command, handle string, policy snapshot.DeletionPolicy) error {
	found, picked, err := s.pickSnapshot(command.Context(), handle)
	if err != nil {
		return err
	}
	if awaiting := picked.Awaiting(); len(awaiting) > 0 {
		if err := picked.Link(command.Context(), s.snapshots, found, s.dryRun); err != nil {
			return err
		}
		return s.Show(picked, func() {
			s.Line(console.Plain, "VolumeSnapshotContent %s now has the snapshot%s: claim %s as it was at %s.",
				strings.Join(awaiting, ", "), when(s.dryRun, " (dry run)"), picked.Claim, picked.TakenAt.UTC().Format(time.RFC3339))
		})
	}
	namespace, policy := picked.Namespace, cmp.Or(policy, snapshot.Retain)
	if command.Flag("namespace").Changed {
		namespace = s.namespace
	}
	var options metav1.CreateOptions
	if s.dryRun {
		options.DryRun = []string{metav1.DryRunAll}
	}
	if err := picked.Adopt(command.Context(), s.snapshots, found, namespace, policy, options); err != nil {
		return err
	}
	return s.Show(picked, func() {
		s.Line(console.Plain, "VolumeSnapshot %s/%s created%s: claim %s as it was at %s, with deletion policy %s.",
			namespace, picked.Name, when(s.dryRun, " (dry run)"), picked.Claim, picked.TakenAt.UTC().Format(time.RFC3339), policy)
	})
}

func (s *session) findSnapshotRemoval(ctx context.Context, handle string) (removal, error) {
	_, picked, err := s.pickSnapshot(ctx, handle)
	if err != nil {
		return removal{}, err
	}
	return removal{
		shown: fmt.Sprintf("This removes snapshot %s/%s of claim %s from %s on node %s, for good.\nIts handle is %s.",
			picked.Namespace, picked.Name, picked.Claim, picked.BasePath, picked.Node, handle),
		remove: func(ctx context.Context) error { return s.purgeSnapshot(ctx, handle, picked.Node) },
	}, nil
}

func (s *session) purgeSnapshot(ctx context.Context, handle, node string) error {
	// Somebody may have adopted it while the question waited.
	s.nodes = []string{node}
	found, picked, err := s.pickSnapshot(ctx, handle)
	if err != nil {
		return err
	}
	runner, err := s.runner(ctx, found, walkTimeout)
	if err != nil {
		return err
	}
	if err := picked.DeleteReleased(ctx, s.snapshots, nil); err != nil {
		return err
	}
	_, err = runner.Wait(ctx, dispatch.Job{Node: picked.Node, Key: "purge", Task: picked.Discard(), Bases: []task.Base{{Path: picked.BasePath}}})
	if err != nil {
		return err
	}
	if err := picked.RecordPurge(ctx, s.client); err != nil {
		s.Note("No event tells of it: %v", err)
	}
	return nil
}

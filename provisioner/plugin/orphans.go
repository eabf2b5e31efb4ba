package plugin

import (
	"cmp"
	"context"
	"path"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/console"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/rescue"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/survey"
)

func (s *session) orphansCommand() *cobra.Command {
	command := &cobra.Command{
		Use:               "orphans [NODE...]",
		Short:             "List the volumes' directories that have no PV, and the copies that moves have left behind",
		ValidArgsFunction: s.completeFrom(nodeNames),
		RunE: func(command *cobra.Command, nodes []string) error {
			orphans, complete, err := s.findOrphans(command.Context(), append(nodes, s.nodes...))
			if err == nil {
				err = s.showOrphans(orphans)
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

func (s *session) findOrphans(ctx context.Context, nodes []string) (_ []rescue.Directory, complete bool, _ error) {
	found, err := s.survey(ctx)
	if err != nil {
		return nil, false, err
	}
	scan := func(nodes []string) ([]survey.Scan, error) {
		scans, err := s.scanNamed(ctx, found, nodes, task.Scan{Volumes: true})
		if err != nil {
			return nil, err
		}
		return scans, s.dropLiveTwins(ctx, found, scans)
	}
	scans, err := scan(nodes)
	if err != nil {
		return nil, false, err
	}
	orphans, err := rescue.LookTwice(scans, scan, func() ([]rescue.Directory, error) {
		all, err := s.withLeftBehind(ctx, found, scans)
		if err != nil {
			return nil, err
		}
		return rescue.Orphans(ctx, s.client, all)
	})
	return orphans, s.noteUnseen(found, scans), err
}

// dropLiveTwins takes out of the scans the volumes of other nodes, which they have seen through a filesystem that no class calls shared.
func (s *session) dropLiveTwins(ctx context.Context, found *survey.Survey, scans []survey.Scan) error {
	runner, err := s.runner(ctx, found, lookTimeout)
	if err != nil {
		return err
	}
	return rescue.DropLiveTwins(ctx, s.client, runner, scans)
}

// withLeftBehind returns the volumes that the scans found, and the copies of jobs that have ended.
func (s *session) withLeftBehind(ctx context.Context, found *survey.Survey, scans []survey.Scan) ([]rescue.Directory, error) {
	left, err := rescue.LeftBehind(ctx, s.client, journalNamespace(found), rescue.Copies(scans))
	return append(rescue.Directories(scans), left...), err
}

// journalNamespace is where to look for the journals of jobs.
func journalNamespace(found *survey.Survey) string {
	if deployment := found.Install.Deployment; deployment != nil {
		return deployment.Namespace
	}
	return metav1.NamespaceAll
}

func (s *session) findDirectory(ctx context.Context, nameOrPath string) (*survey.Survey, rescue.Directory, error) {
	found, scans, err := s.scanFor(ctx, nameOrPath)
	if err != nil {
		return nil, rescue.Directory{}, err
	}
	d, err := rescue.Pick(rescue.Directories(scans), nameOrPath)
	return found, d, err
}

// scanFor looks for a volume's name or path on the nodes of --node, or on all that could have it.
// Once it is found, the other nodes get a moment to report a second one, and are then left out.
func (s *session) scanFor(ctx context.Context, nameOrPath string) (*survey.Survey, []survey.Scan, error) {
	found, err := s.survey(ctx)
	if err != nil {
		return nil, nil, err
	}
	nodes, err := found.Select(s.nodes)
	if err != nil {
		return nil, nil, err
	}
	if path.IsAbs(nameOrPath) {
		nodes = found.NodesWithPath(nodes, path.Clean(nameOrPath))
	}
	running, err := s.startScans(ctx, found, nodes, task.Scan{Volumes: true})
	if err != nil {
		return nil, nil, err
	}
	scans := running.until(func(scan survey.Scan) bool {
		one := []survey.Scan{scan}
		_, err := rescue.Pick(append(rescue.Directories(one), rescue.Copies(one)...), nameOrPath)
		return err == nil
	}, lag)
	running.abandon(errNotAwaited)
	if scans = append(scans, running.rest()...); ctx.Err() != nil {
		return nil, nil, ctx.Err()
	}
	s.noteUnseen(found, scans)
	return found, scans, nil
}

// noteUnseen names each class, node or disk that could not be read.
func (s *session) noteUnseen(found *survey.Survey, scans []survey.Scan) (complete bool) {
	complete = len(found.Invalid) == 0
	for _, invalid := range found.Invalid {
		s.Note("Not seen, unless another class or a PV has its base paths: %v", invalid)
	}
	for _, disk := range survey.Unread(scans) {
		s.Note("Not seen on node %s: %s", disk.Node, disk.State)
		complete = complete && !disk.Problem
	}
	return complete
}

// contents says what a directory in each state holds.
var contents = map[task.State]string{
	task.Filled: "data", task.Empty: "empty", task.Unfinished: "unfinished", task.Deleting: "half deleted",
	rescue.OldCopy: "old copy", rescue.UnfinishedCopy: "unfinished copy",
}

func (s *session) showOrphans(rows []rescue.Directory) error {
	type row = rescue.Directory
	for _, d := range rows {
		if d.LeftBy != "" {
			s.Note("A move or an import has left a copy of %s on node %s; remove it with: kubectl anynode purge %[1]s --node %[2]s", d.Volume, d.Node)
		}
		if d.TwinOf != "" {
			s.Note("%s on node %s has the record of PV %s, which is in another place. purge refuses it unless it proves that the two are not one directory.", d.Path, d.Node, d.TwinOf)
		}
	}
	return showTable(s, rows, "No orphans were found.", func(row) bool { return true }, []console.Column[row]{
		{Title: "VOLUME", Cell: func(d row) string { return d.Volume }},
		{Title: "MADE FOR", Cell: func(d row) string { return d.Namespace + "/" + d.Claim }, Elastic: true},
		{Title: "NODE", Cell: func(d row) string { return d.Node }},
		{Title: "PATH", Cell: func(d row) string { return d.Path }, Wide: true},
		{Title: "SIZE", Cell: func(d row) string { return console.Bytes(d.Bytes) }},
		{Title: "CONTENT", Cell: func(d row) string { return cmp.Or(contents[d.State], string(d.State)) }},
	}...)
}

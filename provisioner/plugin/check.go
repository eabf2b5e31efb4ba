package plugin

import (
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/console"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/survey"
)

// helperFlags are the controller's flags without which no helper may start before an install.
var helperFlags = map[string]string{
	"helper-image":        "anynode's `IMAGE`. Required if anynode is not installed.",
	"helper-pull-secrets": "Image pull secrets of the helper pods, as `NAME,...`.",
	"helper-selinux-type": "SELinux `TYPE` of the helper pods, such as spc_t.",
}

func (s *session) checkCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "check [NODE...]",
		Short: "Try each node for real, before or after installing",
		Long: `Run a helper pod on each node, and have it write to each base path that exists.

Once anynode is installed, the helpers run in its namespace with its settings.
Before that they run in the namespace given with -n, which must admit hostPath volumes.`,
		Example:           "  kubectl anynode check\n  kubectl anynode check -n kube-system --helper-image IMAGE --paths /mnt/disk1,/mnt/disk2",
		ValidArgsFunction: s.completeFrom(nodeNames),
		RunE:              s.check,
	}
	for name, usage := range helperFlags {
		command.Flags().String(name, "", usage)
	}
	command.Flags().String("takeover-provisioner", "", "Judge the classes of the provisioner `NAME` too, before anynode is set to replace it.")
	s.addPaths(command)
	s.addNodes(command)
	s.addTimeout(command)
	s.addOutput(command)
	return command
}

func (s *session) check(command *cobra.Command, nodes []string) error {
	overrides := givenFlags(command, slices.Collect(maps.Keys(helperFlags))...)
	found, err := s.survey(command.Context(), overrides...)
	if err != nil {
		return err
	}
	if err := s.checkTakeover(command.Context(), found, command.Flag("takeover-provisioner").Value.String()); err != nil {
		return err
	}
	err = s.showScans(command.Context(), found, append(nodes, s.nodes...), task.Scan{Probe: true}, func(scans []survey.Scan) error {
		return s.showChecks(found.Checks(scans))
	})
	for _, invalid := range found.Invalid {
		s.Note("Not checked: %v", invalid)
	}
	var lack error
	// What snapshots need is the cluster's, and says nothing of a node that was named.
	if len(nodes)+len(s.nodes) == 0 {
		lack = found.CheckSnapshots(command.Context(), s.snapshots)
	}
	if lack != nil {
		s.Note("Snapshots will not work: %v", lack)
	}
	if err == nil && (len(found.Invalid) > 0 || lack != nil) {
		return errProblem
	}
	return err
}

func (s *session) showChecks(rows []survey.Check) error {
	type row = survey.Check
	return showTable(s, rows, "The cluster has no nodes.", func(c row) bool { return c.Problem }, []console.Column[row]{
		{Title: "NODE", Cell: func(c row) string { return c.Node }},
		{Title: "TAINTS", Cell: func(c row) string { return strings.Join(c.Taints, ",") }, Elastic: true, List: true},
		{Title: "PATH", Cell: func(c row) string { return c.Path }, Elastic: true},
		{Title: "CLASSES", Cell: func(c row) string { return strings.Join(c.Classes, ",") }, Wide: true},
		{Title: "FILESYSTEM", Cell: func(c row) string { return c.Filesystem }},
		{Title: "SYSTEM DISK", Cell: func(c row) string { return when(c.Filesystem != "", yesNo(c.System)) }, Wide: true},
		{Title: "FREE", Cell: func(c row) string { return when(c.Filesystem != "", console.Bytes(c.FreeBytes)) }, Wide: true},
		{Title: "QUOTA", Cell: func(c row) string { return when(c.Filesystem != "", yesNo(c.Quota)) }},
		{Title: "RESULT", Cell: func(c row) string { return c.Status }},
		{Note: true, Cell: func(c row) string { return aboutNode(c.Node, c.Verdict) }},
	}...)
}

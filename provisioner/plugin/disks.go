package plugin

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/console"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/survey"
)

func (s *session) disksCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "disks [NODE...]",
		Short: "Show each node's disks: space, volumes and health",
		Long: `Show each node's disks, as a helper pod finds them now.

A disk that is 90% full is a problem. In the bar of -o wide, # is used, + is
reserved beyond that, and . is neither.`,
		ValidArgsFunction: s.completeFrom(nodeNames),
		RunE: func(command *cobra.Command, nodes []string) error {
			found, err := s.survey(command.Context())
			if err != nil {
				return err
			}
			return s.showScans(command.Context(), found, append(nodes, s.nodes...), task.Scan{Volumes: true}, func(scans []survey.Scan) error {
				return s.showDisks(survey.Disks(scans))
			})
		},
	}
	s.addNodes(command)
	s.addTimeout(command)
	s.addOutput(command)
	return command
}

func (s *session) showDisks(rows []survey.Disk) error {
	type row = survey.Disk
	return showTable(s, rows, "No class has a base path on these nodes.", func(d row) bool { return d.Problem }, []console.Column[row]{
		{Title: "NODE", Cell: func(d row) string { return d.Node }},
		{Title: "PATHS", Cell: func(d row) string { return strings.Join(d.Paths, ",") }, Elastic: true, List: true},
		{Title: "FILESYSTEM", Cell: func(d row) string { return d.Filesystem }, Wide: true},
		{Title: "DEVICE", Cell: func(d row) string { return d.Device }, Wide: true},
		{Title: "SYSTEM DISK", Cell: func(d row) string { return when(d.Bytes > 0, yesNo(d.System)) }, Wide: true},
		{Title: "SIZE", Cell: func(d row) string { return when(d.Bytes > 0, console.Bytes(d.Bytes)) }},
		{Title: "FREE", Cell: func(d row) string { return when(d.Bytes > 0, console.Bytes(d.FreeBytes)) }},
		{Title: "USE%", Cell: func(d row) string { return when(d.Bytes > 0, strconv.Itoa(d.UsedPercent)+"%") }},
		{Title: "RESERVED", Cell: func(d row) string { return when(d.Bytes > 0, console.Bytes(d.ReservedBytes)) }},
		{Title: "USE", Cell: func(d row) string { return console.Bar(d.Bytes, d.Bytes-d.FreeBytes, d.ReservedBytes) }, Wide: true},
		{Title: "VOLUMES", Cell: func(d row) string { return when(d.Bytes > 0, strconv.Itoa(len(d.Volumes))) }},
		{Title: "SNAPSHOTS", Cell: snapshotsOn, Hidden: !slices.ContainsFunc(rows, func(d row) bool { return len(d.Snapshots) > 0 })},
		{Title: "HEALTH", Cell: func(d row) string { return d.Status }},
		{Note: true, Cell: func(d row) string { return aboutNode(d.Node, d.Verdict) }},
	}...)
}

// snapshotsOn gives their number, and their part of what is reserved.
func snapshotsOn(d survey.Disk) string {
	return when(len(d.Snapshots) > 0, fmt.Sprintf("%d (%s)", len(d.Snapshots), console.Bytes(d.SnapshotBytes)))
}

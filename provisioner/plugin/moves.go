package plugin

import (
	"cmp"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/anynode-storage/anynode/provisioner/plugin/internal/console"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/moving"
)

func (s *session) movesCommand() *cobra.Command {
	command := &cobra.Command{
		Use:               "moves",
		Short:             "List moves, imports, rollbacks and undeletes, and why each waits",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(command *cobra.Command, _ []string) error {
			cluster, err := s.moveCluster(command.Context())
			if err != nil {
				return err
			}
			rows, err := cluster.Rows(command.Context(), s.scope())
			if err != nil && len(rows) == 0 {
				return err
			}
			shown := s.showMoves(rows)
			return cmp.Or(err, shown)
		},
	}
	s.addAllNamespaces(command)
	s.addOutput(command)
	return command
}

func (s *session) showMoves(rows []moving.Row) error {
	type row = moving.Row
	none := "No moves" + when(!s.allNamespaces, " in namespace "+s.namespace) + "."
	notes := map[string]string{}
	for _, r := range moving.Gather(rows) {
		notes[r.ID] = when(r.Cause != "" || r.Reason != "" || !r.RemoveAt.IsZero(), r.Subject()+": "+r.Doing())
	}
	return showTable(s, rows, none, func(r row) bool { return r.Failed }, []console.Column[row]{
		{Title: "ID", Cell: func(r row) string { return r.ID }, Wide: true},
		{Title: "NAMESPACE", Cell: func(r row) string { return r.Namespace }, Hidden: !s.allNamespaces},
		{Title: "CLAIMS", Cell: func(r row) string { return strings.Join(r.Claims, ",") }},
		{Title: "FROM", Cell: func(r row) string { return r.From }, Elastic: true},
		{Title: "TO", Cell: func(r row) string { return r.To }, Elastic: true},
		{Title: "COPIED", Cell: func(r row) string {
			return when(r.Progress.Total > 0, console.Bytes(r.Progress.Done)+"/"+console.Bytes(r.Progress.Total))
		}},
		{Title: "RATE", Cell: func(r row) string { return when(r.Progress.Rate > 0, console.Bytes(r.Progress.Rate)+"/s") }},
		{Title: "LEFT", Cell: func(r row) string { return when(r.Progress.Left() > 0, duration.HumanDuration(r.Progress.Left())) }},
		{Title: "PAUSE", Cell: row.Pause},
		{Title: "FOR", Cell: func(r row) string { return duration.HumanDuration(max(time.Since(r.Since), 0)) }},
		{Title: "PHASE", Cell: row.ShownPhase},
		{Note: true, Cell: func(r row) string { return notes[r.ID] }},
	}...)
}

package plugin

import (
	"fmt"
	"strings"

	"github.com/anynode-storage/anynode/provisioner/plugin/internal/console"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/explain"
)

// listed is how many names or details of a finding are shown without --output wide.
const listed = 6

func (s *session) printReport(report explain.Report) {
	for i, finding := range report.Findings {
		if i > 0 {
			s.Line(console.Plain, "")
		}
		s.printFinding(finding)
	}
	if len(report.Findings) == 0 {
		s.Line(console.Good, "Nothing%s is stuck%s.", when(len(report.Unseen) > 0, " that you may see"), when(!s.allNamespaces, " in namespace "+s.namespace))
	}
	if report.NotLookedAt != "" && !report.HasProblem() {
		s.Line(console.Plain, "%s", report.NotLookedAt)
	}
	if len(report.Unseen) > 0 {
		var parts []string
		for _, part := range report.Unseen {
			parts = append(parts, string(part))
		}
		s.Line(console.Plain, "\nCould not see, for lack of permission: %s.\nA cause that lies there was not looked for.", strings.Join(parts, ", "))
	}
}

func (s *session) printFinding(finding explain.Finding) {
	headline := strings.ReplaceAll(finding.Summary, "\n", " ")
	switch {
	case finding.Problem:
		s.Line(console.Bad, "PROBLEM  %s", headline)
	case finding.Cause == explain.NotStuck:
		s.Line(console.Good, "OK       %s", headline)
	case finding.Cause == explain.NotChecked:
		s.Line(console.Plain, "UNKNOWN  %s", headline)
	default:
		s.Line(console.Plain, "WAITING  %s", headline)
	}
	var affected []string
	for _, target := range finding.Affects {
		if target.Namespace != "" && target.Namespace != s.scope() {
			affected = append(affected, fmt.Sprintf("%s (%s)", target, target.Namespace))
		} else {
			affected = append(affected, target.String())
		}
	}
	s.Line(console.Plain, "  Affects: %s", strings.Join(s.shorten(affected), ", "))
	if len(finding.Nodes) > 0 {
		s.Line(console.Plain, "  Nodes:   %s", strings.Join(s.shorten(finding.Nodes), ", "))
	}
	for _, detail := range s.shorten(finding.Details) {
		s.Line(console.Plain, "  %s", strings.ReplaceAll(detail, "\n", " "))
	}
	for _, step := range finding.Fix {
		// As a comment, so that the whole fix can be pasted at once.
		s.Line(console.Plain, "\n  # %s", strings.ReplaceAll(step.Text, "\n", " "))
		if step.Command != "" {
			s.Line(console.Command, "  %s", strings.ReplaceAll(step.Command, "\n", "\n  "))
		}
	}
}

func (s *session) shorten(items []string) []string {
	if len(items) <= listed || s.Format == console.Wide {
		return items
	}
	return append(items[:listed-1:listed-1], fmt.Sprintf("and %d more (-o wide)", len(items)-listed+1))
}

package explain

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/anynode-storage/anynode/provisioner/plugin/internal/explain/kubectl"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/explain/workload"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/view"
)

// Report is the answer to a question.
type Report struct {
	// Findings has problems first, and among those the widest.
	Findings []Finding `json:"findings"`
	// Unseen is what the user may not list. A cause that lies there was not looked for.
	Unseen []view.Part `json:"unseen,omitempty"`
	// NotLookedAt says, in a report on a whole namespace or cluster, what no rule can know of, and how to look there.
	NotLookedAt string `json:"notLookedAt,omitempty"`
}

// HasProblem says whether something needs a person.
func (r Report) HasProblem() bool {
	return slices.ContainsFunc(r.Findings, func(f Finding) bool { return f.Problem })
}

func (w *world) report(found []Finding, flags kubectl.Flags) Report {
	w.meetNeeds(found)
	report := Report{Findings: []Finding{}, Unseen: w.Unseen}
	for _, alike := range groupBy(found, func(f Finding) [2]string { return [2]string{f.Summary, f.apart} }) {
		report.Findings = append(report.Findings, merge(alike, flags))
	}
	weight := func(f Finding) int {
		if f.Problem {
			return len(f.Affects)
		}
		return 0
	}
	slices.SortStableFunc(report.Findings, func(a, b Finding) int { return cmp.Compare(weight(b), weight(a)) })
	return report
}

func (w *world) meetNeeds(found []Finding) {
	needy := filter(pointers(found), func(f *Finding) bool { return f.need != nil })
	needs := make([]workload.Need, len(needy))
	for i, f := range needy {
		needs[i] = *f.need
	}
	for i, steps := range w.owners.Tolerate(needs) {
		needy[i].steps = append(steps, needy[i].steps...)
	}
}

func merge(alike []Finding, flags kubectl.Flags) Finding {
	merged := Finding{Cause: alike[0].Cause, Problem: alike[0].Problem, Summary: alike[0].Summary}
	nodes := sets.New[string]()
	var steps []kubectl.Step
	for _, f := range alike {
		merged.Affects = append(merged.Affects, f.Affects...)
		merged.Details = append(merged.Details, f.Details...)
		nodes.Insert(f.Nodes...)
		steps = append(steps, f.steps...)
	}
	merged.Affects, merged.Details, merged.Nodes = distinct(merged.Affects), distinct(merged.Details), sets.List(nodes)

	for _, same := range groupBy(steps, func(step kubectl.Step) string { return step.Text + step.For().Command(kubectl.Flags{}) }) {
		var operands []string
		for _, step := range same {
			operands = append(operands, step.Operands...)
		}
		merged.Fix = append(merged.Fix, Step{Text: same[0].Text, Command: same[0].For(distinct(operands)...).Command(flags)})
	}
	return merged
}

// groupBy keeps the order in which the keys first appear.
func groupBy[T any, K comparable](items []T, keyOf func(T) K) [][]T {
	var groups [][]T
	index := map[K]int{}
	for _, item := range items {
		k := keyOf(item)
		i, seen := index[k]
		if !seen {
			i, index[k], groups = len(groups), len(groups), append(groups, nil)
		}
		groups[i] = append(groups[i], item)
	}
	return groups
}

func distinct[T comparable](items []T) []T {
	seen := sets.New[T]()
	return slices.DeleteFunc(items, func(item T) bool {
		repeated := seen.Has(item)
		seen.Insert(item)
		return repeated
	})
}

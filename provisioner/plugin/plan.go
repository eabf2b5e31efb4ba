package plugin

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/anynode-storage/anynode/provisioner/internal/move"
	"github.com/anynode-storage/anynode/provisioner/internal/period"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/console"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/moving"
)

func (s *session) showPlan(plan moving.Plan) {
	for _, section := range sectionsOf(plan.Steps) {
		s.Line(console.Plain, "%s", headingOf(section[0]))
		for _, step := range section {
			if step.UnderWay == nil {
				s.showStep(step)
			}
		}
	}
}

// sectionsOf lets the idle claims that go the same way share a heading.
// They come first, so that hundreds of them do not hide the evictions from someone who is asked to agree.
func sectionsOf(steps []moving.Step) [][]moving.Step {
	steps = slices.SortedFunc(slices.Values(steps), func(a, b moving.Step) int {
		claimA, claimB := a.Members[0].Claim, b.Members[0].Claim
		return cmp.Or(cmp.Compare(headingOf(a), headingOf(b)), cmp.Compare(claimA.Namespace, claimB.Namespace), cmp.Compare(claimA.Name, claimB.Name))
	})
	var idle, others [][]moving.Step
	for _, step := range steps {
		switch last := len(idle) - 1; {
		case !isLoneIdleClaim(step):
			others = append(others, []moving.Step{step})
		case last >= 0 && headingOf(idle[last][0]) == headingOf(step):
			idle[last] = append(idle[last], step)
		default:
			idle = append(idle, []moving.Step{step})
		}
	}
	return append(idle, others...)
}

func isLoneIdleClaim(step moving.Step) bool {
	return len(step.Members) == 1 && len(step.Running()) == 0 && step.Blocked == nil
}

func (s *session) showStep(step moving.Step) {
	for _, m := range step.Members {
		bases, _ := m.BasesOn(step.To, step.From) // The plan has checked them.
		s.Line(console.Plain, "  Claim %s/%s (%s) moves to %s.", m.Claim.Namespace, m.Claim.Name, m.PV.Spec.Capacity.Storage(), strings.Join(s.shorten(bases), " or "))
	}
	for _, pod := range step.Running() {
		if why := step.LossOf(pod).Why; why != "" && step.AllowsLoss() {
			s.Line(console.Bad, "  Pod %s is evicted, and does not come back, since %s.", pod.Name, why)
		} else if why == "" {
			s.Line(console.Plain, "  Pod %s is evicted once most is copied, and starts again.", pod.Name)
		}
	}
	if len(step.Running()) > 0 {
		s.Line(console.Plain, "  %s", describePause(step))
	}
	if step.Blocked != nil {
		s.Line(console.Bad, "  The move will wait: %v.", step.Blocked)
	}
}

// headingOf names what the target must have, and only a helper on it can tell.
func headingOf(step moving.Step) string {
	switch {
	case step.UnderWay != nil:
		return fmt.Sprintf("The move of %s from node %s to node %s is under way already.", step.UnderWay, step.UnderWay.From, step.UnderWay.To)
	case step.To.Name == step.From.Name:
		return fmt.Sprintf("To another drive of node %s, if the data fits there:", step.From.Name)
	}
	shares := when(len(step.Shares) > 0, " and it has the share "+strings.Join(step.Shares, " and "))
	return fmt.Sprintf("From node %s to node %s, if the data fits its disks%s:", step.From.Name, step.To.Name, shares)
}

// describePause can only give a range: the last pass reads the files that change, and which those are shows while they are copied.
func describePause(step moving.Step) string {
	least, most := move.PauseToRead(0), move.PauseToRead(step.Capacity())
	expected := "Expect a pause of about " + duration.HumanDuration(least)
	if least > step.MaxPause {
		return fmt.Sprintf("%s at least, which passes %s. The move is likely to fail, and then stops no pod; raise --max-pause.", expected, period.Format(step.MaxPause))
	}
	if most > 2*least {
		expected += fmt.Sprintf(", or up to %s if all of %s is in files that change", duration.HumanDuration(most), console.Bytes(step.Capacity()))
	}
	return fmt.Sprintf("%s. It is measured first, and no pod stops if it would pass %s.", expected, period.Format(step.MaxPause))
}

package survey

import (
	"errors"
	"fmt"
	"strings"

	"github.com/anynode-storage/anynode/helperpod"
	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
)

// almostFull is the share in use, in percent, from which a disk or a quota is a problem. The chart's alert has the same.
const almostFull = 90

// Verdict is the judgement of a row.
type Verdict struct {
	Problem bool `json:"problem"`
	// State is "ok", a PV's phase or a message. Scripts read it, so its values stay as they are.
	State string `json:"state"`
	// Status is one word, for the last column of a table.
	Status string `json:"status"`
	// Detail gives the cause and the remedy, where Status does not say it all.
	Detail string `json:"detail,omitempty"`
}

func fine(state string) Verdict { return Verdict{State: state, Status: state} }

func skipped(why string) Verdict {
	return Verdict{State: "skipped: " + why, Status: "skipped", Detail: why}
}

func faulty(status, format string, args ...any) Verdict {
	detail := fmt.Sprintf(format, args...)
	return Verdict{Problem: true, State: detail, Status: status, Detail: detail}
}

// ofFault gives the fault with its remedy.
func ofFault(fault *task.Fault) Verdict {
	return faulty(string(fault.Cause), "%v", &dispatch.FaultError{Faults: []task.Fault{*fault}})
}

// together is the verdict on all these problems, under the status of the first.
func together(problems []Verdict) Verdict {
	if len(problems) == 0 {
		return fine("ok")
	}
	details := make([]string, len(problems))
	for i, problem := range problems {
		details[i] = problem.Detail
	}
	return faulty(problems[0].Status, "%s", strings.Join(details, "; "))
}

// withState keeps the state that scripts know a row by.
func (v Verdict) withState(state string) Verdict {
	v.State = state
	return v
}

// failure is the verdict on a node that was not scanned.
func (s Scan) failure() Verdict {
	var taint *helperpod.TaintError
	switch isTaint := errors.As(s.Err, &taint); {
	case isTaint && taint.NodeDown:
		return faulty("NodeDown", "%v", s.Err)
	case isTaint, errors.Is(s.Err, errIdleControlPlane):
		// It was left out on purpose. A taint here is one of --forbidden-taints.
		return skipped(s.Err.Error())
	}
	return faulty("NoAnswer", "%v", s.Err)
}

// percent rounds down, so that 100 means full.
func percent(part, whole int64) int {
	if whole <= 0 {
		return 0
	}
	return int(float64(part) * 100 / float64(whole))
}

package moving

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/anynode-storage/anynode/provisioner/internal/move"
	"github.com/anynode-storage/anynode/provisioner/internal/state/journal"
	"github.com/anynode-storage/anynode/provisioner/internal/volume/exchange"
)

// Row is a job, as it is shown.
type Row struct {
	ID string `json:"id"`
	// Kind is move, import, rollback or undelete.
	Kind      string   `json:"kind"`
	Namespace string   `json:"namespace"`
	Claims    []string `json:"claims"`
	From      string   `json:"from"`
	To        string   `json:"to,omitempty"`
	journal.Status
	// ExpectedPauseSeconds is known once a pass has shown it.
	ExpectedPauseSeconds float64 `json:"expectedPauseSeconds,omitempty"`
	// PauseSeconds is the pause that there was, once the volumes have moved.
	PauseSeconds float64 `json:"pauseSeconds,omitempty"`
	// AwaitsPods says that the pods are yet to be ready on the new copy.
	AwaitsPods bool `json:"awaitsPods,omitempty"`
	// RemoveAt is when the old copy goes.
	RemoveAt time.Time `json:"removeAt,omitzero"`
	// Reason says why a move was undone, and Failed that nobody had cancelled it.
	Reason string `json:"reason,omitempty"`
	Failed bool   `json:"failed,omitempty"`
	// WentBack says that the move ended on its old copy because an admin asked for that.
	WentBack bool `json:"wentBack,omitempty"`

	// alike counts the other jobs that the row stands for.
	alike int
}

// MoveRow shows a move.
func MoveRow(e move.Entry) Row {
	return Row{
		ID: e.ID, Kind: "move", Namespace: e.Job.Namespace, Claims: e.Job.Claims(), From: e.Job.From, To: e.Job.To,
		Status: e.Status, RemoveAt: e.Job.RemoveAt, Reason: e.Job.Reason, Failed: e.Job.Failed,
		ExpectedPauseSeconds: inSeconds(e.Job.ExpectedPause), PauseSeconds: inSeconds(e.Job.Pause),
		AwaitsPods: e.Phase == move.Moved && e.Job.AwaitsPods,
		WentBack:   e.Phase == move.Undone && e.Job.Return.Asked && e.Job.Return.Committed,
	}
}

func inSeconds(pause time.Duration) float64 { return pause.Round(100 * time.Millisecond).Seconds() }

// ImportRow shows an import.
func ImportRow(e move.ImportEntry) Row {
	return Row{
		ID: e.ID, Kind: "import", Namespace: e.Job.Namespace, Claims: []string{e.Job.Claim},
		From: e.Job.From + ":" + e.Job.Directory, To: e.Job.To, Status: e.Status,
	}
}

// exchangeRow shows a rollback or an undelete, as coming from its snapshot or its kept PVs.
func exchangeRow(e journal.Entry[exchange.Summary]) Row {
	request := e.Job.Request
	sources := make([]string, len(request.Pairs))
	for i, pair := range request.Pairs {
		sources[i] = "pv/" + pair.Spare
		if pair.Snapshot != "" {
			sources[i] = "snapshot/" + pair.Snapshot
		}
	}
	return Row{
		ID: e.ID, Kind: e.Job.Command(), Namespace: request.Namespace, Claims: request.Claims(),
		From: strings.Join(sources, ","), Status: e.Status, Reason: e.Job.Reason,
	}
}

// Rows returns the jobs of a namespace, or of all for "". If a journal is unreadable, the others come with the error.
func (c *Cluster) Rows(ctx context.Context, namespace string) ([]Row, error) {
	moves, movesErr := c.Moves.List(ctx)
	imports, importsErr := c.Imports.List(ctx)
	exchanges, exchangesErr := c.Exchanges.List(ctx)
	rows := []Row{}
	for _, e := range moves {
		if !isTakenAlong(e, moves) {
			rows = append(rows, MoveRow(e))
		}
	}
	for _, e := range imports {
		rows = append(rows, ImportRow(e))
	}
	for _, e := range exchanges {
		rows = append(rows, exchangeRow(e))
	}
	rows = slices.DeleteFunc(rows, func(r Row) bool { return namespace != "" && r.Namespace != namespace })
	return rows, errors.Join(movesErr, importsErr, exchangesErr)
}

// Pause is the pause that there was, or else the one that is expected. It is empty while neither is known.
func (r Row) Pause() string {
	seconds := cmp.Or(r.PauseSeconds, r.ExpectedPauseSeconds)
	if seconds == 0 {
		return ""
	}
	return duration.HumanDuration(time.Duration(math.Round(seconds)) * time.Second)
}

// IsBeforeCommit says whether the job is in a phase that a cancel ends, so that its progress is no news after one.
func (r Row) IsBeforeCommit() bool {
	return slices.Contains([]journal.Phase{move.Checking, move.Copying, move.Stopping, move.Finishing}, r.Phase)
}

// ShownPhase tells a return that was asked for from a move that failed.
func (r Row) ShownPhase() string {
	if r.WentBack {
		return "WentBack"
	}
	return string(r.Phase)
}

// Subject names the claims.
func (r Row) Subject() string {
	subject := r.Namespace + "/" + strings.Join(r.Claims, ", ")
	if r.alike > 0 {
		subject += fmt.Sprintf(" and %d more", r.alike)
	}
	return subject
}

// fewAlike is how many jobs that wait for the same thing are still named one by one.
const fewAlike = 5

// Gather lets the first of many jobs that wait for the same thing stand for them all, as for the queue of a large evacuation.
func Gather(rows []Row) []Row {
	waiting := map[string]int{}
	for _, r := range rows {
		waiting[r.Cause]++
	}
	var gathered []Row
	shown := sets.New[string]()
	for _, r := range rows {
		if shown.Has(r.Cause) {
			continue
		}
		if r.Cause != "" && waiting[r.Cause] > fewAlike {
			r.alike = waiting[r.Cause] - 1
			shown.Insert(r.Cause)
		}
		gathered = append(gathered, r)
	}
	return gathered
}

var activities = map[journal.Phase]string{
	move.Checking:  "checking",
	move.Copying:   "copying",
	move.Stopping:  "stopping any pods",
	move.Finishing: "copying the last changes",
	move.Switching: "switching to the new copy",
	move.Moved:     "copied",
	move.Returning: "going back to the old copy",
	move.Undoing:   "undoing",
	move.Undone:    "undone",
}

// Doing says what the job does, or why it waits.
func (r Row) Doing() string {
	activity := cmp.Or(activities[r.Phase], string(r.Phase))
	switch {
	case r.Cause != "":
		return "waiting: " + r.Cause
	case r.WentBack:
		return "back on the old copy, as was asked"
	case r.Reason != "":
		return activity + ", since " + r.Reason
	case r.Phase == move.Copying:
		return activity + " to node " + r.To
	case r.Phase == move.Stopping && r.Pause() != "":
		return activity + ", for about " + r.Pause()
	case r.AwaitsPods:
		return "moved; the pods are starting"
	case !r.RemoveAt.IsZero():
		return fmt.Sprintf("moved; the old copy on node %s is kept until %s or later", r.From, r.RemoveAt.Local().Format("15:04:05 MST"))
	}
	return activity
}

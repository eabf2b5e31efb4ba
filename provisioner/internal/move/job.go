package move

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/state/journal"
)

// The phases of a move. It goes through the first six in order, or turns off to Undoing before Switching.
// From Moved it can reach Undoing by way of Returning.
const (
	// Checking waits for the move's turn and finds a node. Nothing has changed.
	Checking journal.Phase = "Checking"
	// Copying reserves disks, and copies while the pods run.
	Copying journal.Phase = "Copying"
	// Stopping parks the PVs, evicts the pods and fences the source directories.
	Stopping journal.Phase = "Stopping"
	// Finishing copies the last changes.
	Finishing journal.Phase = "Finishing"
	// Switching points the PVs to the new copies. Entering it is the commit: from here the move only goes forwards.
	Switching journal.Phase = "Switching"
	// Moved keeps the old copies for the grace period, and removes them.
	Moved journal.Phase = "Moved"

	// Returning parks the PVs again, and fences the new copies. If one has changed unasked, the move is Moved again.
	Returning journal.Phase = "Returning"
	// Undoing gives the source directories and their PVs back to the pods.
	Undoing journal.Phase = "Undoing"
	// Undone removes the unfinished copies. The journal then stays for a while, to say why.
	Undone journal.Phase = "Undone"
)

// Phases lists every phase.
var Phases = []journal.Phase{Checking, Copying, Stopping, Finishing, Switching, Moved, Returning, Undoing, Undone}

// CanCancel says whether a move in this phase ends if its request is withdrawn.
func CanCancel(phase journal.Phase) bool {
	return slices.Contains([]journal.Phase{Checking, Copying, Stopping, Finishing}, phase)
}

// IsOver says whether a move in this phase has let go of its volumes, and has at most a spare copy to remove.
func IsOver(phase journal.Phase) bool { return phase == Moved || phase == Undone }

// Entry is a move as its journal has it.
type Entry = journal.Entry[Job]

// Journal returns the journal of moves in anynode's namespace.
func Journal(client kubernetes.Interface, namespace string) journal.Journal[Job] {
	return journal.Open[Job](client, namespace, "move")
}

// Job is the move of volumes that must change place together.
type Job struct {
	// Namespace is that of the claims.
	Namespace string `json:"namespace"`
	// Volumes start with the one that the move was asked for.
	Volumes []Volume `json:"volumes"`
	// Evacuation says that the taint on From asked for the move, and no annotation.
	Evacuation bool   `json:"evacuation,omitempty"`
	From       string `json:"from"`
	// To is empty until a node is chosen.
	To string `json:"to,omitempty"`
	// Attempt counts the nodes that have been chosen.
	Attempt int `json:"attempt,omitempty"`
	// Refused has the nodes whose disks turned the data down, each with its reason.
	Refused map[string]string `json:"refused,omitempty"`
	// NoTargetSince is set while no node will do.
	NoTargetSince time.Time `json:"noTargetSince,omitzero"`

	// ExpectedPause is what the latest pass says about the last one.
	ExpectedPause time.Duration `json:"expectedPause,omitempty"`
	// Pause is how long the volumes were out of use. It is set when the move enters Moved.
	Pause time.Duration `json:"pause,omitempty"`
	// Workloads are those of the pods that are stopped, as Group.Workloads names them.
	Workloads []string `json:"workloads,omitempty"`
	// AwaitsPods holds from when pods are stopped until their successors have been ready on the new copies, or are no longer wanted.
	AwaitsPods bool `json:"awaitsPods,omitempty"`
	// WasUnready says that a pod was not ready when it was stopped, so that the move is not to blame if its successor is not.
	WasUnready bool `json:"wasUnready,omitempty"`
	// OfOperator says that one of the pods has no workload that could tell whether it is still wanted.
	OfOperator bool `json:"ofOperator,omitempty"`

	// ParkedAt is set before the first PV is swapped.
	ParkedAt time.Time `json:"parkedAt,omitzero"`
	// Fenced is set before the first source directory is renamed, and cleared once all are back.
	Fenced bool `json:"fenced,omitempty"`
	// LeftMount is set once a fence has failed for one. Its time counts towards the longest pause.
	LeftMount LeftMount `json:"leftMount,omitzero"`
	// Uncommitted says that the PVs point to the new copies, and their disks have yet to record that.
	Uncommitted bool `json:"uncommitted,omitempty"`
	// RemoveAt is when the old copies go, if nothing goes wrong with the new ones.
	RemoveAt time.Time `json:"removeAt,omitzero"`
	// Reason says why the move was undone, and Failed that nobody had cancelled it.
	Reason string `json:"reason,omitempty"`
	Failed bool   `json:"failed,omitempty"`
	Retry  Retry  `json:"retry,omitempty"`
	Return Return `json:"return,omitzero"`
}

// LeftMount is a mount of a source directory that has outlasted the pods.
type LeftMount struct {
	Since time.Time `json:"since"`
	Cause string    `json:"cause"`
}

// Retry is what follows a move that has failed.
type Retry string

const (
	// RetryLater has an evacuation try again after a while. A request is withdrawn.
	RetryLater Retry = ""
	// RetryElsewhere starts another move at once, to another node, for pods that cannot run where their data is.
	RetryElsewhere Retry = "elsewhere"
	// RetryNever keeps even an evacuation from stopping the pods again, until an admin asks.
	RetryNever Retry = "never"
)

// PodPatience is how long a move waits for its pods to be ready again, before it gives up its turn.
const PodPatience = 5 * time.Minute

// IsWaitingForPods says whether the move has been committed, and is yet to be seen to have worked.
func IsWaitingForPods(e *Entry) bool {
	return e.Phase == Moved && e.Job.AwaitsPods && time.Since(e.Since) < PodPatience
}

// targetPatience covers a node that is only restarting, or a pod that is about to leave one.
const targetPatience = 30 * time.Second

// HasNoTarget says whether the move has long found no node. It goes on looking, but most likely needs a person.
func HasNoTarget(e *Entry) bool {
	since := e.Job.NoTargetSince
	return e.Phase == Checking && !since.IsZero() && time.Since(since) > targetPatience
}

// Volume is one volume of a move.
type Volume struct {
	Claim    string    `json:"claim"`
	ClaimUID types.UID `json:"claimUID"`
	// Request is zero for a volume that only comes along.
	Request Request `json:"request,omitzero"`
	// PV is the PV as last seen. A swap makes the next one from it, also after a crash that left none.
	PV     *v1.PersistentVolume `json:"pv"`
	Source task.Held            `json:"source,omitzero"`
	Copy
	// Origin is nil in a journal of a release that could not go back.
	Origin *Origin `json:"origin,omitempty"`
}

// Copy is the new volume that a move or an import fills.
type Copy struct {
	// Order is the task that reserves it, and Target where that put it.
	Order  *task.Create   `json:"order,omitempty"`
	Target *task.Location `json:"target,omitempty"`
	// Size is that of the source, when the copy was reserved.
	Size task.Size `json:"size,omitzero"`
	// Affinity ties its PV to its node.
	Affinity *v1.VolumeNodeAffinity `json:"affinity,omitempty"`
}

// Has says whether the PV of this name is part of the move.
func (j Job) Has(pv string) bool {
	return slices.ContainsFunc(j.Volumes, func(v Volume) bool { return v.PV.Name == pv })
}

// AllowsLoss says whether an admin has allowed the eviction of pods that would not come back.
func (j Job) AllowsLoss() bool {
	return slices.ContainsFunc(j.Volumes, func(v Volume) bool { return allowsLoss(v.PV) })
}

// Claims returns the names of the claims.
func (j Job) Claims() []string {
	claims := make([]string, len(j.Volumes))
	for i, v := range j.Volumes {
		claims[i] = v.Claim
	}
	return claims
}

// String names the claims for a message.
func (j Job) String() string {
	if len(j.Volumes) == 1 {
		return fmt.Sprintf("claim %s/%s", j.Namespace, j.Volumes[0].Claim)
	}
	return fmt.Sprintf("claims %s/%s", j.Namespace, strings.Join(j.Claims(), ", "))
}

// TargetPath is the directory of the new copy, or "" while it has no disk.
func (c Copy) TargetPath() string {
	if c.Target == nil {
		return ""
	}
	return path.Join(c.Target.Base, c.Target.Dir)
}

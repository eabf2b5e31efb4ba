package dispatch

import (
	"maps"
	"slices"

	"github.com/anynode-storage/anynode/helperpod/task"
)

// Work names a lane. Each lane queues by itself on each node, so that a long
// delete or copy holds up no create.
type Work string

// The lanes.
const (
	WorkCreate       Work = "create"
	WorkDelete       Work = "delete"
	WorkClone        Work = "clone"
	WorkScan         Work = "scan"
	WorkMeasure      Work = "measure"
	WorkEstimate     Work = "estimate"
	WorkCopy         Work = "copy"
	WorkMove         Work = "move"
	WorkSnapshot     Work = "snapshot"
	WorkSnapshotCopy Work = "snapshot-copy"
	WorkThaw         Work = "thaw"
)

// laneRules say what a lane carries, and how.
type laneRules struct {
	kinds []task.Kind
	// shared lets tasks ride in one helper. Without it each has its own.
	shared bool
	// gathers holds the next helper back while tasks keep coming. It is for work that no pod waits for.
	gathers bool
	// freesRoom says that the tasks remove volumes.
	freesRoom bool
	// urgent lets a helper pass a kubelet that is under pressure.
	urgent bool
	// makesVolumes says that a helper whose outcome is unknown may have left a directory without a PV.
	makesVolumes bool
	// readOnly says that the tasks change no volume.
	readOnly bool
}

var lanes = map[Work]laneRules{
	WorkCreate:  {kinds: []task.Kind{task.KindCreate, task.KindResize, task.KindAssign}, shared: true, makesVolumes: true},
	WorkDelete:  {kinds: []task.Kind{task.KindDelete, task.KindPrune, task.KindDeleteForeign, task.KindDiscard}, shared: true, gathers: true, freesRoom: true, urgent: true},
	WorkClone:   {kinds: []task.Kind{task.KindClone}, makesVolumes: true},
	WorkScan:    {kinds: []task.Kind{task.KindScan, task.KindMark}, readOnly: true},
	WorkMeasure: {kinds: []task.Kind{task.KindMeasure}, readOnly: true},

	WorkSnapshot:     {kinds: []task.Kind{task.KindSnapshot}, shared: true},
	WorkSnapshotCopy: {kinds: []task.Kind{task.KindSnapshotCopy}},
	WorkThaw:         {kinds: []task.Kind{task.KindThaw}, shared: true, urgent: true, readOnly: true},

	WorkEstimate: {kinds: []task.Kind{task.KindEstimate}, readOnly: true, urgent: true},
	WorkCopy:     {kinds: []task.Kind{task.KindCopy}},
	// The pods of a move are down while these run, so they wait behind nothing long.
	WorkMove: {kinds: []task.Kind{task.KindFence, task.KindUnfence, task.KindRename, task.KindCommit}, shared: true, urgent: true},
}

// AllWork returns every lane.
func AllWork() []Work {
	return slices.Sorted(maps.Keys(lanes))
}

// FreesRoom says whether the lane's tasks remove volumes.
func (w Work) FreesRoom() bool { return lanes[w].freesRoom }

// MakesVolumes says whether the lane's tasks make volumes.
func (w Work) MakesVolumes() bool { return lanes[w].makesVolumes }

// IsReadOnly says whether the lane's tasks change no volume.
func (w Work) IsReadOnly() bool { return lanes[w].readOnly }

func (w Work) batchSize() int {
	if lanes[w].shared {
		return task.MaxTasks
	}
	return 1
}

// workOf returns "" for a kind that no lane carries.
func workOf(kind task.Kind) Work {
	for work, rules := range lanes {
		if slices.Contains(rules.kinds, kind) {
			return work
		}
	}
	return ""
}

package rescue

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
	"github.com/anynode-storage/anynode/provisioner/internal/snapshot"
	"github.com/anynode-storage/anynode/provisioner/internal/state/journal"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/survey"
)

// The states of a copy that was left behind.
const (
	// OldCopy is the volume as it was when it was moved away.
	OldCopy task.State = "OldCopy"
	// UnfinishedCopy is what a move or an import had copied when it was given up.
	UnfinishedCopy task.State = "UnfinishedCopy"
)

var stateOfCopy = map[task.RecordKind]task.State{task.Fenced: OldCopy, task.Incoming: UnfinishedCopy}

// Copies returns the directories that jobs hold, or have left behind. Snapshots are not among them.
func Copies(scans []survey.Scan) (all []Directory) {
	for _, scan := range scans {
		for _, found := range scan.Held {
			state, isCopy := stateOfCopy[found.Kind]
			if isCopy && !strings.HasPrefix(found.Attempt.Job, snapshot.NamePrefix) {
				all = append(all, Directory{
					Volume: found.Volume, Node: scan.Node.Name, Path: path.Join(found.Base, found.Dir),
					Namespace: found.Claim.Namespace, Claim: found.Claim.Name, Bytes: found.Bytes, State: state, LeftBy: found.Attempt.Job,
					node: scan.Node, location: found.Location, held: &found.Held,
				})
			}
		}
	}
	return all
}

// LeftBehind returns those of the copies whose jobs have ended. It must follow the scans, since
// a job has its journal before it has a copy. A job that has ended never goes on.
func LeftBehind(ctx context.Context, client kubernetes.Interface, namespace string, copies []Directory) ([]Directory, error) {
	if len(copies) == 0 {
		return nil, nil
	}
	lasting, err := lastingJobs(ctx, client, namespace)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(copies, func(d Directory) bool { return lasting.Has(d.LeftBy) }), nil
}

// lastingJobs returns the names under which the jobs that have not ended hold data on the disks.
func lastingJobs(ctx context.Context, client kubernetes.Interface, namespace string) (sets.Set[string], error) {
	jobs, err := journal.Lasting(ctx, client, namespace)
	for _, id := range jobs.UnsortedList() {
		jobs.Insert(snapshot.InstantOf(id))
	}
	return jobs, err
}

// WithoutInstants leaves out what a clone under way has saved of its source. Nobody may adopt or purge that, and it goes by itself.
func WithoutInstants(ctx context.Context, client kubernetes.Interface, namespace string, all []Snapshot) ([]Snapshot, error) {
	if !slices.ContainsFunc(all, func(s Snapshot) bool { return s.State == Unlisted }) {
		return all, nil
	}
	lasting, err := lastingJobs(ctx, client, namespace)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(all, func(s Snapshot) bool { return s.State == Unlisted && lasting.Has(s.Handle) }), nil
}

// PickToPurge is Pick, for a name that a copy which was left behind may share with the volume in use.
func PickToPurge(ctx context.Context, client kubernetes.Interface, all []Directory, nameOrPath string) (Directory, error) {
	found := matching(all, nameOrPath)
	if len(found) < 2 || !slices.ContainsFunc(found, func(d Directory) bool { return d.held != nil }) {
		return Pick(all, nameOrPath)
	}
	orphans, err := Orphans(ctx, client, found)
	if err != nil {
		return Directory{}, err
	} else if len(orphans) == 1 {
		return orphans[0], nil
	}
	return Pick(all, nameOrPath)
}

// proveSpare fails if an old copy may be the last one of a PV.
func (h holders) proveSpare(ctx context.Context, runner survey.Runner, d Directory) error {
	pv := h.view.Volume(d.Volume)
	if d.State != OldCopy || pv == nil {
		return nil
	}
	inDoubt := func(cause error) error {
		return fmt.Errorf("%s may be the only copy of PV %s: %w; if that volume is not needed, delete its claim and the PV first", d.Path, pv.Name, cause)
	}
	theirs, err := volume.Read(pv)
	if err != nil {
		return inDoubt(err)
	}
	node, err := h.view.NodeOf(pv)
	if err != nil {
		return inDoubt(err)
	}
	scan, err := runner.Wait(ctx, dispatch.Job{
		Node: node.Name, Key: "find " + pv.Name, Task: task.Task{Scan: &task.Scan{Volumes: true}}, Bases: []task.Base{{Path: theirs.Base}},
	})
	if err != nil {
		return inDoubt(err)
	}
	isInPlace := func(found task.Volume) bool {
		hasDirectory := found.State == task.Filled || found.State == task.Empty
		return hasDirectory && found.Volume == theirs.Volume && found.Disk.ID == theirs.Disk.ID
	}
	if !slices.ContainsFunc(scan.Volumes, isInPlace) {
		return inDoubt(fmt.Errorf("its own is not at %s on node %s", volume.PathOf(pv), node.Name))
	}
	return nil
}

// removal is the task that purges the directory.
func (d Directory) removal() task.Task {
	if d.held != nil {
		return task.Task{Discard: d.held}
	}
	return task.Task{Delete: &d.location}
}

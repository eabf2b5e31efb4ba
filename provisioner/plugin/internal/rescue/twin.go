package rescue

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/survey"
)

var errSameDirectory = errors.New("through a shared filesystem")

// ProveNoLiveTwin fails unless each PV with the directory's record has a directory of its own.
func ProveNoLiveTwin(ctx context.Context, client kubernetes.Interface, runner survey.Runner, d Directory) error {
	h, err := readHolders(ctx, client)
	if err != nil {
		return err
	}
	for _, pv := range h.twinsOf(d) {
		if err := h.proveDistinct(ctx, runner, d, pv); err != nil {
			return err
		}
	}
	return nil
}

// DropLiveTwins takes out of the scans each volume that is proved to be the very directory of a PV in another place.
func DropLiveTwins(ctx context.Context, client kubernetes.Interface, runner survey.Runner, scans []survey.Scan) error {
	h, err := readHolders(ctx, client)
	if err != nil {
		return err
	}
	var proving sync.WaitGroup
	for i := range scans {
		proving.Go(func() { h.dropLiveTwins(ctx, runner, &scans[i]) })
	}
	proving.Wait()
	return ctx.Err()
}

func (h holders) dropLiveTwins(ctx context.Context, runner survey.Runner, scan *survey.Scan) {
	// A mark is about two base paths, so it answers for all their volumes.
	type places struct{ base, theirNode, theirBase string }
	areOne := map[places]bool{}
	scan.Volumes = slices.DeleteFunc(slices.Clone(scan.Volumes), func(found task.Volume) bool {
		d, pv := directoryOf(scan.Node, found), h.view.Volume(found.Volume)
		if pv == nil || volume.Recorded(d.node, d.location).UseBy(pv, h.view.AllNodes()) != volume.Twin {
			return false
		}
		pair := places{found.Base, pv.Annotations[names.Node], pv.Annotations[names.BasePath]}
		if _, isTried := areOne[pair]; !isTried {
			areOne[pair] = errors.Is(h.proveDistinct(ctx, runner, d, pv), errSameDirectory)
		}
		return areOne[pair]
	})
}

// twinsOf returns the PVs that have the directory's disk id and record in another place.
// Either its base path was copied, or both places are one shared filesystem.
func (h holders) twinsOf(d Directory) (twins []*v1.PersistentVolume) {
	nodes := h.view.AllNodes()
	for _, pv := range h.view.AllVolumes() {
		if volume.Recorded(d.node, d.location).UseBy(pv, nodes) == volume.Twin {
			twins = append(twins, pv)
		}
	}
	return twins
}

// proveDistinct succeeds only if the PV has a directory of its own, which is in its place.
func (h holders) proveDistinct(ctx context.Context, runner survey.Runner, d Directory, pv *v1.PersistentVolume) error {
	theirs, err := volume.Read(pv)
	if err != nil {
		return err
	}
	node, err := h.view.NodeOf(pv)
	if err != nil {
		return fmt.Errorf("%s may be the only copy of PV %s: %w", d.Path, pv.Name, err)
	}
	nonce := rand.Text()
	mark := func(node string, at task.Location, step task.MarkStep) error {
		_, err := runner.Wait(ctx, dispatch.Job{
			Node: node, Key: string(step) + " mark " + nonce,
			Task: task.Task{Mark: &task.Mark{Location: at, Nonce: nonce, Step: step}}, Bases: []task.Base{{Path: at.Base}},
		})
		return err
	}
	if err := mark(d.Node, d.location, task.SetMark); err != nil {
		return fmt.Errorf("cannot tell %s from the directory of PV %s: %w", d.Path, pv.Name, err)
	}
	missed := mark(node.Name, theirs.Location, task.MissMark)
	cleared := mark(d.Node, d.location, task.ClearMark)
	switch {
	case dispatch.HasCause(missed, task.Occupied):
		return fmt.Errorf("%s is in use: it is the very directory that PV %s has at %s on node %s, %w",
			d.Path, pv.Name, volume.PathOf(pv), node.Name, errSameDirectory)
	case missed != nil:
		return fmt.Errorf("%s may be the only copy of PV %s, whose own cannot be seen on node %s: %w", d.Path, pv.Name, node.Name, missed)
	}
	return cleared
}

package rescue

import (
	"context"
	"crypto/rand"
	"fmt"

	v1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/survey"
)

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
		return fmt.Errorf("%s is in use: it is the very directory that PV %s has at %s on node %s, through a shared filesystem",
			d.Path, pv.Name, volume.PathOf(pv), node.Name)
	case missed != nil:
		return fmt.Errorf("%s may be the only copy of PV %s, whose own cannot be seen on node %s: %w", d.Path, pv.Name, node.Name, missed)
	}
	return cleared
}

package switcher

import (
	"context"
	"fmt"
	"path"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/runtime/loop"
	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
)

// Fence takes the node's word that nothing uses the directories, not the API server's: a pod that was deleted by force goes on writing.
// The job must have stored that it may have fenced them. A replaced provisioner's Directory then has a disk id, since the fence makes a ledger.
func (s *Switch) Fence(ctx context.Context) error {
	return loop.Each(s.Volumes, func(i int, v Volume) error {
		outcome, err := s.Filler.Do(ctx, v.Node, v.Directory.Attempt, v.Directory.Volume, task.Task{Fence: &v.Directory})
		if dispatch.HasCause(err, task.StillMounted) {
			err = fmt.Errorf("%w; %s", err, restartKubelet)
		}
		if err != nil {
			return fmt.Errorf("cannot take claim %s out of use on node %s: %w", v.Claim.Name, v.Node, err)
		}
		if v.Directory.Foreign {
			s.Volumes[i].Directory.Disk = outcome.Disks[v.Directory.Base].Identity
		}
		return nil
	})
}

// Unfence puts the directories back. It ends their attempt, so that a late helper cannot fence them again.
func (s *Switch) Unfence(ctx context.Context) error {
	return loop.Each(s.Volumes, func(_ int, v Volume) error {
		if _, err := s.Filler.Do(ctx, v.Node, v.Directory.Attempt, path.Join(v.Directory.Dir, v.Directory.Volume), task.Task{Unfence: &v.Directory}); err != nil {
			return fmt.Errorf("cannot put the directory of claim %s back on node %s: %w", v.Claim.Name, v.Node, err)
		}
		return nil
	})
}

// CanUnparkFenced says whether the PVs may be unparked though Unfence has failed. A dead node must not keep them parked: they could not
// even be released. A pod then waits for its directory. A replaced provisioner's PV has to be changed for that, by requireDirectory,
// so it stays parked for as long as its node exists.
func (s *Switch) CanUnparkFenced() bool {
	return !slices.ContainsFunc(s.Volumes, func(v Volume) bool { return v.Directory.Foreign && s.cluster().Node(v.Node) != nil })
}

// requireDirectory keeps the kubelet of a node that returns from making an empty directory in the place of a fenced one.
func requireDirectory(pv *v1.PersistentVolume) {
	if source := pv.Spec.HostPath; source != nil {
		pv.Spec.HostPath = &v1.HostPathVolumeSource{Path: source.Path, Type: new(v1.HostPathDirectory)}
	}
}

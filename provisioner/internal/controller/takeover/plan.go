package takeover

import (
	"fmt"

	v1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/controller/reclaim"
	"github.com/anynode-storage/anynode/provisioner/internal/dialect"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

// Planner adds the old provisioner's PVs to those of native. Such a volume has no record,
// so it is deleted only if it lies strictly below one of that provisioner's base paths,
// fits its naming, is certainly on one node or on a share, and overlaps no other PV.
func (t *Takeover) Planner(native reclaim.Planner) reclaim.Planner {
	return func(pv *v1.PersistentVolume) (reclaim.Removal, error) {
		if !t.isOld(pv) {
			return native(pv)
		}
		return t.plan(pv)
	}
}

func (t *Takeover) plan(pv *v1.PersistentVolume) (reclaim.Removal, error) {
	settings := t.state.Load().settings
	if err := dialect.CheckPlain(t.dialect, settings, pv); err != nil {
		return reclaim.Removal{}, err
	}
	location, err := t.locate(pv, settings)
	if err != nil {
		return reclaim.Removal{}, err
	}
	removal := reclaim.Removal{Task: task.Task{DeleteForeign: &location}, Shared: dialect.IsShared(t.dialect, settings, pv, location.Base)}
	if removal.Shared {
		removal.Node, err = t.Cluster.Shares.Pick(pv, location.Base, t.Cluster.AllNodes())
	} else {
		removal.Node, err = dialect.NodeOf(t.dialect, pv, t.Cluster.AllNodes())
	}
	if err != nil {
		return reclaim.Removal{}, err
	}
	if other, _ := t.Cluster.UserOf(removal.Directory(pv), pv.Name); other != nil {
		return reclaim.Removal{}, fmt.Errorf("it overlaps %s, the directory of PV %s", volume.PathOf(other), other.Name)
	}
	return removal, nil
}

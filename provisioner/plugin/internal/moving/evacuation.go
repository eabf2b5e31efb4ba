package moving

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/move"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/state/nodefit"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

// Evacuation is the emptying of a node, or of the part of it that is below a path.
type Evacuation struct {
	Node *v1.Node
	// Path is empty for the whole node.
	Path string
	// To is empty for any node that suits.
	To string
}

// NewEvacuation takes the nodes and the path as people type them.
func NewEvacuation(world *move.World, node, fromPath, to string) (Evacuation, error) {
	e := Evacuation{Node: world.Node(move.NewRequest(node, "").To), To: move.NewRequest(to, "").To}
	if fromPath != "" {
		e.Path = path.Clean(fromPath)
	}
	switch {
	case e.Node == nil:
		return e, fmt.Errorf("there is no node %q; list them with: kubectl get nodes", node)
	case e.To == "" || e.To == names.AnyNode:
	case world.Node(e.To) == nil:
		return e, fmt.Errorf("there is no node %q; list them with: kubectl get nodes", to)
	case e.To == e.Node.Name && e.Path == "":
		return e, fmt.Errorf("node %s cannot be evacuated to itself; name another with --to, or one of its drives with --from-path", e.To)
	}
	return e, nil
}

// Covers says whether a directory of the node is to be emptied.
func (e Evacuation) Covers(dir string) bool { return e.Path == "" || task.Within(dir, e.Path) }

// IsBegun says whether the node has the evacuation's mark.
func (e Evacuation) IsBegun() bool {
	if e.Path != "" {
		return slices.Contains(nodefit.EvacuatedPaths(e.Node), e.Path)
	}
	return move.IsEvacuating(e.Node)
}

// Begin marks the node. The cordon is for operators, which move a database's primary off a cordoned node.
func (e Evacuation) Begin(node *v1.Node) {
	if e.Path != "" {
		e.End(node)
		annotate(node, names.EvacuatePaths, strings.Join(append(nodefit.EvacuatedPaths(node), e.Path), ","))
		return
	}
	if !move.IsEvacuating(node) {
		node.Spec.Taints = append(node.Spec.Taints, move.EvacuateTaint())
		// An evacuation that was ended by hand has left it, and the cordon may be another's by now.
		delete(node.Annotations, names.Cordoned)
	}
	if !node.Spec.Unschedulable {
		node.Spec.Unschedulable = true
		annotate(node, names.Cordoned, "true")
	}
	annotate(node, names.EvacuateTo, e.To)
}

// End takes off what Begin put on, and so leaves a cordon that was there before.
func (e Evacuation) End(node *v1.Node) {
	if e.Path != "" {
		others := slices.DeleteFunc(nodefit.EvacuatedPaths(node), func(drive string) bool { return drive == e.Path })
		annotate(node, names.EvacuatePaths, strings.Join(others, ","))
		return
	}
	node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, move.IsEvacuateTaint)
	if metav1.HasAnnotation(node.ObjectMeta, names.Cordoned) {
		node.Spec.Unschedulable = false
	}
	delete(node.Annotations, names.Cordoned)
	delete(node.Annotations, names.EvacuateTo)
}

// annotate removes the annotation if the value is empty.
func annotate(node *v1.Node, key, value string) {
	delete(node.Annotations, key)
	if value != "" {
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, key, value)
	}
}

// CheckPath refuses a mistyped path, which would otherwise be found empty.
func (e Evacuation) CheckPath(world *move.World) error {
	if e.Path == "" || e.IsBegun() {
		return nil
	}
	if len(e.Volumes(world)) > 0 || e.IsInAClass(world) {
		return nil
	}
	return fmt.Errorf("neither a PV nor a class is in %s on node %s; to look for data there all the same, use: kubectl anynode orphans %s --paths BASE",
		e.Path, e.Node.Name, e.Node.Name)
}

// IsInAClass says whether a class has a base path there.
func (e Evacuation) IsInAClass(world *move.World) bool {
	for _, c := range world.ClassesOn(e.Node, world.Resolve) {
		if slices.ContainsFunc(c.PathsOn(e.Node), e.Covers) {
			return true
		}
	}
	return false
}

// Volumes returns the PVs, of any provisioner or none, whose data is certainly there.
func (e Evacuation) Volumes(world *move.World) []*v1.PersistentVolume {
	return slices.DeleteFunc(world.AllVolumes(), func(pv *v1.PersistentVolume) bool {
		if dir := volume.PathOf(pv); dir == "" || !e.Covers(dir) {
			return true
		}
		node, err := world.NodeOf(pv)
		return err != nil || node.Name != e.Node.Name
	})
}

// Orders has one for each of the Volumes that the controller can be asked to move.
func (e Evacuation) Orders(ctx context.Context, world *move.World, terms Terms) []Order {
	var orders []Order
	for _, pv := range e.Volumes(world) {
		claim := world.ClaimOf(pv)
		if claim == nil || !move.IsOurs(pv, world.Takeover) {
			continue
		}
		if claim.DeletionTimestamp != nil || volume.IsEphemeral(claim) {
			continue
		}
		o := Order{Claim: cache.MetaObjectToName(claim), PV: pv, Terms: terms}
		if e.Path != "" {
			o.Request = e.leaveDrive(ctx, world, o)
		}
		orders = append(orders, o)
	}
	return orders
}

// leaveDrive keeps the volume on its node, unless another is named or its class has no other drive there.
func (e Evacuation) leaveDrive(ctx context.Context, world *move.World, o Order) move.Request {
	if e.To != "" {
		return move.Request{To: e.To}
	}
	group, err := world.Group(ctx, o.Claim, e.Node.Name)
	if err == nil {
		_, err = world.Choose(ctx, group, move.Choice{To: e.Node.Name})
	}
	if errors.Is(err, move.ErrUnfit) {
		return move.Request{To: names.AnyNode}
	}
	return move.Request{To: e.Node.Name}
}

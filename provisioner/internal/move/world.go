package move

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	storagehelpers "k8s.io/component-helpers/storage/volume"

	"github.com/anynode-storage/anynode/provisioner/internal/class"
	"github.com/anynode-storage/anynode/provisioner/internal/dialect"
	"github.com/anynode-storage/anynode/provisioner/internal/state"
	"github.com/anynode-storage/anynode/provisioner/internal/state/journal"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

// World is what a plan is made from: a view, and the pods and workloads that no view has.
// It lists those for a namespace or a node when a plan first needs them, and never again.
// So it serves one decision, and is not safe for concurrent use.
type World struct {
	*state.View
	Client  kubernetes.Interface
	Resolve class.Resolver
	// Takeover is the provisioner that anynode replaces, if any.
	Takeover string

	namespaces map[string]*namespace
	podsByNode map[string][]*Pod
	// allPods are those of the whole cluster, if hasAllPods.
	allPods    []*Pod
	hasAllPods bool
	// arriving has the node that other moves are taking each claim to.
	arriving map[cache.ObjectName]string
}

// Expect has later plans count the pods of these claims as being on the node already.
func (w *World) Expect(node, namespace string, claims ...string) {
	if w.arriving == nil {
		w.arriving = map[cache.ObjectName]string{}
	}
	for _, claim := range claims {
		w.arriving[cache.NewObjectName(namespace, claim)] = node
	}
}

// ExpectMove is Expect for a move that is under way, or whose pods may not have arrived yet.
func (w *World) ExpectMove(e *Entry) {
	if !slices.Contains([]journal.Phase{Checking, Undoing, Undone}, e.Phase) {
		w.Expect(e.Job.To, e.Job.Namespace, e.Job.Claims()...)
	}
}

// IsOurs says whether anynode made the PV, or has replaced the provisioner that did.
func IsOurs(pv *v1.PersistentVolume, takeover string) bool {
	isInherited := takeover != "" && pv.Annotations[storagehelpers.AnnDynamicallyProvisioned] == takeover
	return volume.IsNative(pv) || isInherited
}

// NodeOf returns the node with the data of a local or hostPath PV, also of a replaced provisioner's that has no affinity.
func (w *World) NodeOf(pv *v1.PersistentVolume) (*v1.Node, error) {
	return NodeOf(pv, w.Takeover, w.AllNodes())
}

// NodeOf is World.NodeOf for a caller without a World.
func NodeOf(pv *v1.PersistentVolume, takeover string, nodes []*v1.Node) (*v1.Node, error) {
	if volume.IsNative(pv) || !IsOurs(pv, takeover) {
		return volume.NodeOf(pv, nodes)
	}
	old, err := dialect.For(takeover)
	if err != nil {
		return nil, err
	}
	return dialect.NodeOf(old, pv, nodes)
}

func find[T any](items []*T, matches func(*T) bool) *T {
	if i := slices.IndexFunc(items, matches); i >= 0 {
		return items[i]
	}
	return nil
}

func filter[T any](items []T, keep func(T) bool) []T {
	var kept []T
	for _, item := range items {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}

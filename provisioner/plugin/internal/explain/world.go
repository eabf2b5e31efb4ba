package explain

import (
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"
	storagehelpers "k8s.io/component-helpers/storage/volume"

	"github.com/anynode-storage/anynode/provisioner/internal/snapshot"
	"github.com/anynode-storage/anynode/provisioner/internal/state"
	"github.com/anynode-storage/anynode/provisioner/internal/state/nodefit"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/explain/workload"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/view"
)

type key struct{ namespace, name string }

func keyOf(object metav1.Object) key { return key{object.GetNamespace(), object.GetName()} }

// world is a view with the indexes that keep the rules fast on a large cluster.
type world struct {
	*view.View
	objects *state.View
	nodes   []*v1.Node
	locator *volume.Locator
	homes   map[*v1.PersistentVolume][]*v1.Node
	owners  workload.Owners
	pods    map[key]*v1.Pod

	snapshots       map[key]*snapshot.Snapshot
	contents        map[string]*snapshot.Content
	snapshotClasses map[string]*snapshot.Class

	// users are the pods of each claim, and waiting those that are stuck.
	users, waiting map[key][]*v1.Pod
	// scheduled are each namespace's pods that take up a node, and occupied what allowedByAntiAffinity has worked out from them.
	scheduled map[string][]*v1.Pod
	occupied  map[antiAffinityTerm]sets.Set[string]
	// events are each object's events, oldest first.
	events map[types.UID][]*v1.Event
	// helpers are other provisioners' stuck helper pods, by the PV that each is to make or delete.
	helpers map[string]*v1.Pod
	// spare are the hand-written PVs that no claim has, and pairs the one that is meant for each claim.
	spare []*v1.PersistentVolume
	pairs map[key]pair
}

func newWorld(s *view.View) *world {
	objects := s.View()
	w := &world{
		View:      s,
		objects:   objects,
		nodes:     objects.AllNodes(),
		locator:   volume.NewLocator(objects.AllNodes()),
		homes:     map[*v1.PersistentVolume][]*v1.Node{},
		owners:    workload.Index(s),
		pods:      index(s.Pods, keyOf),
		users:     map[key][]*v1.Pod{},
		waiting:   map[key][]*v1.Pod{},
		scheduled: map[string][]*v1.Pod{},
		occupied:  map[antiAffinityTerm]sets.Set[string]{},
		events:    indexEvents(s.Events, s.VolumeEvents, s.NodeEvents),
		helpers:   map[string]*v1.Pod{},

		snapshots:       index(s.Snapshots, keyOf),
		contents:        index(s.SnapshotContents, metav1.Object.GetName),
		snapshotClasses: index(s.SnapshotClasses, metav1.Object.GetName),
	}
	for _, pod := range pointers(s.Pods) {
		if takesUpNode(pod) {
			w.scheduled[pod.Namespace] = append(w.scheduled[pod.Namespace], pod)
		}
		for _, claim := range w.claimsOf(pod) {
			w.users[keyOf(claim)] = append(w.users[keyOf(claim)], pod)
			if w.isStuck(pod) {
				w.waiting[keyOf(claim)] = append(w.waiting[keyOf(claim)], pod)
			}
		}
	}
	for _, pod := range pointers(s.PendingPods) {
		if pv := volumeMadeBy(pod); pv != "" && w.isStuck(pod) {
			w.helpers[pv] = pod
		}
	}
	w.pairUp()
	return w
}

func takesUpNode(pod *v1.Pod) bool {
	return pod.Spec.NodeName != "" && !state.HasEnded(pod)
}

func (w *world) claim(namespace, name string) *v1.PersistentVolumeClaim {
	return w.objects.Claim(cache.NewObjectName(namespace, name))
}

// claimsOf returns those of the pod's claims that exist.
func (w *world) claimsOf(pod *v1.Pod) []*v1.PersistentVolumeClaim {
	var claims []*v1.PersistentVolumeClaim
	for _, name := range nodefit.ClaimsOf(pod) {
		if claim := w.objects.Claim(name); claim != nil {
			claims = append(claims, claim)
		}
	}
	return claims
}

func (w *world) classOf(claim *v1.PersistentVolumeClaim) *storagev1.StorageClass {
	return w.objects.Class(storagehelpers.GetPersistentVolumeClaimClass(claim))
}

// boundVolume is nil for a claim that is not bound, or whose PV was not seen.
func (w *world) boundVolume(claim *v1.PersistentVolumeClaim) *v1.PersistentVolume {
	if claim.Status.Phase != v1.ClaimBound {
		return nil
	}
	return w.objects.Volume(claim.Spec.VolumeName)
}

// boundClaim is nil for a PV that is not bound, or whose claim was not seen.
func (w *world) boundClaim(pv *v1.PersistentVolume) *v1.PersistentVolumeClaim {
	if ref := pv.Spec.ClaimRef; ref != nil && pv.Status.Phase == v1.VolumeBound {
		return w.claim(ref.Namespace, ref.Name)
	}
	return nil
}

func (w *world) whereIs(claim *v1.PersistentVolumeClaim) string {
	pv := w.boundVolume(claim)
	if pv == nil || volume.PathOf(pv) == "" {
		return fmt.Sprintf("Claim %s is %s, with PV %q.", claim.Name, claim.Status.Phase, claim.Spec.VolumeName)
	}
	return fmt.Sprintf("Claim %s has PV %s, at %s on %s.", claim.Name, pv.Name, volume.PathOf(pv), w.describeNodesOf(pv))
}

// nodesOf remembers its answers, since each hand-written PV is tried against each claim.
func (w *world) nodesOf(pv *v1.PersistentVolume) []*v1.Node {
	nodes, known := w.homes[pv]
	if !known {
		nodes = w.locator.NodesOf(pv)
		w.homes[pv] = nodes
	}
	return nodes
}

// describeNodesOf says which nodes a PV is for.
func (w *world) describeNodesOf(pv *v1.PersistentVolume) string {
	switch nodes := w.nodesOf(pv); {
	case pv.Spec.NodeAffinity == nil || pv.Spec.NodeAffinity.Required == nil:
		return "any node"
	case volume.IsShared(pv):
		return "a shared filesystem"
	case len(nodes) == 1:
		return "node " + nodes[0].Name
	}
	return "a node with " + volume.DescribeAffinity(pv.Spec.NodeAffinity)
}

func pointers[T any](items []T) []*T {
	all := make([]*T, len(items))
	for i := range items {
		all[i] = &items[i]
	}
	return all
}

type object[T any] interface {
	*T
	metav1.Object
}

func index[T any, P object[T], K comparable](items []T, keyOf func(metav1.Object) K) map[K]*T {
	indexed := make(map[K]*T, len(items))
	for _, item := range pointers(items) {
		indexed[keyOf(P(item))] = item
	}
	return indexed
}

func namesIn[T any, P object[T]](namespace string, items []T) []string {
	var found []string
	for i := range items {
		if item := P(&items[i]); item.GetNamespace() == namespace {
			found = append(found, item.GetName())
		}
	}
	return found
}

func nodeNames(nodes []*v1.Node) []string {
	found := make([]string, len(nodes))
	for i, node := range nodes {
		found[i] = node.Name
	}
	return found
}

func filter[T any](items []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !keep(item) })
}

// and joins the items as a sentence would.
func and(items []string) string {
	if len(items) < 2 {
		return strings.Join(items, "")
	}
	return strings.Join(items[:len(items)-1], ", ") + " and " + items[len(items)-1]
}

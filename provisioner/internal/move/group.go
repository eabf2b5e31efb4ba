package move

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/anynode-storage/anynode/provisioner/internal/class"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

// Group is the claims that must move together, with the pods that use them.
type Group struct {
	From *v1.Node
	// Members start with the claim that was asked for.
	Members []Member
	// Pods exist. Those that have a node are evicted.
	Pods []*Pod
	// Future are the pods that will use the claims when their workloads next want them.
	Future []*Pod

	namespace *namespace
}

// Member is a claim that is moved.
type Member struct {
	Claim        *v1.PersistentVolumeClaim
	PV           *v1.PersistentVolume
	StorageClass *storagev1.StorageClass
	Class        *class.Class
}

// Group says what moves with the claim, or why it cannot be moved anywhere. to is a node, or names.AnyNode.
// It lists nothing outside the claim's namespace.
func (w *World) Group(ctx context.Context, claim cache.ObjectName, to string) (*Group, error) {
	pv := w.VolumeOf(claim)
	if pv == nil {
		return nil, fmt.Errorf("claim %s is not bound to a PV, so it has no data to move", claim.Name)
	}
	if !IsOurs(pv, w.Takeover) {
		return nil, fmt.Errorf("anynode did not make PV %s of claim %s, and has not replaced its provisioner; "+
			"copy its directory into a new claim with: kubectl anynode import", pv.Name, claim.Name)
	}
	if volume.IsShared(pv) {
		return nil, fmt.Errorf("claim %s is on a shared filesystem and belongs to no node, so it needs no move; "+
			"to take its data elsewhere, use a pod that mounts both claims", claim.Name)
	}
	from, err := w.NodeOf(pv)
	if err != nil {
		return nil, fmt.Errorf("cannot tell where the data of claim %s is: %w", claim.Name, err)
	}
	g := &Group{From: from}
	if g.namespace, err = w.namespace(ctx, claim.Namespace); err != nil {
		return nil, err
	}
	if err := w.gather(g, claim, to); err != nil {
		return nil, err
	}
	return g, cmp.Or(g.checkLosses(), g.checkBudgets())
}

// gather follows claims to those that are used with them, until nothing new is found.
func (w *World) gather(g *Group, first cache.ObjectName, to string) error {
	for queue, next := []cache.ObjectName{first}, 0; next < len(queue); next++ {
		if len(queue) > MaxClaims {
			return fmt.Errorf("claim %s is tied to over %d others, by pods that use them together, and no more can move at once; "+
				"delete claims that are not needed, or edit the annotation %s of their PVs", first.Name, MaxClaims, names.UsedWith)
		}
		member, err := w.member(queue[next])
		if err != nil {
			return err
		}
		g.add(member)
		for _, mate := range w.matesOf(member, g.namespace) {
			if !slices.Contains(queue, mate) && w.comesAlong(mate, g.From, to) {
				queue = append(queue, mate)
			}
		}
	}
	return nil
}

func (g *Group) add(member Member) {
	g.Members = append(g.Members, member)
	g.addUsersOf(member.Claim.Name)
}

func (g *Group) addUsersOf(claim string) {
	for _, pod := range g.namespace.users[claim] {
		pods := &g.Pods
		if pod.future != "" {
			pods = &g.Future
		}
		if !slices.Contains(*pods, pod) {
			*pods = append(*pods, pod)
		}
	}
}

// matesOf returns the claims that one pod uses, has used or will use with the member. If nothing tells of
// any pod, as for a database that was put to sleep before its use was recorded, a shared owner stands in.
func (w *World) matesOf(member Member, n *namespace) []cache.ObjectName {
	var mates []cache.ObjectName
	for _, pod := range n.users[member.Claim.Name] {
		mates = append(mates, pod.claims...)
	}
	recorded, _ := UsedWith(member.PV)
	for _, name := range recorded {
		if claim := w.Claim(cache.NewObjectName(n.name, name)); claim != nil && claim.DeletionTimestamp == nil {
			mates = append(mates, cache.MetaObjectToName(claim))
		}
	}
	if len(member.Claim.OwnerReferences) == 0 || w.isUseKnown(member.Claim, n) {
		return mates
	}
	for _, claim := range w.ClaimsIn(n.name) {
		if claim.DeletionTimestamp == nil && shareAnOwner(claim, member.Claim) && !w.isUseKnown(claim, n) {
			mates = append(mates, cache.MetaObjectToName(claim))
		}
	}
	slices.SortFunc(mates, func(a, b cache.ObjectName) int { return cmp.Compare(a.Name, b.Name) })
	return mates
}

func (w *World) isUseKnown(claim *v1.PersistentVolumeClaim, n *namespace) bool {
	if pv := w.VolumeOf(cache.MetaObjectToName(claim)); pv != nil && metav1.HasAnnotation(pv.ObjectMeta, names.UsedWith) {
		return true
	}
	return len(n.users[claim.Name]) > 0
}

func shareAnOwner(a, b *v1.PersistentVolumeClaim) bool {
	return slices.ContainsFunc(a.OwnerReferences, func(owner metav1.OwnerReference) bool {
		return slices.ContainsFunc(b.OwnerReferences, func(other metav1.OwnerReference) bool { return other.UID == owner.UID })
	})
}

// comesAlong says whether a claim that belongs with a moving one is moved too.
// Between the drives of one node, that takes a request of its own.
func (w *World) comesAlong(name cache.ObjectName, from *v1.Node, to string) bool {
	pv := w.VolumeOf(name)
	if pv == nil || !IsOurs(pv, w.Takeover) {
		return false
	}
	if node, err := w.NodeOf(pv); err != nil || node.Name != from.Name {
		return false
	}
	isAsked := to != from.Name || RequestOf(pv).To == to
	return isAsked && !volume.IsEphemeral(w.Claim(name))
}

func (w *World) member(name cache.ObjectName) (Member, error) {
	m := Member{Claim: w.Claim(name), PV: w.VolumeOf(name)}
	switch {
	case m.Claim == nil || m.PV == nil:
		return Member{}, fmt.Errorf("claim %s has just lost its PV", name.Name)
	case m.Claim.DeletionTimestamp != nil || m.PV.DeletionTimestamp != nil:
		return Member{}, fmt.Errorf("claim %s or its PV is being deleted", name.Name)
	case volume.IsEphemeral(m.Claim):
		return Member{}, fmt.Errorf("claim %s is ephemeral, and goes when its pod does; evict or delete the pod instead", name.Name)
	case slices.Contains(m.Claim.Finalizers, names.CloneSourceFinalizer):
		return Member{}, fmt.Errorf("claim %s is being cloned; it can move once the clone is bound", name.Name)
	}
	if m.StorageClass = w.Class(m.PV.Spec.StorageClassName); m.StorageClass != nil {
		var err error
		if m.Class, err = w.Resolve(m.StorageClass, m.Claim); err != nil {
			return Member{}, err
		}
	}
	if m.Class == nil {
		return Member{}, fmt.Errorf("the class %q of claim %s, which says where it may go, is gone or not served by anynode; "+
			"create the class again, or stop the provisioner that anynode replaces", m.PV.Spec.StorageClassName, name.Name)
	}
	if m.Class.Shared {
		return Member{}, fmt.Errorf("claim %s is tied to its node, but its class %q has since become shared, and anynode copies nothing onto a share; "+
			"make a new claim, and copy the data with a pod that mounts both", name.Name, m.Class.Name)
	}
	return m, nil
}

// Has says whether the PV of this name is a member's.
func (g *Group) Has(pv string) bool {
	return slices.ContainsFunc(g.Members, func(m Member) bool { return m.PV.Name == pv })
}

// Volumes returns the members' PVs.
func (g *Group) Volumes() []*v1.PersistentVolume {
	pvs := make([]*v1.PersistentVolume, len(g.Members))
	for i, m := range g.Members {
		pvs[i] = m.PV
	}
	return pvs
}

// Running returns the pods that the move evicts.
func (g *Group) Running() []*Pod { return filter(g.Pods, (*Pod).isRunning) }

// HasUnreadyPod says whether one of the pods that the move evicts is not ready.
func (g *Group) HasUnreadyPod() bool {
	return slices.ContainsFunc(g.Running(), func(pod *Pod) bool { return !pod.isReady })
}

// LossOf says why one of the group's pods would not come back.
func (g *Group) LossOf(pod *Pod) Loss { return g.namespace.lossOf(pod, g.Running()) }

// AllowsLoss says whether an admin has allowed the eviction of pods that would not come back.
func (g *Group) AllowsLoss() bool {
	return slices.ContainsFunc(g.Volumes(), allowsLoss)
}

// Returning returns the pods that will have successors.
func (g *Group) Returning() []*Pod {
	return filter(g.Pods, func(pod *Pod) bool { return pod.DeletionTimestamp == nil && !g.LossOf(pod).isLasting() })
}

func (g *Group) checkLosses() error {
	for _, pod := range g.Running() {
		if loss := g.LossOf(pod); loss.isLasting() && !g.AllowsLoss() {
			return loss.refusal(pod)
		}
	}
	return nil
}

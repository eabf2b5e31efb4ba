package move

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/cache"

	"github.com/anynode-storage/anynode/provisioner/internal/class"
	"github.com/anynode-storage/anynode/provisioner/internal/dialect"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/state/inventory"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

// Plan is a move that nothing in the API server speaks against. Only the disks can still refuse it.
type Plan struct {
	From, To *v1.Node
	// Members start with the claim that was asked for.
	Members []Member
	// Pods use the claims. Those that have a node are evicted.
	Pods []*Pod
}

// Member is a claim that a plan moves.
type Member struct {
	Claim *v1.PersistentVolumeClaim
	PV    *v1.PersistentVolume
	Class *class.Class

	topologies []v1.TopologySelectorTerm
}

// Plan says what moving the claim takes, or why it cannot be moved. to is a node, or names.AnyNode.
// refuses says what else is known against a node, and may be nil.
func (w *World) Plan(ctx context.Context, claim cache.ObjectName, to string, refuses func(*v1.Node) error) (Plan, error) {
	pv := w.Volume(claim)
	if pv == nil {
		return Plan{}, fmt.Errorf("claim %s is not bound to a PV, so it has no data to move", claim.Name)
	}
	if !IsOurs(pv, w.Takeover) {
		return Plan{}, fmt.Errorf("anynode did not make PV %s of claim %s, and has not replaced its provisioner; "+
			"copy its directory into a new claim with: kubectl anynode import", pv.Name, claim.Name)
	}
	from, err := w.NodeOf(pv)
	if err != nil {
		return Plan{}, fmt.Errorf("cannot tell where the data of claim %s is: %w", claim.Name, err)
	}
	p := Plan{From: from}
	if err := w.gather(&p, claim, to); err != nil {
		return Plan{}, err
	}
	if err := cmp.Or(p.checkPodsReturn(), w.checkBudgets(p)); err != nil {
		return Plan{}, err
	}
	p.To, err = w.choose(ctx, p, to, refuses)
	return p, err
}

// NodeOf returns the node with the data of a local or hostPath PV.
func (w *World) NodeOf(pv *v1.PersistentVolume) (*v1.Node, error) {
	return NodeOf(pv, w.Takeover, w.nodes)
}

// NodeOf is World.NodeOf for a caller without a World.
func NodeOf(pv *v1.PersistentVolume, takeover string, nodes []*v1.Node) (*v1.Node, error) {
	if volume.IsNative(pv) || !IsOurs(pv, takeover) {
		return volume.OnlyNode(pv.Spec.NodeAffinity, nodes)
	}
	old, err := dialect.For(takeover)
	if err != nil {
		return nil, err
	}
	return dialect.NodeOf(old, pv, nodes)
}

// gather follows claims to their pods, and pods to their other claims, until nothing new is found.
func (w *World) gather(p *Plan, first cache.ObjectName, to string) error {
	for queue, next := []cache.ObjectName{first}, 0; next < len(queue); next++ {
		member, err := w.member(queue[next])
		if err != nil {
			return err
		}
		p.Members = append(p.Members, member)
		pods := w.podsUsing(queue[next])
		var mates []cache.ObjectName
		for _, pod := range pods {
			if !slices.Contains(p.Pods, pod) {
				p.Pods = append(p.Pods, pod)
			}
			mates = append(mates, pod.claims...)
		}
		if len(pods) == 0 {
			mates = w.idleMates(member, p.From)
		}
		for _, mate := range mates {
			if !slices.Contains(queue, mate) && w.comesAlong(mate, p.From, to) {
				queue = append(queue, mate)
			}
		}
	}
	return nil
}

// idleMates stands in for a pod that is not there, as when a StatefulSet is scaled down.
// Its claims must end up on one node, so siblings, and claims that are leaving anyway, stay together.
func (w *World) idleMates(member Member, from *v1.Node) []cache.ObjectName {
	group := inventory.SiblingGroup(member.Claim)
	var mates []cache.ObjectName
	for _, claim := range w.Claims {
		if claim.Namespace != member.Claim.Namespace {
			continue
		}
		name := cache.MetaObjectToName(claim)
		pv := w.Volume(name)
		if pv == nil || claim.DeletionTimestamp != nil || len(w.podsUsing(name)) > 0 {
			continue
		}
		leaves := RequestOf(pv).To == RequestOf(member.PV).To && (RequestOf(pv).To != "" || IsEvacuating(from))
		if leaves || group != "" && inventory.SiblingGroup(claim) == group {
			mates = append(mates, name)
		}
	}
	slices.SortFunc(mates, func(a, b cache.ObjectName) int { return cmp.Compare(a.Name, b.Name) })
	return mates
}

// comesAlong says whether a claim that belongs with a moving one is moved too.
// Between the drives of one node, that takes a request of its own.
func (w *World) comesAlong(name cache.ObjectName, from *v1.Node, to string) bool {
	pv := w.Volume(name)
	if pv == nil || !IsOurs(pv, w.Takeover) || IsEphemeral(w.Claim(name)) {
		return false
	}
	node, err := w.NodeOf(pv)
	return err == nil && node.Name == from.Name && (to != from.Name || RequestOf(pv).To == to)
}

// IsEphemeral says whether the claim goes with its pod, so that an eviction would delete it.
func IsEphemeral(claim *v1.PersistentVolumeClaim) bool {
	owner := metav1.GetControllerOf(claim)
	return owner != nil && owner.APIVersion == "v1" && owner.Kind == "Pod"
}

func (w *World) member(name cache.ObjectName) (Member, error) {
	m := Member{Claim: w.Claim(name), PV: w.Volume(name)}
	switch {
	case m.Claim.DeletionTimestamp != nil || m.PV.DeletionTimestamp != nil:
		return Member{}, fmt.Errorf("claim %s or its PV is being deleted", name.Name)
	case IsEphemeral(m.Claim):
		return Member{}, fmt.Errorf("claim %s is ephemeral, and goes when its pod does; evict or delete the pod instead", name.Name)
	case slices.Contains(m.Claim.Finalizers, names.CloneSourceFinalizer):
		return Member{}, fmt.Errorf("claim %s is being cloned; it can move once the clone is bound", name.Name)
	}
	if storageClass := find(w.Classes, func(c *storagev1.StorageClass) bool { return c.Name == m.PV.Spec.StorageClassName }); storageClass != nil {
		var err error
		if m.Class, err = w.Resolve(storageClass, m.Claim); err != nil {
			return Member{}, err
		}
		m.topologies = storageClass.AllowedTopologies
	}
	if m.Class == nil {
		return Member{}, fmt.Errorf("the class %q of claim %s, which says where it may go, is gone or not served by anynode; "+
			"create the class again, or stop the provisioner that anynode replaces", m.PV.Spec.StorageClassName, name.Name)
	}
	return m, nil
}

// Running returns the pods that the move evicts.
func (p Plan) Running() []*Pod {
	return filter(p.Pods, func(pod *Pod) bool { return pod.Spec.NodeName != "" && pod.DeletionTimestamp == nil })
}

// WhyLost says why the pod would not come back once it is evicted, or "" if it would.
func (p *Pod) WhyLost() string {
	switch {
	case p.Spec.NodeName == "":
		return ""
	case metav1.GetControllerOf(p) == nil:
		return "no controller would make it again"
	case p.pinned:
		return "its workload sets spec.nodeName, which skips the scheduler"
	}
	return ""
}

func (p Plan) checkPodsReturn() error {
	if slices.ContainsFunc(p.Members, func(m Member) bool { return m.PV.Annotations[names.MoveUnmanaged] == "true" }) {
		return nil
	}
	for _, pod := range p.Running() {
		if why := pod.WhyLost(); why != "" {
			return fmt.Errorf("pod %s would not come back, since %s; stop it yourself, or allow that with --evict-unmanaged", pod.Name, why)
		}
	}
	return nil
}

// checkBudgets finds what trial evictions cannot: a budget that allows each pod to stop, but not all at once.
// The first could not come back before the last had gone.
func (w *World) checkBudgets(p Plan) error {
	var problems []error
	for _, budget := range w.budgets {
		selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
		if err != nil {
			continue
		}
		covered := filter(p.Running(), func(pod *Pod) bool {
			return pod.Namespace == budget.Namespace && selector.Matches(labels.Set(pod.Labels))
		})
		if len(covered) > 1 && len(covered) > int(budget.Status.DisruptionsAllowed) {
			problems = append(problems, fmt.Errorf("%d pods share the volumes and must stop together, and the disruption budget %s allows %d; "+
				"scale the workload down, or loosen the budget", len(covered), budget.Name, budget.Status.DisruptionsAllowed))
		}
	}
	return errors.Join(problems...)
}

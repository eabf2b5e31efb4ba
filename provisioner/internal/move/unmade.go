package move

import (
	"context"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	storagehelpers "k8s.io/component-helpers/storage/volume"

	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

// Unmade returns the group of a claim that has a selected node and no volume yet, so that Choose can judge other nodes for it.
// Its members are the unbound claims of the pods that wait for it. It is nil if no pod waits, or if anynode cannot tell where
// one could run: it has a node, needs a device, or waits for another provisioner too.
func (w *World) Unmade(ctx context.Context, claim *v1.PersistentVolumeClaim) (*Group, error) {
	n, err := w.namespace(ctx, claim.Namespace)
	if err != nil {
		return nil, err
	}
	// They are future pods, in that none of them is evicted.
	waiting := filter(n.users[claim.Name], (*Pod).staysAround)
	g := &Group{From: w.Node(claim.Annotations[storagehelpers.AnnSelectedNode]), Future: waiting, namespace: n}
	isBeyondUs := func(pod *Pod) bool { return pod.Spec.NodeName != "" || len(pod.Spec.ResourceClaims) > 0 }
	if g.From == nil || len(waiting) == 0 || slices.ContainsFunc(waiting, isBeyondUs) {
		return nil, nil
	}
	claims := []cache.ObjectName{cache.MetaObjectToName(claim)}
	for _, pod := range waiting {
		claims = append(claims, filter(pod.claims, func(name cache.ObjectName) bool { return w.VolumeOf(name) == nil && !slices.Contains(claims, name) })...)
	}
	for _, name := range claims {
		member := w.unmadeMember(name)
		if member.Class == nil {
			return nil, nil
		}
		g.Members = append(g.Members, member)
	}
	w.expectScheduled(claim.Namespace, claims)
	return g, nil
}

// unmadeMember has the PV that the claim is to get. It has no Class unless anynode will make that.
func (w *World) unmadeMember(name cache.ObjectName) Member {
	claim := w.Claim(name)
	if claim == nil || claim.Spec.VolumeName != "" {
		return Member{}
	}
	m := Member{
		Claim: claim, PV: &v1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: volume.NameFor(claim)}},
		StorageClass: w.Class(storagehelpers.GetPersistentVolumeClaimClass(claim)),
	}
	if m.StorageClass != nil {
		m.Class, _ = w.Resolve(m.StorageClass, claim) // An invalid class makes no volume on any node.
	}
	return m
}

// expectScheduled counts the namespace's other pods whose volumes are being made, such as the next replica, as being on those nodes.
func (w *World) expectScheduled(namespace string, except []cache.ObjectName) {
	for _, claim := range w.ClaimsIn(namespace) {
		if claim.Spec.VolumeName == "" && !slices.Contains(except, cache.MetaObjectToName(claim)) {
			w.Expect(claim.Annotations[storagehelpers.AnnSelectedNode], namespace, claim.Name)
		}
	}
}

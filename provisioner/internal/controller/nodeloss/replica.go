package nodeloss

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/state"
	"github.com/anynode-storage/anynode/provisioner/internal/state/nodefit"
	"github.com/anynode-storage/anynode/provisioner/internal/volume/kept"
	"github.com/anynode-storage/anynode/provisioner/internal/volume/release"
)

// settleTime is the least time between two releases in one workload. Just after a
// release the replica has no pod, so checkPeers could not see that it is not ready.
const settleTime = time.Minute

// recreate releases a claim that is due, with the other lost claims of its pod, or says what it waits for.
// All that it rests on is read live.
func (r *Recreator) recreate(ctx context.Context, name cache.ObjectName) error {
	first, err := release.Plan(ctx, r.cluster.Client, name.Namespace, name.Name)
	if err != nil {
		return err
	}
	if len(first.Pods) == 0 {
		return errors.New("no pod of a workload waits for it")
	}
	pod := &first.Pods[0]
	releases, err := r.planReplica(ctx, pod)
	if err != nil {
		return err
	}
	if err := r.checkPeers(ctx, pod); err != nil {
		return err
	}
	r.released[nodefit.MakerOf(pod)] = time.Now()
	return r.keepAndRelease(ctx, releases)
}

// planReplica covers each claim of the pod that has lost its node. The pod can start only if all of them are released.
func (r *Recreator) planReplica(ctx context.Context, pod *v1.Pod) (releases []release.Release, _ error) {
	for _, name := range slices.Compact(slices.SortedFunc(slices.Values(nodefit.ClaimsOf(pod)), compareNames)) {
		planned, err := release.Plan(ctx, r.cluster.Client, name.Namespace, name.Name)
		l, lost := r.lost[name]
		switch {
		case !lost && err != nil:
			continue // It is not tied to a lost node.
		case err != nil:
			return nil, err
		case !lost || l.claim.UID != planned.Claim.UID:
			return nil, fmt.Errorf("pod %s also needs claim %s, which is on a lost node and whose class does not say recreate", pod.Name, name.Name)
		case len(planned.Pods) != 1 || !isMadeAgain(planned.Claim, pod):
			return nil, fmt.Errorf("claim %s is not one replica's own, so nothing would make it again; run: kubectl anynode release %[1]s", name.Name)
		}
		releases = append(releases, planned)
	}
	return releases, nil
}

// isMadeAgain holds for a claim from a StatefulSet's template, and for one that an operator owns along with the pod.
func isMadeAgain(claim *v1.PersistentVolumeClaim, pod *v1.Pod) bool {
	owner := metav1.GetControllerOf(pod)
	return owner != nil && (owner.Kind == "StatefulSet" && strings.HasSuffix(claim.Name, "-"+pod.Name) ||
		slices.ContainsFunc(claim.OwnerReferences, func(ref metav1.OwnerReference) bool { return ref.UID == owner.UID }))
}

// checkPeers fails unless each other replica is ready, or is itself waiting for
// a lost node. So a replica that is still catching up holds back the next.
func (r *Recreator) checkPeers(ctx context.Context, pod *v1.Pod) error {
	if _, lately := r.released[nodefit.MakerOf(pod)]; lately {
		return errors.New("another replica has just been released, and they go one at a time")
	}
	pods, err := r.cluster.Client.CoreV1().Pods(pod.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for _, peer := range pods.Items {
		lost := slices.ContainsFunc(nodefit.ClaimsOf(&peer), func(name cache.ObjectName) bool { return r.lost[name].claim != nil })
		if nodefit.MakerOf(&peer) == nodefit.MakerOf(pod) && !lost && !state.IsReady(&peer) {
			return fmt.Errorf("pod %s of the same workload is not ready, and replicas go one at a time", peer.Name)
		}
	}
	return nil
}

// keepAndRelease deletes the claims and keeps their PVs, since the disks may come back.
func (r *Recreator) keepAndRelease(ctx context.Context, releases []release.Release) error {
	for _, planned := range releases {
		err := r.cluster.PatchVolume(ctx, planned.Volume, func(pv *v1.PersistentVolume) {
			kept.RememberClaim(pv, planned.Claim)
			kept.KeepUntilPurged(pv)
		})
		if err != nil {
			return err
		}
		// The plan must have the policy that was just set, because Do refuses a PV whose policy differs from the plan's.
		planned.Volume.Spec.PersistentVolumeReclaimPolicy = v1.PersistentVolumeReclaimRetain
	}
	if err := release.Do(ctx, r.cluster.Client, releases...); err != nil {
		return err
	}
	for _, done := range releases {
		name := cache.MetaObjectToName(done.Claim)
		delete(r.lost, name)
		r.events.Eventf(done.Volume, v1.EventTypeWarning, names.ReasonClaimReleased,
			"Deleted claim %s and its pod, since the node is lost and the class has onNodeLoss: recreate. This PV stays, with policy Retain", name)
	}
	return nil
}

func compareNames(a, b cache.ObjectName) int { return cmp.Compare(a.String(), b.String()) }

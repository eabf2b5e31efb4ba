// Package release gives up a claim whose node is gone for good, so that its workload can start elsewhere.
// The plugin does it on request, and the controller for a class with onNodeLoss: recreate.
package release

import (
	"context"
	"fmt"
	"slices"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"

	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/state"
	"github.com/anynode-storage/anynode/provisioner/internal/state/nodefit"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

const claimGoneTimeout = time.Minute

// Release is a claim whose node is gone for good, and what goes with it.
type Release struct {
	Claim  *v1.PersistentVolumeClaim
	Volume *v1.PersistentVolume
	// Pods use the claim, and must go for it to go, or for their owner to make a new one.
	Pods []v1.Pod
}

// Plan reads the claim, its PV, its pods and the nodes. It refuses a claim whose node may be alive.
func Plan(ctx context.Context, client kubernetes.Interface, namespace, name string) (Release, error) {
	core := client.CoreV1()
	claim, err := core.PersistentVolumeClaims(namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return Release{}, err
	}
	if claim.Status.Phase != v1.ClaimBound {
		return Release{}, fmt.Errorf("claim %s is %s, so no node holds it; ask why with: kubectl anynode explain pvc/%[1]s", name, claim.Status.Phase)
	}
	r := Release{Claim: claim}
	if r.Volume, err = core.PersistentVolumes().Get(ctx, claim.Spec.VolumeName, metav1.GetOptions{}); err != nil {
		return Release{}, err
	}
	if volume.PathOf(r.Volume) == "" || volume.IsShared(r.Volume) {
		return Release{}, fmt.Errorf("claim %s has no local volume, so its data does not go with a node", name)
	}
	if volume.IsMoving(r.Volume) {
		return Release{}, fmt.Errorf("claim %s is being moved, so its data may be on another node; see: kubectl anynode moves", name)
	}
	pods, err := state.Users{Namespace: namespace, Claims: []string{name}, WithEnded: true}.List(ctx, client)
	if err != nil {
		return Release{}, err
	}
	// Nothing would bring back a bare pod, and while it has no node it holds nothing up.
	r.Pods = slices.DeleteFunc(pods, func(pod v1.Pod) bool { return pod.Spec.NodeName == "" && metav1.GetControllerOf(&pod) == nil })
	nodes, err := core.Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return Release{}, err
	}
	return r, r.checkNodesGone(nodes.Items)
}

func (r Release) checkNodesGone(nodes []v1.Node) error {
	admits := volume.Matcher(r.Volume.Spec.NodeAffinity)
	for _, node := range nodes {
		// A node that has only lost its label still has the data.
		involved := admits(&node) || node.Name == r.Volume.Annotations[names.Node] ||
			slices.ContainsFunc(r.Pods, func(pod v1.Pod) bool { return pod.Spec.NodeName == node.Name })
		switch {
		case involved && isReady(&node):
			return fmt.Errorf("node %s is alive, and claim %s has its data or a pod there; to give the data up all the same, delete the claim",
				node.Name, r.Claim.Name)
		case involved && MayBeAlive(&node):
			return fmt.Errorf("node %s is not ready, but may be alive; if it is gone for good, first run: kubectl delete node %[1]s", node.Name)
		}
	}
	return nil
}

// MayBeAlive holds for every node but one that is down, and that an admin has declared out of service.
func MayBeAlive(node *v1.Node) bool {
	return isReady(node) || !slices.ContainsFunc(node.Spec.Taints, func(t v1.Taint) bool { return t.Key == v1.TaintNodeOutOfService })
}

func isReady(node *v1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c v1.NodeCondition) bool {
		return c.Type == v1.NodeReady && c.Status == v1.ConditionTrue
	})
}

// Do deletes the claims and their pods. The PVs are left to their reclaim policies.
//
// Every claim is deleted before any pod. An operator that still saw one of a pod's claims would
// make the pod again and not its other claims, and that pod would wait for ever.
func Do(ctx context.Context, client kubernetes.Interface, shown ...Release) error {
	releases := make([]Release, len(shown))
	for i, r := range shown {
		// Planned again, since the person may have taken long to answer.
		now, err := Plan(ctx, client, r.Claim.Namespace, r.Claim.Name)
		if err != nil {
			return err
		}
		if err := r.checkCovers(now); err != nil {
			return fmt.Errorf("%w since the plan was shown, so claim %s is kept; run the command again", err, r.Claim.Name)
		}
		releases[i] = Release{Claim: r.Claim, Volume: now.Volume, Pods: now.Pods}
	}
	// A pod with a node keeps its claim from going. The others go last, so that their successors get new claims.
	steps := []func(Release) error{
		func(r Release) error { return r.deleteClaim(ctx, client) },
		func(r Release) error { return r.deletePods(ctx, client, true) },
		func(r Release) error { return r.awaitClaimGone(ctx, client) },
		func(r Release) error { return r.deletePods(ctx, client, false) },
	}
	for _, step := range steps {
		for _, r := range releases {
			if err := step(r); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r Release) deleteClaim(ctx context.Context, client kubernetes.Interface) error {
	return client.CoreV1().PersistentVolumeClaims(r.Claim.Namespace).Delete(ctx, r.Claim.Name, *metav1.NewPreconditionDeleteOptions(string(r.Claim.UID)))
}

func (r Release) awaitClaimGone(ctx context.Context, client kubernetes.Interface) error {
	err := wait.PollUntilContextTimeout(ctx, 200*time.Millisecond, claimGoneTimeout, true, func(ctx context.Context) (bool, error) {
		claim, err := client.CoreV1().PersistentVolumeClaims(r.Claim.Namespace).Get(ctx, r.Claim.Name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return true, nil
		}
		return err == nil && claim.UID != r.Claim.UID, err
	})
	if err != nil {
		return fmt.Errorf("claim %s is deleted and has not gone; look at its finalizers: %w", r.Claim.Name, err)
	}
	return nil
}

// checkCovers fails if the later plan would cost anything that this one does not show.
func (r Release) checkCovers(later Release) error {
	if later.Volume.UID != r.Volume.UID || later.Volume.Spec.PersistentVolumeReclaimPolicy != r.Volume.Spec.PersistentVolumeReclaimPolicy {
		return fmt.Errorf("PV %s has changed", r.Volume.Name)
	}
	for _, pod := range later.Pods {
		if !slices.ContainsFunc(r.Pods, func(shown v1.Pod) bool {
			return shown.Name == pod.Name && nodefit.MakerOf(&shown) == nodefit.MakerOf(&pod)
		}) {
			return fmt.Errorf("pod %s has come to use the volume", pod.Name)
		}
	}
	return nil
}

func (r Release) deletePods(ctx context.Context, client kubernetes.Interface, withNode bool) error {
	for _, pod := range r.Pods {
		if (pod.Spec.NodeName != "") != withNode {
			continue
		}
		// No kubelet is left to confirm a graceful end.
		options := metav1.DeleteOptions{GracePeriodSeconds: new(int64(0)), Preconditions: metav1.NewUIDPreconditions(string(pod.UID))}
		if err := client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, options); err != nil && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
			return err
		}
	}
	return nil
}

package undelete

import (
	"context"
	"fmt"
	"slices"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/anynode-storage/anynode/provisioner/internal/state"
	"github.com/anynode-storage/anynode/provisioner/internal/volume"
)

// command is the undeletes that were asked for together.
type command struct {
	client kubernetes.Interface
	plans  []Undelete
}

// CheckTogether refuses plans that would stop a pod and leave its volumes on several nodes, so that it could not start again.
func CheckTogether(ctx context.Context, client kubernetes.Interface, plans []Undelete) error {
	c := command{client: client, plans: plans}
	for _, u := range plans {
		for _, pod := range u.Pods {
			if state.HasEnded(&pod) {
				continue
			}
			if err := c.checkPod(ctx, &pod, u.Volume); err != nil {
				return err
			}
		}
	}
	return nil
}

// checkPod fails if the pod has a volume that cannot be used on the node of the wanted one.
func (c command) checkPod(ctx context.Context, pod *v1.Pod, wanted *v1.PersistentVolume) error {
	others, err := c.volumesAfterwards(ctx, pod)
	others = slices.DeleteFunc(others, func(pv *v1.PersistentVolume) bool {
		return equality.Semantic.DeepEqual(pv.Spec.NodeAffinity, wanted.Spec.NodeAffinity)
	})
	if err != nil || len(others) == 0 {
		return err
	}
	node, err := c.soleNodeOf(ctx, wanted)
	if node == nil {
		return err
	}
	var apart []string
	for _, pv := range others {
		if !volume.Matcher(pv.Spec.NodeAffinity)(node) {
			apart = append(apart, pv.Spec.ClaimRef.Name)
		}
	}
	if len(apart) == 0 {
		return nil
	}
	remedy, err := c.remedy(ctx, pod.Namespace, apart, node)
	if err != nil {
		return err
	}
	return fmt.Errorf("pod %s could not start again, so no pod was stopped: claim %s would be on node %s, and %s elsewhere; %s",
		pod.Name, wanted.Spec.ClaimRef.Name, node.Name, strings.Join(apart, ", "), remedy)
}

// volumesAfterwards leaves out the claims that are made anew for the pod's successor, which get their volumes where it runs.
func (c command) volumesAfterwards(ctx context.Context, pod *v1.Pod) (volumes []*v1.PersistentVolume, _ error) {
	for _, source := range pod.Spec.Volumes {
		if source.PersistentVolumeClaim == nil {
			continue
		}
		pv, err := c.volumeAfterwards(ctx, pod.Namespace, source.PersistentVolumeClaim.ClaimName)
		if err != nil && !apierrors.IsNotFound(err) {
			return nil, err
		}
		if pv != nil && !slices.ContainsFunc(volumes, func(other *v1.PersistentVolume) bool { return other.Name == pv.Name }) {
			volumes = append(volumes, pv)
		}
	}
	return volumes, nil
}

// volumeAfterwards returns nil for a claim that will have none.
func (c command) volumeAfterwards(ctx context.Context, namespace, name string) (*v1.PersistentVolume, error) {
	if pv := c.plannedFor(namespace, name); pv != nil {
		return pv, nil
	}
	claim, err := c.client.CoreV1().PersistentVolumeClaims(namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil || claim.Spec.VolumeName == "" || claim.DeletionTimestamp != nil {
		return nil, err
	}
	pv, err := c.client.CoreV1().PersistentVolumes().Get(ctx, claim.Spec.VolumeName, metav1.GetOptions{})
	if err != nil || !volume.IsBoundTo(pv, claim) {
		return nil, err
	}
	return pv, nil
}

func (c command) plannedFor(namespace, claim string) *v1.PersistentVolume {
	for _, u := range c.plans {
		if u.Claim.Namespace == namespace && u.Claim.Name == claim {
			return u.Volume
		}
	}
	return nil
}

// soleNodeOf returns nil for a PV that is shared, or whose node is gone.
func (c command) soleNodeOf(ctx context.Context, pv *v1.PersistentVolume) (*v1.Node, error) {
	nodes, err := c.client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("cannot tell whether a pod's volumes would be on one node: %w", err)
	}
	if volume.IsShared(pv) {
		return nil, nil
	}
	node, _ := volume.OnlyNode(pv.Spec.NodeAffinity, state.Lists{Nodes: nodes.Items}.View().AllNodes())
	return node, nil
}

// remedy says how the claims that are apart get to the node: by their own kept volumes, or else by a move.
func (c command) remedy(ctx context.Context, namespace string, apart []string, node *v1.Node) (string, error) {
	if slices.ContainsFunc(apart, func(claim string) bool { return c.plannedFor(namespace, claim) != nil }) {
		return "name kept volumes of one node, as listed by: kubectl anynode volumes -n " + namespace, nil
	}
	var arguments []string
	for _, u := range c.plans {
		arguments = append(arguments, u.Volume.Name)
	}
	for _, claim := range apart {
		there, err := c.keptOn(ctx, node, namespace, claim)
		switch {
		case err != nil:
			return "", err
		case len(there) == 0:
			return fmt.Sprintf("claim %s has no kept volume there, so first run: kubectl anynode move %s --to %s -n %s",
				claim, strings.Join(apart, " "), node.Name, namespace), nil
		case len(there) == 1:
			arguments = append(arguments, there[0].Name)
		default:
			// Only a person can choose, and the claim's name has undelete list them.
			arguments = append(arguments, claim)
		}
	}
	return fmt.Sprintf("to give them all their kept data, run: kubectl anynode undelete %s -n %s", strings.Join(arguments, " "), namespace), nil
}

func (c command) keptOn(ctx context.Context, node *v1.Node, namespace, claim string) ([]v1.PersistentVolume, error) {
	meant, err := Meant(ctx, c.client, namespace, claim)
	return slices.DeleteFunc(meant, func(pv v1.PersistentVolume) bool {
		return !volume.Matcher(pv.Spec.NodeAffinity)(node) || checkAvailable(&pv) != nil
	}), err
}

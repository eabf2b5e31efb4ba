package rescue

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
	"github.com/anynode-storage/anynode/provisioner/internal/state"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/survey"
)

// CheckUnused asks the API server whether any PV, claim or pod has a use for the directory.
func CheckUnused(ctx context.Context, client kubernetes.Interface, d Directory) error {
	h, err := readHolders(ctx, client)
	if err != nil {
		return err
	}
	return h.checkUnused(ctx, client, d)
}

func (h holders) checkUnused(ctx context.Context, client kubernetes.Interface, d Directory) error {
	if err := h.checkOrphan(d); err != nil {
		return err
	}
	// With a PV of that name on another disk, it is that one which the claim means.
	if claim := h.claims[d.Volume]; claim != nil && h.view.Volume(d.Volume) == nil {
		return fmt.Errorf("%s is in use: claim %s/%s names it; adopt it, or delete the claim first", d.Path, claim.Namespace, claim.Name)
	}
	var mayMount metav1.ListOptions
	if !d.location.Shared {
		mayMount.FieldSelector = "spec.nodeName=" + d.Node
	}
	pods, err := client.CoreV1().Pods(metav1.NamespaceAll).List(ctx, mayMount)
	if err != nil {
		return err
	}
	for _, pod := range pods.Items {
		for _, v := range pod.Spec.Volumes {
			if v.HostPath != nil && task.Within(path.Clean(v.HostPath.Path), d.Path) && !state.HasEnded(&pod) {
				return fmt.Errorf("%s is in use: pod %s/%s mounts it", d.Path, pod.Namespace, pod.Name)
			}
		}
	}
	return nil
}

// Purge removes the directory with its data. However long the person took to
// answer, it is checked again just before the helper starts.
func Purge(ctx context.Context, client kubernetes.Interface, runner survey.Runner, d Directory) error {
	h, err := readHolders(ctx, client)
	if err != nil {
		return err
	}
	if err := h.proveSpare(ctx, runner, d); err != nil {
		return cmp.Or(h.checkOrphan(d), err)
	}
	proven := sets.New[types.UID]()
	for _, pv := range h.twinsOf(d) {
		if err := h.proveDistinct(ctx, runner, d, pv); err != nil {
			return err
		}
		proven.Insert(pv.UID)
	}
	_, err = runner.Wait(ctx, dispatch.Job{
		Node:    d.Node,
		Key:     "purge " + d.Volume,
		Task:    d.removal(),
		Bases:   []task.Base{{Path: d.location.Base}},
		Expires: d.held == nil,
		Check: func(ctx context.Context) error {
			h, err := readHolders(ctx, client)
			if err != nil {
				return err
			}
			if slices.ContainsFunc(h.twinsOf(d), func(pv *v1.PersistentVolume) bool { return !proven.Has(pv.UID) }) {
				return fmt.Errorf("a new PV has the record of %s; run the command again", d.Path)
			}
			return h.checkUnused(ctx, client, d)
		},
	})
	return err
}

// RecordPurge leaves an event on the directory's node, where the controller tells of the orphans that it removes.
func RecordPurge(ctx context.Context, client kubernetes.Interface, d Directory) error {
	return recordOn(ctx, client, d.node, names.ReasonOrphanRemoved,
		fmt.Sprintf("Purged %s on node %s; it was made as %s for claim %s/%s", d.Path, d.Node, d.Volume, d.Namespace, d.Claim))
}

func recordOn(ctx context.Context, client kubernetes.Interface, node *v1.Node, reason, message string) error {
	now := metav1.Now()
	_, err := client.CoreV1().Events(metav1.NamespaceDefault).Create(ctx, &v1.Event{
		ObjectMeta:     metav1.ObjectMeta{GenerateName: node.Name + "."},
		InvolvedObject: v1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID},
		Source:         v1.EventSource{Component: "kubectl-anynode"},
		FirstTimestamp: now, LastTimestamp: now, Count: 1,
		Type: v1.EventTypeNormal, Reason: reason, Message: message,
	}, metav1.CreateOptions{})
	return err
}

package transfer

import (
	"context"
	"crypto/rand"
	"fmt"
	"reflect"
	"slices"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/anynode-storage/anynode/helperpod"
	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/dispatch"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
)

// copying is a pass on its way.
type copying struct {
	*Runner
	Pass
	// found are the helpers that an earlier Run has left at this pass.
	found      []v1.Pod
	session    string
	keyName    string
	privileges task.Privileges
	progress   progress
}

// helper is the part that one node has in a pass.
type helper struct {
	node string
	copy task.Copy
}

func (c *copying) onOneNode() helper {
	return helper{c.To.Node, task.Copy{From: &c.From.Source, To: &c.To.Held, Final: c.Final, BytesPerSecond: c.BytesPerSecond}}
}

func (c *copying) receiver() helper {
	return helper{c.To.Node, task.Copy{To: &c.To.Held, Peer: &task.Peer{Session: c.session}, Final: c.Final, Privileges: c.privileges}}
}

func (c *copying) sender(address string) helper {
	peer := &task.Peer{Session: c.session, Address: address}
	return helper{c.From.Node, task.Copy{From: &c.From.Source, Peer: peer, Final: c.Final, BytesPerSecond: c.BytesPerSecond}}
}

func (h helper) is(pod v1.Pod) bool {
	return pod.Spec.NodeName == h.node && pod.DeletionTimestamp == nil && reflect.DeepEqual(copyOf(pod), h.copy)
}

// copyOf returns the task of a helper, or none if this release cannot read it.
func copyOf(pod v1.Pod) task.Copy {
	for _, container := range pod.Spec.Containers {
		if container.Name != names.HelperContainer || len(container.Args) != 1 {
			continue
		}
		if request, err := task.DecodeRequest(container.Args[0]); err == nil && len(request.Tasks) == 1 && request.Tasks[0].Copy != nil {
			return *request.Tasks[0].Copy
		}
	}
	return task.Copy{}
}

// findHelpers keeps the target's helpers if they are at this very pass, and otherwise removes them.
func (c *copying) findHelpers(ctx context.Context) error {
	pods, err := c.helpersOfTarget(ctx)
	if err != nil {
		return err
	}
	// A former leader's receiver shows what it was granted.
	var granted task.Privileges
	for _, pod := range pods {
		granted |= copyOf(pod).Privileges
	}
	c.privileges = c.grants.add(c.Pass, granted)
	if c.arePass(pods) {
		c.found = pods
		return nil
	}
	c.session = rand.Text()
	return c.remove(ctx, pods)
}

// arePass says whether the pods are this pass's one helper, its receiver, or both its receiver and its sender.
func (c *copying) arePass(pods []v1.Pod) bool {
	if c.From.Node == c.To.Node {
		return len(pods) == 1 && c.onOneNode().is(pods[0])
	}
	if len(pods) == 0 || copyOf(pods[0]).Peer == nil {
		return false
	}
	c.session = copyOf(pods[0]).Peer.Session
	i := slices.IndexFunc(pods, c.receiver().is)
	if i < 0 || len(pods) > 2 {
		return false
	}
	return len(pods) == 1 || c.sender(pods[i].Status.PodIP).is(pods[1-i])
}

// run takes up the helper if it was found, and otherwise starts it.
func (c *copying) run(ctx context.Context, h helper, onProgress func(helperpod.Progress)) (task.Copied, error) {
	lasting := dispatch.Lasting{Node: h.node, Task: task.Task{Copy: &h.copy}, Mark: c.mark, OnProgress: onProgress}
	if i := slices.IndexFunc(c.found, h.is); i >= 0 {
		lasting.Resume = &c.found[i]
	}
	result, err := c.Dispatcher.RunLasting(ctx, lasting)
	return result.Copied, err
}

func (c *copying) mark(pod *v1.Pod) {
	pod.Labels[names.JobLabel] = c.JobID()
	pod.Annotations[names.CopyOf] = c.To.Volume
	if c.keyName != "" {
		container := &pod.Spec.Containers[0]
		container.Env = append(container.Env, keyVariable(c.keyName))
	}
}

func (c *copying) helpersOfTarget(ctx context.Context) ([]v1.Pod, error) {
	pods, err := c.helpersOf(ctx, c.JobID())
	return slices.DeleteFunc(pods, func(pod v1.Pod) bool { return pod.Annotations[names.CopyOf] != c.To.Volume }), err
}

func (r *Runner) helpersOf(ctx context.Context, jobID string) ([]v1.Pod, error) {
	list, err := r.Client.CoreV1().Pods(r.Namespace).List(ctx, metav1.ListOptions{LabelSelector: labels.Set{names.JobLabel: jobID}.String()})
	if err != nil {
		return nil, fmt.Errorf("list the helpers of the copy: %w", err)
	}
	return list.Items, nil
}

func (r *Runner) remove(ctx context.Context, pods []v1.Pod) error {
	for _, pod := range pods {
		// With a grace period the pod would stay until its kubelet agrees, and a dead one never does.
		if err := r.Client.CoreV1().Pods(r.Namespace).Delete(ctx, pod.Name, *metav1.NewDeleteOptions(0)); err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("remove the helper pod %s: %w", pod.Name, err)
		}
	}
	return nil
}

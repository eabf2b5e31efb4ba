package helperpod

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"
)

const (
	removeTimeout    = 5 * time.Second
	removeRetryDelay = 2 * time.Second
)

// RemoveLeftovers removes the pods with these labels, which an earlier process
// left behind, and returns the nodes that they were on. Call it before any Run.
func (r *Runner) RemoveLeftovers(ctx context.Context, podLabels labels.Set) ([]string, error) {
	if len(podLabels) == 0 {
		return nil, errors.New("no labels given, which would match every pod")
	}
	pods, err := r.pods().List(ctx, metav1.ListOptions{LabelSelector: podLabels.String()})
	if err != nil {
		return nil, fmt.Errorf("list helper pods: %w", err)
	}
	nodes := sets.New[string]()
	for _, pod := range pods.Items {
		nodes.Insert(pod.Spec.NodeName)
		r.removeEventually(ctx, pod.Name)
	}
	return sets.List(nodes), nil
}

// removeEventually outlasts an absent API server, and tries once even if ctx has ended.
func (r *Runner) removeEventually(ctx context.Context, name string) {
	for {
		err := r.removeIfExists(context.WithoutCancel(ctx), name)
		if err == nil {
			return
		}
		klog.FromContext(ctx).Error(err, "Cannot remove a helper pod", "pod", klog.KRef(r.Namespace, name))
		if apierrors.IsForbidden(err) {
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(removeRetryDelay):
		}
	}
}

func (r *Runner) removeIfExists(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeout(ctx, removeTimeout)
	defer cancel()
	// With a grace period the pod would stay until its kubelet agrees, and a dead one never does.
	err := r.pods().Delete(ctx, name, *metav1.NewDeleteOptions(0))
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

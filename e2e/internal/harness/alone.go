package harness

import (
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
)

// Exclusive is a scenario that has the cluster to itself. Whatever it changes
// through these methods is restored when it ends, or by the function they return.
type Exclusive struct{ *Scenario }

// Alone starts a scenario that may disturb the cluster. Go holds back parallel
// tests while it runs, provided that no test above it has called t.Parallel.
func Alone(t *testing.T) Exclusive {
	t.Helper()
	return Exclusive{start(t, true)}
}

// Taint adds taints to a node, written as for kubectl: key=value:Effect.
func (s Exclusive) Taint(node string, taints ...string) (restore func()) {
	s.T.Helper()
	s.Run("kubectl", slices.Concat([]string{"taint", "node", node}, taints)...)
	return s.Defer(func() {
		s.UpdateNode(node, func(node *corev1.Node) {
			node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(taint corev1.Taint) bool {
				return slices.Contains(taints, taint.ToString())
			})
		})
	})
}

// Label sets a label of a node.
func (s Exclusive) Label(node, key, value string) (restore func()) {
	s.T.Helper()
	before, had := s.GetNode(node).Labels[key]
	s.UpdateNode(node, func(node *corev1.Node) { node.Labels[key] = value })
	return s.Defer(func() {
		s.UpdateNode(node, func(node *corev1.Node) {
			delete(node.Labels, key)
			if had {
				node.Labels[key] = before
			}
		})
	})
}

// Cordon makes a node unschedulable, and waits for the taint that follows.
func (s Exclusive) Cordon(node string) (restore func()) {
	s.T.Helper()
	restore = s.Defer(func() { s.setUnschedulable(node, false) })
	s.setUnschedulable(node, true)
	return restore
}

func (s Exclusive) setUnschedulable(node string, unschedulable bool) {
	s.T.Helper()
	s.UpdateNode(node, func(node *corev1.Node) { node.Spec.Unschedulable = unschedulable })
	s.AwaitTaint(node, corev1.TaintNodeUnschedulable, unschedulable)
}

// AwaitTaint waits until a node has a taint with this key, or until it has none.
func (s Exclusive) AwaitTaint(name, key string, present bool) {
	s.T.Helper()
	s.Await(fmt.Sprintf("taint %s on %s to be present=%v", key, name, present), func() error {
		node, err := s.Client.CoreV1().Nodes().Get(s.Ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == key }) != present {
			return fmt.Errorf("the taints %v", node.Spec.Taints)
		}
		return nil
	})
}

// UpdateNode changes a node. Restoring it is up to the caller.
func (s Exclusive) UpdateNode(name string, edit func(*corev1.Node)) {
	s.T.Helper()
	s.Must(retry.RetryOnConflict(retry.DefaultRetry, func() error {
		node := s.GetNode(name)
		edit(node)
		_, err := s.Client.CoreV1().Nodes().Update(s.Ctx, node, metav1.UpdateOptions{})
		return err
	}))
}

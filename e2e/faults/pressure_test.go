//go:build e2e

package faults_test

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/anynode-storage/anynode/e2e/internal/harness"
)

// The kubelet's own eviction manager finds the pressure; only its threshold is staged.
const raiseEvictionThreshold = `s/nodefs.available: .*/nodefs.available: 99.9%/`

// leaveOneSlot returns the edit that gives the node room for one pod beside the cluster's own.
// Other pods do not count: a scan's helper, say, would free a second slot when it ends.
func (s aloneStage) leaveOneSlot() string {
	s.T.Helper()
	pods, err := s.Client.CoreV1().Pods(metav1.NamespaceSystem).List(s.Ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=" + s.node})
	s.Must(err)
	return fmt.Sprint("$a maxPods: ", len(pods.Items)+1)
}

// startWorkload comes after the kubelet's restart, at which it would have to be admitted again.
func (s aloneStage) startWorkload(priorityClass string) {
	s.T.Helper()
	s.Pod("workload", "sleep 3600", harness.Mount(s.witness.Claim, "/data"), s.ScheduleTo(s.node), func(pod *corev1.Pod) {
		pod.Spec.PriorityClassName = priorityClass
	})
	s.AwaitPod("workload", corev1.PodRunning)
}

func (s aloneStage) expectWorkloadUntouched() {
	s.T.Helper()
	pod, err := s.Pods().Get(s.Ctx, "workload", metav1.GetOptions{})
	s.Must(err)
	if pod.Status.ContainerStatuses[0].State.Running == nil {
		s.T.Fatalf("the workload is %s: %s", pod.Status.Phase, pod.Status.Message)
	}
}

func TestPodLimitEvictsNoWorkload(t *testing.T) {
	s := alone(t, harness.NoSchedule)
	leaving := s.filled("leaving", s.class)
	s.configureKubelet(s.leaveOneSlot())
	s.startWorkload("")

	s.DeleteClaim(leaving.Claim)
	s.Claim("waiting", s.class, harness.On(s.node))
	s.AwaitPVEvent(leaving.PV.Name, s.node, "OutOfpods")
	s.AwaitClaimEvent("waiting", s.node, "OutOfpods")
	s.expectWorkloadUntouched()
	s.expectKept(leaving)

	// One slot serves both.
	s.DeletePod("workload")
	s.audit()
}

func TestDiskPressureStopsNoDeleteUnlessAWorkloadWouldHaveToGo(t *testing.T) {
	s := alone(t, harness.NoSchedule)
	leaving := s.filled("leaving", s.class)
	relieve := s.configureKubelet(raiseEvictionThreshold + ";" + s.leaveOneSlot())
	s.cluster.AwaitTaint(s.node, corev1.TaintNodeDiskPressure, true)
	// Critical, so the pressure spares it, but a node-critical helper would not.
	s.startWorkload("system-cluster-critical")

	s.DeleteClaim(leaving.Claim)
	s.AwaitPVEvent(leaving.PV.Name, s.node, "rejected by the kubelet")
	s.expectWorkloadUntouched()
	s.DeletePod("workload")
	s.AwaitDeleted(leaving)

	s.Claim("waiting", s.class, harness.On(s.node))
	s.AwaitClaimEvent("waiting", s.node, "DiskPressure")
	relieve()
	s.audit()
}

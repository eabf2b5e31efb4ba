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

// limitPods returns the edit that leaves the node no slot beyond the pods that run now.
func (s aloneStage) limitPods() string {
	s.T.Helper()
	pods, err := s.Client.CoreV1().Pods(metav1.NamespaceAll).List(s.Ctx,
		metav1.ListOptions{FieldSelector: "status.phase=Running,spec.nodeName=" + s.node})
	s.Must(err)
	return fmt.Sprint("$a maxPods: ", len(pods.Items))
}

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
	s.startWorkload("")
	s.configureKubelet(s.limitPods())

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
	// Critical, so the pressure spares it, but a node-critical helper would not.
	s.startWorkload("system-cluster-critical")
	relieve := s.configureKubelet(raiseEvictionThreshold + ";" + s.limitPods())
	s.cluster.AwaitTaint(s.node, corev1.TaintNodeDiskPressure, true)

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

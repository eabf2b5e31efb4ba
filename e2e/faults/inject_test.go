//go:build e2e

package faults_test

import (
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/anynode-storage/anynode/e2e/internal/harness"
)

// Each function here registers its undo before it breaks anything.

func containerID(pod *corev1.Pod) string {
	return strings.TrimPrefix(pod.Status.ContainerStatuses[0].ContainerID, "containerd://")
}

// kill gives the pod's process no chance to clean up.
func (s aloneStage) kill(pod *corev1.Pod) {
	s.T.Helper()
	s.Sh(pod.Spec.NodeName, `ctr -n k8s.io tasks kill --signal SIGKILL "$1"`, containerID(pod))
}

func (s aloneStage) freeze(pod *corev1.Pod) (thaw func()) {
	s.T.Helper()
	signal := func(name string) error {
		_, err := s.TrySh(pod.Spec.NodeName, `ctr -n k8s.io tasks kill --signal "$2" "$1"`, containerID(pod), name)
		return err
	}
	// The process may have been killed meanwhile.
	thaw = s.Defer(func() { _ = signal("SIGCONT") })
	s.Must(signal("SIGSTOP"))
	return thaw
}

// A node that was built here holds its kubelet down by a file, and kind's own has systemd.
const (
	stopKubelet = `
if [[ -d /run/systemd/system ]]; then exec systemctl stop kubelet; fi
touch /run/hold-kubelet
while pid=$(pidof -s kubelet); do kill -KILL "$pid" || true; sleep 0.1; done`
	startKubelet = `if [[ -d /run/systemd/system ]]; then systemctl start kubelet; else rm -f /run/hold-kubelet; fi`
)

func (s aloneStage) stopKubelet(node string) (start func()) {
	s.T.Helper()
	start = s.Defer(func() {
		s.Sh(node, startKubelet)
		s.awaitKubelet(node)
	})
	s.Sh(node, stopKubelet)
	return start
}

// awaitKubelet waits for a heartbeat from now on, and for the taints of an absent node to go.
func (s aloneStage) awaitKubelet(node string) {
	s.T.Helper()
	since := time.Now()
	s.Await("a heartbeat of "+node, func() error {
		lease, err := s.Client.CoordinationV1().Leases(corev1.NamespaceNodeLease).Get(s.Ctx, node, metav1.GetOptions{})
		if err == nil && lease.Spec.RenewTime.Time.Before(since) {
			return fmt.Errorf("the last one at %s", lease.Spec.RenewTime)
		}
		return err
	})
	s.cluster.AwaitTaint(node, corev1.TaintNodeUnreachable, false)
	s.cluster.AwaitTaint(node, corev1.TaintNodeNotReady, false)
}

// configureKubelet restarts the stage's kubelet with its configuration edited by a sed script.
func (s aloneStage) configureKubelet(edit string) (restore func()) {
	s.T.Helper()
	const config = "/var/lib/kubelet/config.yaml"
	restart := func() {
		s.Sh(s.node, stopKubelet)
		s.Sh(s.node, startKubelet)
		s.awaitKubelet(s.node)
	}
	saved := s.ReadFile(s.node, config)
	restore = s.Defer(func() {
		s.WriteFile(s.node, config, saved)
		restart()
		s.cluster.AwaitTaint(s.node, corev1.TaintNodeDiskPressure, false)
	})
	s.Sh(s.node, `sed -i "$2" "$1"`, config, edit)
	restart()
	return restore
}

// deleteNode takes a node out of the cluster. Its kubelet registers it anew when started.
func (s aloneStage) deleteNode(node string) {
	s.T.Helper()
	s.Must(s.Client.CoreV1().Nodes().Delete(s.Ctx, node, metav1.DeleteOptions{}))
}

func (s aloneStage) stopAPIServer() (start func()) {
	s.T.Helper()
	const manifest, aside = "/etc/kubernetes/manifests/kube-apiserver.yaml", "/etc/kubernetes/kube-apiserver.yaml"
	pod, err := s.Client.CoreV1().Pods(metav1.NamespaceSystem).Get(s.Ctx, "kube-apiserver-"+harness.ControlPlane, metav1.GetOptions{})
	s.Must(err)
	start = s.Defer(func() {
		s.Sh(harness.ControlPlane, `[[ ! -e $1 ]] || mv "$1" "$2"`, aside, manifest)
		s.Await("the API server", s.askAPIServer)
	})
	// The kubelet alone would let it serve its open connections for half a minute.
	s.Sh(harness.ControlPlane, `mv "$1" "$2"`, manifest, aside)
	s.kill(pod)
	s.Await("the API server to stop", func() error {
		if s.askAPIServer() == nil {
			return fmt.Errorf("an answer from %s", pod.Name)
		}
		return nil
	})
	return start
}

func (s aloneStage) askAPIServer() error {
	_, err := s.Client.Discovery().RESTClient().Get().AbsPath("/readyz").Timeout(2 * time.Second).DoRaw(s.Ctx)
	return err
}

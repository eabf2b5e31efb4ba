//go:build e2e

package moves_test

import (
	"errors"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/anynode-storage/anynode/e2e/internal/harness"
)

// holdPodsDown starts a move, and keeps it just before its last pass by a mount of the volume.
func (w writer) holdPodsDown() (mount string, release func()) {
	w.T.Helper()
	mount = w.Root + "/mount"
	w.Sh(source, `mkdir "$2" && mount --bind "$1" "$2"`, w.data().Path, mount)
	release = w.Defer(func() { w.Sh(source, `umount -l "$1"`, mount) })
	w.ExpectPlugin(0, args("move", w.claim(), "--to", target, "--yes", "--wait=false"))
	w.AwaitClaimEvent(w.claim(), "out of use")
	return mount, release
}

func TestMountThatIsLeftKeepsThePodDownNoLongerThanMaxPause(t *testing.T) {
	s := harness.Shared(t)
	w := startWriter(s, "app", s.Class())
	w.holdPodsDown()
	s.Run("kubectl", "annotate", "pv", w.GetClaim(w.claim()).Spec.VolumeName, "anynode.io/move-max-pause=5s")

	s.AwaitClaimEvent(w.claim(), "The move was undone", "it has waited for 5s", "mounted at")
	w.awaitOn(source, 2)
}

// anyMedium lets a tmpfs stand in for a small disk on one node alone.
var anyMedium = harness.Parameter("requireMount", "false")

func TestTargetFillsUpWhileThePodIsDown(t *testing.T) {
	s := harness.Shared(t)
	s.Tmpfs(target, "volumes", "size=4m")
	w := startWriter(s, "app", s.Class(anyMedium))
	mount, release := w.holdPodsDown()
	s.Sh(source, `head -c 8M /dev/urandom >"$1/file"`, mount)
	release()

	s.AwaitClaimEvent(w.claim(), "The move was undone")
	w.awaitOn(source, 2)
	s.ExpectPlugin(1, args("moves"), "Undone")
	s.AwaitTree(target, s.Base, nil)
}

func TestSourceWithNoBlockLeftMoves(t *testing.T) {
	harness.Slow(t)
	s := harness.Shared(t)
	s.Tmpfs(source, "volumes", "size=2m")
	volume := s.Provision("data", s.Class(anyMedium), source)
	s.Sh(source, `echo data >"$1/file"; ! cat /dev/zero >"$1/filler"`, volume.Path)
	s.ExpectPlugin(0, args("move", "data", "--to", target, "--yes"), "is now in")
	if got := s.ReadFile(target, s.AwaitBound("data").Path+"/file"); got != "data" {
		t.Errorf("the file reads %q", got)
	}
}

// copier returns the scenario's running copy helper on a node, other than the one given.
func copier(s harness.Exclusive, node string, not *corev1.Pod) (found *corev1.Pod) {
	s.T.Helper()
	s.Await("a copy helper to run on "+node, func() error {
		pods, err := s.Client.CoreV1().Pods(harness.InstallNamespace).List(s.Ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=" + node})
		if err != nil {
			return err
		}
		for _, pod := range pods.Items {
			statuses := pod.Status.ContainerStatuses
			if (harness.Helper{Pod: &pod}).Work() == "copy" && len(statuses) > 0 && statuses[0].State.Running != nil && (not == nil || pod.UID != not.UID) {
				found = &pod
				return nil
			}
		}
		return errors.New("none")
	})
	return found
}

func TestCopyOutlastsItsHelpersTheNetworkAndTheController(t *testing.T) {
	harness.Slow(t)
	s := harness.Alone(t)
	liftLimit := s.Reconfigure("--set", "moves.bandwidthLimit=256Ki")
	w := startWriter(s.Scenario, "app", s.Class())
	pod := s.AwaitWorkload(w.Workload).UID
	sum := s.Sh(source, `head -c 200M /dev/urandom | tee "$1/file" | md5sum`, w.data().Path)
	s.ExpectPlugin(0, args("move", w.claim(), "--yes", "--wait=false"))
	awaitMoves(s.Scenario, "Copying", "Ki/s")

	t.Log("A new leader takes the helpers up.")
	sender := copier(s, source, nil)
	s.Kill(&s.AwaitController()[0])
	s.Provision("served-again", s.Class(), harness.Untainted)
	if copier(s, source, nil).UID != sender.UID {
		t.Error("the sender was replaced")
	}

	t.Log("Either helper is killed.")
	s.Kill(sender)
	sender = copier(s, source, sender)
	s.Kill(copier(s, target, nil))
	copier(s, source, sender)

	t.Log("The network is cut.")
	const rule = `iptables "$1" FORWARD -p tcp --dport 8082 -j REJECT --reject-with tcp-reset`
	s.Sh(target, rule, "-I")
	mend := s.Defer(func() { s.Sh(target, rule, "-D") })
	s.AwaitClaimEvent(w.claim(), "NetworkPolicy")
	mend()

	if s.AwaitWorkload(w.Workload, source).UID != pod {
		t.Error("the pod was stopped before its data was copied")
	}
	liftLimit()
	w.awaitOn(target, 2)
	if got := s.Sh(target, `md5sum <"$1/file"`, w.data().Path); got != sum {
		t.Errorf("the file's sum was %s, and is %s", sum, got)
	}
}

func TestControllerIsKilledWhileThePodIsDown(t *testing.T) {
	harness.Slow(t)
	s := harness.Alone(t)
	w := startWriter(s.Scenario, "app", s.Class())
	_, release := w.holdPodsDown()
	s.Kill(&s.AwaitController()[0])
	s.Run("kubectl", "patch", "pv", s.GetClaim(w.claim()).Spec.VolumeName, "-p", `{"spec":{"persistentVolumeReclaimPolicy":"Retain"}}`)
	s.LeavesData()
	release()

	w.awaitOn(target, 2)
	if policy := w.data().PV.Spec.PersistentVolumeReclaimPolicy; policy != corev1.PersistentVolumeReclaimRetain {
		t.Errorf("Retain was asked for during the move, and the policy is %s", policy)
	}
	s.AwaitTree(source, s.Base, nil)
}

func TestTargetStopsWhileThePodIsDown(t *testing.T) {
	harness.Slow(t)
	s := harness.Alone(t)
	w := startWriter(s.Scenario, "app", s.Class())
	_, release := w.holdPodsDown()
	start := s.StopKubelet(target)
	s.AwaitTaint(target, corev1.TaintNodeUnreachable, true)
	release()

	s.AwaitClaimEvent(w.claim(), "The move was undone")
	w.awaitOn(source, 2)
	start()
}

func TestSourceStopsWhileItsPodIsEvicted(t *testing.T) {
	harness.Slow(t)
	s := harness.Alone(t)
	w := startWriter(s.Scenario, "app", s.Class())
	s.Sh(source, `touch "$1/linger"`, w.data().Path)
	s.ExpectPlugin(0, args("move", w.claim(), "--to", target, "--yes", "--wait=false"))
	s.AwaitPodEvent(w.Workload.Pod(), "Stopping container")
	start := s.StopKubelet(source)
	s.AwaitClaimEvent(w.claim(), "should have ended by now", "needs another restart")

	s.Sh(source, `rm "$1"/*/linger`, s.Base)
	start()
	// A kubelet that starts while the PV of one of its pods is parked never unmounts that volume. The event names the cure.
	s.AwaitClaimEvent(w.claim(), "out of use", "needs another restart")
	s.RestartKubelet(source)
	w.awaitOn(target, 2)
}

func TestClaimIsDeletedWhileItsPodIsDown(t *testing.T) {
	harness.Slow(t)
	s := harness.Shared(t)
	w := startWriter(s, "app", s.Class())
	volume := w.data()
	_, release := w.holdPodsDown()
	s.Run("kubectl", "-n", s.Namespace, "delete", "statefulset", "app")
	s.DeleteClaim(w.claim())
	awaitMoves(s, "was deleted")
	release()

	s.AwaitTree(target, s.Base, nil)
	s.AwaitPVEvent(volume.PV.Name, "was deleted while its PV was parked")
	s.ExpectPlugin(0, args("purge", volume.PV.Name, "--yes"))
	s.AwaitTree(source, s.Base, nil)
	s.AwaitDeleted(volume)
}

// Kubernetes forgets a pod that is deleted by force, and its node, which is cut off, never hears of that.
func TestPodThatIsDeletedByForceOnAStoppedNodeKeepsTheOnlyWritableCopy(t *testing.T) {
	harness.Slow(t)
	s := harness.Alone(t)
	w := startWriter(s.Scenario, "app", s.Class())
	original := w.data()
	// The writer goes on through a SIGTERM, so that it is at work whenever its kubelet stops.
	s.Sh(source, `touch "$1/linger"`, original.Path)
	s.ExpectPlugin(0, args("move", w.claim(), "--to", target, "--yes", "--wait=false"))
	s.AwaitPodEvent(w.Workload.Pod(), "Stopping container")
	start := s.StopKubelet(source)
	s.Must(s.Pods().Delete(s.Ctx, w.Workload.Pod(), *metav1.NewDeleteOptions(0)))

	s.Await("the move to be undone", func() error {
		if pod, err := s.Pods().Get(s.Ctx, w.Workload.Pod(), metav1.GetOptions{}); err == nil && pod.Spec.NodeName == target {
			t.Fatal("a second pod was let onto the new copy")
		}
		if out := s.Plugin("moves"); !strings.Contains(out.Stdout, "Undone") {
			return errors.New(out.Stdout)
		}
		return nil
	})
	s.Sh(source, `rm "$1/linger"; until tail -1 "$1/log" | grep -q stop; do sleep 0.2; done`, original.Path)
	start()
	w.awaitOn(source, 2)
}

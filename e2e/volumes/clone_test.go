//go:build e2e

package volumes_test

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/e2e/internal/harness"
)

func cloneOf(source string) harness.ClaimEdit {
	return func(claim *corev1.PersistentVolumeClaim) {
		claim.Spec.DataSource = &corev1.TypedLocalObjectReference{Kind: "PersistentVolumeClaim", Name: source}
	}
}

// fillForCloning makes files that take each of a clone helper's capabilities to copy.
const fillForCloning = `cd "$1"
echo hello >file && ln file hard && ln -s /etc/hostname link && mknod device c 1 3
truncate -s 1G sparse && echo end >>sparse
mkdir closed && echo secret >closed/program
chown -R 1234:2345 closed && chmod 6750 closed/program && chmod 2700 closed
touch -h -d 2001-02-03 file link closed`

const describeFiles = `cd "$1"
find . -printf '%p %y %U:%G %m %T@ %n %l\n' | sort
stat -c %s sparse && cat file closed/program && tail -c 4 sparse
(( $(du -k sparse | cut -f1) < 1024 )) && echo "has its holes"`

func TestCloneIsAFaithfulCopyAndDrawsItsPodToTheSource(t *testing.T) {
	s, node := harness.Shared(t), harness.NoExecute
	class := s.Class()
	source := s.Provision("source", class, node)
	s.Sh(node, fillForCloning, source.Path)

	// The pod has no affinity, so the claim comes with the node that the scheduler might have chosen.
	s.Pod("reader", "cat /data/file", harness.Mount("copy", "/data"), s.ScheduleTo(harness.NoSchedule, node), func(pod *corev1.Pod) { pod.Spec.Affinity = nil })
	s.AwaitPodEvent("reader", "not found")
	s.Claim("copy", class, cloneOf("source"), harness.On(harness.NoSchedule))
	s.AwaitPod("reader", corev1.PodSucceeded)
	read := s.Log("reader")
	s.AwaitClaimEvent("copy", "must use node "+node)
	want := s.Sh(node, describeFiles, source.Path)
	s.Delete(source)
	if got := s.Sh(node, describeFiles, s.AwaitBound("copy").Path); got != want || read != "hello" {
		t.Errorf("the pod read %q, and the copy has\n%s\nwant\n%s", read, got, want)
	}
}

func TestCloneIsCopiedAcrossForAPodWithANewClaim(t *testing.T) {
	s, from, to := harness.Shared(t), harness.NoExecute, harness.NoSchedule
	class := s.Class()
	source := s.Provision("source", class, from)
	s.Sh(from, fillForCloning, source.Path)
	s.Pod("writer", "sleep 3600", harness.Mount("source", "/data"), s.ScheduleTo(from))
	s.AwaitPod("writer", corev1.PodRunning)

	s.Claim("copy", class, cloneOf("source"))
	s.Claim("log", class)
	read := s.RunPod("reader", "cat /data/file", harness.Mount("copy", "/data"), harness.Mount("log", "/log"), s.ScheduleTo(to, from), preferring(to))
	s.AwaitClaimEvent("copy", "it is first saved at one instant")
	clone := s.AwaitBound("copy")
	if got, want := s.Sh(clone.Node, describeFiles, clone.Path), s.Sh(from, describeFiles, source.Path); got != want || read != "hello" || clone.Node != to {
		t.Errorf("the pod read %q, and the copy on %s has\n%s\nwant\n%s", read, clone.Node, got, want)
	}
}

func TestCloneKeepsTheNodeThatItsPodPrefers(t *testing.T) {
	s, from, to := harness.Shared(t), harness.NoExecute, harness.NoSchedule
	class := s.Class()
	s.WriteFile(from, s.Provision("source", class, from).Path+"/file", "hello")
	s.Claim("copy", class, cloneOf("source"))
	read := s.RunPod("reader", "cat /data/file", harness.Mount("copy", "/data"), s.ScheduleTo(to, from), preferring(to))
	if node := s.AwaitBound("copy").Node; node != to || read != "hello" {
		t.Errorf("the clone is on %s, and its pod read %q", node, read)
	}
}

func TestCloneOnBtrfsSharesItsBlocks(t *testing.T) {
	s, node := harness.Shared(t), harness.NoSchedule
	class := s.Class(harness.Parameter("paths", s.LoopDisk(node, "disk", "btrfs", "256M").Path))
	s.Sh(node, `head -c 4M /dev/urandom >"$1/file" && sync "$1/file"`, s.Provision("source", class, node).Path)
	clone := s.Provision("copy", class, node, cloneOf("source"))
	if got := s.Sh(node, `btrfs filesystem du --raw -s "$1" | awk 'END {print $1, $2}'`, clone.Path); got != "4194304 0" {
		t.Errorf("the copy's total and exclusive bytes are %s, want 4194304 0", got)
	}
}

func TestSourceCannotBeDeletedUnderAClone(t *testing.T) {
	s, node := harness.Alone(t), harness.NoExecute
	class := s.Class()
	source := s.Provision("source", class, node)
	s.WriteFile(node, source.Path+"/file", "hello")

	release := s.HoldLock(node, s.Base)
	s.Claim("copy", class, cloneOf("source"), harness.On(node))
	s.AwaitRunningHelper("clone")
	s.DeleteClaim("source")
	s.Holds(3*time.Second, "the source to stay, and the copy to wait", func() error {
		if from, to := s.GetPV(source.PV.Name).Status.Phase, s.GetClaim("copy").Status.Phase; from != corev1.VolumeBound || to != corev1.ClaimPending {
			return fmt.Errorf("the source is %s, and the copy %s", from, to)
		}
		return nil
	})
	release()
	if got := s.ReadFile(node, s.AwaitBound("copy").Path+"/file"); got != "hello" {
		t.Errorf("the copy has %q, want hello", got)
	}
	s.AwaitDeleted(source)
}

//go:build e2e

package moves_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/e2e/internal/harness"
)

func TestClaimThatIsDeletedWhileItsPVIsParkedKeepsItsData(t *testing.T) {
	s := harness.Shared(t)
	volume := s.Provision("data", s.Class(), source)
	s.WriteFile(source, volume.Path+"/file", "orders")
	s.Sh(source, `mkdir "$2" && mount --bind "$1" "$2"`, volume.Path, s.Root+"/mount")
	unmount := s.Defer(func() { s.Sh(source, `umount -l "$1"`, s.Root+"/mount") })
	s.ExpectPlugin(0, args("move", "data", "--to", target, "--yes", "--wait=false"))
	s.AwaitClaimEvent("data", "out of use")
	s.DeleteClaim("data")
	unmount()

	s.AwaitPVEvent(volume.PV.Name, "was deleted while its PV was parked")
	s.ExpectPlugin(0, args("undelete", "data"), "is bound to PV "+volume.PV.Name)
	if read := s.RunPod("reader", "cat /data/file", harness.Mount("data", "/data"), s.ScheduleTo(source)); read != "orders" {
		t.Errorf("the pod read %q", read)
	}
}

func TestOldCopyStaysWhenTheNewDirectoryIsRemoved(t *testing.T) {
	harness.Slow(t)
	s := harness.Shared(t)
	// A pod that is never ready keeps the grace period open.
	neverReady := func(pod *corev1.Pod) {
		pod.Spec.ReadinessGates = []corev1.PodReadinessGate{{ConditionType: "e2e.anynode.io/never"}}
	}
	w := harness.Workload{
		Name: "app", Script: "sleep 1h", Volumes: []string{"data"}, Class: s.Class(), Edits: []harness.PodEdit{neverReady, s.ScheduleTo(source, target)},
	}
	claimOn(s, w, source)
	claim := w.Claim("data")
	old := s.AwaitBound(claim)
	s.WriteFile(source, old.Path+"/file", "orders")
	s.Deploy(w)
	s.AwaitWorkload(w, source)
	s.ExpectPlugin(0, args("move", claim, "--to", target, "--yes", "--wait=false"))
	s.AwaitClaimEvent(claim, "Moved to")
	if node := s.GetClaim(claim).Annotations["volume.kubernetes.io/selected-node"]; node != target {
		t.Errorf("the claim selects node %s", node)
	}

	s.Sh(target, `rm -r "$1"`, s.AwaitBound(claim).Path)
	s.Run("kubectl", "delete", "statefulset", w.Name, "-n", s.Namespace)
	s.AwaitClaimEvent(claim, "the new one is in doubt")
	if found := s.ReadFile(source, s.Base+"/.anynode/held/"+old.PV.Name+"/file"); found != "orders" {
		t.Errorf("the old copy has %q", found)
	}
	s.DeleteClaim(claim)
	s.AwaitTree(source, s.Base, nil)
}

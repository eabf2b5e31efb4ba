//go:build e2e

package recovery_test

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/e2e/internal/harness"
)

func TestUndeletedClaimIsAsHelmMadeIt(t *testing.T) {
	s := harness.Shared(t)
	node, class := harness.NoSchedule, s.Class(harness.Parameter("keepDeleted", "1d"))
	s.WriteFile(node, s.Provision("seed", class, node).Path+"/file", "orders")
	release := s.InstallClaim("data", class, node, "{kind: PersistentVolumeClaim, name: seed}")
	volume := s.AwaitBound("data")

	t.Log("One owner stays, and one goes with the claim.")
	kubectl := func(args ...string) string { return s.Run("kubectl", append(args, "-n", s.Namespace)...) }
	var owners []string
	for _, name := range []string{"stays", "goes"} {
		uid := kubectl("create", "configmap", name, "-o=jsonpath={.metadata.uid}")
		owners = append(owners, fmt.Sprintf(`{"apiVersion":"v1","kind":"ConfigMap","name":%q,"uid":%q}`, name, uid))
	}
	kubectl("patch", "pvc", "data", "-p", `{"metadata":{"annotations":{"cnpg.io/pvcStatus":"ready"},"ownerReferences":[`+strings.Join(owners, ",")+`]}}`)
	s.Await("the PV to record the claim", func() error {
		if recorded := s.GetPV(volume.PV.Name).Annotations["anynode.io/claim-metadata"]; !strings.Contains(recorded, "cnpg.io") {
			return fmt.Errorf("%q", recorded)
		}
		return nil
	})
	s.DeleteClaim("data")
	kubectl("delete", "configmap", "goes")
	s.AwaitPVEvent(volume.PV.Name, "its data is kept until")
	s.ExpectPlugin(0, []string{"undelete", "data"}, "is bound to PV "+volume.PV.Name)
	claim := s.GetClaim("data")
	if claim.Annotations["cnpg.io/pvcStatus"] != "ready" || len(claim.OwnerReferences) != 1 || claim.OwnerReferences[0].Name != "stays" {
		t.Errorf("the claim came back as %v", claim)
	}
	release.Upgrade()

	t.Log("A volume that the last release kept has no record of field managers.")
	s.DeleteClaim("seed")
	s.DeleteClaim("data")
	awaitPV(s, volume.PV.Name, corev1.VolumeReleased, corev1.PersistentVolumeReclaimRetain)
	kubectl("annotate", "--overwrite", "pv", volume.PV.Name, `anynode.io/claim-metadata={"labels":{"app.kubernetes.io/managed-by":"Helm","revision":"2"},`+
		`"annotations":{"meta.helm.sh/release-name":"shop","meta.helm.sh/release-namespace":"`+s.Namespace+`"}}`)
	s.ExpectPlugin(0, []string{"undelete", "data"})
	release.Upgrade("--set", "source=")

	s.DeleteClaim("data")
	awaitPV(s, volume.PV.Name, corev1.VolumeReleased, corev1.PersistentVolumeReclaimRetain)
	s.ExpectPlugin(2, []string{"purge", "data", "pvc/seed", "mistyped", "--yes"}, "mistyped")
	s.ExpectPlugin(0, []string{"purge", "data", "pvc/seed", volume.PV.Name, "--yes"}, "Removed.")
	s.AwaitDeleted(volume)
}

func TestTerminatingClaimIsSavedAndThenGetsItsEarlierDataBack(t *testing.T) {
	s := harness.Shared(t)
	node, class := harness.NoExecute, s.Class()
	release := s.InstallClaim("data", class, node, "")
	volume := s.AwaitBound("data")
	s.WriteFile(node, volume.Path+"/file", "orders")
	s.Pod("writer", "sleep 1h", harness.Mount("data", "/data"), s.ScheduleTo(node))
	s.AwaitPod("writer", corev1.PodRunning)
	s.Run("kubectl", "delete", "pvc", "data", "--wait=false", "-n", s.Namespace)

	s.ExpectPlugin(0, []string{"undelete", "data", "--dry-run"}, "Pod writer is deleted")
	awaitPV(s, volume.PV.Name, corev1.VolumeBound, corev1.PersistentVolumeReclaimDelete)
	s.ExpectPlugin(2, []string{"undelete", "data"}, "the data is safe", "not confirmed")
	awaitPV(s, volume.PV.Name, corev1.VolumeBound, corev1.PersistentVolumeReclaimRetain)
	s.ExpectPlugin(0, []string{"undelete", "data", "--yes"}, "is bound to PV "+volume.PV.Name)
	awaitPV(s, volume.PV.Name, corev1.VolumeBound, corev1.PersistentVolumeReclaimDelete)
	release.Upgrade()

	t.Log("Helm makes the claim again, empty and on another node, and undelete keeps that claim.")
	s.Run("kubectl", "patch", "pv", volume.PV.Name, "-p", `{"spec":{"persistentVolumeReclaimPolicy":"Retain"}}`)
	s.DeleteClaim("data")
	// Helm would patch a claim that is still Terminating, and make none.
	awaitPV(s, volume.PV.Name, corev1.VolumeReleased, corev1.PersistentVolumeReclaimRetain)
	release.Upgrade("--set", "node="+harness.NoSchedule)
	newer, uid := s.AwaitBound("data"), s.GetClaim("data").UID
	s.ExpectPlugin(0, []string{"undelete", "data", "--yes"}, "kubectl anynode purge "+volume.PV.Name)
	if claim := s.GetClaim("data"); claim.UID != uid || claim.Annotations["volume.kubernetes.io/selected-node"] != node {
		t.Errorf("the claim is now %v", claim)
	}
	release.Upgrade()
	if read := s.RunPod("reader", "cat /data/file", harness.Mount("data", "/data"), s.ScheduleTo(node)); read != "orders" {
		t.Errorf("the pod read %q", read)
	}
	awaitPV(s, newer.PV.Name, corev1.VolumeBound, corev1.PersistentVolumeReclaimRetain)
	s.Run("kubectl", "patch", "pv", newer.PV.Name, "-p", `{"spec":{"persistentVolumeReclaimPolicy":"Delete"}}`)
	s.ExpectPlugin(0, []string{"purge", "data", "--yes"}, newer.Path)
	if s.Exists(newer.Node, newer.Path) {
		t.Errorf("%s is left", newer.Path)
	}
}

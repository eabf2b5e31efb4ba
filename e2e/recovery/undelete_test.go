//go:build e2e

package recovery_test

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/anynode-storage/anynode/e2e/internal/harness"
)

func labelled(claim *corev1.PersistentVolumeClaim) { claim.Labels = map[string]string{"app": "shop"} }

func awaitPV(s *harness.Scenario, name string, phase corev1.PersistentVolumePhase, policy corev1.PersistentVolumeReclaimPolicy) {
	s.T.Helper()
	s.Await(fmt.Sprintf("PV %s to be %s with policy %s", name, phase, policy), func() error {
		if pv := s.GetPV(name); pv.Status.Phase != phase || pv.Spec.PersistentVolumeReclaimPolicy != policy {
			return fmt.Errorf("%s with policy %s", pv.Status.Phase, pv.Spec.PersistentVolumeReclaimPolicy)
		}
		return nil
	})
}

func TestDeletedClaimIsKeptUndeletedAndPurged(t *testing.T) {
	s := harness.Shared(t)
	node, class := harness.NoExecute, s.Class(harness.Parameter("pathPattern", "{{ .PVC.Name }}"))
	volume := s.Provision("data", class, node, labelled, harness.Size("5Mi"))
	s.WriteFile(node, volume.Path+"/file", "orders")

	t.Log("It is turned on for a volume that exists.")
	s.Run("kubectl", "annotate", "storageclass", class, "parameters.anynode.io/keepDeleted=7d")
	s.Await("the PV to record the period", func() error {
		if annotations := s.GetPV(volume.PV.Name).Annotations; annotations["anynode.io/keep-deleted"] != "7d" {
			return fmt.Errorf("%v", annotations)
		}
		return nil
	})
	s.DeleteClaim("data")
	_, command, _ := strings.Cut(s.AwaitPVEvent(volume.PV.Name, "its data is kept until"), "run: ")
	s.ExpectPlugin(0, []string{"volumes"}, "Kept", "is kept until", "kubectl anynode undelete ")
	if out := s.Paste(command, ""); out.Status != 0 {
		t.Fatalf("%s: %+v", command, out)
	}
	if claim := s.GetClaim("data"); claim.Labels["app"] != "shop" || claim.Status.Capacity.Storage().String() != "5Mi" {
		t.Errorf("the claim came back as %v", claim)
	}
	if read := s.RunPod("reader", "cat /data/file", harness.Mount("data", "/data"), s.ScheduleTo(node)); read != "orders" {
		t.Errorf("the pod read %q", read)
	}
	awaitPV(s, volume.PV.Name, corev1.VolumeBound, corev1.PersistentVolumeReclaimDelete)

	t.Log("A new claim that wants the same directory is led to it.")
	s.DeleteClaim("data")
	awaitPV(s, volume.PV.Name, corev1.VolumeReleased, corev1.PersistentVolumeReclaimRetain)
	s.Claim("data", class, harness.On(node))
	s.AwaitClaimEvent("data", "[Occupied]", "kubectl anynode undelete data")
	s.ExpectPlugin(0, []string{"undelete", "pvc/data"}, "is bound to PV "+volume.PV.Name)
	awaitPV(s, volume.PV.Name, corev1.VolumeBound, corev1.PersistentVolumeReclaimDelete)

	s.DeleteClaim("data")
	awaitPV(s, volume.PV.Name, corev1.VolumeReleased, corev1.PersistentVolumeReclaimRetain)
	s.ExpectPlugin(2, []string{"purge", "data"}, "not confirmed")
	s.ExpectPlugin(0, []string{"purge", "data", "--yes"}, "Removed")
	s.AwaitDeleted(volume)
}

func TestRetainedVolumeIsUndeletedAndAKeptOneExpires(t *testing.T) {
	s := harness.Shared(t)
	node := harness.NoSchedule
	s.Claim("brief", s.Class(harness.Parameter("keepDeleted", "3s")), harness.On(node))
	retained, brief := s.Provision("retained", s.Class(harness.Retain), node, labelled), s.AwaitBound("brief")
	s.DeleteClaim("brief")
	s.DeleteClaim("retained")
	awaitPV(s, retained.PV.Name, corev1.VolumeReleased, corev1.PersistentVolumeReclaimRetain)
	s.ExpectPlugin(0, []string{"undelete", "retained"})
	s.AwaitPVEvent(brief.PV.Name, "was kept until")
	s.AwaitDeleted(brief)

	if back := s.AwaitBound("retained"); back.PV.Name != retained.PV.Name || s.GetClaim("retained").Labels["app"] != "shop" ||
		back.PV.Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimRetain {
		t.Errorf("the claim came back with %v", back.PV)
	}
	s.Run("kubectl", "patch", "pv", retained.PV.Name, "-p", `{"spec":{"persistentVolumeReclaimPolicy":"Delete"}}`)
}

// database is a StatefulSet whose pod writes its UID into each empty volume, and prints what they hold.
const database = `
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec:
      terminationGracePeriodSeconds: 0
      nodeSelector: {kubernetes.io/hostname: %[2]s}
      tolerations: [{key: test, operator: Exists}]
      containers:
        - name: main
          image: %[3]s
          env: [{name: UID, valueFrom: {fieldRef: {fieldPath: metadata.uid}}}]
          command: [sh, -ec, 'for f in /data/id /wal/id; do [ -e $f ] || echo $UID >$f; done; cat /data/id /wal/id; sleep 1h']
          volumeMounts: [{name: data, mountPath: /data}, {name: wal, mountPath: /wal}]
  volumeClaimTemplates:
    - {metadata: {name: data}, spec: {storageClassName: %[1]s, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}
    - {metadata: {name: wal}, spec: {storageClassName: %[1]s, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}
`

// awaitDatabase waits for a pod of the database other than the earlier one, and returns it with what it found in its volumes.
func awaitDatabase(s *harness.Scenario, earlier *corev1.Pod) (pod *corev1.Pod, found string) {
	s.T.Helper()
	s.Await("a new pod of the database", func() (err error) {
		if pod, err = s.Pods().Get(s.Ctx, "db-0", metav1.GetOptions{}); err != nil {
			return err
		}
		if pod.UID == earlier.UID || pod.Status.Phase != corev1.PodRunning {
			return fmt.Errorf("pod %s is %s", pod.UID, pod.Status.Phase)
		}
		if found = s.Log("db-0"); len(strings.Fields(found)) != 2 {
			return fmt.Errorf("it has printed %q", found)
		}
		return nil
	})
	return pod, found
}

func TestUndeleteSwapsWithTheClaimsThatAStatefulSetHasMadeAgain(t *testing.T) {
	s := harness.Shared(t)
	s.LeavesData()
	class := s.Class(harness.Parameter("keepDeleted", "1d"))
	s.Apply(fmt.Sprintf(database, class, harness.NoSchedule, harness.Busybox))
	first, original := awaitDatabase(s, &corev1.Pod{})
	displaced := s.AwaitBound("data-db-0").PV.Name
	s.DeleteClaim("data-db-0")
	s.DeleteClaim("wal-db-0")
	s.Must(s.Pods().Delete(s.Ctx, "db-0", metav1.DeleteOptions{}))
	second, fresh := awaitDatabase(s, first)
	if fresh == original {
		t.Fatal("the second pod has the first one's volumes")
	}
	newer, uid := s.AwaitBound("data-db-0"), s.GetClaim("data-db-0").UID

	undelete := []string{"undelete", "data-db-0", "wal-db-0"}
	s.ExpectPlugin(0, append(undelete, "--dry-run"), "Pod db-0 is deleted", "Its present data is kept")
	s.ExpectPlugin(2, undelete, "not confirmed")
	s.ExpectPlugin(0, append(undelete, "--yes"))
	if _, found := awaitDatabase(s, second); found != original {
		t.Errorf("the pod found %q, want %q", found, original)
	}
	awaitPV(s, displaced, corev1.VolumeReleased, corev1.PersistentVolumeReclaimRetain)
	if path, now := s.GetPV(displaced).Spec.Local.Path, s.GetClaim("data-db-0").UID; path != newer.Path || now != uid {
		t.Errorf("the kept PV has %s, and the claim %s has become %s", path, uid, now)
	}
	if id := s.ReadFile(newer.Node, newer.Path+"/id"); id != string(second.UID) {
		t.Errorf("the newer volume holds %q", id)
	}
}

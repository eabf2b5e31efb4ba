//go:build e2e

// Package shared_test tries volumes on a filesystem that several nodes have mounted. e2e/quotaguest has what needs real NFS.
package shared_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/anynode-storage/anynode/e2e/internal/harness"
)

var workers = []string{harness.Untainted, harness.NoSchedule, harness.NoExecute}

// sharedClass is for the workers, of which not all need have the share.
func sharedClass(s *harness.Scenario, share harness.Disk, edits ...harness.ClassEdit) string {
	s.T.Helper()
	onWorkers := func(class *storagev1.StorageClass) {
		class.AllowedTopologies = []corev1.TopologySelectorTerm{{
			MatchLabelExpressions: []corev1.TopologySelectorLabelRequirement{{Key: corev1.LabelHostname, Values: workers}},
		}}
	}
	return s.Class(append(edits, harness.Parameter("paths", share.Path), harness.Parameter("shared", "true"), onWorkers)...)
}

func readWriteMany(claim *corev1.PersistentVolumeClaim) {
	claim.Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteMany}
}

func TestPodsOnThreeNodesUseOneClaimAtOnce(t *testing.T) {
	s := harness.Shared(t)
	share := s.Share("share", workers...)
	s.Claim("data", sharedClass(s, share), readWriteMany)
	for _, node := range workers {
		s.Pod(node, `touch /data/$HOSTNAME; until [ $(ls /data | wc -l) = 3 ]; do sleep 0.2; done`, harness.Mount("data", "/data"), s.ScheduleTo(node))
	}
	for _, node := range workers {
		s.AwaitPod(node, corev1.PodSucceeded)
	}

	t.Log("It grows, and is counted once.")
	s.Run("kubectl", "patch", "pvc", "data", "-n", s.Namespace, "-p", `{"spec":{"resources":{"requests":{"storage":"3Mi"}}}}`)
	s.Await("the claim to grow", func() error {
		if size := s.GetClaim("data").Status.Capacity.Storage(); size.String() != "3Mi" {
			return fmt.Errorf("the size %s", size)
		}
		return nil
	})
	type disk struct {
		Node          string
		Paths         []string
		ReservedBytes int64
	}
	var disks []disk
	s.PluginJSON(&disks, "disks")
	disks = slices.DeleteFunc(disks, func(d disk) bool { return !slices.Contains(d.Paths, share.Path) })
	if len(disks) != 1 || disks[0].Node != "(shared)" || disks[0].ReservedBytes != 3<<20 {
		t.Errorf("the share is shown as %+v", disks)
	}
	s.ExpectPlugin(0, []string{"volumes", "--usage"}, "(shared)", "Bound")
	if out := s.Plugin("move", "data", "--to", harness.NoExecute, "--dry-run"); out.Status == 0 || !strings.Contains(out.Stdout+out.Stderr, "shared filesystem") {
		t.Errorf("a move gives %+v", out)
	}
}

func TestNodeWithoutTheShareWritesNothingAndAnotherDeletes(t *testing.T) {
	s := harness.Shared(t)
	first, never, last := harness.Untainted, harness.NoSchedule, harness.NoExecute
	share := s.Share("share", first, last)
	class := sharedClass(s, share)
	volume := s.Provision("data", class, first)
	s.WriteFile(first, volume.Path+"/file", "data")

	// Lazily, since the node may just be mounting the share into another scenario's helper.
	s.Sh(first, `umount -l "$1"`, share.Path)
	for claim, node := range map[string]string{"unmounted": first, "never-mounted": never} {
		s.Claim(claim, class, harness.On(node))
	}
	s.AwaitClaimEvent("unmounted", "[NoShare]", "does not have the disk id")
	s.AwaitClaimEvent("never-mounted", "[NoShare]", "does not have the share")
	volume.Node = last
	s.Delete(volume)
	if left := s.Sh(first, `ls -A "$1"`, share.Path); left != "" || s.Exists(never, share.Path) {
		t.Errorf("something was written where the share is missing: %q", left)
	}
}

func TestImmediateClaimIsKeptUndeletedAndAdopted(t *testing.T) {
	s := harness.Shared(t)
	class := sharedClass(s, s.Share("share", workers...), harness.Parameter("keepDeleted", "1h"), func(class *storagev1.StorageClass) {
		class.VolumeBindingMode = new(storagev1.VolumeBindingImmediate)
	})
	s.Claim("data", class, readWriteMany)
	volume := s.AwaitBound("data")
	s.WriteFile(volume.Node, volume.Path+"/file", "orders")
	s.DeleteClaim("data")
	s.AwaitPVEvent(volume.PV.Name, "its data is kept until")
	s.ExpectPlugin(0, []string{"undelete", "data"})

	t.Log("Then its PV is lost.")
	s.DeleteClaim("data")
	s.Await("the PV to be kept again", func() error {
		if pv := s.GetPV(volume.PV.Name); pv.Status.Phase != corev1.VolumeReleased || pv.Annotations["anynode.io/kept-until"] == "" {
			return fmt.Errorf("phase %s, annotations %v", pv.Status.Phase, pv.Annotations)
		}
		return nil
	})
	pvs := s.Client.CoreV1().PersistentVolumes()
	s.Must(pvs.Delete(s.Ctx, volume.PV.Name, metav1.DeleteOptions{}))
	s.Await("the PV to go", func() error {
		return harness.Gone(pvs.Patch(s.Ctx, volume.PV.Name, types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`), metav1.PatchOptions{}))
	})
	s.Run("kubectl", "annotate", "storageclass", class, "parameters.anynode.io/keepDeleted=none")
	s.ExpectPlugin(0, []string{"adopt", volume.Path, "--claim", "back"})
	s.Claim("back", class, readWriteMany)
	elsewhere := workers[(slices.Index(workers, volume.Node)+1)%len(workers)]
	if read := s.RunPod("reader", "cat /data/file", harness.Mount("back", "/data"), s.ScheduleTo(elsewhere)); read != "orders" {
		t.Errorf("the pod read %q", read)
	}
}

func TestClassThatIsNotSharedNeverOffersItsLiveDataForRemoval(t *testing.T) {
	s := harness.Shared(t)
	home, other := harness.Untainted, harness.NoExecute
	volume := s.Provision("data", s.Class(harness.Parameter("paths", s.Share("share", home, other).Path)), home, readWriteMany)
	s.Pod("first", "sleep 3600", harness.Mount("data", "/data"), s.ScheduleTo(home))
	s.Pod("second", "true", harness.Mount("data", "/data"), s.ScheduleTo(other))
	if out := s.Plugin("orphans", other); strings.Contains(out.Stdout+out.Stderr, volume.PV.Name) {
		t.Errorf("orphans lists the live volume:\n%s%s", out.Stdout, out.Stderr)
	}
	s.ExpectPlugin(2, []string{"purge", volume.Path, "--node", other, "--dry-run"}, "is the very directory")
	s.AwaitFindings(harness.Expect("pod/second", "NotShared", `shared: "true"`))
}

func TestFrozenShareHoldsUpNoLocalVolume(t *testing.T) {
	s := harness.Alone(t)
	node := harness.Untainted
	share := s.Share("share", node)
	shared, local := sharedClass(s.Scenario, share), s.Class(harness.Parameter("overcommit", "1"))
	s.Provision("before", shared, node)
	thaw := s.Defer(func() { s.Sh(node, `fsfreeze --unfreeze "$1"`, share.Path) })
	s.Sh(node, `fsfreeze --freeze "$1"`, share.Path)
	s.Claim("stuck", shared, harness.On(node))
	s.AwaitRunningHelper("create")
	s.Delete(s.Provision("local", local, node))
	for _, helper := range s.Helpers() {
		if request := helper.Spec.Containers[0].Args[0]; strings.Contains(request, share.Path) && strings.Contains(request, s.Base) {
			t.Errorf("helper %s has both the share and the local disk", helper.Name)
		}
	}
	thaw()
	// The other claim may have been handed back to the scheduler by now.
	s.Provision("after", shared, node)
}

package harness

import (
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// LeavesData says that the scenario leaves something in a base path on purpose,
// such as a retained volume. It is removed without a complaint.
func (s *Scenario) LeavesData() { s.leavesData = true }

// scheduleTeardown registers each step by itself, so that one that fails does not stop the rest.
func (s *Scenario) scheduleTeardown() {
	// Until the nodes are clean, the controller needs the classes, and any PV that came late.
	steps := []func(){s.awaitNoSwitch, s.deleteClaims, s.checkNodes, s.deleteClusterObjects, s.AwaitNoHelper, s.wipeNodes}
	for _, step := range slices.Backward(steps) {
		s.Defer(step)
	}
}

// awaitNoSwitch is for a scenario that ends as soon as its pod runs again. A claim that is deleted before its move has ended keeps its data.
func (s *Scenario) awaitNoSwitch() {
	if s.leavesData || s.T.Failed() {
		return
	}
	s.Await("the scenario's moves to finish their switch", func() error {
		journals, err := s.Client.CoreV1().ConfigMaps(InstallNamespace).List(s.Ctx, metav1.ListOptions{LabelSelector: "anynode.io/journal=move"})
		s.Must(err)
		for _, journal := range journals.Items {
			var entry struct {
				Phase string
				Job   struct{ Namespace string }
			}
			s.Must(json.Unmarshal([]byte(journal.Data["entry.json"]), &entry))
			if entry.Job.Namespace == s.Namespace && slices.Contains([]string{"Switching", "Undoing"}, entry.Phase) {
				return fmt.Errorf("%s is %s", journal.Name, entry.Phase)
			}
		}
		return nil
	})
}

// deleteClaims has the controller delete the scenario's volumes, as it would a user's.
func (s *Scenario) deleteClaims() {
	// A terminating namespace takes no new pods. Its own controller would start on it only after five seconds.
	s.Must(ignoreNotFound(s.Client.CoreV1().Namespaces().Delete(s.Ctx, s.Namespace, metav1.DeleteOptions{})))
	s.Must(s.Pods().DeleteCollection(s.Ctx, metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))}, metav1.ListOptions{}))
	s.Must(s.Claims().DeleteCollection(s.Ctx, metav1.DeleteOptions{}, metav1.ListOptions{}))
	if s.T.Failed() {
		return
	}
	s.AwaitNoHelper()
	s.Await("the scenario's PVs to be deleted", func() error {
		for _, pv := range s.PVs() {
			byHand := pv.Labels[scenarioLabel] != ""
			if !byHand && pv.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimDelete {
				return fmt.Errorf("%s is %s", pv.Name, pv.Status.Phase)
			}
		}
		return nil
	})
}

// PVs lists the PVs of the scenario's claims, and those made with ClusterMeta.
func (s *Scenario) PVs() []corev1.PersistentVolume {
	s.T.Helper()
	pvs, err := s.Client.CoreV1().PersistentVolumes().List(s.Ctx, metav1.ListOptions{})
	s.Must(err)
	return slices.DeleteFunc(pvs.Items, func(pv corev1.PersistentVolume) bool {
		claimed := pv.Spec.ClaimRef != nil && pv.Spec.ClaimRef.Namespace == s.Namespace
		return !claimed && pv.Labels[scenarioLabel] != s.Namespace
	})
}

func (s *Scenario) deleteClusterObjects() {
	pvs := s.Client.CoreV1().PersistentVolumes()
	for _, pv := range s.PVs() {
		s.Must(ignoreNotFound(pvs.Delete(s.Ctx, pv.Name, metav1.DeleteOptions{})))
		_, err := pvs.Patch(s.Ctx, pv.Name, types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`), metav1.PatchOptions{})
		s.Must(ignoreNotFound(err))
	}
	s.Must(s.Client.StorageV1().StorageClasses().DeleteCollection(s.Ctx, metav1.DeleteOptions{},
		metav1.ListOptions{LabelSelector: scenarioLabel + "=" + s.Namespace}))
}

// listLeftovers prints all that is in the base path $1, and what the other
// ledgers below $2 still hold. A disk that a scenario has killed cannot be read.
const listLeftovers = listTree + `
find "$2" -path "$1" -prune -o -path '*/.anynode/*/*' ! -path '*/.anynode/ended/*' -print -prune 2>/dev/null || true`

func (s *Scenario) checkNodes() {
	if s.leavesData || s.T.Failed() {
		return
	}
	for _, node := range s.Nodes() {
		// The empty directory of a claim that never got its PV goes after a scan.
		s.Await("nothing to be left in "+s.Root+" on "+node.Name, func() error {
			if left := s.list(node.Name, listLeftovers, s.Base, s.Root); len(left) > 0 {
				return fmt.Errorf("%q", left)
			}
			return nil
		})
	}
}

// wipe unmounts lazily, since the kubelet may not have let go of a disk yet.
// The last rm can lose a race with another scenario's helper, which mounts every base path it knows.
const wipe = `
findmnt -rn -o target | { grep "^$1/" || true; } | sort -r | xargs -r -n1 umount -l
rm -rf --one-file-system "$1" || rm -rf --one-file-system "$1"`

func (s *Scenario) wipeNodes() {
	for _, node := range s.Nodes() {
		s.Sh(node.Name, wipe, s.Root)
	}
}

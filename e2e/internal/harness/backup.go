package harness

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Backup is a volume's objects, as they were saved.
type Backup struct {
	PV    *corev1.PersistentVolume
	Claim *corev1.PersistentVolumeClaim
}

// AwaitSeenBound waits until anynode has marked the volumes' PVs, by which it tells them from restored ones.
func (s *Scenario) AwaitSeenBound(volumes ...Volume) {
	s.T.Helper()
	for _, volume := range volumes {
		s.Await("the PV of claim "+volume.Claim+" to be seen Bound", func() error {
			if pv := s.GetPV(volume.PV.Name); pv.Annotations["anynode.io/seen-bound"] != string(pv.UID) {
				return fmt.Errorf("phase %s, annotations %v", pv.Status.Phase, pv.Annotations)
			}
			return nil
		})
	}
}

// Lose saves a volume's PV and claim, and then removes them but not its data, as the loss of etcd would.
func (s *Scenario) Lose(volume Volume) Backup {
	s.T.Helper()
	name := volume.PV.Name
	saved := Backup{PV: s.GetPV(name), Claim: s.GetClaim(volume.Claim)}
	s.Run("kubectl", "patch", "pv", name, "--patch", `{"spec":{"persistentVolumeReclaimPolicy":"Retain"}}`)
	s.Run("kubectl", "delete", "--timeout=2m", "--namespace", s.Namespace, "pvc/"+volume.Claim, "pv/"+name)
	return saved
}

// RestorePV creates the saved PV again, with a new UID.
func (s *Scenario) RestorePV(saved Backup) {
	s.T.Helper()
	saved.PV.UID, saved.PV.ResourceVersion = "", ""
	_, err := s.Client.CoreV1().PersistentVolumes().Create(s.Ctx, saved.PV, metav1.CreateOptions{})
	s.Must(err)
}

// RestoreClaim creates the saved claim again, with a new UID.
func (s *Scenario) RestoreClaim(saved Backup) {
	s.T.Helper()
	saved.Claim.UID, saved.Claim.ResourceVersion = "", ""
	_, err := s.Claims().Create(s.Ctx, saved.Claim, metav1.CreateOptions{})
	s.Must(err)
}

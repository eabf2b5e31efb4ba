//go:build e2e

package faults_test

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/anynode-storage/anynode/e2e/internal/harness"
)

// restoreAge is the age from which the controller can tell a restored PV from a new one.
const restoreAge = 32 * time.Second

type backup struct {
	pv    *corev1.PersistentVolume
	claim *corev1.PersistentVolumeClaim
}

func TestPVsRestoredAMinuteBeforeTheirClaimsKeepTheirData(t *testing.T) {
	s := harness.Shared(t)
	st := newStage(s, harness.NoExecute, s.Base)
	verbatim, cleaned := st.lose(st.witness), st.lose(st.addWitness("cleaned", st.class))
	// As backup tools do. Applying a saved manifest leaves the old UID in.
	cleaned.pv.Spec.ClaimRef.UID, cleaned.pv.Spec.ClaimRef.ResourceVersion = "", ""
	time.Sleep(time.Until(cleaned.pv.CreationTimestamp.Add(restoreAge)))

	st.startWork()
	backups := []backup{verbatim, cleaned}
	for _, b := range backups {
		b.pv.UID, b.pv.ResourceVersion = "", ""
		_, err := s.Client.CoreV1().PersistentVolumes().Create(s.Ctx, b.pv, metav1.CreateOptions{})
		s.Must(err)
	}
	s.AwaitPVEvent(verbatim.pv.Name, "looks restored from a backup", "restore its claim")
	s.Holds(time.Minute, "the restored PVs to stay", func() error {
		for _, b := range backups {
			if s.GetPV(b.pv.Name).DeletionTimestamp != nil {
				return fmt.Errorf("%s being deleted", b.pv.Name)
			}
		}
		return nil
	})

	for _, b := range backups {
		b.claim.UID, b.claim.ResourceVersion = "", ""
		_, err := s.Claims().Create(s.Ctx, b.claim, metav1.CreateOptions{})
		s.Must(err)
	}
	st.audit()
	// Once it has been bound again, it is a volume like any other.
	s.Await("the PV to be seen bound", func() error {
		if pv := s.GetPV(verbatim.pv.Name); pv.Annotations["anynode.io/seen-bound"] != string(pv.UID) {
			return fmt.Errorf("the annotations %v", pv.Annotations)
		}
		return nil
	})
	s.Delete(st.witness)
}

// lose removes a volume's PV and claim, and not its data, as the loss of etcd would.
func (s *stage) lose(volume harness.Volume) backup {
	s.T.Helper()
	name := volume.PV.Name
	saved := backup{pv: s.GetPV(name), claim: s.GetClaim(volume.Claim)}
	s.Run("kubectl", "patch", "pv", name, "--patch", `{"spec":{"persistentVolumeReclaimPolicy":"Retain"}}`)
	s.Run("kubectl", "delete", "--timeout=2m", "--namespace", s.Namespace, "pvc/"+volume.Claim, "pv/"+name)
	return saved
}

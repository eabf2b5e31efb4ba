//go:build e2e

package faults_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/anynode-storage/anynode/e2e/internal/harness"
)

// restoreAge is the age from which the controller can tell a restored PV from a new one.
const restoreAge = 32 * time.Second

func TestPVsRestoredAMinuteBeforeTheirClaimsKeepTheirData(t *testing.T) {
	s := harness.Shared(t)
	st := newStage(s, harness.NoExecute, s.Base)
	verbatim, cleaned := s.Lose(st.witness), s.Lose(st.addWitness("cleaned", st.class))
	// As backup tools do. Applying a saved manifest leaves the old UID in.
	cleaned.PV.Spec.ClaimRef.UID, cleaned.PV.Spec.ClaimRef.ResourceVersion = "", ""
	time.Sleep(time.Until(cleaned.PV.CreationTimestamp.Add(restoreAge)))

	st.startWork()
	backups := []harness.Backup{verbatim, cleaned}
	for _, b := range backups {
		s.RestorePV(b)
	}
	s.AwaitPVEvent(verbatim.PV.Name, "looks restored from a backup", "restore its claim")
	s.Holds(time.Minute, "the restored PVs to stay", func() error {
		for _, b := range backups {
			if s.GetPV(b.PV.Name).DeletionTimestamp != nil {
				return fmt.Errorf("%s being deleted", b.PV.Name)
			}
		}
		return nil
	})

	for _, b := range backups {
		s.RestoreClaim(b)
	}
	st.audit()
	// Once it has been bound again, it is a volume like any other.
	s.AwaitSeenBound(st.witness)
	s.Delete(st.witness)
}

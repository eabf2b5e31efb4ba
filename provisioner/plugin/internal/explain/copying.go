package explain

import (
	"slices"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/anynode-storage/anynode/provisioner/internal/names"
)

// copying is for a claim that is being filled from its source, or whose helper takes its time.
func copying(w *world, claim *v1.PersistentVolumeClaim) []Finding {
	return w.underWay(claim, names.ReasonProvisioningFailed)
}

// underWay reports work that goes on. A failure, which has the given reason, counts only if it is newer than the work's last word.
func (w *world) underWay(object metav1.Object, failure string) []Finding {
	for _, event := range slices.Backward(w.events[object.GetUID()]) {
		switch {
		case !isFromController(event):
		case event.Reason == failure:
			return nil
		case event.Reason == names.ReasonCopying:
			return one(normal(InProgress, "The volume is being filled from its source.").detail("%s", event.Message))
		case event.Reason == names.ReasonWaitingForHelper:
			return one(normal(InProgress, "A helper takes its time, and nothing has failed.").detail("%s", event.Message))
		}
	}
	return nil
}

package move

import (
	"time"

	v1 "k8s.io/api/core/v1"
)

// IsPinnedSuccessor holds for a pod that skipped the scheduler after its PV was parked.
// It cannot mount the volume, and stopping it would only bring the next.
func IsPinnedSuccessor(pod *v1.Pod, parkedAt time.Time) bool {
	return IsPinned(pod) && pod.Status.Phase == v1.PodPending && !pod.CreationTimestamp.Time.Before(parkedAt.Truncate(time.Second))
}

package explain

import v1 "k8s.io/api/core/v1"

// A rule knows one cause, and returns nothing unless that holds for its subject.
type rule[T any] func(*world, T) []Finding

// In each list, only the first rule that fits is reported. So put a rule after those whose causes would produce its symptom.
var (
	// jobRules are for a claim that anynode itself keeps from its pods. Nothing else is then said of the claim or of those pods.
	jobRules = []rule[*v1.PersistentVolumeClaim]{
		moving, importing,
	}
	// unboundRules are for a claim that has no volume.
	unboundRules = []rule[*v1.PersistentVolumeClaim]{
		namedVolumeMissing, namedVolumeTerminating, volumeMismatch, noVolumeLeft,
		noDefaultClass, missingClass, settingsRefused, invalidClass,
		sourceGone, controllerDown, copying, provisioningFailed, foreignHelperStuck, noProvisioner,
	}
	// volumeRules are for a PV that no pod can use.
	volumeRules = []rule[*v1.PersistentVolume]{
		nodeGone, volumeNodeDown, diskHung, volumeUnavailable,
	}
	// releasedRules are for a PV that should have been deleted.
	releasedRules = []rule[*v1.PersistentVolume]{
		deleteFailed, foreignDeleteStuck, noDeleter,
	}
	// unreadySnapshotRules and deletedSnapshotRules each end with a rule that always fits.
	unreadySnapshotRules = []rule[snapshotCase]{
		snapshotsOff, noSnapshotController, contentUnusable, snapshotNodeLost, snapshotClassUnusable, snapshotClaimUnusable,
		snapshotterDown, snapshotNotTaken,
	}
	deletedSnapshotRules = []rule[snapshotCase]{
		snapshotAwaitsRestores, snapshotJustDeleted, snapshotsOff, snapshotterDown, snapshotNotRemoved,
	}
	// readySnapshotRules are for a snapshot that cannot be restored, whatever its status says.
	readySnapshotRules = []rule[snapshotCase]{
		snapshotNodeLost,
	}
	// pendingRules are for a pod that has not started.
	pendingRules = []rule[podFit]{
		missingClaim, claimNotOwned, claimNotCreated, skipsScheduler,
		nodeDown, volumesOnTwoNodes, notShared, noNodeFits, taints, claimInUse, noCapacity, volumeNodeRuledOut, hostnameTakenForName,
		wrongVolumeMode, mountFailed, slowOwnership, badSubPath,
	}
	// startedRules are for a pod that waits for neither a node nor a volume.
	startedRules = []rule[podFit]{
		nodeDown, podFailing, controllerPod, podNotReady,
	}
)

// firstOf returns the findings of the first rule that fits.
func firstOf[T any](w *world, subject T, rules []rule[T]) []Finding {
	for _, rule := range rules {
		if found := rule(w, subject); len(found) > 0 {
			return found
		}
	}
	return nil
}

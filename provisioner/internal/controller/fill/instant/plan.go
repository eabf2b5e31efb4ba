package instant

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/component-helpers/storage/ephemeral"
	"k8s.io/utils/ptr"

	"github.com/anynode-storage/anynode/helperpod/task"
)

// leastRest is the time between two pauses of a pod that has no liveness probe.
const leastRest = 3 * time.Second

// podName names one pod of a namespace.
type podName struct {
	Name string    `json:"name"`
	UID  types.UID `json:"uid"`
}

// plan is the pause that a claim's pods can take. Without pods there is none.
type plan struct {
	pods        []podName
	limit, rest time.Duration
	// note says why there is no pause, or a shorter one than the class allows.
	note string
}

func (p plan) pause() *task.Pause {
	if len(p.pods) == 0 {
		return nil
	}
	return &task.Pause{Pods: uidsOf(p.pods), Limit: p.limit, Rest: p.rest}
}

func uidsOf(pods []podName) []string {
	uids := make([]string, len(pods))
	for i, pod := range pods {
		uids[i] = string(pod.UID)
	}
	return uids
}

// planPause takes the pods that use the claim. It pauses none unless it can pause all that may be writing.
func planPause(users []v1.Pod, claim string, maxPause time.Duration) plan {
	p := plan{limit: maxPause, rest: leastRest}
	for _, pod := range users {
		if !slices.ContainsFunc(statusesOf(&pod), isRunning) || !canWrite(&pod, claim) {
			continue
		}
		if why := whyNotToPause(&pod); why != "" {
			return plan{note: fmt.Sprintf("pod %s is not paused, since it %s", pod.Name, why)}
		}
		p.pods = append(p.pods, podName{Name: pod.Name, UID: pod.UID})
		for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
			if container.LivenessProbe != nil {
				p.heed(container.LivenessProbe, pod.Name)
			}
		}
	}
	slices.SortFunc(p.pods, func(a, b podName) int { return cmp.Compare(a.Name, b.Name) })
	return p
}

// heed keeps a liveness probe from restarting its container. At worst a probe begins with the pause. The one that
// would be the last to fail begins some periods later, and must get its answer with half of its timeout to spare.
// Between two pauses, one probe must succeed, which starts the count again.
func (p *plan) heed(probe *v1.Probe, pod string) {
	// The defaults are the API server's.
	period := time.Duration(cmp.Or(probe.PeriodSeconds, 10)) * time.Second
	timeout := time.Duration(cmp.Or(probe.TimeoutSeconds, 1)) * time.Second
	failures := time.Duration(cmp.Or(probe.FailureThreshold, 3))
	// In seconds, since the product of two large settings would overflow.
	if borne := float64(failures-1)*period.Seconds() + timeout.Seconds()/2; borne < p.limit.Seconds() {
		p.limit = time.Duration(borne * float64(time.Second))
		p.note = fmt.Sprintf("the liveness probe of pod %s allows a pause of only %s; raise its failureThreshold", pod, p.limit)
	}
	// A shorter pause fails no probe at all.
	if p.limit > timeout/2 {
		p.rest = max(p.rest, period+timeout)
	}
}

func statusesOf(pod *v1.Pod) []v1.ContainerStatus {
	return slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
}

func isRunning(status v1.ContainerStatus) bool { return status.State.Running != nil }

// awaitsStartupProbe holds for a container whose time to start is running out.
func awaitsStartupProbe(status v1.ContainerStatus) bool {
	return isRunning(status) && !ptr.Deref(status.Started, false)
}

// whyNotToPause returns a predicate, or "".
func whyNotToPause(pod *v1.Pod) string {
	switch {
	case pod.DeletionTimestamp != nil:
		return "is ending"
	case pod.Status.Phase != v1.PodRunning || slices.ContainsFunc(statusesOf(pod), awaitsStartupProbe):
		return "is starting"
	case strings.Contains(ptr.Deref(pod.Spec.RuntimeClassName, ""), "kata"):
		// Its cgroup also holds the runtime's shim, which the kubelet must be able to reach.
		return "runs in a virtual machine"
	}
	return ""
}

// canWrite says whether one of the pod's containers mounts the claim for writing.
func canWrite(pod *v1.Pod, claim string) bool {
	var mounts []v1.VolumeMount
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		mounts = append(mounts, container.VolumeMounts...)
	}
	for _, container := range pod.Spec.EphemeralContainers {
		mounts = append(mounts, container.VolumeMounts...)
	}
	return slices.ContainsFunc(pod.Spec.Volumes, func(volume v1.Volume) bool {
		isWritableMount := func(mount v1.VolumeMount) bool { return mount.Name == volume.Name && !mount.ReadOnly }
		return isWritableClaim(pod, volume, claim) && slices.ContainsFunc(mounts, isWritableMount)
	})
}

func isWritableClaim(pod *v1.Pod, volume v1.Volume, claim string) bool {
	if source := volume.PersistentVolumeClaim; source != nil {
		return source.ClaimName == claim && !source.ReadOnly
	}
	return volume.Ephemeral != nil && ephemeral.VolumeClaimName(pod, &volume) == claim
}

package explain

import (
	"slices"
	"strconv"
	"strings"

	v1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/anynode-storage/anynode/provisioner/internal/volume"
	"github.com/anynode-storage/anynode/provisioner/plugin/internal/explain/kubectl"
)

// hasMounted says whether the kubelet is through with the pod's volumes, so that what it said of them is over.
func hasMounted(pod *v1.Pod) bool { return hasCondition(pod, v1.PodReadyToStartContainers) }

func hasCondition(pod *v1.Pod, condition v1.PodConditionType) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c v1.PodCondition) bool { return c.Type == condition && c.Status == v1.ConditionTrue })
}

// mountFailed reads the kubelet's last event about each of the pod's local volumes.
func mountFailed(w *world, p podFit) []Finding {
	var found []Finding
	for _, claim := range w.claimsOf(p.pod) {
		pv := w.boundVolume(claim)
		if hasMounted(p.pod) || pv == nil || volume.PathOf(pv) == "" {
			continue
		}
		for _, event := range slices.Backward(w.events[p.pod.UID]) {
			if event.Reason == "FailedMount" && strings.Contains(event.Message, "volume "+strconv.Quote(pv.Name)) {
				found = append(found, whyNotMounted(event.Message, claim, pv).on(p.selected...).detail("%s", w.whereIs(claim)))
				break
			}
		}
	}
	return found
}

func whyNotMounted(message string, claim *v1.PersistentVolumeClaim, pv *v1.PersistentVolume) Finding {
	says := func(phrases ...string) bool {
		return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(message, phrase) })
	}
	dropOptions := []kubectl.Step{
		kubectl.Run("Take the options off the PV, and off its class for the volumes to come:",
			"patch", "pv", "--type=merge", "-p", kubectl.JSON(kubectl.At("spec.mountOptions", nil))).For(pv.Name),
		kubectl.Say("Then delete the pod and start it again, since the kubelet does not read the PV anew for a pod that it has."),
	}
	look := kubectl.Say("Look at that directory on the node.")
	if volume.IsNative(pv) {
		look = kubectl.Run("See whether the directory is on the node, and its disk is well:", "anynode", "volumes", "--usage", "-n", claim.Namespace)
	}
	var f Finding
	switch {
	case says("does not exist", "is not a directory") && volume.IsShared(pv):
		return shareNotMounted(pv)
	case says("does not exist", "is not a directory"):
		// The event is the same whether the directory is gone or hidden, so the fix begins with the command that tells the two apart.
		return problem(PathNotVisible, "The kubelet cannot see the volume's directory.").fix(look,
			kubectl.Say("If it is missing, or its disk is mounted elsewhere, mount that disk in its place again."),
			kubectl.Say("If it is there, the kubelet runs in a container. Mount the base path into it (Talos: machine.kubelet.extraMounts; "+
				"RKE1: services.kubelet.extra_binds). On Talos, new claims can instead use a class with paths below /var/mnt, which its kubelet sees."))
	case says("mount options are not supported"):
		f = problem(MountFailed, "The PV has mount options, and a hostPath volume takes none.").fix(dropOptions...)
	case says("input/output error", "read-only file system"):
		f = problem(MountFailed, "The kubelet cannot mount the volume, since its disk fails or is read-only.").fix(look)
	case says("mount failed") && len(pv.Spec.MountOptions) > 0:
		f = problem(MountFailed, "The kubelet cannot mount the volume with the PV's mount options.").fix(dropOptions...)
	case says("conflicting SELinux labels"):
		f = problem(MountFailed, "Another pod has the volume mounted with another SELinux label.").
			fix(kubectl.Say("Give both pods the same seLinuxOptions, or set seLinuxChangePolicy: Recursive on both."))
	default:
		f = problem(MountFailed, "The kubelet cannot mount the volume.").fix(look)
		f.apart = message
	}
	return f.detail("The kubelet says: %s", message)
}

func slowOwnership(w *world, p podFit) []Finding {
	last := w.lastOf(p.pod, "VolumePermissionChangeInProgress")
	if last == nil || hasMounted(p.pod) {
		return nil
	}
	return one(problem(SlowOwnership, "The kubelet is giving each file of the volume to the pod's fsGroup, as it does at every start.").on(p.selected...).
		detail("The kubelet says: %s", last.Message).
		fix(kubectl.Say("Wait this once. For the next start, set fsGroupChangePolicy: OnRootMismatch in the pod's securityContext.")))
}

// wrongVolumeMode is for a directory that a container takes for a device, or the other way round.
func wrongVolumeMode(w *world, p podFit) []Finding {
	for _, v := range p.pod.Spec.Volumes {
		if v.PersistentVolumeClaim == nil {
			continue
		}
		claim := w.claim(p.pod.Namespace, v.PersistentVolumeClaim.ClaimName)
		if claim == nil || claim.Status.Phase != v1.ClaimBound {
			continue
		}
		isBlock := ptr.Deref(claim.Spec.VolumeMode, "") == v1.PersistentVolumeBlock
		switch asDirectory, asDevice := usesOf(p.pod, v.Name); {
		case asDevice && !isBlock:
			return one(problem(MountFailed, "The pod lists the volume under volumeDevices, and it is a filesystem.").
				detail("Claim %s has volumeMode Filesystem.", claim.Name).fix(kubectl.Say("List it under volumeMounts. anynode makes no block devices.")))
		case asDirectory && isBlock:
			return one(problem(MountFailed, "The pod lists the volume under volumeMounts, and it is a block device.").
				detail("Claim %s has volumeMode Block.", claim.Name).fix(kubectl.Say("List it under volumeDevices.")))
		}
	}
	return nil
}

func usesOf(pod *v1.Pod, volume string) (asDirectory, asDevice bool) {
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		asDirectory = asDirectory || slices.ContainsFunc(c.VolumeMounts, func(mount v1.VolumeMount) bool { return mount.Name == volume })
		asDevice = asDevice || slices.ContainsFunc(c.VolumeDevices, func(device v1.VolumeDevice) bool { return device.Name == volume })
	}
	return asDirectory, asDevice
}

func badSubPath(_ *world, p podFit) []Finding {
	for _, status := range containerStatuses(p.pod) {
		if waiting := status.State.Waiting; waiting != nil && strings.Contains(strings.ToLower(waiting.Message), "subpath") {
			return one(problem(MountFailed, "The kubelet cannot make or open the subPath of a volume mount.").on(p.selected...).
				detail("The kubelet says: %s", waiting.Message).
				fix(kubectl.Say("See that the disk is neither full nor read-only, and that no file, and no symlink that leaves the volume, is on that path.")))
		}
	}
	return nil
}

func containerStatuses(pod *v1.Pod) []v1.ContainerStatus {
	return slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
}

package dispatch

import (
	"slices"
	"strconv"

	v1 "k8s.io/api/core/v1"

	"github.com/anynode-storage/anynode/helperpod/task"
)

// addNodeMounts gives the helper the directories that its tasks need beside their base paths.
func addNodeMounts(pod *v1.Pod, node *v1.Node, request task.Request) {
	var mounts []task.Mount
	for _, t := range request.Tasks {
		for _, mount := range t.Mounts() {
			if !slices.Contains(mounts, mount) {
				mounts = append(mounts, mount)
			}
		}
	}
	if request.NeedsFstab() && !slices.Contains(mounts, task.NodeEtc) {
		mounts = append(mounts, task.NodeEtc)
	}
	if request.View == task.WideView {
		mounts = append(mounts, task.NodeRoot)
	}
	container := &pod.Spec.Containers[0]
	for i, mount := range mounts {
		name := "node-" + strconv.Itoa(i)
		source := &v1.HostPathVolumeSource{Path: mount.Host, Type: new(v1.HostPathDirectory)}
		pod.Spec.Volumes = append(pod.Spec.Volumes, v1.Volume{Name: name, VolumeSource: v1.VolumeSource{HostPath: source}})
		inContainer := v1.VolumeMount{Name: name, MountPath: mount.Path, ReadOnly: !mount.Writable}
		if mount == task.NodeRoot {
			makeReadOnly(&inContainer, node)
		}
		container.VolumeMounts = append(container.VolumeMounts, inContainer)
	}
}

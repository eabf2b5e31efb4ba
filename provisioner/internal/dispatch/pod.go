package dispatch

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
)

const (
	helperProgram    = "/anynode-helper"
	criticalPriority = "system-node-critical"
)

// pod returns the helper for a request, as the last step before it is created. The runner pins it and adds its tolerations.
// The kubelet does not make the spared base paths.
func (d *Dispatcher) pod(node *v1.Node, work Work, request task.Request, spared ...string) (*v1.Pod, error) {
	if d.config.MayStart != nil {
		if err := d.config.MayStart(); err != nil {
			return nil, err
		}
	}
	container, err := d.container(request)
	if err != nil {
		return nil, err
	}
	pod := &v1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			GenerateName:    "anynode-" + string(work) + "-",
			Labels:          map[string]string{},
			Annotations:     map[string]string{"karpenter.sh/do-not-disrupt": "true"},
			OwnerReferences: d.owners(node),
		},
		Spec: v1.PodSpec{
			ServiceAccountName:           d.config.ServiceAccount,
			AutomountServiceAccountToken: new(false),
			EnableServiceLinks:           new(false),
			PriorityClassName:            d.config.PriorityClass,
			// Every task survives being cut short, so there is nothing to wait for.
			TerminationGracePeriodSeconds: new(int64(1)),
		},
	}
	maps.Copy(pod.Labels, d.config.Labels)
	maps.Copy(pod.Annotations, d.config.Annotations)
	pod.Labels[names.HelperLabel] = d.config.StartedBy
	pod.Annotations[names.WorkAnnotation] = string(work)
	if d.config.Replica != "" {
		pod.Annotations[names.ReplicaAnnotation] = d.config.Replica
	}
	for _, secret := range d.config.PullSecrets {
		pod.Spec.ImagePullSecrets = append(pod.Spec.ImagePullSecrets, v1.LocalObjectReference{Name: secret})
	}
	for i, base := range request.Bases {
		name := "base-" + strconv.Itoa(i)
		// Created if missing, even for a delete: only the helper can tell a disk that is gone from one that is unmounted.
		source := &v1.HostPathVolumeSource{Path: base.Mounted(), Type: new(v1.HostPathDirectoryOrCreate)}
		if base.Shared || slices.Contains(spared, base.Path) {
			// Nothing may be made below the mount point of a share that is missing.
			source.Type = new(v1.HostPathDirectory)
		}
		pod.Spec.Volumes = append(pod.Spec.Volumes, v1.Volume{Name: name, VolumeSource: v1.VolumeSource{HostPath: source}})
		mount := v1.VolumeMount{Name: name, MountPath: task.MountPath(i)}
		if base.Above != "" {
			makeReadOnly(&mount, node)
		}
		container.VolumeMounts = append(container.VolumeMounts, mount)
	}
	pod.Spec.Containers = []v1.Container{container}
	addNodeMounts(pod, node, request)
	if request.Pause() != nil {
		pod.Spec.Containers = append(pod.Spec.Containers, watchdogOf(&pod.Spec.Containers[0]))
	}
	return pod, nil
}

// owners gives a helper a controller, without which kubectl drain refuses to evict it. It may be evicted: the runner replaces it.
func (d *Dispatcher) owners(node *v1.Node) []metav1.OwnerReference {
	owners := slices.Clone(d.config.Owners)
	if len(owners) == 0 {
		owners = append(owners, metav1.OwnerReference{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID})
	}
	owners[0].Controller = new(true)
	return owners
}

func (d *Dispatcher) container(request task.Request) (v1.Container, error) {
	argument, err := request.Encode()
	if err != nil {
		return v1.Container{}, err
	}
	security := &v1.SecurityContext{
		RunAsUser:                new(int64(0)),
		RunAsGroup:               new(int64(0)),
		AllowPrivilegeEscalation: new(false),
		ReadOnlyRootFilesystem:   new(true),
		SeccompProfile:           &v1.SeccompProfile{Type: v1.SeccompProfileTypeRuntimeDefault},
		Capabilities:             &v1.Capabilities{Drop: []v1.Capability{"ALL"}, Add: capabilities(request)},
	}
	if d.config.SELinuxType != "" {
		security.SELinuxOptions = &v1.SELinuxOptions{Type: d.config.SELinuxType}
	}
	return v1.Container{
		Name:                     names.HelperContainer,
		Image:                    d.config.Image,
		ImagePullPolicy:          v1.PullPolicy(d.config.PullPolicy),
		Command:                  []string{helperProgram},
		Args:                     []string{argument},
		Resources:                d.config.Resources,
		SecurityContext:          security,
		TerminationMessagePolicy: v1.TerminationMessageFallbackToLogsOnError,
	}, nil
}

func capabilities(request task.Request) []v1.Capability {
	needed := sets.New[v1.Capability]()
	for _, t := range request.Tasks {
		for _, capability := range t.Capabilities() {
			needed.Insert(v1.Capability(capability))
		}
	}
	return sets.List(needed)
}

func makeCritical(pod *v1.Pod) {
	pod.Spec.PriorityClassName = criticalPriority
	// Requests too would have workloads killed to make room.
	pod.Spec.Containers[0].Resources = v1.ResourceRequirements{}
}

// needsCriticalPriority says whether a helper should pass a kubelet that is under
// pressure, and so rejects all but critical pods. A delete or a move may, since it is what
// relieves the pressure, and a thaw, since a workload stands still without it. All
// need a free pod slot: a critical pod would have a workload killed for one.
func (d *Dispatcher) needsCriticalPriority(ctx context.Context, urgent bool, node *v1.Node) (bool, error) {
	underPressure := slices.ContainsFunc(node.Status.Conditions, func(c v1.NodeCondition) bool {
		return (c.Type == v1.NodeDiskPressure || c.Type == v1.NodePIDPressure) && c.Status == v1.ConditionTrue
	})
	if !urgent || !underPressure {
		return false, nil
	}
	active, err := d.runner.Client.CoreV1().Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{
		FieldSelector: "spec.nodeName=" + node.Name + ",status.phase!=Succeeded,status.phase!=Failed",
	})
	if err != nil {
		return false, fmt.Errorf("count the node's pods: %w", err)
	}
	return int64(len(active.Items)) < node.Status.Allocatable.Pods().Value(), nil
}

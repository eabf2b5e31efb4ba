package harness

import (
	"fmt"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedv1 "k8s.io/client-go/kubernetes/typed/core/v1"
)

// User is the uid and gid that a scenario's pods run as.
const User = 1000

// A PodEdit changes a pod before it is created.
type PodEdit func(*corev1.Pod)

// Pods is the client for the scenario's pods.
func (s *Scenario) Pods() typedv1.PodInterface {
	return s.Client.CoreV1().Pods(s.Namespace)
}

// Pod creates a pod that runs a shell script once, as User. It tolerates nothing unless edited.
func (s *Scenario) Pod(name, script string, edits ...PodEdit) {
	s.T.Helper()
	_, err := s.Pods().Create(s.Ctx, newPod(name, script, edits), metav1.CreateOptions{})
	s.Must(err)
}

func newPod(name, script string, edits []PodEdit) *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: corev1.PodSpec{
			Containers:                    []corev1.Container{{Name: "main", Image: Busybox, Command: []string{"sh", "-ec", script}}},
			RestartPolicy:                 corev1.RestartPolicyNever,
			TerminationGracePeriodSeconds: new(int64(0)),
			AutomountServiceAccountToken:  new(false),
			SecurityContext:               &corev1.PodSecurityContext{RunAsUser: new(int64(User)), RunAsGroup: new(int64(User))},
		},
	}
	for _, edit := range edits {
		edit(pod)
	}
	return pod
}

// RunPod creates a pod, waits until its script has succeeded, deletes it, and returns what it printed.
func (s *Scenario) RunPod(name, script string, edits ...PodEdit) string {
	s.T.Helper()
	s.Pod(name, script, edits...)
	s.AwaitPod(name, corev1.PodSucceeded)
	log := s.Log(name)
	s.DeletePod(name)
	return log
}

// AwaitPod waits until a pod is in a phase. A pod that fails instead ends the test at once.
func (s *Scenario) AwaitPod(name string, phase corev1.PodPhase) *corev1.Pod {
	s.T.Helper()
	var pod *corev1.Pod
	s.Await(fmt.Sprintf("pod %s to be %s", name, phase), func() (err error) {
		if pod, err = s.Pods().Get(s.Ctx, name, metav1.GetOptions{}); err != nil {
			return err
		}
		if pod.Status.Phase != phase && pod.Status.Phase != corev1.PodFailed {
			return fmt.Errorf("phase %s on node %q", pod.Status.Phase, pod.Spec.NodeName)
		}
		return nil
	})
	if pod.Status.Phase != phase {
		s.T.Fatalf("pod %s failed: %s%s", name, pod.Status.Message, s.Log(name))
	}
	return pod
}

// Log returns what a pod has printed, without the final newline.
func (s *Scenario) Log(pod string) string {
	s.T.Helper()
	log, err := s.Pods().GetLogs(pod, &corev1.PodLogOptions{}).DoRaw(s.Ctx)
	s.Must(err)
	return strings.TrimSuffix(string(log), "\n")
}

// DeletePod deletes a pod, and waits until it is gone.
func (s *Scenario) DeletePod(name string) {
	s.T.Helper()
	s.Must(s.Pods().Delete(s.Ctx, name, metav1.DeleteOptions{}))
	s.Await("pod "+name+" to be deleted", func() error { return Gone(s.Pods().Get(s.Ctx, name, metav1.GetOptions{})) })
}

// Mount gives a pod a claim at a path.
func Mount(claim, path string) PodEdit {
	return func(pod *corev1.Pod) {
		name := "volume" + strconv.Itoa(len(pod.Spec.Volumes))
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{
			PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim},
		}})
		container := &pod.Spec.Containers[0]
		container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: name, MountPath: path})
	}
}

// ScheduleTo lets the scheduler choose among these nodes only, and tolerates the taints they have now, except a cordon's.
func (s *Scenario) ScheduleTo(nodes ...string) PodEdit {
	return func(pod *corev1.Pod) {
		selector := &corev1.NodeSelector{}
		for _, node := range nodes {
			selector.NodeSelectorTerms = append(selector.NodeSelectorTerms, corev1.NodeSelectorTerm{
				MatchFields: []corev1.NodeSelectorRequirement{
					{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: []string{node}},
				},
			})
			for _, taint := range s.GetNode(node).Spec.Taints {
				if taint.Key != corev1.TaintNodeUnschedulable {
					pod.Spec.Tolerations = append(pod.Spec.Tolerations,
						corev1.Toleration{Key: taint.Key, Value: taint.Value, Effect: taint.Effect})
				}
			}
		}
		pod.Spec.Affinity = &corev1.Affinity{
			NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: selector},
		}
	}
}

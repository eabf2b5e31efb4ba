package helperpod_test

import (
	"context"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/anynode-storage/anynode/helperpod"
)

const (
	namespace = "jobs"
	nodeName  = "worker"
)

// fate is what becomes of a pod, a second after it is created.
type fate func(*stage, *v1.Pod)

// stage is a fake API server whose pods meet one fate after another.
type stage struct {
	t       *testing.T
	client  *fake.Clientset
	runner  *helperpod.Runner
	created []*v1.Pod
}

func newStage(t *testing.T, taints []v1.Taint, fates ...fate) *stage {
	s := &stage{t: t, client: fake.NewSimpleClientset(nodeWith(taints...))}
	s.runner = &helperpod.Runner{Client: s.client, Namespace: namespace, ForbiddenTaints: []string{"forbidden"}}
	s.client.PrependReactor("create", "pods", func(action clienttesting.Action) (bool, runtime.Object, error) {
		pod := action.(clienttesting.CreateAction).GetObject().(*v1.Pod)
		pod.UID = types.UID("uid-" + pod.Name)
		if n := len(s.created); n < len(fates) {
			mine := pod.DeepCopy()
			time.AfterFunc(time.Second, func() { fates[n](s, mine) })
		}
		s.created = append(s.created, pod.DeepCopy())
		return false, nil, nil
	})
	return s
}

func nodeWith(taints ...v1.Taint) *v1.Node {
	return &v1.Node{ObjectMeta: metav1.ObjectMeta{Name: nodeName}, Spec: v1.NodeSpec{Taints: taints}}
}

func job() helperpod.Job {
	return helperpod.Job{Node: nodeName, Pod: func(context.Context, *v1.Node) (*v1.Pod, error) {
		return &v1.Pod{Spec: v1.PodSpec{
			Containers: []v1.Container{{Name: "job"}},
			Volumes: []v1.Volume{
				{Name: "disk-1", VolumeSource: v1.VolumeSource{HostPath: &v1.HostPathVolumeSource{Path: "/mnt/a"}}},
				{Name: "disk-10", VolumeSource: v1.VolumeSource{HostPath: &v1.HostPathVolumeSource{Path: "/mnt/ab"}}},
			},
		}}, nil
	}}
}

// run also checks what holds for every ending: no pod is left.
func (s *stage) run(ctx context.Context, j helperpod.Job) (helperpod.Exit, error) {
	s.t.Helper()
	exit, err := s.runner.Run(ctx, j)
	if left := s.podNames(); len(left) > 0 {
		s.t.Errorf("pods were left behind: %v", left)
	}
	return exit, err
}

func (s *stage) podNames() []string {
	pods, err := s.client.CoreV1().Pods(namespace).List(s.t.Context(), metav1.ListOptions{})
	s.must(err)
	var names []string
	for _, pod := range pods.Items {
		names = append(names, pod.Name)
	}
	return names
}

func (s *stage) must(err error) {
	if err != nil {
		s.t.Error(err)
	}
}

func (s *stage) update(pod *v1.Pod) {
	_, err := s.client.CoreV1().Pods(namespace).Update(s.t.Context(), pod, metav1.UpdateOptions{})
	s.must(err)
}

func reaches(state v1.ContainerState) fate {
	return func(s *stage, pod *v1.Pod) {
		pod.Status.ContainerStatuses = []v1.ContainerStatus{
			{Name: "injected-sidecar", State: v1.ContainerState{Running: &v1.ContainerStateRunning{}}},
			{Name: "job", State: state},
		}
		pod.Status.Phase = v1.PodRunning
		s.update(pod)
	}
}

func exits(code int32, message string) fate {
	return reaches(v1.ContainerState{Terminated: &v1.ContainerStateTerminated{ExitCode: code, Message: message}})
}

func isRejected(s *stage, pod *v1.Pod) {
	pod.Status = v1.PodStatus{Phase: v1.PodFailed, Reason: "OutOfpods", Message: "no slot"}
	s.update(pod)
}

func isDeleted(s *stage, pod *v1.Pod) {
	s.must(s.client.CoreV1().Pods(namespace).Delete(s.t.Context(), pod.Name, metav1.DeleteOptions{}))
}

func getsWarning(reason, message string) fate {
	return func(s *stage, pod *v1.Pod) {
		_, err := s.client.CoreV1().Events(namespace).Create(s.t.Context(), &v1.Event{
			ObjectMeta: metav1.ObjectMeta{Name: pod.Name}, InvolvedObject: v1.ObjectReference{UID: pod.UID},
			Type: v1.EventTypeWarning, Reason: reason, Message: message,
		}, metav1.CreateOptions{})
		s.must(err)
	}
}

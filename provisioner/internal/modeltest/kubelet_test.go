//go:build linux

package modeltest

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"time"

	"golang.org/x/sys/unix"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/klog/v2"

	"github.com/anynode-storage/anynode/helperpod/disk"
	"github.com/anynode-storage/anynode/helperpod/task"
	"github.com/anynode-storage/anynode/provisioner/internal/names"
)

// mishap is what can go wrong with a helper.
type mishap string

const (
	none mishap = ""
	// killed: it dies at some step of its work.
	killed mishap = "is killed"
	// mute: it does its work, and its answer is dropped.
	mute mishap = "loses its answer"
	// vanishes: it does its work, and its pod is deleted.
	vanishes mishap = "vanishes"
	// late: its pod is deleted, and it does its work long afterwards.
	late mishap = "is late"
	// pulledTooLate: it is given up for lack of its image, and does its work as it is being removed.
	pulledTooLate mishap = "gets its image too late"
	// slow: it runs for long before it gets to its work.
	slow mishap = "is slow"
	// overlapping: wherever a delete holds no lock, time passes and other helpers run.
	overlapping mishap = "overlaps others"
)

type kubelet struct {
	// helpers are all the helper pods that were ever created.
	helpers []*v1.Pod
	// mishaps befall the next helpers, one each.
	mishaps         []mishap
	schedulerPaused bool
	// bareDrives says that a drive has no base path until the kubelet makes one.
	bareDrives bool
	// networkCut keeps the two helpers of a copy apart.
	networkCut bool
	// copiesPaused has the helpers of a copy start, and get nowhere.
	copiesPaused bool
	// everyStep is called before each change that a helper makes to a disk.
	everyStep []func(helper *v1.Pod)
	// watchdogs has, by the name of their pod, what stops those that run.
	watchdogs map[string]chan struct{}
}

func (w *world) pods() []v1.Pod {
	list, err := w.admin.CoreV1().Pods(helperNamespace).List(w.t.Context(), metav1.ListOptions{})
	w.must(err)
	order := func(pod v1.Pod) string { return pod.Spec.NodeName + pod.Annotations[names.WorkAnnotation] }
	return slices.SortedFunc(slices.Values(list.Items), func(a, b v1.Pod) int { return cmp.Compare(order(a), order(b)) })
}

func (w *world) runHelpers() {
	w.stopWatchdogs(false)
	for _, listed := range w.pods() {
		// An earlier helper's turn may have changed this one.
		pod, node := w.helper(listed.Name), w.node(listed.Spec.NodeName)
		if pod != nil && node != nil && !w.nodes[node.Name].kubeletDown && (pod.Status.Phase == "" || w.resumes(pod)) {
			w.step(func() { w.runHelper(node, pod) })
		}
	}
}

// helper returns nil if the pod is gone.
func (w *world) helper(name string) *v1.Pod {
	pod, err := w.admin.CoreV1().Pods(helperNamespace).Get(w.t.Context(), name, metav1.GetOptions{})
	if err != nil {
		return nil
	}
	return pod
}

func (w *world) runHelper(node *v1.Node, pod *v1.Pod) {
	if _, repelled := corev1helpers.FindMatchingUntoleratedTaint(klog.Background(), node.Spec.Taints, pod.Spec.Tolerations, nil, false); repelled {
		w.setStatus(pod, v1.PodStatus{Phase: v1.PodFailed, Reason: "TaintToleration"})
		return
	}
	if !w.mountVolumes(node, pod) {
		return
	}
	if isReceiver(pod) || w.copiesPaused && requestOf(pod).Tasks[0].Copy != nil {
		w.setRunning(pod)
		return
	}
	fate := none
	if len(w.mishaps) > 0 {
		fate, w.mishaps = w.mishaps[0], w.mishaps[1:]
		w.note("helper %s %s", pod.Name, fate)
	}

	message := ""
	switch fate {
	case pulledTooLate:
		w.work(pod, -1)
		w.setContainerState(pod, v1.ContainerState{Waiting: &v1.ContainerStateWaiting{Reason: "ErrImagePull"}})
		return
	case none:
		message = w.work(pod, -1)
	case killed:
		w.work(pod, w.random.IntN(12))
	case mute, vanishes:
		w.work(pod, -1)
	case late:
		w.after(time.Duration(5+w.random.IntN(60))*time.Second, func() {
			w.work(pod, -1)
			// It may have made a volume again whose PV is just about to go.
			for at, dir := range w.made {
				if slices.Contains(volumesIn(pod), at.volume) && (w.nodeOfDir(dir) == node.Name || task.Within(dir, w.shareDir())) {
					w.hidden.Insert(dir)
				}
			}
		})
	case slow:
		w.setContainerState(pod, v1.ContainerState{Running: &v1.ContainerStateRunning{}})
		w.after(time.Duration(5+w.random.IntN(45))*time.Second, func() {
			if w.helper(pod.Name) != nil {
				w.setContainerState(pod, v1.ContainerState{Terminated: &v1.ContainerStateTerminated{Message: w.work(pod, -1)}})
			}
		})
		return
	case overlapping:
		if pod.Annotations[names.WorkAnnotation] != "delete" {
			message = w.work(pod, -1)
			break
		}
		w.setContainerState(pod, v1.ContainerState{Running: &v1.ContainerStateRunning{}})
		message = w.record(pod, w.runDisk(pod, -1, nil, func() { w.letOthersRun(pod) }))
	}
	if fate == vanishes || fate == late {
		_ = w.admin.CoreV1().Pods(helperNamespace).Delete(w.t.Context(), pod.Name, metav1.DeleteOptions{})
		return
	}
	w.setContainerState(pod, v1.ContainerState{Terminated: &v1.ContainerStateTerminated{Message: message}})
}

// mountVolumes reports each volume that cannot be mounted. Like the kubelet, it makes the paths of the others all the same.
func (w *world) mountVolumes(node *v1.Node, pod *v1.Pod) (mounted bool) {
	mounted = true
	for _, volume := range pod.Spec.Volumes {
		if why := w.mount(node.Name, volume.HostPath); why != "" {
			w.failMount(pod, volume.Name, why)
			mounted = false
		}
	}
	return mounted
}

func (w *world) mount(node string, source *v1.HostPathVolumeSource) (failure string) {
	switch b := w.nodes[node].bayAt(source.Path); {
	case b == nil:
		if _, err := os.Stat(w.hostPath(node, source.Path)); err != nil {
			return err.Error()
		}
	case b.state == unmountable:
		return "input/output error"
	case source.Path != b.base:
	case w.bareDrives && !b.isShare && !b.hasBasePath() && *source.Type == v1.HostPathDirectory:
		return "hostPath type check failed"
	default:
		w.must(os.MkdirAll(b.visibleDir(), 0o755))
	}
	return ""
}

// letOthersRun passes a second in the middle of a helper's work, unless that would keep them waiting for its lock.
func (w *world) letOthersRun(pod *v1.Pod) {
	if slices.ContainsFunc(w.nodes[pod.Spec.NodeName].drives(), isLocked) {
		return
	}
	if w.tick(); w.helper(pod.Name) == nil {
		panic(crash{})
	}
}

func isLocked(dir string) bool {
	file, err := os.Open(dir)
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }()
	return unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB) != nil
}

func (w *world) setContainerState(pod *v1.Pod, state v1.ContainerState) {
	w.setStatus(pod, v1.PodStatus{Phase: v1.PodRunning, ContainerStatuses: []v1.ContainerStatus{{Name: names.HelperContainer, State: state}}})
}

func (w *world) setStatus(pod *v1.Pod, status v1.PodStatus) {
	// The controller may have given up on the pod meanwhile.
	if pod = w.helper(pod.Name); pod != nil {
		pod.Status = status
		_, _ = w.admin.CoreV1().Pods(helperNamespace).Update(w.t.Context(), pod, metav1.UpdateOptions{})
	}
}

func (w *world) failMount(pod *v1.Pod, volume, why string) {
	w.setStatus(pod, v1.PodStatus{Phase: v1.PodPending})
	_, err := w.admin.CoreV1().Events(helperNamespace).Create(w.t.Context(), &v1.Event{
		ObjectMeta: metav1.ObjectMeta{Name: pod.Name + volume}, InvolvedObject: v1.ObjectReference{UID: pod.UID, Name: pod.Name},
		Type: v1.EventTypeWarning, Reason: "FailedMount", Message: fmt.Sprintf("MountVolume.SetUp failed for volume %q : %s", volume, why),
	}, metav1.CreateOptions{})
	w.must(err)
}

func requestOf(pod *v1.Pod) task.Request {
	request, err := task.DecodeRequest(pod.Spec.Containers[0].Args[0])
	if err != nil {
		panic(err)
	}
	return request
}

type crash struct{}

// work does a helper's tasks. It dies at the given step unless that is negative, and then has no message.
func (w *world) work(pod *v1.Pod, steps int) (message string) {
	if peerOf(pod) != nil {
		return w.workInPair(pod, steps)
	}
	return w.record(pod, w.runDisk(pod, steps, nil))
}

// record judges what a helper has done, and returns its message.
func (w *world) record(pod *v1.Pod, answer *task.Answer) (message string) {
	defer w.judgeDisks()
	if answer == nil {
		return ""
	}
	w.note("helper %s on %s ran for %v", pod.Name, pod.Spec.NodeName, volumesIn(pod))
	w.recordCreates(w.nodes[pod.Spec.NodeName], requestOf(pod), *answer)
	message, _, err := answer.Encode()
	w.must(err)
	return message
}

// runDisk runs the real disk code, which dies at the given step unless that is negative. It then returns nil.
func (w *world) runDisk(pod *v1.Pod, steps int, connect func(task.Peer) ([]io.ReadWriteCloser, error), beforeStep ...func()) *task.Answer {
	request, node := requestOf(pod), w.nodes[pod.Spec.NodeName]
	w.startWatchdog(pod)
	// A helper keeps the mounts that it started with.
	mounted := node.snapshot()
	bayAt := func(index int) *bay { return mounted.bays[request.Bases[index].Path] }
	mountPath := func(index int) string { return bayAt(index).mountedFor(request.Bases[index]) }
	for i := range request.Bases {
		w.must(os.MkdirAll(mountPath(i), 0o755))
	}
	defer func() {
		if failure := recover(); failure != nil && failure != (crash{}) {
			panic(failure)
		}
	}()
	return new(disk.Run(request, disk.Options{
		MountPath:    mountPath,
		Filesystem:   func(index int) (disk.Filesystem, error) { return bayAt(index).filesystem() },
		ReadOnlyPath: func(mount task.Mount) string { return w.hostPath(pod.Spec.NodeName, mount.Host) },
		Connect:      connect,
		NoSync:       true,
		Hangs:        func(index int) bool { return bayAt(index).state == hung },
		Step: func(step string) {
			for _, do := range beforeStep {
				do()
			}
			for _, do := range w.everyStep {
				do(pod)
			}
			if steps--; steps == -1 {
				panic(crash{})
			}
			w.judgeStep(pod, request, step)
		},
	}))
}

var volumeNames = regexp.MustCompile(`pvc-uid-\d+`)

func volumesIn(pod *v1.Pod) []string {
	return slices.Compact(volumeNames.FindAllString(pod.Spec.Containers[0].Args[0], -1))
}

package helperpod

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/kubernetes"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/klog/v2"
)

// DefaultStartTimeout leaves time to pull a small image over a slow link.
const DefaultStartTimeout = 2 * time.Minute

// replacementDelays are the pauses before the second and the third pod of a job.
var replacementDelays = []time.Duration{200 * time.Millisecond, time.Second}

// Runner runs pods in one namespace. It is safe for concurrent use.
type Runner struct {
	Client    kubernetes.Interface
	Namespace string
	// ForbiddenTaints are taint keys that are never tolerated.
	ForbiddenTaints []string
	// StartTimeout bounds the time until the container runs; zero means
	// DefaultStartTimeout. A running container has no deadline but the context's.
	StartTimeout time.Duration
	// Shortcut, if set, is tried with the first pod of each job.
	Shortcut Shortcut
}

// Job is a pod to run on a node.
type Job struct {
	// Node is the node's name.
	Node string
	// Pod returns a new pod with a GenerateName, whose first container does the job. It is called
	// just before each pod is created, with the node as it is then. The runner
	// sets the name, namespace, node, tolerations and restart policy.
	Pod func(ctx context.Context, node *v1.Node) (*v1.Pod, error)
	// OnProgress, if set, is told what the pod is doing.
	OnProgress func(Progress)
	// EventInterval is the pause between looks at the events of a pod that is yet to start. Zero means two seconds.
	EventInterval time.Duration
	// WantLog, if set, says from the termination message whether to fetch the log.
	WantLog func(message string) bool
	// Lasting leaves the pod running when the context ends, for a later job to Resume.
	Lasting bool
	// Resume, if set, is followed in place of the job's first pod. Its log is not fetched.
	Resume *RunningPod
	// MessageInLog, if set, is given the last line of a running container's log every few seconds.
	// A message that it finds there ends the job as a success, for a container that cannot exit.
	MessageInLog func(line string) (message string, found bool)
	// Replace, if set, has the pod removed and replaced each time that it receives, so that Pod is asked again.
	Replace <-chan struct{}
}

// Progress is the state of a pod that has not ended.
type Progress struct {
	Pod     string
	Running bool
	// IP is the pod's address, once it has one.
	IP string
	// Warning is the latest warning event of a pod that is slow to start.
	Warning string
}

// Exit is how the pod's container ended.
type Exit struct {
	Code int32
	// Reason is the kubelet's word for it, such as Completed or OOMKilled.
	Reason string
	// Message is the container's termination message.
	Message string
	Log     []byte
	// ByShortcut says that the Shortcut brought the message.
	ByShortcut bool
}

// Run runs the job until its container ends, and removes the pod.
// A container that fails is an Exit with its code, not an error.
func (r *Runner) Run(ctx context.Context, job Job) (Exit, error) {
	exit, err := r.runOnce(ctx, job, cmp.Or[Shortcut](r.Shortcut, noShortcut{}))
	if r.Shortcut != nil {
		err = blameShortcut(err)
	}
	mayHaveRun := false
	for _, delay := range replacementDelays {
		if !isReplaceable(err) {
			break
		}
		mayHaveRun = mayHaveRun || errors.Is(err, ErrUnknown)
		klog.FromContext(ctx).Info("Replacing a helper pod", "node", job.Node, "cause", err)
		select {
		case <-ctx.Done():
			return Exit{}, unknown(ctx.Err())
		case <-time.After(delay):
		}
		job.Resume = nil
		exit, err = r.runOnce(ctx, job, noShortcut{})
	}
	if err != nil && mayHaveRun && !errors.Is(err, ErrUnknown) {
		err = fmt.Errorf("%w; an earlier pod was lost, and %w", err, ErrUnknown)
	}
	return exit, err
}

func (r *Runner) runOnce(ctx context.Context, job Job, shortcut Shortcut) (Exit, error) {
	if job.Resume != nil {
		return r.resume(ctx, job)
	}
	pod, err := r.pinnedPod(ctx, job)
	if err != nil {
		return Exit{}, err
	}
	shortcut.Prepare(pod)
	created, err := r.pods().Create(ctx, pod, metav1.CreateOptions{})
	if isRefusal(err) {
		return Exit{}, &StartError{Stage: StageAPIServer, Message: err.Error()}
	}
	// Also after a create that got no clear reply, since the pod may exist. The pod goes
	// before Run returns, because until then it holds one of its node's pod slots.
	defer r.removeUnlessLasting(ctx, job, pod.Name)
	if err != nil {
		return Exit{}, unknown(fmt.Errorf("create the helper pod: %w", err))
	}

	// Named from our own copy: an injected sidecar may come first in the created pod.
	container := pod.Spec.Containers[0].Name
	exit, err := r.await(ctx, created, container, shortcut, job)
	if err != nil || job.WantLog == nil || !job.WantLog(exit.Message) {
		return exit, err
	}
	options := &v1.PodLogOptions{Container: container}
	if exit.Log, err = r.pods().GetLogs(pod.Name, options).DoRaw(ctx); err != nil {
		return Exit{}, unknown(fmt.Errorf("read the log of helper pod %s: %w", pod.Name, err))
	}
	return exit, nil
}

// isRefusal says whether a create is sure to have made no pod. A server error can follow
// the write, and a pod that has our random name already comes from the client's own retry.
func isRefusal(err error) bool {
	var reply apierrors.APIStatus
	return errors.As(err, &reply) && reply.Status().Code < http.StatusInternalServerError && !apierrors.IsAlreadyExists(err)
}

func (r *Runner) pinnedPod(ctx context.Context, job Job) (*v1.Pod, error) {
	// Read live: a cached node could lack the taint that just cost us a pod.
	node, err := r.Client.CoreV1().Nodes().Get(ctx, job.Node, metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("read the node: %w", err)
	}
	if err := r.CheckNode(node); err != nil {
		return nil, err
	}
	pod, err := job.Pod(ctx, node)
	if err != nil {
		return nil, err
	}
	if len(pod.Spec.Containers) == 0 {
		return nil, errors.New("a helper pod needs a container, and this has none")
	}
	// Named here, not by the API server, so that it can be removed without a reply.
	pod.Name, pod.GenerateName = cmp.Or(pod.GenerateName, "helper-")+rand.String(10), ""
	pod.Namespace = r.Namespace
	pod.Spec.NodeName = node.Name
	pod.Spec.Tolerations = Tolerations(node.Spec.Taints)
	pod.Spec.RestartPolicy = v1.RestartPolicyNever
	return pod, nil
}

func (r *Runner) pods() corev1.PodInterface {
	return r.Client.CoreV1().Pods(r.Namespace)
}

func unknown(err error) error {
	return fmt.Errorf("%w, so %w", err, ErrUnknown)
}

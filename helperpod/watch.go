package helperpod

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
	"k8s.io/klog/v2"
)

const (
	// eventInterval is long enough that a pod which starts normally costs no look at its events.
	eventInterval = 2 * time.Second
	// restPerLook is how many times its own length follows a slow look. The API server reads all of the namespace's
	// events for each, so pods that start slowly on a busy cluster would otherwise keep it busy.
	restPerLook = 5
	// secretPatience covers the kubelet's next try to read a Secret, and its report of the container.
	secretPatience = 3 * time.Second
)

// await follows the pod until its container ends, or until it is clear that it will not.
func (r *Runner) await(ctx context.Context, pod *v1.Pod, container string, shortcut Shortcut, job Job) (Exit, error) {
	progress := Progress{Pod: pod.Name}
	report := func() {
		if job.OnProgress != nil {
			job.OnProgress(progress)
		}
	}
	report()

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	early, updates := shortcut.Await(ctx, pod), r.follow(ctx, pod)
	startTimeout, interval := cmp.Or(r.StartTimeout, DefaultStartTimeout), cmp.Or(job.EventInterval, eventInterval)
	startDeadline, lookAtEvents := time.After(startTimeout), time.After(interval)
	var logged <-chan string
	var secretDeadline <-chan time.Time
	var secretErr error
	for {
		select {
		case message := <-early:
			return Exit{Message: message, ByShortcut: true}, nil
		case message := <-logged:
			return Exit{Message: message}, nil
		case <-job.Replace:
			return Exit{}, unknown(errLost)
		case current, exists := <-updates:
			if !exists {
				return Exit{}, unknown(cmp.Or(ctx.Err(), errLost))
			}
			exit, ended, err := outcome(current, container)
			switch {
			case !ended:
				secretDeadline = nil
			case !awaitsSecret(current, container):
				return exit, err
			case secretDeadline == nil:
				secretDeadline, secretErr = time.After(secretPatience), err
			}
			if containerState(current, container).Running != nil && (!progress.Running || progress.IP != current.Status.PodIP) {
				if !progress.Running {
					logged = r.pollLog(ctx, pod.Name, container, job.MessageInLog)
				}
				progress.Running, progress.IP, progress.Warning, startDeadline, lookAtEvents = true, current.Status.PodIP, "", nil, nil
				report()
			}
		case <-secretDeadline:
			return Exit{}, secretErr
		case <-lookAtEvents:
			began := time.Now()
			warning, err := r.startWarning(ctx, pod, progress.Warning)
			if err != nil {
				return Exit{}, err
			}
			lookAtEvents = time.After(max(interval, restPerLook*time.Since(began)))
			progress.Warning = warning
			report()
		case <-startDeadline:
			// A kubelet that cannot reach the API server may be running the pod all the same.
			return Exit{}, unknown(fmt.Errorf("the helper pod did not start within %s (%s)",
				startTimeout, cmp.Or(progress.Warning, "the kubelet reported no problem")))
		}
	}
}

// follow sends each state of the pod, and closes the channel when it is gone or ctx ends.
func (r *Runner) follow(ctx context.Context, pod *v1.Pod) <-chan *v1.Pod {
	byName := fields.OneTermEqualSelector("metadata.name", pod.Name).String()
	source := cache.ToListWatcherWithWatchListSemantics(&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			options.FieldSelector = byName
			if options.ResourceVersion == "0" {
				// Any cached state would do for "0", even one from before the pod was created.
				options.ResourceVersion = pod.ResourceVersion
			}
			return r.pods().List(ctx, options)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.FieldSelector = byName
			return r.pods().Watch(ctx, options)
		},
	}, r.Client)

	updates := make(chan *v1.Pod)
	send := func(event watch.Event) (gone bool, _ error) { //nolint:unparam // UntilWithSync sets the signature.
		current, ok := event.Object.(*v1.Pod)
		if !ok || current.UID != pod.UID {
			return false, nil
		}
		// A deleted pod is sent too: its last state may hold the container's end.
		select {
		case updates <- current:
			return event.Type == watch.Deleted, nil
		case <-ctx.Done():
			return true, nil
		}
	}
	// A pod that was deleted before the watch began sends no event.
	goneAlready := func(store cache.Store) (bool, error) {
		item, _, err := store.Get(pod)
		current, exists := item.(*v1.Pod)
		return !exists || current.UID != pod.UID, err
	}
	go func() {
		defer close(updates)
		// It fails only when ctx ends, which await sees for itself.
		_, _ = watchtools.UntilWithSync(ctx, source, &v1.Pod{}, goneAlready, send)
	}()
	return updates
}

// startWarning returns the pod's latest warning event. A host path that cannot
// be mounted shows only there, not in the status, and is returned as a *StartError.
func (r *Runner) startWarning(ctx context.Context, pod *v1.Pod, last string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, eventInterval)
	defer cancel()
	// The client would log a timeout as an error.
	quiet := klog.NewContext(ctx, klog.Logger{})
	events, err := r.Client.CoreV1().Events(r.Namespace).List(quiet, metav1.ListOptions{
		FieldSelector: fields.OneTermEqualSelector("involvedObject.uid", string(pod.UID)).String(),
	})
	if err != nil {
		// This says nothing of the pod, which may start regardless.
		klog.FromContext(ctx).Info("Cannot read the events of a helper pod", "pod", pod.Name, "cause", err)
		return last, nil
	}
	warning := ""
	var failed *StartError
	var missing []string
	for _, event := range events.Items {
		if event.Type != v1.EventTypeWarning || event.InvolvedObject.UID != pod.UID {
			continue
		}
		warning = event.Reason + ": " + event.Message
		if path := hostPathNamedIn(event.Message, pod); event.Reason == "FailedMount" && path != "" {
			failed = cmp.Or(failed, &StartError{Stage: StageMount, Message: event.Message, HostPath: path})
			if strings.Contains(event.Message, "hostPath type check failed") {
				missing = append(missing, path)
			}
		}
	}
	switch {
	case len(missing) > 0:
		return "", &MissingPathsError{StartError: failed, Paths: missing}
	case failed != nil:
		return "", failed
	}
	return warning, nil
}

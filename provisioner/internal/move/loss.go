package move

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

const (
	indexFailureCount = batchv1.JobIndexFailureCountAnnotation
	// defaultBackoffLimit is what the API server gives a Job that has none.
	defaultBackoffLimit = 6
)

// ErrWouldNotReturn marks the refusal to evict a pod that started after the plan was made.
var ErrWouldNotReturn = errors.New("would not come back")

// Loss says why a pod would not come back once it is evicted. The zero value says that it would.
type Loss struct {
	Why string
	// Until is what a move can wait for. It is empty if waiting is of no use.
	Until string
}

func (l Loss) isLasting() bool { return l.Why != "" && l.Until == "" }

func (l Loss) refusal(pod *Pod) error {
	if l.isLasting() {
		return fmt.Errorf("%s would not come back, since %s; stop it yourself, or allow that with --evict-unmanaged", pod, l.Why)
	}
	return fmt.Errorf("%s would not come back, since %s; it is left running until %s, unless you pass --evict-unmanaged", pod, l.Why, l.Until)
}

// CheckEvictable fails for a pod that an eviction would end for good.
func (w *World) CheckEvictable(ctx context.Context, pod *v1.Pod) error {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner != nil && owner.Kind != "Job" {
		return nil
	}
	n, err := w.namespace(ctx, pod.Namespace)
	if err != nil {
		return err
	}
	evicted := trim(pod)
	if loss := n.lossOf(evicted, []*Pod{evicted}); loss.Why != "" {
		return fmt.Errorf("%s has just started, and %w, since %s", evicted, ErrWouldNotReturn, loss.Why)
	}
	return nil
}

// lossOf judges one of the pods that are evicted together.
func (n *namespace) lossOf(pod *Pod, evicted []*Pod) Loss {
	owner := metav1.GetControllerOfNoCopy(pod)
	switch {
	case pod.Spec.NodeName == "":
		return Loss{}
	case owner == nil:
		return Loss{Why: "no controller would make it again"}
	case pod.pinnedTo != "":
		return Loss{Why: "its workload sets spec.nodeName, which skips the scheduler"}
	}
	for _, job := range n.jobs.Items {
		if metav1.IsControlledBy(pod, &job) {
			ofJob := filter(evicted, func(other *Pod) bool { return metav1.IsControlledBy(other, &job) })
			if why := whyJobFails(&job, pod, len(ofJob)); why != "" {
				return Loss{Why: why, Until: "it has finished"}
			}
		}
	}
	for _, set := range n.statefulSets.Items {
		if metav1.IsControlledBy(pod, &set) {
			return n.lossInSet(&set, pod)
		}
	}
	return Loss{}
}

// whyJobFails says why the eviction of so many of its pods may fail the Job, or "".
func whyJobFails(job *batchv1.Job, pod *Pod, evictions int) string {
	if job.Spec.ActiveDeadlineSeconds != nil {
		return "Job " + job.Name + " has a deadline, which starting again may miss"
	}
	switch actionOnEviction(job) {
	case batchv1.PodFailurePolicyActionIgnore:
		return ""
	case batchv1.PodFailurePolicyActionFailJob, batchv1.PodFailurePolicyActionFailIndex:
		return "the podFailurePolicy of Job " + job.Name + " would fail it"
	}
	if limit := job.Spec.BackoffLimitPerIndex; limit != nil {
		if failures, _ := strconv.Atoi(pod.Annotations[indexFailureCount]); failures >= int(*limit) {
			return "an eviction counts as a failure, and Job " + job.Name + " has no retry left for its index"
		}
	}
	failures := int(job.Status.Failed) + len(ptr.Deref(job.Status.UncountedTerminatedPods, batchv1.UncountedTerminatedPods{}).Failed)
	if failures+evictions > int(ptr.Deref(job.Spec.BackoffLimit, defaultBackoffLimit)) {
		return "an eviction counts as a failure, and Job " + job.Name + " has no retry left in its backoffLimit"
	}
	return ""
}

// actionOnEviction returns that of the first rule which an evicted pod matches. Its exit code
// cannot be known beforehand, so a rule on exit codes counts only if it could fail the Job.
func actionOnEviction(job *batchv1.Job) batchv1.PodFailurePolicyAction {
	isDisruption := func(c batchv1.PodFailurePolicyOnPodConditionsPattern) bool {
		return c.Type == v1.DisruptionTarget && c.Status != v1.ConditionFalse
	}
	for _, rule := range ptr.Deref(job.Spec.PodFailurePolicy, batchv1.PodFailurePolicy{}).Rules {
		if slices.ContainsFunc(rule.OnPodConditions, isDisruption) {
			return rule.Action
		}
		if rule.Action != batchv1.PodFailurePolicyActionIgnore && matchesSignal(rule.OnExitCodes) {
			return rule.Action
		}
	}
	return batchv1.PodFailurePolicyActionCount
}

// matchesSignal says whether the rule takes in a program that is ended by SIGTERM or SIGKILL, or gives up at one.
func matchesSignal(rule *batchv1.PodFailurePolicyOnExitCodesRequirement) bool {
	return rule != nil && slices.ContainsFunc([]int32{1, 137, 143}, func(code int32) bool {
		return slices.Contains(rule.Values, code) == (rule.Operator == batchv1.PodFailurePolicyOnExitCodesOpIn)
	})
}

// lossInSet knows that an ordered StatefulSet makes a pod only while all of a lower ordinal are ready.
func (n *namespace) lossInSet(set *appsv1.StatefulSet, pod *Pod) Loss {
	ordinal, isReplica := ordinalAfter(set.Name, pod.Name)
	if !isReplica || set.Spec.PodManagementPolicy == appsv1.ParallelPodManagement {
		return Loss{}
	}
	ready := map[string]bool{}
	for _, other := range n.pods {
		ready[other.Name] = other.isReadyFor(time.Duration(set.Spec.MinReadySeconds) * time.Second)
	}
	for lower := firstOrdinal(set); lower < ordinal; lower++ {
		if name := fmt.Sprint(set.Name, "-", lower); !ready[name] {
			return Loss{Why: "StatefulSet " + set.Name + " starts its pods in order, and " + name + " is not ready", Until: name + " is ready"}
		}
	}
	return Loss{}
}

func (p *Pod) isReadyFor(period time.Duration) bool {
	if p.DeletionTimestamp != nil || !p.isReady {
		return false
	}
	return period == 0 || time.Since(p.readySince) >= period
}

//go:build linux

package modeltest

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/anynode-storage/anynode/provisioner/internal/move"
	"github.com/anynode-storage/anynode/provisioner/internal/state"
)

// runFor is the annotation of a pod that an eviction ends for good.
const runFor = "model/runs-for"

// workload is how an app differs from a plain StatefulSet of one pod.
type workload struct {
	// runsFor makes it a CronJob whose Jobs have no retry, and take this long.
	runsFor time.Duration
	// replicaOf is the owner of its pod, if several apps share one.
	replicaOf string
	// only are the nodes that its node affinity admits, or nil for all.
	only []string
	// shuns are the nodes on which it cannot be scheduled, for a reason that no plan can see, such as a missing device.
	shuns []string
	// toleratesAll lets it run on a node that is being evacuated.
	toleratesAll bool
	// isHeldBack keeps its controller from making the pod that it wants.
	isHeldBack bool

	set     *appsv1.StatefulSet
	nextRun time.Time
}

// startWorkload is startApp for an app that is not plain.
func (w *world) startWorkload(name, class, node string, volumes int, how workload) *app {
	w.t.Helper()
	return w.launch(&app{name: name, workload: how}, class, node, volumes)
}

// scaleDown returns once the app has no pod.
func (w *world) scaleDown(a *app) {
	w.t.Helper()
	a.stopped = true
	w.deletePod(a)
	w.await(time.Minute, func() error { return complain(w.podOf(a) != nil, "%s has a pod", a.name) })
}

func (a *app) template() v1.PodTemplateSpec {
	spec := v1.PodSpec{Tolerations: []v1.Toleration{{Effect: v1.TaintEffectNoExecute, Operator: v1.TolerationOpExists}}}
	if a.workload.toleratesAll {
		spec.Tolerations[0].Effect = ""
	}
	for _, claim := range a.claims {
		source := v1.VolumeSource{PersistentVolumeClaim: &v1.PersistentVolumeClaimVolumeSource{ClaimName: claim}}
		spec.Volumes = append(spec.Volumes, v1.Volume{Name: claim, VolumeSource: source})
	}
	if a.workload.only != nil {
		hosts := v1.NodeSelectorRequirement{Key: v1.LabelHostname, Operator: v1.NodeSelectorOpIn}
		for _, node := range a.workload.only {
			hosts.Values = append(hosts.Values, node+".example")
		}
		required := &v1.NodeSelector{NodeSelectorTerms: []v1.NodeSelectorTerm{{MatchExpressions: []v1.NodeSelectorRequirement{hosts}}}}
		spec.Affinity = &v1.Affinity{NodeAffinity: &v1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: required}}
	}
	return v1.PodTemplateSpec{Spec: spec}
}

// runWorkload is the app's controller. It says whether that makes a pod now, if there is none.
func (w *world) runWorkload(a *app) (makesPod bool) {
	if a.workload.runsFor > 0 {
		w.endRun(a)
		return !a.stopped && !time.Now().Before(a.workload.nextRun)
	}
	replicas, sets := int32(1), w.admin.AppsV1().StatefulSets(claimNamespace)
	if a.stopped {
		replicas = 0
	}
	var err error
	if set := a.workload.set; set == nil {
		set = &appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Name: a.name}, Spec: appsv1.StatefulSetSpec{Replicas: &replicas, Template: a.template()}}
		a.workload.set, err = sets.Create(w.t.Context(), set, metav1.CreateOptions{})
	} else if *set.Spec.Replicas != replicas {
		set.Spec.Replicas = &replicas
		a.workload.set, err = sets.Update(w.t.Context(), set, metav1.UpdateOptions{})
	}
	w.must(err)
	return !a.stopped && !a.workload.isHeldBack
}

// nextPodOf returns the pod that the app's controller makes.
func (w *world) nextPodOf(a *app) *v1.Pod {
	pod := &v1.Pod{ObjectMeta: metav1.ObjectMeta{Name: a.name}, Spec: a.template().Spec, Status: v1.PodStatus{Phase: v1.PodPending}}
	if a.workload.runsFor == 0 {
		owner := metav1.NewControllerRef(a.workload.set, appsv1.SchemeGroupVersion.WithKind("StatefulSet"))
		owner.Name = cmp.Or(a.workload.replicaOf, a.name)
		pod.OwnerReferences = []metav1.OwnerReference{*owner}
		return pod
	}
	// No CronJob is stored, so between runs only what the PVs record keeps the claims together.
	jobs := w.admin.BatchV1().Jobs(claimNamespace)
	_ = jobs.Delete(w.t.Context(), a.name, metav1.DeleteOptions{}) // The pod of the run before may have been deleted.
	job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Name: a.name}, Spec: batchv1.JobSpec{BackoffLimit: new(int32(0)), Template: a.template()}}
	job, err := jobs.Create(w.t.Context(), job, metav1.CreateOptions{})
	w.must(err)
	pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(job, batchv1.SchemeGroupVersion.WithKind("Job"))}
	pod.Annotations = map[string]string{runFor: a.workload.runsFor.String()}
	return pod
}

// endRun removes a Job that has had its time, and leaves twice as long until the next.
func (w *world) endRun(a *app) {
	pod := w.podOf(a)
	if pod == nil || pod.DeletionTimestamp != nil {
		return
	}
	if since, isReady := state.ReadySince(pod); isReady && time.Since(since) >= a.workload.runsFor {
		w.note("the Job of %s has finished", a.name)
		w.deletePod(a)
		w.must(w.admin.BatchV1().Jobs(claimNamespace).Delete(w.t.Context(), a.name, metav1.DeleteOptions{}))
		a.workload.nextRun = time.Now().Add(2 * a.workload.runsFor)
	}
}

// suits says whether the scheduler would put the app's pod on the node, volumes aside.
func (a *app) suits(node *v1.Node) bool {
	if slices.Contains(a.workload.shuns, node.Name) || a.workload.only != nil && !slices.Contains(a.workload.only, node.Name) {
		return false
	}
	return a.workload.toleratesAll || !move.IsEvacuating(node) && !node.Spec.Unschedulable
}

func (w *world) markUnschedulable(a *app, pod *v1.Pod) {
	if len(pod.Status.Conditions) == 0 {
		w.editPod(a, func(pod *v1.Pod) {
			pod.Status.Conditions = []v1.PodCondition{{Type: v1.PodScheduled, Status: v1.ConditionFalse, Reason: v1.PodReasonUnschedulable, Message: "no node fits"}}
		})
	}
}

// expectNoneWorseOff wakes the idle workloads, and fails unless each starts a pod on all its data.
func (w *world) expectNoneWorseOff() {
	w.t.Helper()
	for _, a := range w.apps {
		if w.claim(a.claims[0]) == nil {
			continue
		}
		written := a.acknowledged
		a.stopped = false
		w.await(3*time.Minute, func() error { return complain(a.acknowledged == written, "%s cannot run any more", a.name) })
	}
	if ended := w.api.endedForGood; len(ended) > 0 {
		w.t.Errorf("evictions have failed the Jobs %v", ended)
	}
}

// downOf names the apps that should run and do not.
func (w *world) downOf(apps []*app) []string {
	var down []string
	for _, a := range apps {
		if w.unwell(a) != nil {
			down = append(down, a.name)
		}
	}
	return down
}

func (w *world) awaitStarts(a *app, starts int, limit time.Duration) {
	w.t.Helper()
	w.await(limit, func() error {
		if a.starts != starts {
			return fmt.Errorf("%s has started %d times, not %d", a.name, a.starts, starts)
		}
		return nil
	})
}
